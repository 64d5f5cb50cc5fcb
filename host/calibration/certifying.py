"""From a plan to its certificate."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime, timezone

import numpy as np

from host.calibration.goal import goal_of, procedure_of, require_enough
from host.calibration.inputs import Inputs
from host.calibration.people import subject_loss
from host.calibration.refusals import explain_refusal
from host.calibration.sending import Sender
from host.config import Config
from host.runs.records import Certificate, Joules, Plan
from host.runs.rounds import Round, airtime
from host.runs.run import CERTIFICATE, Run
from host.scope import describe_conditions, describe_scope
from testbed.batches import Track
from testbed.calibration.explaining import most_informative, outcomes, shortfall
from testbed.networks.settings import Architecture
from testbed.table import Means, Table
from testbed.thresholds import DECIDE, Thresholds


def certify_plan(
    run: Run, config: Config, plan: Plan, inputs: Inputs | None, track: Track, began: float
) -> Certificate:
    """Test the plan's candidates, sending what the run lacks. `began` is the command's `perf_counter`."""
    model, again = run.model(), run.has(CERTIFICATE)
    shape, count = model.shape, len(plan.candidates)
    # A second certificate can go only as far along the paper's sequence as the first one sent.
    candidates = plan.candidates[
        : len(run.certificate().tested) if again and config.method == "paper" else None
    ]
    lost, spans, latest = [], list[np.ndarray](), dict[int, Round]()
    with ExitStack() as stack:
        sender = Sender(run, config, plan, inputs, stack, track)
        rounds = sender.rounds
        procedure = procedure_of(config, goal_of(config, shape, rounds.rows), plan.decides, plan.digits)
        require_enough(procedure, rounds.rows, count)

        def send(number: int, settings: Sequence[Thresholds]) -> list[Table]:
            latest.clear()
            latest[number] = done = sender.round(number, settings)
            if not rounds.has(number):
                rounds.write(number, done)
            lost.append(done.lost)
            spans.extend(done.spans)
            return done.tables

        verdicts, chosen = procedure.run(candidates, send)

    def table_of(candidate: int) -> Table:
        number, place = procedure.place(candidate)
        table = (latest.get(number) or rounds.read(number)).tables[place]
        decide = verdicts[candidate].thresholds[DECIDE]
        return table.at(decide) if candidate == chosen else most_informative(table, decide, shape.classes)

    # The certificate names the outliers' folder, which must be one whose content was checked.
    config = config.model_copy(update={"promise": run.config().promise})
    certified = chosen is not None
    shown = (
        chosen
        if chosen is not None
        else min(range(len(verdicts)), key=lambda n: shortfall(procedure, table_of(n), verdicts[n]))
    )
    table, bench, on_air = table_of(shown), run.bench(), airtime(spans)
    promises = outcomes(procedure, table, count, certified)
    measured = verdicts[shown].measured if certified else Means(loss=0, energy=0, set_size=shape.classes)
    discarded = sum(resend.frames for resend in run.resends())
    return Certificate(
        certified=certified,
        method=config.method,
        link=config.link.name,
        alpha=config.alpha,
        delta=config.delta,
        gamma=config.gamma,
        level=procedure.level(procedure.goal.promises[0], count),
        thresholds=verdicts[shown].thresholds if certified else plan.secure,
        measured=measured,
        promises=promises,
        refusal=None if certified else explain_refusal(config, verdicts, table, promises, plan.people),
        classes=shape.classes,
        **answer_details(table, shape),
        samples=plan.samples,
        blocks=plan.people.count if plan.people and plan.people.are_blocks else plan.blocks,
        people=plan.people,
        subject_loss=subject_loss(table, run.subjects()),
        frames_on_air=sum(map(len, lost)) + discarded,
        radio=config.radio,
        npu=bench.npu,
        parts=config.model_dump()["parts"],
        scope=describe_scope(config, bench.radio, plan, model, table, again, certified),
        conditions=describe_conditions(config, plan, table, np.ptp(spans), shape.step_us)
        if certified
        else {},
        date=datetime.fromtimestamp(np.max(spans), timezone.utc).date(),
        seconds={
            "twin": plan.twin_seconds,
            "on_air": on_air,
            "total": max(time.perf_counter() - began, plan.twin_seconds + on_air),
        },
        frames_lost=int(sum(map(np.sum, lost))),
        frames_discarded=discarded,
        always_on_energy=config.link.frame_steps,
        joules=joules(config, measured.energy),
        tested=verdicts,
        shown=shown,
        shown_decide=float(table.decide),
        left_out=plan.left_out,
        model=plan.digests["model"],
        exploration=plan.explores is not None,
        shares_captures_with=plan.explores.run if plan.explores else CERTIFICATE if again else None,
    )


def answer_details(table: Table, shape: Architecture) -> dict:
    """What the averages hide, as certificates and evaluations give it."""
    return {
        "class_loss": {shape.class_list[label]: loss for label, loss in table.loss_by("label").items()},
        "empty": table.mean("empty"),
        "unknown": table.mean("unknown"),
        "every_class": table.mean("every_class"),
        "wake_ups": table.wake_up_shares(),
    }


def joules(config: Config, energy: float) -> Joules | None:
    """A frame's energy at this many receiver-on steps, if the bench file gives powers."""
    if (power := config.power) is None or power.step_seconds is None:
        return None
    frame_seconds = config.link.frame_steps * power.step_seconds
    listening = frame_seconds * power.wake_receiver_watts
    return Joules(
        certified=energy * power.step_seconds * power.main_receiver_watts + listening,
        always_on=frame_seconds * power.main_receiver_watts,
    )
