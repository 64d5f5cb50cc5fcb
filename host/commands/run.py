"""`testbed run`: both ends of a certified link, from unlabelled events to answers."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from host.bench.opening import open_bench
from host.commands.evaluate import require_attenuation
from host.runs.run import RunLike
from host.scope import describe_link
from host.streaming.deployment import DUTY_CYCLE, Deployment, require_duty_cycle, total_snr_db
from host.streaming.sources import Events, Playing, Source
from host.streaming.status import Answer, Answers, Meter, Status
from testbed.batches import Stream, generator
from testbed.streaming.emulation import Arrival, Emulation
from testbed.streaming.sensor import Sensor


def run(
    run: RunLike,
    events: Events,
    *,
    gap: float | None = None,
    real_time: bool = False,
    seconds: float | None = None,
    duty_cycle: float = DUTY_CYCLE,
    windows: float | None = None,
    attenuate: float = 0.0,
    config: str | Path | None = None,
    show: Callable[[Status], None] | None = None,
    **settings: Any,
) -> Answers:
    """Answer `events` with a run's certified thresholds, on its own bench. The work is done as the answers are read.

    `events` is a recording, a folder of them that is played with `gap` seconds between, "tcp://127.0.0.1:PORT",
    "camera", or any iterable of event arrays. It is read as fast as possible unless `real_time`, and for at most
    `seconds` of its own clock. `windows` lets the wake-up receiver sleep, missing that share of the packets.
    `run`, `attenuate` and `settings` are as for `evaluate`, and `config` is a bench file to lay over the run's.
    `show` is given the status a few times a second.
    """
    require_attenuation(attenuate)
    require_duty_cycle(duty_cycle)
    deployment = Deployment.open(run, config, settings)
    finished, bench_config, link = deployment.finished, deployment.config, deployment.link
    source, meter = Source(events, deployment, Playing(gap, real_time, seconds)), Meter(deployment, show)
    meter.watch_receiver(deployment.senders(None, windows))

    def answers() -> Generator[Answer, None, None]:
        with open_bench(bench_config, link, finished.folder.radio()) as bench, ExitStack() as stack:
            path, radio = replace(bench.path, level_db=-attenuate), bench.path.radio.describe()
            meter.link = describe_link(bench_config.channel, radio, -attenuate)
            if not finished.covers(bench_config, radio, bench.npu):
                meter.link += " This is not the certified link, so the promises do not apply."
            sensor = Sensor(link, bench.pipeline.npu, deployment.setting, duty_cycle)
            rng = generator(bench_config.seed, Stream.RUNNING)
            air = Emulation(
                bench.pipeline, deployment.setting, path, total_snr_db(bench_config.channel, radio), rng
            )
            meter.watch_sensor(source, sensor)
            stream = stack.enter_context(closing(source.steps(meter.update, sensor.is_buffering)))

            def answer(arrivals: Iterable[Arrival]) -> Iterator[Answer]:
                for time_us, packet in arrivals:
                    yield from meter.answers(link.settings.wake_address, time_us, packet)
                meter.in_vain, meter.skipped_seconds = air.tally.in_vain, air.tally.skipped_seconds

            for steps, packets in sensor.watch(stream):
                meter.start(steps.start_us)
                air.start(steps.start_us)
                meter.seconds = sensor.tally.seconds
                for sent in packets:
                    yield from answer(air.carry(sent))
                yield from answer(air.wait(sensor.now_us))
                meter.update()
            yield from answer(air.wait(sensor.now_us, whole=True))

    return Answers(answers(), meter)
