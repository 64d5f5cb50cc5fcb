"""The conventional link: the sensor runs the whole network, and sends its answer as coded bits."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from testbed.data.events import SpikeTrains
from testbed.errors import InputError
from testbed.link.ofdm.spikes import BIT
from testbed.link.ofdm.symbols import Symbols
from testbed.link.standalone.packet import Preamble
from testbed.link.standalone.parts import EnvelopeDetector, PacketModulator, PacketPart, PacketReceiver
from testbed.link.standalone.synchronisation import Lock
from testbed.networks.model import Model
from testbed.protocols import Npu

WALSH = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * 5)  # The code: five bits choose a row.
WORDS = len(WALSH)
LEAD = 10.0  # Spikes that the class which is read counts for. Calibration then has one class or all to choose from.


@dataclass(frozen=True)
class Label:
    """A `Payload`: the number of the class that spiked most, five bits to a symbol.

    The number `classes` says that all classes tie, as they do when the decoder is silent.
    """

    symbols: Symbols
    classes: int
    description = "the sensor's own answer, as coded bits"

    @property
    def step_chips(self) -> int:
        return self.symbols.step_chips

    @functools.cached_property
    def code(self) -> np.ndarray:
        """float32 [answer, step, value]."""
        steps = math.ceil(self.classes.bit_length() / math.log2(WORDS))
        digits = np.arange(self.classes + 1)[:, None] // WORDS ** np.arange(steps) % WORDS
        return (BIT * WALSH[digits]).astype(np.float32)

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        """int64 [frame], from the decoder's `outputs` [frame, step, output neuron]. An ensemble's members are added."""
        members = outputs.shape[2] // self.classes
        counts = outputs.sum(axis=1).reshape(len(outputs), members, self.classes).sum(axis=1)
        return np.where(np.ptp(counts, axis=1) > 0, counts.argmax(axis=1), self.classes)

    def modulate(self, spikes: np.ndarray) -> np.ndarray:
        return self.symbols.send(self.code[self.answers(spikes)])

    def demodulate(self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int) -> np.ndarray:
        """float32 [lock, step, class]: `LEAD` for the class of the likeliest codeword, and 0 for the others.

        It comes in the code's last step, and all before is 0, so that no stop rule acts on half a label.
        """
        length = self.code.shape[1]
        matched, *_ = self.symbols.receive(chips, lock, preamble, length, _expect)
        answers = np.tensordot(matched, self.code, ((1, 2), (1, 2))).argmax(axis=1)
        evidence = np.zeros((len(matched), length, self.classes), np.float32)
        evidence[:, -1] = LEAD * (answers[:, None] == np.arange(self.classes))
        return evidence[:, :steps]


def _expect(matched: np.ndarray, energy: np.ndarray, earlier: np.ndarray) -> np.ndarray:
    return BIT * np.tanh(2 * BIT * matched)


@dataclass(frozen=True)
class AtTheSensor:
    """An `Npu` whose sensor runs both networks, so that nothing is left for the receiver's."""

    npu: Npu
    model: Model

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        return self.npu.decode(*self.model.over_a_perfect_link(self.npu.encode(sensed)))

    def decode(self, inputs: np.ndarray, gains: np.ndarray) -> np.ndarray:
        return inputs


class LabelPart(PacketPart):
    payload: Label

    def make_payload(self) -> Label:
        link = self.link
        symbols = Symbols(link.wake_address, WORDS, 2, self.impulses().step_chips, link.prefix_chips)
        label = Label(symbols, self.model.shape.classes)
        if (steps := label.code.shape[1]) > link.longest_packet:
            raise InputError(
                f"The label of {label.classes:,} classes takes {steps} steps. Raise packet_steps in [link] to that."
            )
        return label

    def air_steps(self, steps: int) -> int:
        return self.payload.code.shape[1]


class LabelModulator(LabelPart, PacketModulator):
    """Watches for `packet_steps` from the trigger on, and sends the class that leads by then."""

    runs_decoder = True

    def placed(self, npu: Npu) -> Npu:
        return AtTheSensor(npu, self.model)

    def neurons(self) -> int:
        return self.model.members * self.model.shape.classes

    def packet_steps(self) -> list[int]:
        """An earlier answer is not the start of a later one, so calibration has no lengths to choose from."""
        return [self.link.longest_packet]


class LabelDetector(LabelPart, EnvelopeDetector):
    """The standalone link's wake-up receiver."""


class LabelReceiver(LabelPart, PacketReceiver):
    """Finds the packet as the standalone link's receiver does. It runs no network."""

    def demodulate(
        self, chips: np.ndarray, tuned: Lock, steps: int, **_: float
    ) -> tuple[np.ndarray, np.ndarray]:
        evidence = self.payload.demodulate(chips[:, 0], tuned, self.preamble, steps)
        return np.tile(evidence, self.model.members), np.zeros((len(evidence), 0), np.int16)

    def misread(self, inputs: np.ndarray, spikes: np.ndarray) -> np.ndarray:
        return 1.0 * (self.payload.answers(inputs) != self.payload.answers(spikes))
