"""`testbed send`: the sensor's end of a certified link."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from drivers.framing import up_convert
from host.bench.opening import configured_npu
from host.runs.run import RunLike
from host.streaming.deployment import DUTY_CYCLE, Deployment, require_address, require_duty_cycle
from host.streaming.ends import check_end, open_outlet, open_recorder
from host.streaming.sources import Events, Playing, Source
from host.streaming.status import Meter, Status
from testbed.streaming.sensor import Sensor


def send(
    run: RunLike,
    events: Events,
    *,
    sigmf: str | Path | None = None,
    address: int | None = None,
    gap: float | None = None,
    real_time: bool = False,
    seconds: float | None = None,
    duty_cycle: float = DUTY_CYCLE,
    config: str | Path | None = None,
    show: Callable[[Status], None] | None = None,
    **settings: Any,
) -> Status:
    """Send one packet for each of the `events`, from a Pluto or a GNU Radio flowgraph, or into a new `sigmf` recording.

    `address` is this sensor's, by default the certified one. The rest is as for `run`. No channel is emulated.
    `show` is also given the last status, however the stream ends.
    """
    require_duty_cycle(duty_cycle)
    deployment = Deployment.open(run, config, settings)
    bench, link = deployment.config, deployment.link
    link = link if address is None else link.at_address(require_address(address))
    source, meter = Source(events, deployment, Playing(gap, real_time, seconds)), Meter(deployment, show)
    if sigmf is None:
        check_end(bench, "transmitter")
    meter.link = deployment.describe_end([link.settings.wake_address])
    with (
        configured_npu(bench, link.model) as (npu, _),
        open_outlet(bench, duty_cycle) if sigmf is None else open_recorder(sigmf, bench.link) as outlet,
    ):
        sensor = Sensor(link, npu, deployment.setting, duty_cycle)
        meter.watch_sensor(source, sensor)
        stream = source.steps(meter.update, sensor.is_buffering)
        try:
            for _, packets in sensor.watch(stream):
                meter.seconds = sensor.tally.seconds
                for sent in packets:
                    meter.failed += not outlet.send(sent.time_us, up_convert(sent.waveform.chips[0]))
                meter.update()
        finally:
            stream.close()
            if show:
                show(meter.status())
    return meter.status()
