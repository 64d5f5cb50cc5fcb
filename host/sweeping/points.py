"""One point: `calibrate`, then `evaluate`, on a worker or on the controller."""

import functools
import hashlib
import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np

from host.background import record_of
from host.bench.loaders import Loaders
from host.calibration.inputs import check_inputs
from host.commands.calibrate import calibrate_request, resume
from host.commands.evaluate import Evaluation, evaluate
from host.config import Config
from host.progress import log
from host.runs.records import FORMAT, Certificate, Record
from host.runs.run import PLAN, REQUEST, Run
from host.sweeping.sharing import PURE_RADIOS, cached_loaders
from testbed.batches import Track, untracked
from testbed.data.selection import unseen
from testbed.errors import BenchError, Error, InputError
from testbed.link.channel import channel_digest


class PointResult(Record):
    """What a point gave: a certificate and its evaluation, or the `error` that ended it."""

    format: int = FORMAT
    config: Config
    certificate: Certificate | None = None
    evaluation: Evaluation | None = None
    error: str | None = None

    @classmethod
    def failed(cls, config: Config, error: BaseException) -> "PointResult":
        return cls(config=config, error=_reason(error))

    @property
    def status(self) -> str:
        if self.certificate is None:
            return "failed"
        return "certified" if self.certificate.certified else "not certified"

    @property
    def untested(self) -> str | None:
        """The default promises that the data was too small for."""
        promises = self.certificate.promises if self.certificate else []
        return ", ".join(own.name for own in promises if own.samples_needed) or None


def check_point(config: Config, loaders: Loaders, track: Track = untracked) -> str:
    """Refuse a point that could not run. Returns its key: a hash of its settings and all that they name."""
    if config.keep_iq and config.radio in PURE_RADIOS:
        raise InputError(
            f"A sweep keeps no runs of the {config.radio} radio. Leave out keep_iq, or use `testbed calibrate`."
        )
    with _quiet():
        inputs = check_inputs(config, track, loaders)
    test = loaders.data(config.data, "Test", inputs.link.model.shape, config.reading)
    fresh = unseen(test, inputs.link.model.trained_on, track)
    if not len(fresh.indices):
        raise InputError(f"The model was trained on all {test.description}. Bring others to evaluate on.")
    channels = map(channel_digest, (config.channel, config.twin_channel))
    texts = version("neurocomm-testbed"), config.model_dump_json(), inputs.link.model.digest(), *channels
    earlier = (run.folder.digest(PLAN) for run in inputs.earlier.runs)
    key = hashlib.sha256("\n".join([*texts, record_of(inputs.scene).model_dump_json(), *earlier]).encode())
    for data, pool in ((inputs.data, inputs.pool), (test, fresh)):
        key.update(np.column_stack([pool.hashes, data.labels[pool.indices].astype(np.uint64)]).tobytes())
    return key.hexdigest()[:24]


def run_in(folder: Path, config: Config, loaders: Loaders) -> PointResult:
    """Run a point in `folder`, or finish the run that is there."""
    try:
        with _quiet():
            begun = (folder / REQUEST).exists()
            done = (
                resume(folder, parts=config.parts)
                if begun
                else calibrate_request(config, folder, loaders=loaders)
            )
            return PointResult(
                config=config,
                certificate=done.certificate,
                evaluation=evaluate(folder, loaders=loaders, parts=config.parts),
            )
    except Exception as error:  # Whatever it was, the other points go on.
        # A worker's folder is about to be deleted, and the sweep itself resumes one that is kept.
        advice = Run(folder).resume_command, "the same `testbed sweep` command"
        return PointResult(config=config, error=_reason(error).replace(*advice))


def run_on_worker(sweep_id: str, key: str, config: Config, scratch: Path | None) -> PointResult:
    """Run a point in a folder below `scratch` that lasts no longer than the point does."""
    loaders = _worker_loaders(sweep_id)
    if check_point(config, loaders) != key:
        raise BenchError(
            "A worker has another model, data set, channel file or version of the testbed than the controller "
            "checked. Make them the same."
        )
    with tempfile.TemporaryDirectory(prefix="testbed-", dir=scratch) as folder:
        return run_in(Path(folder), config, loaders)


def _reason(error: BaseException) -> str:
    return str(error) if isinstance(error, Error | OSError) else repr(error)


@functools.lru_cache(1)
def _worker_loaders(sweep_id: str) -> Loaders:
    """A cluster's workers outlive a sweep, and files may change before the next."""
    return cached_loaders()


@contextmanager
def _quiet() -> Iterator[None]:
    """Without the messages that every point would repeat."""

    def warnings_only(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO

    log.addFilter(warnings_only)
    try:
        yield
    finally:
        log.removeFilter(warnings_only)
