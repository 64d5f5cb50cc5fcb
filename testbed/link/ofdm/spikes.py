"""The encoder's spikes on subcarriers, as amplitudes or as bits, after Wu et al. (arXiv:2411.04728)."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from testbed.errors import InputError
from testbed.link.ofdm.symbols import Symbols
from testbed.link.standalone.packet import Preamble
from testbed.link.standalone.parts import (
    EnvelopeDetector,
    PacketModulator,
    PacketPart,
    PacketReceiver,
    Payload,
)
from testbed.link.standalone.synchronisation import Lock

# A bit is ± this: half a pulse's energy, as a neuron takes that spikes every other step.
BIT = math.sqrt(1 / 2)
SPIKE_POWER = 0.5  # That the receiver expects of a graded spike with no bounds.
MODULE_BITS = 4  # Of a torch module's graded spike, which has no levels of its own.


@dataclass(frozen=True)
class Analog:
    """A `Payload` with one value for each neuron: its spike's amplitude. A silent neuron sends nothing.

    graded, bounded: as for `Impulses`.
    """

    symbols: Symbols
    graded: bool = False
    bounded: bool = False
    description = "OFDM symbols whose amplitudes are the spikes"

    @property
    def step_chips(self) -> int:
        return self.symbols.step_chips

    def modulate(self, spikes: np.ndarray) -> np.ndarray:
        return self.symbols.send(spikes)

    def demodulate(self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int) -> np.ndarray:
        """The chance that each neuron spiked, or its amplitude if `graded`."""
        _, spikes, held = self.symbols.receive(chips, lock, preamble, steps, self._expect)
        return spikes * held[..., None]

    def _expect(self, matched: np.ndarray, energy: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """The share of neurons that spike is learned from the packet so far, as for impulses."""
        if self.bounded:
            return np.clip(matched / energy, 0, 1)
        spiked = np.minimum(np.abs(earlier), 1).sum(axis=(1, 2))
        prior = logit((1 + spiked) / (5 + earlier[0].size))[:, None]
        if not self.graded:
            return expit(prior + 2 * matched - energy)
        amplitude = matched / (energy + 1 / (2 * SPIKE_POWER))
        return amplitude * expit(prior + matched * amplitude - np.log1p(2 * SPIKE_POWER * energy) / 2)


@dataclass(frozen=True)
class Digital:
    """A `Payload` with `bits` for each neuron, in uncoded QPSK. Amplitudes from 0 to 1 are rounded to 2^bits levels."""

    symbols: Symbols
    bits: int = 1
    description = "OFDM symbols that carry the spikes as bits"

    @property
    def step_chips(self) -> int:
        return self.symbols.step_chips

    def modulate(self, spikes: np.ndarray) -> np.ndarray:
        if (spikes < 0).any():
            raise InputError(
                "The encoder gave a negative spike, and ofdm-digital has levels from 0 up. Use --link ofdm-analog."
            )
        levels = np.rint(np.minimum(spikes, 1.0) * (2.0**self.bits - 1)).astype(np.uint8)
        bits = np.unpackbits(levels[..., None], axis=-1, count=self.bits, bitorder="little")
        signs = 2 * bits.astype(np.float32) - 1
        return self.symbols.send(BIT * signs.reshape(*spikes.shape[:2], self.symbols.values))

    def demodulate(self, chips: np.ndarray, lock: Lock, preamble: Preamble, steps: int) -> np.ndarray:
        """Each spike's expected amplitude, from the chances of its bits."""
        _, values, held = self.symbols.receive(chips, lock, preamble, steps, self._expect)
        worth = (2.0 ** np.arange(self.bits) / (2**self.bits - 1)).astype(np.float32)
        return self._chances(values) @ worth * held[..., None]

    def _chances(self, values: np.ndarray) -> np.ndarray:
        """[..., neuron, bit]: that a bit is 1, from expected `values` [..., value]."""
        return (1 + values / BIT).reshape(*values.shape[:-1], self.symbols.values // self.bits, self.bits) / 2

    def _expect(self, matched: np.ndarray, energy: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        """How often each place holds a 1 is learned from the packet so far."""
        chances = self._chances(earlier)
        prior = logit((1 + chances.sum(axis=(1, 2))) / (2 + math.prod(chances.shape[1:3])))
        return BIT * np.tanh(np.tile(prior, chances.shape[2]) / 2 + 2 * BIT * matched)


class OfdmPart(PacketPart):
    def make_payload(self) -> Payload:
        """A step is as long as the standalone link's, unless its values need a longer one."""
        link, impulses, digital = self.link, self.impulses(), self.link.name == "ofdm-digital"
        bits = self._bits() if digital else 1
        shape = bits * impulses.neurons, 2 * impulses.beacons, impulses.step_chips, link.prefix_chips
        symbols = Symbols(link.wake_address, *shape)
        return Digital(symbols, bits) if digital else Analog(symbols, impulses.graded, impulses.bounded)

    def _bits(self) -> int:
        """Of a spike on air: the model's own, unless the link is to send fewer."""
        shape, asked = self.model.shape, self.link.spike_bits
        if shape.graded and shape.spike_bits == 1:
            return asked or MODULE_BITS
        if asked and asked > shape.spike_bits:
            raise InputError(
                f"[link] has spike_bits = {asked}, and this model's spikes have only {shape.spike_bits}. Remove it, "
                "or train a model with spike_bits in [architecture]."
            )
        return asked or shape.spike_bits


class OfdmModulator(OfdmPart, PacketModulator):
    """Buffers the encoder's spikes, and sends a symbol for each step."""


class OfdmDetector(OfdmPart, EnvelopeDetector):
    """The standalone link's wake-up receiver."""


class OfdmReceiver(OfdmPart, PacketReceiver):
    """Finds the packet as the standalone link's receiver does, and reads it symbol by symbol."""
