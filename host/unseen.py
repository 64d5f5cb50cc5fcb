"""Which samples a model may be calibrated and evaluated on, also when somebody else trained it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from host.config import Config
from host.datasets import open_data
from host.progress import log
from testbed.batches import Track
from testbed.data.dataset import BLOCK, Dataset
from testbed.data.layouts.folders import MissingPart
from testbed.data.leakage import calibration_pool
from testbed.data.selection import Pool, unseen, used_hashes
from testbed.errors import InputError
from testbed.networks.model import Model

EVALUATION_EVERY = 4  # Where Test is calibrated on, one of so many recordings is kept for `evaluate`.
SAY_SO = "--trained-on, or trained_on in Python"

Opener = Callable[..., Dataset]


def calibration_samples(
    config: Config, model: Model, track: Track, opened: Opener = open_data
) -> tuple[Dataset, Pool]:
    """The part of the data that a run draws from, and its usable samples.

    That is Train, unless an imported network has seen all of Train, or may have.
    """

    def from_train() -> tuple[Dataset, Pool]:
        train = opened(config.data, "Train", model.shape, config.reading, track)
        return train, calibration_pool(train, model, track, model.trained_on)

    if not (imported := model.header.imported):
        return from_train()
    _refuse_digits(config, model)
    if imported.trained_on != "unknown":
        with suppress(MissingPart):
            train, pool = from_train()
            if len(pool.indices) or not train.has_parts:
                return train, pool
    try:
        test = opened(config.data, "Test", model.shape, config.reading, track)
    except MissingPart as error:
        raise MissingPart(
            f"{error} All of Train counts as seen by {imported.origin}. Bring recordings that it has never seen, in "
            f"a folder called Test, or import it again with {SAY_SO}."
        ) from error
    pool = calibration_pool(test, model, track, seen_by(model, config, test, track, opened))
    used = ~is_kept_for_evaluation(pool)
    log.info(
        f"Train has nothing that is known to be new to the network, so the samples come from Test. "
        f"{np.count_nonzero(~used):,} of those are kept for `testbed evaluate`."
    )
    return test, replace(pool, indices=pool.indices[used], hashes=pool.hashes[used])


def seen_by(
    model: Model, config: Config, test: Dataset, track: Track, opened: Opener = open_data
) -> np.ndarray:
    """uint64: the hashes of all in `config.data` that `model` must be taken to have seen. `test` is its Test part."""
    _refuse_digits(config, model)
    if not (imported := model.header.imported) or imported.trained_on != "unknown":
        return model.trained_on
    if not test.has_parts:
        raise InputError(
            f"Nobody has said what {imported.origin} was trained on, and this data has no Train and Test of its "
            "own, so any of it may have been. Put the recordings that the network has never seen in a folder "
            f"called Test, or import it again with {SAY_SO}: its training set, or none if that was other data."
        )
    try:
        train = opened(config.data, "Train", model.shape, config.reading, track)
    except MissingPart:
        return model.trained_on
    # Test may hold copies of Train's samples, or clips of its recordings.
    return np.union1d(model.trained_on, used_hashes(unseen(train, model.trained_on[:0], track).hashes))


def is_kept_for_evaluation(pool: Pool) -> np.ndarray:
    """bool [sample]. It rests on the recording's hash, so no seed or file name moves a sample across."""
    return pool.hashes[:, BLOCK] % np.uint64(EVALUATION_EVERY) == 0


def training_scope(model: Model) -> str:
    """What a certificate assumes of an imported network's training, as sentences to append."""
    if not (imported := model.header.imported):
        return ""
    return {
        "unknown": (
            f" Nobody has said what {imported.origin} was trained on, so all of Train was taken as seen and the "
            "samples were drawn from Test. The promise is void if it was trained or tuned on Test."
        ),
        "listed": (
            f" The recordings that {imported.origin} was said to be trained on were left out. The promise is void "
            "if it was trained or tuned on any of those that were sent."
        ),
        "none": f" The promise rests on the user's word that {imported.origin} was trained on none of this data.",
    }[imported.trained_on]


def _refuse_digits(config: Config, model: Model) -> None:
    """Fingerprints know a digit's N-MNIST recording, but not the many other data sets that are made from MNIST."""
    if config.data is None and (imported := model.header.imported) and imported.trained_on != "none":
        raise InputError(
            f"The embedded digits are among the training digits of MNIST and N-MNIST, so {imported.origin} may "
            "have been trained on them. Give a data set with --data, or, if it has seen no such digits, import it "
            f"again with {SAY_SO}, set to none."
        )
