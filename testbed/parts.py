"""The kinds of part that a link is made of. Subclass one to bring your own; docs/parts.md has examples.

    events → Trigger → encoder → Modulator → air → radio → WakeUp → Demodulator → decoder → StopRule → Score

A part is called from several threads, a batch of frames to a thread, so its methods must not change it.
What it remembers from one step to the next is its `state`, which it takes and returns. None is rest.
"""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from testbed.thresholds import DECIDE, TIE_MARGIN, Threshold, Thresholds

if TYPE_CHECKING:
    from testbed.data.events import Events, SpikeTrains
    from testbed.networks.model import Model
    from testbed.protocols import Npu
    from testbed.settings import LinkSettings
    from testbed.table import Table

NOT_FOUND = -1

Own = TypeVar("Own", bound="Part")


class Part:
    """A link works with a copy of each part, which has three more attributes.

    model, link: the run's model and its `[link]` settings.
    fitted: the arrays that `fit` returned. A run stores them.
    """

    model: "Model"
    link: "LinkSettings"
    fitted: Mapping[str, np.ndarray]

    def thresholds(self) -> Sequence[Threshold]:
        """What calibration chooses for this part. Its methods get them as keyword arguments."""
        return ()

    def fit(self, events: "Events") -> dict[str, np.ndarray]:
        """What the part learns from some of the twin's samples, which never go on air."""
        return {}

    def attached(self: Own, model: "Model", link: "LinkSettings", fitted: Mapping[str, np.ndarray]) -> Own:
        own = copy.copy(self)
        vars(own).update(model=model, link=link, fitted=fitted)  # Frozen dataclasses too.
        return own

    def own(self, setting: Thresholds) -> dict[str, float]:
        """This part's share of a `setting`."""
        return {threshold.name: setting[threshold.name] for threshold in self.thresholds()}


class Detector(Part, ABC):
    """Measures something at every step, and fires where thresholds say. It may read only the past.

    Measuring is done once, however many settings are tried.
    """

    @abstractmethod
    def measure(self, heard: Any, state: Any) -> tuple[np.ndarray, Any]:
        """A trace, [frame, step] or [frame, step, quantity], and the state after its last step."""

    def fires(self, trace: np.ndarray, **thresholds: Any) -> np.ndarray:
        """bool [frame, step]. Unless overridden: where the trace reaches the one threshold."""
        (level,) = thresholds.values()
        return trace >= level

    def alarms(self, trace: np.ndarray, setting: Thresholds) -> np.ndarray | None:
        """`fires` for a link's `setting`, or None if that bypasses this detector."""
        levels = set((own := self.own(setting)).values())
        if levels == {-math.inf}:
            return None
        return np.zeros(trace.shape[:2], bool) if levels == {math.inf} else self.fires(trace, **own)


class Trigger(Detector):
    """The sensor starts to transmit when it first fires."""

    lead_in = 0  # Steps of background that it watches before a frame, to settle its state.
    follows_background = False  # If it does, silent frames try it on weaker and stronger backgrounds too.

    def fit_background(self, background: "SpikeTrains") -> dict[str, np.ndarray]:
        """What it learns, after `fit`, from the user's background recordings: stretches that never go on air."""
        return {}

    @abstractmethod
    def measure(self, sensed: "SpikeTrains", state: Any) -> tuple[np.ndarray, Any]:
        """From the sensor's active inputs. `sensed.counts()` is [frame, step]."""


class WakeUp(Detector):
    """The wake-up receiver. When it fires, the main receiver comes on."""

    @abstractmethod
    def measure(self, chips: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """From its antenna's converter codes, integers [frame, chip, I/Q], a whole number of steps long.

        The trace may have several rows to a step.
        """

    def false_alarm_rate(self, **thresholds: Any) -> float:
        """Alarms a second on noise alone, where a frame on air is only a short part of the sensor's frame."""
        return 0.0


class Reader(Part):
    """A part that reads the decoder's output. Of an ensemble it gets the members' mean.

    reads_members: it gets each member's, on one more axis ahead of the classes.
    """

    reads_members = False

    def given(self, outputs: np.ndarray) -> np.ndarray:
        """What it gets of `outputs` [..., output neuron]."""
        members = self.model.members
        each = outputs.reshape(*outputs.shape[:-1], members, self.model.shape.classes)
        return (
            each if self.reads_members else outputs if members == 1 else each.mean(axis=-2, dtype=np.float32)
        )


class StopRule(Detector, Reader):
    """The main receiver switches off after the step at which it first fires."""

    @abstractmethod
    def measure(self, spikes: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """From the decoder's output [frame, step, class]: bool, or float32 in units of spikes."""


class Score(Reader, ABC):
    """Says how unlikely each class is. The answer is every class whose score is at most λd."""

    @abstractmethod
    def scores(self, counts: np.ndarray, steps: np.ndarray, **thresholds: Any) -> np.ndarray:
        """float64 [frame, class], from the decoder's output summed over `steps` [frame], float32 [frame, class]."""

    def decide(self) -> Threshold:
        """λd. Under `replay` its grid only ranks the settings, and must span the scores."""
        tie = math.log(self.model.shape.classes) + TIE_MARGIN
        grid = np.append(np.geomspace(0.01, 60, 120), tie)
        return Threshold(DECIDE, grid, "a class is in the answer up to this score", "λd", (1, 3, 5, 7, 9))


class Acquired(NamedTuple):
    """What the main receiver made of the wake-up receiver's alarms. Each field is [frame].

    fired: int64, the first alarm, or `NOT_FOUND`.
    found: int64, where it found the pilots, or `NOT_FOUND`.
    idle: steps that it was on before those pilots; all of its steps if it found none.
    """

    fired: np.ndarray
    found: np.ndarray
    idle: np.ndarray


class Modulator(Part, ABC):
    """Turns the encoder's spikes into what the antennas send."""

    @abstractmethod
    def antennas(self) -> tuple[int, int]:
        """How many receive, and how many transmit."""

    def placed(self, npu: "Npu") -> "Npu":
        """The networks as this link divides them: `encode` is the sensor's share, and `decode` the receiver's."""
        return npu

    def neurons(self) -> int:
        """Those whose spikes the sensor's share gives, and `modulate` takes."""
        return self.model.split

    def packet_steps(self) -> Sequence[int]:
        """The lengths of packet that calibration chooses from, as the threshold `packet`, if it sends packets.

        A shorter packet must be the start of a longer one, so that one capture serves every length.
        """
        return ()

    def frame_size(self, longest: int | None) -> tuple[int, int]:
        """The lanes and chips of a frame on air, with at most `longest` steps of data. For a run's budget."""
        return 1 + self.antennas()[0], self.link.frame_steps * self.model.shape.chips_per_step

    @abstractmethod
    def window(self, sensed: "SpikeTrains", frames: np.ndarray, starts: np.ndarray) -> "SpikeTrains":
        """What the encoder sees of each of `frames`, whose trigger fired at `starts`."""

    @abstractmethod
    def modulate(self, spikes: np.ndarray, starts: np.ndarray, **thresholds: Any) -> Any:
        """The signal for `testbed.link.air`, from `spikes` [frame, step, neuron].

        starts: int64 [frame], the step at which the trigger fired, or the frame's length if it never did.
        """

    @abstractmethod
    def judge(self, starts: np.ndarray, acquired: Acquired) -> np.ndarray:
        """int8 [frame], indices into `testbed.table.WAKE_UPS`. It is for reports, and no receiver sees it."""

    @abstractmethod
    def answered(self, starts: np.ndarray, ended: np.ndarray, setting: Thresholds) -> np.ndarray:
        """[frame]: the sensor's step at which the answer is known. `ended` is the pilots' place plus the on-time."""


class Demodulator(Part, ABC):
    """The main receiver, from its converters to the decoder's input. `chips` are [frame, lane, chip, I/Q]."""

    @abstractmethod
    def digitise(self, lanes: np.ndarray) -> np.ndarray:
        """The `chips` of complex64 `lanes` [frame, lane, chip]. Lane 0 is the wake-up receiver's."""

    @abstractmethod
    def search(self, chips: np.ndarray, alarms: np.ndarray | None) -> Any:
        """Whatever `acquire` needs, worked out once for all settings. `alarms` are those of any of them."""

    @abstractmethod
    def acquire(self, searched: Any, alarms: np.ndarray | None, **thresholds: Any) -> Acquired:
        """Come on at `alarms`, as the wake-up receiver gave them, and look for pilots. Without any it is always on."""

    @abstractmethod
    def data_steps(self, found: np.ndarray) -> np.ndarray:
        """int64 [frame]: the most steps of data that can follow pilots at `found`."""

    @abstractmethod
    def tune(self, chips: np.ndarray, frames: np.ndarray, found: np.ndarray, **thresholds: Any) -> Any:
        """Its state after the pilots of these `frames`. `.only(kept)` must give that of some of them."""

    @abstractmethod
    def demodulate(
        self, chips: np.ndarray, tuned: Any, steps: int, **thresholds: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Npu.decode`, for the first `steps` of data."""

    @abstractmethod
    def on_time(
        self, chips: np.ndarray, alarms: np.ndarray | None, acquired: Acquired, listening: float
    ) -> np.ndarray:
        """When it was on in one frame, `listening` steps of that from the pilots on. For drawing.

        bool, over the frame in equal parts: one to a step, or several.
        """

    def pilot_trace(self, chips: np.ndarray) -> np.ndarray:
        """[frame, step]: how much each step looks like pilots, for drawing. No steps, if `search` gives no trace."""
        searched = self.search(chips, None)
        is_trace = isinstance(searched, np.ndarray) and searched.ndim == 2 and np.isrealobj(searched)
        return searched if is_trace else np.zeros((len(chips), 0))

    @abstractmethod
    def pilot_steps(self) -> float:
        """How long the pilots keep it on."""

    def misread(self, inputs: np.ndarray, spikes: np.ndarray) -> np.ndarray:
        """[frame]: the share of the bool `spikes` that were sent which `demodulate`'s `inputs` have wrong."""
        decided = 2 * inputs > self.model.decoder.input_unit
        return (decided != spikes[:, : inputs.shape[1]]).mean(axis=(1, 2))

    def step_chips(self) -> int:
        return self.model.shape.chips_per_step

    def false_alarm_steps(self) -> float:
        """What each alarm of `WakeUp.false_alarm_rate` costs."""
        return 0.0


class Equipment(Part):
    """A radio or an NPU of your own. It also meets `testbed.protocols.Radio` or `Npu`."""

    physical = True  # A radio's frames may then share a burst's fate, and bursts are tested as blocks.

    def open(self) -> AbstractContextManager[Any]:
        """Holds the device while a command runs, and gives what meets the protocol."""
        return nullcontext(self)


@dataclass(frozen=True)
class Loss(Part):
    """A promise of your own: the mean of `values(table)`, each from 0 to `most`, is at most `limit`.

    The table's rows are the frames that hold a signal at the nominal level. A row's value must rest on that
    row alone. Say `reads_answer=False` if it does not depend on λd, which makes the test sharper.
    """

    values: Callable[["Table"], np.ndarray]
    limit: float
    most: float = 1.0
    reads_answer: bool = True
