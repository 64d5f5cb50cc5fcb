"""The links that a model is trained through. Each turns recordings into a batch, with the air that it will meet."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from testbed.data.events import Events, SpikeTrains
from testbed.kernels import threaded_map
from testbed.link.air import complex_noise
from testbed.link.channel import Channel
from testbed.link.sensing import Scene, cusum, start_steps
from testbed.link.waveform import data_steps
from testbed.links import Link
from testbed.networks.autograd import in_place_of
from testbed.networks.differentiable_link import Air, DifferentiableLink, Fading
from testbed.networks.model import GAIN_UNIT, Model
from testbed.networks.settings import TrainingSettings
from testbed.parts import NOT_FOUND
from testbed.path import RadioPath
from testbed.settings import MAX_STEPS, ChannelSettings, LinkSettings

# On the paper's link, frames start as they would at one of these λs; -∞ is a transmitter that is always on.
SENSE_THRESHOLDS = np.array([-np.inf, -np.inf, 0, 2, 4, 15, 40, 80])
ALWAYS_ON_SHARE = 0.125  # Of the packets, which start with their frame and not with the trigger.
BACKGROUND_SPREAD = 2.0  # It is up to this many times weaker or stronger than the nominal one.


class Batch(NamedTuple):
    """sensed: the encoder's input, from each frame's start on. counted: bool [frame, step], the steps that are sent.

    waits: int64 [frame], how many of those steps come before the signal.
    """

    sensed: SpikeTrains
    counted: np.ndarray
    waits: np.ndarray
    air: Air


class AidedTraining:
    """The paper's antennas and the model's own equaliser, with timing and carrier given."""

    early_steps: tuple[int, ...] = (
        2,
        3,
        4,
        6,
        9,
        14,
    )  # Decisions after this many steps of signal are trained too,
    early_weight = 0.6  # with this weight beside the decision at the end.
    outlier_steps = MAX_STEPS  # An outlier's spikes count as if they had come within this many steps.

    def __init__(
        self, model: Model, link: LinkSettings, settings: TrainingSettings, network: DifferentiableLink
    ) -> None:
        self._model, self._link, self._settings, self._air = model, link, settings, network.air
        shape = model.shape
        self._channels = [
            Channel(ChannelSettings(name=name, paths=shape.fingers), shape.rx_antennas, shape.tx_antennas)
            for name in settings.channels
        ]

    def batch(self, events: Events, rng: np.random.Generator) -> Batch:
        shape, link, frames = self._model.shape, self._link, np.arange(len(events))
        _, sensed, onsets = Scene(shape, link).observe(events, np.ones(len(events), bool), 0, rng)
        statistic = cusum(sensed.counts(), shape.inputs, link.noise_rate, self._model.header.signal_rate)
        drawn = rng.integers(len(SENSE_THRESHOLDS), size=len(frames))
        starts = start_steps(statistic, SENSE_THRESHOLDS)[drawn, frames]
        steps = data_steps(shape, link)
        starts[starts >= steps] = 0  # A frame that would never be sent has nothing to teach.
        air = partial(self._air.forward, fading=self._fading(len(frames), steps, rng))
        counted = np.arange(steps) < steps - starts[:, None]
        return Batch(sensed.windows(frames, starts, steps), counted, np.maximum(onsets - starts, 0), air)

    def _fading(self, frames: int, steps: int, rng: np.random.Generator) -> Fading:
        shape = self._model.shape
        taps = np.zeros((frames, shape.rx_antennas, shape.tx_antennas, shape.fingers), np.complex64)
        for number, channel in enumerate(self._channels):
            share = taps[number :: len(self._channels)]
            drawn = channel.draw(len(share), rng)
            share[..., : drawn.shape[-1]] = drawn
        # A line of sight reaches the antennas in phase only from straight ahead; turn half of the frames.
        turns = rng.random((frames, *taps.shape[1:3], 1)) * (rng.random((frames, 1, 1, 1)) < 0.5)
        taps *= np.exp(2j * np.pi * turns)
        chips = (shape.pilot_steps + steps) * shape.chips_per_step
        noise = complex_noise((chips, frames, shape.rx_antennas), 1, rng)
        noise *= (10 ** (-_snrs_db(self._settings, frames, rng)[:, None] / 20)).astype(np.float32)
        return Fading(taps, noise)


class PacketTraining:
    """The standalone link's own trigger, modulator, air and receivers. The trigger is fitted to `examples`.

    To the gradient, what the receiver makes of a spike is the spike that was sent.
    """

    # The receiver switches off after a few steps, so those decide what a certificate can promise.
    early_steps: tuple[int, ...] = 1, 2, 3, 4, 6, 10
    early_weight = 2.0
    outlier_steps = 2

    def __init__(
        self, model: Model, link: LinkSettings, settings: TrainingSettings, examples: Events
    ) -> None:
        unfitted = Link.of(model, link)
        self._link, self._settings = unfitted.with_fitted(unfitted.fit(examples)), settings
        self._grid = self._link.grid()
        self._paths = [RadioPath(unfitted.channel(ChannelSettings(name=name))) for name in settings.channels]

    def batch(self, events: Events, rng: np.random.Generator) -> Batch:
        link, trigger, count = self._link, self._link.trigger, len(events)
        scene = Scene(link.model.shape, link.settings, BACKGROUND_SPREAD ** rng.uniform(-1, 1, count))
        lead_in, sensed, onsets = scene.observe(events, np.ones(count, bool), trigger.lead_in, rng)
        trace, _ = trigger.measure(sensed, trigger.measure(lead_in, None)[1] if trigger.lead_in else None)
        fired = np.array([trigger.fires(trace, **trigger.own(setting)) for setting in self._grid.sensor])
        # One whose trigger never fires starts with its frame too.
        starts = fired[rng.integers(len(fired), size=count), np.arange(count)].argmax(axis=1)
        holds_signal = 2 * onsets < link.settings.longest_packet
        starts[(rng.random(count) < ALWAYS_ON_SHARE) & holds_signal] = 0
        window = link.modulator.window(sensed, np.arange(count), starts)
        counted = np.ones((count, window.steps), bool)
        return Batch(window, counted, np.maximum(onsets - starts, 0), partial(self.air, rng=rng))

    def air(self, spikes: torch.Tensor, rng: np.random.Generator) -> tuple[torch.Tensor, torch.Tensor]:
        """The decoder's inputs and gains, from the encoder's `spikes` [frame, step, neuron]."""
        sent, decoder = spikes.detach().cpu().numpy(), self._link.model.decoder
        inputs, heard = np.zeros(sent.shape, np.int16), np.zeros(len(sent), bool)
        turns, generators = rng.integers(len(self._paths), size=len(sent)), rng.spawn(len(self._paths))

        def carry(turn: int) -> tuple[np.ndarray, np.ndarray]:
            return self._carry(sent, np.flatnonzero(turns == turn), self._paths[turn], generators[turn])

        for frames, own in threaded_map(carry, np.unique(turns)):
            inputs[frames], heard[frames] = own, True
        # A packet that was missed has nothing to teach the encoder.
        ideal = spikes * torch.as_tensor(heard * decoder.input_unit).to(spikes)[:, None, None]
        gains = spikes.new_full((len(sent), decoder.gain_count), GAIN_UNIT)
        return in_place_of(ideal, torch.as_tensor(inputs).to(spikes)), gains

    def _carry(
        self, spikes: np.ndarray, frames: np.ndarray, path: RadioPath, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those of `frames` whose packet was found, and the decoder's inputs for them."""
        link, receiver, setting = self._link, self._link.demodulator, self._grid.receiver[0]
        levels_db = _snrs_db(self._settings, len(frames), rng) - path.channel.settings.snr_db
        packets = link.modulator.modulate(spikes[frames], 0 * frames)
        chips = receiver.digitise(path.send([packets], levels_db, frames, rng).lanes)
        found = link.acquire(chips, setting).found
        heard = np.flatnonzero(found != NOT_FOUND)
        tuned = receiver.tune(chips, heard, found[heard])
        return frames[heard], receiver.demodulate(chips, tuned, spikes.shape[1])[0]


def _snrs_db(settings: TrainingSettings, frames: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(min(settings.snr_db), max(settings.snr_db), frames)
