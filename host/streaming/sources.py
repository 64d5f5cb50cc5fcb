"""Where a stream's events come from: a file, a folder, a ZeroMQ socket, a camera or a program."""

import io
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zmq

from drivers.addresses import is_loopback
from drivers.streams import WAIT_SECONDS, Gap, read_ahead
from host.progress import log
from host.streaming.deployment import Deployment, require_seconds
from testbed.batches import Stream, generator
from testbed.data.events import SpikeTrains
from testbed.data.formats import read_chunks, read_recording
from testbed.data.formats.arrays import read_arrays
from testbed.data.layouts import is_data_set
from testbed.data.layouts.folders import recordings_in
from testbed.data.layouts.trees import Tree
from testbed.data.raw import Chunk, input_indices, reading
from testbed.errors import BenchError, InputError
from testbed.streaming.playlist import play
from testbed.streaming.steps import Inputs, SourceTally, Steps, in_steps

CAMERA = "camera"
GAP_SECONDS, MAX_GAP_SECONDS = 1.0, 86_400.0
STALL_SECONDS = 2.0
MAX_BACKLOG_EVENTS = 1 << 23

# A name as on the command line, or chunks: each a structured array, or a dict of columns.
Events = str | os.PathLike[str] | np.ndarray | Iterable[Any]


@dataclass(frozen=True)
class Playing:
    """gap: seconds of background around each recording of a folder. seconds: of the events' clock, at most."""

    gap: float | None = None
    real_time: bool = False
    seconds: float | None = None


class Source:
    """What can be checked is checked at once. Nothing is opened until `steps` is read."""

    def __init__(self, events: Events, deployment: Deployment, playing: Playing) -> None:
        self._shape, self._deployment, self._playing = deployment.link.model.shape, deployment, playing
        self._files = deployment.config.reading.over(self._shape).files
        self._seconds, self.tally = require_seconds(playing.seconds), SourceTally()
        self._waiting: Callable[[], None] = lambda: None
        self.stalled = False
        is_folder = isinstance(events, str | os.PathLike) and events != CAMERA and is_data_set(Path(events))
        if playing.gap is not None and not (is_folder and 0 <= playing.gap <= MAX_GAP_SECONDS):
            raise InputError(f"--gap is for a folder of recordings, and is 0 to {MAX_GAP_SECONDS:,.0f} s.")
        self._chunks = self._folder(Path(events)) if is_folder else self._single(events)  # type: ignore[arg-type]

    def steps(
        self, waiting: Callable[[], None], unfinished: Callable[[], bool]
    ) -> Generator[Steps, None, None]:
        """`waiting` is called every moment while a live source gives nothing.

        The limit in seconds gives way to a packet that is `unfinished`, whose answer a cut would spoil.
        """
        self._waiting, step_us, real_time = waiting, self._shape.step_us, self._playing.real_time
        left, due = np.ceil(1e6 * self._seconds / step_us), None
        with closing(self._chunks):
            for start_us, spikes in in_steps(self._chunks, self._shape, self.tally):
                first = 0
                while first < spikes.steps:
                    count = 1 if real_time or left <= 0 else int(min(spikes.steps - first, left))
                    if real_time:
                        due = (due or time.monotonic()) + 1e-6 * step_us
                        time.sleep(max(due - time.monotonic(), 0))
                    bounds = spikes.bounds[:, first : first + count + 1]
                    yield Steps(start_us + first * step_us, SpikeTrains(spikes.pixels, bounds))
                    first, left = first + count, left - count
                    if left <= 0 and not unfinished():
                        return

    def _single(self, events: Events) -> Generator[Inputs, None, None]:
        if not isinstance(events, str | os.PathLike):
            if not isinstance(events, Iterable):
                raise InputError(
                    f"The events must be a name, or chunks of events, and not {type(events).__name__}."
                )
            return self._arrays(
                [events] if isinstance(events, np.ndarray | Mapping) else events, "The events"
            )
        name = os.fspath(events)
        if name == CAMERA:
            return self._arrays(self._live(self._camera()), "The camera")
        if "://" in name:
            if not is_loopback(name):
                raise InputError(
                    f"Events come over ZeroMQ without encryption, so {name} must be tcp://127.0.0.1:PORT. "
                    "To reach another machine, forward a port with ssh."
                )
            return self._arrays(self._live(_messages(name)), f"The socket {name}")
        if not Path(name).exists():
            raise InputError(
                f"There is no {name}. Give a recording, a folder, tcp://127.0.0.1:PORT or {CAMERA}."
            )
        return (
            self._inputs(chunk, name) for chunk in read_chunks(Path(name), self._files, self._shape.audio)
        )

    def _folder(self, path: Path) -> Generator[Inputs, None, None]:
        tree, shape, config = Tree(path), self._shape, self._deployment.config
        names, scene = recordings_in(tree), self._deployment.finished.scene(config, self._deployment.link)[0]

        def read(name: str) -> Inputs:
            with tree.on_disk(name) as file:
                chunk = read_recording(file, self._files, shape.audio, tree.path(name))
            inputs, times = self._inputs(chunk, tree.path(name))
            return Inputs(inputs[times >= shape.start_us], times[times >= shape.start_us] - shape.start_us)

        gap_us = round(1e6 * (GAP_SECONDS if self._playing.gap is None else self._playing.gap))
        return play(map(read, names), gap_us, scene, generator(config.seed, Stream.PLAYLIST))

    def _arrays(self, chunks: Iterable[Any], name: str) -> Generator[Inputs, None, None]:
        for given in chunks:  # Outside `reading`, so that a program's own errors reach it unchanged.
            with reading(name):
                columns = given if isinstance(given, Mapping) else {"events": given}
                read = list(read_arrays({key: np.asarray(own) for key, own in columns.items()}, self._files))
            yield from (self._inputs(chunk, name) for chunk in read)

    def _inputs(self, chunk: Chunk, name: str) -> Inputs:
        if (inputs := input_indices(chunk.pixels, self._shape)) is None:
            raise InputError(
                f"{name} has events outside the model's {self._shape.width} × {self._shape.height} pixels. "
                "Crop them, or train a model for this sensor."
            )
        return Inputs(inputs, chunk.times.astype(np.int64, copy=False))

    def _live(self, items: Generator[Any, None, None]) -> Iterator[Any]:
        """The sensor's clock is the events' own, so a stall only delays the answers."""
        last = time.monotonic()
        with closing(items):
            for item in items:
                if isinstance(item, Gap):
                    self.tally.dropped += item.size
                elif item is not None:
                    self.stalled = False
                    yield item
                    last = time.monotonic()
                elif not self.stalled and time.monotonic() - last > STALL_SECONDS:
                    self.stalled, self.tally.stalls = True, self.tally.stalls + 1
                    log.warning(f"No events have come for {STALL_SECONDS:g} s. Still waiting; Ctrl-C stops.")
                self._waiting()

    def _camera(self) -> Generator[Any, None, None]:
        try:
            import faery
        except ImportError as error:
            raise InputError(
                "A camera needs faery. Add the `events` extra, or `pip install faery`."
            ) from error
        try:
            camera = faery.events_stream_from_camera()
        except ValueError as error:
            raise BenchError(f"faery found no event camera: {error.args[-1]}") from error
        if (size := tuple(camera.dimensions())) != (self._shape.width, self._shape.height):
            raise InputError(
                f"The camera has {size[0]} × {size[1]} pixels, and the model {self._shape.width} × "
                f"{self._shape.height}. Train a model for it, or crop its events in Python and pass those."
            )
        yield from read_ahead(iter(camera), MAX_BACKLOG_EVENTS)


def _messages(address: str) -> Generator[np.ndarray | None, None, None]:
    """The arrays that a PUSH socket sends as `.npy` bytes, up to an empty message. It waits for a slow reader."""
    with zmq.Context() as context, context.socket(zmq.PULL) as pull:
        pull.linger, pull.rcvhwm = 0, 4
        pull.connect(address)
        while True:
            if not pull.poll(round(1000 * WAIT_SECONDS)):
                yield None
            elif not (message := pull.recv()):
                return
            else:
                try:
                    yield np.lib.format.read_array(io.BytesIO(message))
                except (ValueError, MemoryError) as error:
                    raise InputError(
                        f"A message from {address} is no array ({error}). Send what numpy.save writes."
                    ) from error
