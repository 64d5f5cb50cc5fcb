"""Training of encoder, decoder and any hypernetwork together, through the channel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from testbed.data.dataset import OUTLIER, Dataset
from testbed.data.events import Events
from testbed.errors import InputError
from testbed.kernels import threaded_map
from testbed.link.sensing import observe
from testbed.networks.augmentation import distort
from testbed.networks.differentiable_ensemble import DifferentiableEnsemble
from testbed.networks.differentiable_link import DifferentiableLink
from testbed.networks.ensembles import ensemble_of
from testbed.networks.initial import awakened, initial_model
from testbed.networks.losses import loss, rate_penalty
from testbed.networks.model import Model
from testbed.networks.outliers import Exposure
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.sound_augmentation import distort_sound
from testbed.networks.training_links import AidedTraining, Batch, PacketTraining
from testbed.settings import LinkSettings

LOGIT_SCALE = 2.5
HYPERNETWORK_PACE = 0.25
WEIGHT_DECAY = 1e-4
# Of the training. Adam's first steps push all of a neuron's weights one way, so a short one takes a larger share.
WARM_UPS, WARM_UP_BATCHES = (0.02, 0.3), 100
# Below any batch's, so all count alike. Otherwise one burst through a recurrence would silence Adam for long.
GRADIENT_NORM = 1e-3
RATE_SAMPLES = 1_000
AWAKENING_SAMPLES = 16


class Trainer:
    """A training run that can be stored after any epoch. All its randomness comes from `seed`.

    It starts from random weights, or fine-tunes an `earlier` model of this `shape`.
    `outliers` are the user's own, as `Exposure` takes them.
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
        outliers: Sequence[tuple[Dataset, np.ndarray]] = (),
    ) -> None:
        self._exposure = Exposure(shape, settings, link.signal_steps, outliers)
        self._data, self._indices = data, indices
        self._link, self._settings, self._seed = link, settings, seed
        rng = np.random.default_rng(seed)
        record = {"data": data.description, "samples": len(indices), "seed": seed}
        record |= {"settings": settings.model_dump(mode="json"), "link": link.model_dump(mode="json")}
        some, paper = rng.permutation(indices)[:RATE_SAMPLES], link.renamed("paper")
        if earlier is None:
            rate = _signal_rate(data, some, shape, link, rng)
            drawn = initial_model(shape, rate, np.sort(fingerprints), record, rng)
            self.start = awakened(drawn, observe(data.read(some[:AWAKENING_SAMPLES]), shape, paper, rng))
        else:
            self.start = _carried_on(earlier, fingerprints, record)
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.epoch, self._guards_rates = 0, earlier is None and not shape.graded
        self.batches = math.ceil(len(indices) / settings.batch_size)
        self._network, self._ensemble = DifferentiableLink(self.start, paper), None
        if settings.members > 1:
            ensemble_of(self.start, [self.start.decoder] * settings.members)  # To refuse it now, if at all.
            self._ensemble = DifferentiableEnsemble(self.start.decoder, settings, rng)
            self._network.decoder = self._ensemble
        self._network.to(self.device)
        # The paper's short wake-up signal leaves the most steps for data, so its link trains for `ideal` too.
        self._links = [
            AidedTraining(self.start, paper, settings, self._network)
            if name == "paper"
            else PacketTraining(self.start, link.renamed(name), settings, data.read(some))
            for name in settings.links
        ]
        self._recurrent = any(layer.recurrent for own in self.start.networks.values() for layer in own.layers)
        groups = [
            {"params": [values], "pace": HYPERNETWORK_PACE if name.startswith("air.") else 1}
            for name, values in self._network.named_parameters()
        ]
        self._optimiser = torch.optim.AdamW(groups, eps=1e-12, weight_decay=WEIGHT_DECAY, fused=True)

    def run_epoch(self) -> Iterator[float]:
        """Train for one epoch, yielding the top-1 accuracy of each batch."""
        rng = np.random.default_rng([self._seed, self.epoch + 1])
        shares = np.array_split(rng.permutation(self._indices), self.batches)
        generators = rng.spawn(self.batches)
        links = [self._links[(self.epoch * self.batches + n) % len(self._links)] for n in range(self.batches)]

        def prepare(number: int) -> Batch:
            return links[number].batch(self._read(shares[number], generators[number]), generators[number])

        for number, batch in enumerate(threaded_map(prepare, range(self.batches))):
            share = rate_share(self.epoch * self.batches + number + 1, self._settings.epochs * self.batches)
            for group in self._optimiser.param_groups:
                group["lr"] = self._settings.learning_rate * group["pace"] * share
            yield self._step(batch, self._exposure.labels(self._data.labels[shares[number]]), links[number])
        self.epoch += 1

    def model(self) -> Model:
        """The integer model as trained so far."""
        model = self._network.quantised()
        return ensemble_of(model, self._ensemble.members()) if self._ensemble else model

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

    def _read(self, indices: np.ndarray, rng: np.random.Generator) -> Events:
        shape, link = self.start.shape, self._link
        events = self._exposure.added(self._data.read(indices), rng)
        if self._settings.augment and shape.audio:
            events = distort_sound(events, shape, link.signal_steps, rng)
        elif self._settings.augment:
            events = distort(events, shape.columns, shape.rows, link.signal_steps * shape.step_us, rng)
        return events

    def _step(self, batch: Batch, classes: np.ndarray, link: AidedTraining | PacketTraining) -> float:
        sent = self._network.encoder(batch.sensed)
        spikes, labels = self._network.decoder(*batch.air(sent)), self._tensor(classes)
        counts, steps = (spikes * self._tensor(batch.counted)[..., None]).cumsum(dim=1), batch.sensed.steps
        counts = counts.unflatten(2, (self._settings.members, -1))

        def loss_after(step: int) -> torch.Tensor:
            # Counts grow with time, and their spread as its square root. But an outlier's few spikes
            # would stop the receiver with a class, however late they came.
            spread = torch.where(labels == OUTLIER, min(step, link.outlier_steps), step) ** 0.5
            # Before the signal there is nothing to decide, and asking would only add noise.
            last = np.minimum(batch.waits + step, steps) - 1
            logits = counts[np.arange(len(last)), last] * (LOGIT_SCALE / spread)[:, None, None]
            return loss(logits, labels, self.start.shape, self._settings)

        early = sum(loss_after(min(step, steps)) for step in link.early_steps) / len(link.early_steps)
        self._optimiser.zero_grad()
        penalty = self._ensemble.penalty(len(self._indices)) if self._ensemble else 0
        if self._guards_rates:
            penalty = penalty + rate_penalty(sent)
        (loss_after(steps) + link.early_weight * early + penalty).backward()
        if self._recurrent:
            torch.nn.utils.clip_grad_norm_(self._network.parameters(), GRADIENT_NORM)
        self._optimiser.step()
        self._network.clamp_weights()
        return (counts[:, -1].sum(dim=1).argmax(dim=1) == labels)[labels != OUTLIER].float().mean().item()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array, device=self.device)


def rate_share(done: int, batches: int) -> float:
    """Of the peak learning rate, when so many of the `batches` are `done`: a warm-up, and then half a cosine."""
    warm_up = np.clip(WARM_UP_BATCHES / batches, *WARM_UPS) * batches
    return min(done / warm_up, 0.505 + 0.495 * math.cos(math.pi * done / batches))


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
    signal_only = link.model_copy(update={"frame_steps": link.signal_steps, "background_adds": False})
    rate = float(observe(data.read(indices), shape, signal_only, rng).counts().mean()) / shape.inputs
    if not 0 < rate < 1:
        raise InputError(f"{rate:.0%} of the inputs are active in the {data.description}. Check step_us.")
    return rate
