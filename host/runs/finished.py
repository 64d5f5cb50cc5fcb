"""A finished run, opened by a command that builds on its certificate."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drivers.sampled import differences
from host.background import LATER, open_scene, record_of, share
from host.bench.opening import make_link
from host.bench_file import override
from host.config import Config
from host.own_parts import require_same_parts
from host.progress import log
from host.runs.records import Background, Certificate, Plan
from host.runs.run import CERTIFICATE, SAMPLES, Run, RunLike, is_certificate
from host.unseen import seen_by
from host.wording import count_samples
from testbed.batches import Track
from testbed.data.dataset import Dataset
from testbed.data.selection import Pool, unseen, used_hashes
from testbed.data.subjects import by_subject, trained_subjects, without_subjects
from testbed.errors import InputError
from testbed.link.channel import channel_digest
from testbed.link.sensing import Scene
from testbed.links import Link
from testbed.networks.model import Model


@dataclass(frozen=True)
class Finished:
    """A run and one of its certificates, which is in the file `name`."""

    folder: Run
    name: str
    config: Config
    plan: Plan
    certificate: Certificate

    @classmethod
    def open(cls, run: RunLike) -> "Finished":
        """From a run's folder, or one of its certificate files. Says if it is incomplete, damaged or too new."""
        path = Path(run)
        if path.is_file() and not is_certificate(path):
            raise InputError(f"{path} is not a certificate. Give a run's folder.")
        folder, name = Run.existing(path), path.name if is_certificate(path) else CERTIFICATE
        config = folder.config()
        if not folder.has(CERTIFICATE):
            raise InputError(
                f"{folder.path} is incomplete: it has no certificate yet. "
                f"Finish it with: {folder.resume_command}"
            )
        if not folder.has(name):
            raise InputError(f"There is no {path}. Make it with: {folder.resume_command} --alpha A --gamma G")
        finished = cls(folder, name, config, folder.plan(), folder.certificate(name))
        if not finished._follows_plan():
            raise finished.damaged("it does not follow from this run's plan")
        return finished

    def damaged(self, reason: str, name: str | None = None) -> InputError:
        return InputError(
            f"{self.folder.path / (name or self.name)} is damaged ({reason}). Restore it from a copy of the run."
        )

    def bench_config(self, settings: dict[str, Any]) -> Config:
        """The run's own bench, with `settings` laid over it."""
        if "model" in settings and not isinstance(settings["model"], Model):
            raise InputError("A run's thresholds belong to its own model. Calibrate the other model first.")
        config = override(self.config.model_dump(), settings | {"keep_iq": False}, stored=True)
        if config.link.name != self.config.link.name or config.promise != self.config.promise:
            raise InputError(
                "A run's thresholds belong to its own link and promises. Calibrate the others first."
            )
        require_same_parts(config.parts, self.config.parts)
        return config

    def link(self, config: Config) -> Link:
        """The run's own, with the settings and parts of `bench_config`."""
        return make_link(config, self.folder.model(), self.folder.fitted())

    def scene(self, config: Config, link: Link) -> tuple[Scene, Background]:
        """What the sensor sees, without the background recordings that the run has used, and its record."""
        scene = open_scene(config, link)
        record = record_of(scene)
        return share(scene, LATER) if record.digest == self.plan.background.digest else scene, record

    def covers(self, config: Config, radio: dict[str, Any], npu: str) -> bool:
        """Whether a bench is the one that was certified. `radio` is its radio's description, and `npu` what runs."""
        keys = "radio", "channel", "link", "virtual_pluto", "gnuradio"
        same_channel = channel_digest(config.channel) == self.plan.digests["channel"]
        return (
            same_channel
            and (npu == "loihi") == (self.folder.bench().npu == "loihi")  # Its spikes may differ.
            and config.model_dump(include={"parts"}) == self.config.model_dump(include={"parts"})
            and not differences(self.folder.radio() or {}, radio)
            and all(getattr(config, key) == getattr(self.config, key) for key in keys)
        )

    def seen(self) -> np.ndarray:
        """uint64: the hashes of all that the run used, on air or in the twin."""
        used = self.folder.read_arrays(SAMPLES)
        return np.append(used_hashes(used["hashes"]), used["twin_fingerprints"])

    def unseen_samples(
        self, config: Config, data: Dataset, model: Model, wanted: int | None, track: Track
    ) -> Pool:
        """All samples of `data` that neither the model nor the run has seen, of people whom the run covers."""
        pool = unseen(data, np.concatenate([seen_by(model, config, data, track), self.seen()]), track)
        if self.plan.people and self.plan.people.covers == "new":  # The model reads its own people too well.
            pool = without_subjects(data, pool, trained_subjects(model.header.training) or [])
        counted = (
            f"{count_samples(len(pool.indices), pool.blocks, data.description)} are unseen, leaving out "
            f"{pool.seen:,} used in training or calibration and {pool.duplicates:,} duplicates"
        )
        if pool.blocks < (wanted or 1):
            raise InputError(
                f"Only {counted}. Bring other recordings with --data{', or lower --samples' * bool(wanted)}."
            )
        log.info(f"{counted}.")
        return pool

    def as_certified(self, data: Dataset, pool: Pool) -> Pool:
        """`pool` with the blocks that the certificate averages over: people, if it does and they are known."""
        return (self.plan.people and self.plan.people.are_blocks and by_subject(data, pool)) or pool

    def strangers(self, subjects: np.ndarray) -> list[str]:
        """Those of `subjects` that the certificate does not cover, since it is only for others."""
        if not self.plan.people or self.plan.people.are_blocks:
            return []
        return np.setdiff1d(subjects, [*self.folder.subjects(), ""]).tolist()

    def _follows_plan(self) -> bool:
        certificate, plan = self.certificate, self.plan
        fixed = ["method", "delta"] + ["alpha", "gamma"] * (self.name == CERTIFICATE)
        tested, planned = [verdict.thresholds for verdict in certificate.tested], plan.candidates
        passed = [verdict.thresholds for verdict in certificate.tested if verdict.passed]
        return (
            all(getattr(certificate, key) == getattr(self.config, key) for key in fixed)
            and (certificate.model, certificate.samples) == (plan.digests["model"], plan.samples)
            and 0 < len(tested) <= len(planned)
            and all(one.undecided() == other.undecided() for one, other in zip(tested, planned, strict=False))
            and certificate.certified == (certificate.thresholds in passed)
        )
