"""Training of encoder, decoder and any hypernetwork together, through the channel."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from testbed.data.dataset import Dataset
from testbed.errors import InputError
from testbed.link.air import complex_noise
from testbed.link.channel import Channel
from testbed.link.sensing import cusum, observe, start_steps
from testbed.link.waveform import data_steps
from testbed.networks.augmentation import distort
from testbed.networks.differentiable_link import DifferentiableLink, Fading
from testbed.networks.initial import awakened, initial_model
from testbed.networks.model import Model
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.sound_augmentation import distort_sound
from testbed.settings import ChannelSettings, LinkSettings

# Frames start as they would at one of these λs; -∞ is a transmitter that is always on.
SENSE_THRESHOLDS = np.array([-np.inf, -np.inf, 0, 2, 4, 15, 40, 80])
EARLY_STEPS = (2, 3, 4, 6, 9, 14)  # Decisions after this many steps are trained too.
EARLY_WEIGHT = 0.6
LOGIT_SCALE = 2.5
HYPERNETWORK_PACE = 0.25
WEIGHT_DECAY = 1e-4
WARM_UP = 0.02
# Below any batch's, so all count alike. Otherwise one burst through a recurrence would silence Adam for long.
GRADIENT_NORM = 1e-3
RATE_SAMPLES = 1_000
AWAKENING_SAMPLES = 16


class Trainer:
    """A training run that can be stored after any epoch. All its randomness comes from `seed`.

    It starts from random weights, or fine-tunes an `earlier` model of this `shape`.
    """

    def __init__(
        self,
        data: Dataset,
        indices: np.ndarray,
        fingerprints: np.ndarray,
        shape: Architecture,
        link: LinkSettings,
        settings: TrainingSettings,
        seed: int,
        earlier: Model | None = None,
    ) -> None:
        self._data, self._indices = data, indices
        self._link, self._settings, self._seed = link, settings, seed
        self._channels = [
            Channel(ChannelSettings(name=name, paths=shape.fingers), shape.rx_antennas, shape.tx_antennas)
            for name in settings.channels
        ]
        rng = np.random.default_rng(seed)
        record = {"data": data.description, "samples": len(indices), "seed": seed}
        record |= {"settings": settings.model_dump(mode="json"), "link": link.model_dump(mode="json")}
        if earlier is None:
            some = rng.permutation(indices)[:RATE_SAMPLES]
            rate = _signal_rate(data, some, shape, link, rng)
            drawn = initial_model(shape, rate, np.sort(fingerprints), record, rng)
            self.start = awakened(drawn, observe(data.read(some[:AWAKENING_SAMPLES]), shape, link, rng))
        else:
            self.start = _carried_on(earlier, fingerprints, record)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.epoch = 0
        self.batches = math.ceil(len(indices) / settings.batch_size)
        self._network = DifferentiableLink(self.start, link).to(self.device)
        self._recurrent = any(layer.recurrent for own in self.start.networks.values() for layer in own.layers)
        groups = [
            {"params": [values], "pace": HYPERNETWORK_PACE if name.startswith("air.") else 1}
            for name, values in self._network.named_parameters()
        ]
        self._optimiser = torch.optim.AdamW(groups, eps=1e-12, weight_decay=WEIGHT_DECAY, fused=True)

    def run_epoch(self) -> Iterator[float]:
        """Train for one epoch, yielding the top-1 accuracy of each batch."""
        rng = np.random.default_rng([self._seed, self.epoch + 1])
        for number, batch in enumerate(np.array_split(rng.permutation(self._indices), self.batches)):
            done = (self.epoch + (number + 1) / self.batches) / self._settings.epochs
            schedule = min(done / WARM_UP, 0.505 + 0.495 * math.cos(math.pi * done))
            for group in self._optimiser.param_groups:
                group["lr"] = self._settings.learning_rate * group["pace"] * schedule
            yield self._step(batch, rng)
        self.epoch += 1

    def model(self) -> Model:
        """The integer model as trained so far."""
        return self._network.quantised()

    def state(self) -> dict[str, Any]:
        """What `restore` needs to carry on."""
        return {
            "epoch": self.epoch,
            "network": self._network.state_dict(),
            "adam": self._optimiser.state_dict(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.epoch = state["epoch"]
        self._network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["adam"])

    def _step(self, batch: np.ndarray, rng: np.random.Generator) -> float:
        shape, link, frames = self.start.shape, self._link, np.arange(len(batch))
        events = self._data.read(batch)
        if self._settings.augment and shape.audio:
            events = distort_sound(events, shape, link.signal_steps, rng)
        elif self._settings.augment:
            events = distort(events, shape.columns, shape.rows, link.signal_steps * shape.step_us, rng)
        sensed = observe(events, shape, link, rng)
        statistic = cusum(sensed.counts(), shape.inputs, link.noise_rate, self.start.header.signal_rate)
        drawn = rng.integers(len(SENSE_THRESHOLDS), size=len(batch))
        starts = start_steps(statistic, SENSE_THRESHOLDS)[drawn, frames]
        steps = data_steps(shape, link)
        starts[starts >= steps] = 0  # A frame that would never be sent has nothing to teach.

        spikes = self._network(sensed.windows(frames, starts, steps), self._fading(len(batch), steps, rng))
        in_frame = self._tensor(np.arange(steps) < steps - starts[:, None])
        counts = (spikes * in_frame[..., None]).cumsum(dim=1)
        labels = self._tensor(self._data.labels[batch])

        def loss_after(step: int) -> torch.Tensor:
            # Counts grow with time, and their spread as its square root.
            return torch.nn.functional.cross_entropy(counts[:, step - 1] * LOGIT_SCALE / step**0.5, labels)

        early = sum(loss_after(min(step, steps)) for step in EARLY_STEPS) / len(EARLY_STEPS)
        self._optimiser.zero_grad()
        (loss_after(steps) + EARLY_WEIGHT * early).backward()
        if self._recurrent:
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), GRADIENT_NORM)
        self._optimiser.step()
        self._network.clamp_weights()
        return (counts[:, -1].argmax(dim=1) == labels).float().mean().item()

    def _fading(self, frames: int, steps: int, rng: np.random.Generator) -> Fading:
        shape = self.start.shape
        taps = np.zeros((frames, shape.rx_antennas, shape.tx_antennas, shape.fingers), np.complex64)
        for number, channel in enumerate(self._channels):
            share = taps[number :: len(self._channels)]
            drawn = channel.draw(len(share), rng)
            share[..., : drawn.shape[-1]] = drawn
        # A line of sight reaches the antennas in phase only from straight ahead; turn half of the frames.
        turns = rng.random((frames, *taps.shape[1:3], 1)) * (rng.random((frames, 1, 1, 1)) < 0.5)
        taps *= np.exp(2j * np.pi * turns)
        lowest, highest = sorted(self._settings.snr_db)
        chips = (shape.pilot_steps + steps) * shape.chips_per_step
        noise = complex_noise((chips, frames, shape.rx_antennas), 1, rng)
        noise *= (10 ** (-rng.uniform(lowest, highest, (frames, 1)) / 20)).astype(np.float32)
        return Fading(taps, noise)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)


def _carried_on(earlier: Model, fingerprints: np.ndarray, record: dict[str, Any]) -> Model:
    """`earlier`, which has now seen these samples too. Its own record is kept whole, under `earlier`."""
    before = earlier.header.training
    record = before | record | {"earlier": before, "earlier_model": earlier.digest()}
    header = earlier.header.model_copy(update={"training": record})
    return replace(earlier, header=header, trained_on=np.union1d(earlier.trained_on, fingerprints))


def _signal_rate(
    data: Dataset, indices: np.ndarray, shape: Architecture, link: LinkSettings, rng: np.random.Generator
) -> float:
    """The paper's p_sig: the share of inputs that are active in a step of signal."""
    signal_only = link.model_copy(update={"frame_steps": link.signal_steps})
    rate = float(observe(data.read(indices), shape, signal_only, rng).counts().mean()) / shape.inputs
    if not 0 < rate < 1:
        raise InputError(f"{rate:.0%} of the inputs are active in the {data.description}. Check step_us.")
    return rate
