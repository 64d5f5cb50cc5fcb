"""`testbed listen`: the receiver's end of a certified link."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from drivers.framing import FrontEnd
from drivers.framing.front_end import FILTER_SAMPLES
from drivers.streams import Gap
from host.bench.opening import configured_npu
from host.runs.run import RunLike
from host.streaming.deployment import Deployment, require_seconds
from host.streaming.ends import check_end, radio_samples, recorded_samples
from host.streaming.status import Answer, Answers, Meter, Status
from testbed.link.standalone.listening import Listener, Packet
from testbed.pipeline import Pipeline
from testbed.settings import SAMPLES_PER_CHIP
from testbed.thresholds import Thresholds


def listen(
    run: RunLike,
    *,
    sigmf: str | Path | None = None,
    sensors: Sequence[int] | None = None,
    seconds: float | None = None,
    windows: float | None = None,
    config: str | Path | None = None,
    show: Callable[[Status], None] | None = None,
    **settings: Any,
) -> Answers:
    """Answer the packets that a Pluto or a GNU Radio flowgraph hears, or that a `sigmf` recording holds.

    `sensors` are up to eight addresses, by default the certified one. It listens for `seconds` of samples, or until
    it is closed. An answer's time is counted from the first sample. The rest is as for `run`.
    """
    if settings.get("uri") and not settings.get("rx_uri"):
        settings["rx_uri"] = settings["uri"]  # Or the run's own receiver would be opened.
    deployment = Deployment.open(run, config, settings)
    bench, link, meter = deployment.config, deployment.link, Meter(deployment, show)
    rate, senders = link.settings.sample_rate, deployment.senders(sensors, windows)
    last = require_seconds(seconds) * rate
    if sigmf is None:
        check_end(bench, "receiver")
    samples = radio_samples(bench) if sigmf is None else recorded_samples(sigmf, bench.link)
    meter.watch_receiver(senders)
    meter.link = deployment.describe_end(list(senders))

    def answers() -> Generator[Answer, None, None]:
        with configured_npu(bench, link.model) as (npu, _), closing(samples):
            pipelines = {address: Pipeline(link.at_address(address), npu) for address in senders}
            stretch, reached = _Stretch(pipelines, deployment.setting, 0, meter), 0
            for item in samples:
                if isinstance(item, Gap):
                    yield from stretch.finish()
                    meter.gaps[item.cause] += 1
                    meter.lost_seconds, reached = meter.lost_seconds + item.size / rate, reached + item.size
                    stretch = _Stretch(pipelines, deployment.setting, reached, meter)
                elif item is not None:
                    wanted = item[: int(min(np.ceil(last - reached), len(item)))]
                    reached += len(wanted)
                    yield from stretch.hear(wanted)
                meter.seconds = reached / rate
                meter.update()
                if reached >= last:
                    break
            yield from stretch.finish()

    return Answers(answers(), meter)


class _Stretch:
    """The receiver on samples that have no gap, from the stream's sample `first` on. Each address has a detector."""

    def __init__(self, pipelines: dict[int, Pipeline], setting: Thresholds, first: int, meter: Meter) -> None:
        self._front_end, self._first, self._meter = FrontEnd(), first, meter
        self._listeners = {address: Listener(own, setting) for address, own in pipelines.items()}
        self._rate = next(iter(pipelines.values())).link.settings.sample_rate
        self._in_vain = meter.in_vain

    def hear(self, samples: np.ndarray) -> Iterator[Answer]:
        chips = self._front_end(samples)
        yield from self._answer(lambda listener: listener(chips))

    def finish(self) -> Iterator[Answer]:
        yield from self._answer(Listener.finish)
        self._meter.cut += sum(own.cut for own in self._listeners.values())

    def _answer(self, read: Callable[[Listener], list[Packet]]) -> Iterator[Answer]:
        heard = [(address, packet) for address, own in self._listeners.items() for packet in read(own)]
        self._meter.in_vain = self._in_vain + sum(own.in_vain for own in self._listeners.values())
        for address, packet in sorted(heard, key=lambda own: own[1].ready):
            sample = self._first + SAMPLES_PER_CHIP * packet.ended + FILTER_SAMPLES // 2
            yield from self._meter.answers(address, round(1e6 * sample / self._rate), packet)
