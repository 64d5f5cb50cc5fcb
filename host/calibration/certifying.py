"""From a plan to its certificate."""

import time
from contextlib import ExitStack

from host.calibration.inputs import Inputs
from host.calibration.methods import by_paper, by_replay
from host.calibration.sending import Sender
from host.config import Config
from host.runs.records import Averages, Certificate, Joules, Levels, Plan, Verdict
from host.runs.run import CERTIFICATE, Run
from host.scope import describe_scope
from testbed.batches import Track
from testbed.outcomes import SECURE


def certify_plan(
    run: Run, config: Config, plan: Plan, inputs: Inputs | None, track: Track, began: float
) -> Certificate:
    """Test the plan's candidates, sending what the run lacks. `began` is the command's `perf_counter`."""
    shared = run.has(CERTIFICATE)
    candidates = [levels.thresholds() for levels in plan.candidates]
    with ExitStack() as stack:
        sender = Sender(run, config, plan, inputs, stack, track)
        if config.method == "replay":
            results, chosen = by_replay(sender, config, candidates)
        else:
            # A second certificate can go only as far along the sequence as the first one sent.
            sent = len(run.read(CERTIFICATE, Certificate).tested) if shared else None
            results, chosen = by_paper(sender, config, candidates[:sent])

    bench, best = run.bench(), None if chosen is None else results[chosen]
    every_class = Averages(loss=0, energy=0, set_size=sender.model.shape.classes)
    measured = Averages.of(best.measured) if best else every_class
    spent = plan.twin_seconds + sender.seconds
    discarded = sum(resend.frames for resend in run.resends())
    return Certificate(
        certified=best is not None,
        method=config.method,
        alpha=config.alpha,
        delta=config.delta,
        gamma=config.gamma,
        thresholds=Levels.of(best.thresholds if best else SECURE),
        measured=measured,
        samples=plan.samples,
        blocks=plan.blocks,
        frames_on_air=sender.frames + discarded,
        radio=config.radio,
        npu=bench.npu,
        scope=describe_scope(config, bench.radio, plan, sender.model, sender.labels, shared),
        seconds={
            "twin": plan.twin_seconds,
            "on_air": sender.seconds,
            "total": max(time.perf_counter() - began, spent),
        },
        frames_lost=sender.lost,
        frames_discarded=discarded,
        always_on_energy=config.link.frame_steps,
        joules=joules(config, measured.energy),
        wake_ups=best.measured.wake_ups if best else {},
        tested=[Verdict(thresholds=Levels.of(t), measured=Averages.of(m), passed=ok) for t, m, ok in results],
        left_out=plan.left_out,
        model=plan.digests["model"],
        shares_captures_with=CERTIFICATE if shared else None,
    )


def joules(config: Config, energy: float) -> Joules | None:
    """A frame's energy at this many receiver-on steps, if the bench file gives powers."""
    if (power := config.power) is None:
        return None
    frame_seconds = config.link.frame_steps * power.step_seconds
    listening = frame_seconds * power.wake_receiver_watts
    return Joules(
        certified=energy * power.step_seconds * power.main_receiver_watts + listening,
        always_on=frame_seconds * power.main_receiver_watts,
    )
