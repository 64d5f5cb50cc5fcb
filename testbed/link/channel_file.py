"""Impulse responses from a file, as NumPy, MATLAB or Sionna saves them."""

import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from testbed.archives import DAMAGE, open_archive
from testbed.errors import InputError

MAX_FILE_BYTES = 1 << 29
UNUSED = -1  # The delay that marks a slot with no path, as in Sionna.
LONGEST_SECONDS = 0.01
LAYOUT = "an .npz or .mat file with `a` [link, rx, tx, path] and `tau` [link, path] or [path] in seconds"


class Links(NamedTuple):
    """gains: complex128 [link, rx antenna, tx antenna, path], 0 in unused slots. delays: seconds [link, path]."""

    gains: np.ndarray
    delays: np.ndarray


def read_links(path: Path) -> Links:
    gains, delays = _read_arrays(path)
    shapes = f"{path} has `a` {gains.shape} and `tau` {delays.shape}."
    try:
        gains, delays = _by_link(gains, delays)
    except ValueError as error:
        raise InputError(f"{shapes} It must be {LAYOUT}, or as Sionna saves them.") from error
    if not (np.isfinite(gains).all() and np.isfinite(delays).all()):
        raise InputError(f"{path} holds NaN or infinite values. Mark unused paths with a = 0 and tau = -1.")
    unused = delays == UNUSED
    if gains.shape[1:] == (1, 1, 1) and len(np.unique(delays[~unused])) > 1 and path.suffix.lower() == ".mat":
        raise InputError(f"{shapes} Are those columns one link's paths? Then save them as rows.")
    if (gains.any(axis=(1, 2)) & unused).any() and np.abs(delays[~unused]).max(initial=0) > LONGEST_SECONDS:
        raise InputError(f"In {path}, tau = -1 may be a delay or an unused slot. Give the delays in seconds.")
    return Links(gains * ~unused[:, None, None], delays)


def read_noise(path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """Of a sounding, each link's power and the noise variance of a chip: [link] twice. None for any other file."""
    gains, _ = read_links(path)
    arrays = {} if path.suffix.lower() == ".mat" else open_archive(path.read_bytes(), MAX_FILE_BYTES)
    if "sounded_noise" not in arrays:
        return None
    noise = arrays["sounded_noise"]
    if (
        noise.shape != gains.shape[:1]
        or noise.dtype.kind != "f"
        or not ((noise > 0) & (noise < np.inf)).all()
    ):
        raise InputError(
            f"In {path}, `sounded_noise` must be a positive variance for each link. Sound again."
        )
    return (np.abs(gains) ** 2).mean(axis=(1, 2)).sum(axis=1), noise


def _read_arrays(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from scipy.io import loadmat, matlab  # Slow to import.

    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_FILE_BYTES >> 20} MiB. Keep fewer links.")
    try:
        content = path.read_bytes()
        if path.suffix.lower() == ".mat":
            arrays = loadmat(io.BytesIO(content), variable_names=["a", "tau"])
        else:
            arrays = open_archive(content, MAX_FILE_BYTES)
        return arrays["a"].astype(np.complex128), arrays["tau"].astype(np.float64)
    except NotImplementedError as error:
        raise InputError(
            f"{path} is in MATLAB's format 7.3, which is not supported. Save it with -v7."
        ) from error
    except (*DAMAGE, IndexError, matlab.MatReadError) as error:
        raise InputError(f"Cannot read the channel {path}: {error}. It must be {LAYOUT}.") from error


def _by_link(gains: np.ndarray, delays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if gains.ndim == 6:  # Sionna 1 has no batch axis.
        gains, delays = gains[None], delays[None]
    if gains.ndim == 7:  # [batch, receiver, rx antenna, transmitter, tx antenna, path, time]
        by_pair = delays.max(axis=(2, 4)) if delays.ndim == 6 else delays
        gains = gains.transpose(0, 1, 3, 6, 2, 4, 5)
        delays = np.broadcast_to(by_pair[..., None, :], (*gains.shape[:4], gains.shape[-1]))
        gains, delays = gains.reshape(-1, *gains.shape[4:]), delays.reshape(-1, gains.shape[-1])
    if gains.ndim in (1, 2):
        gains = np.atleast_2d(gains)[:, None, None]
    if gains.ndim != 4 or not gains.size:
        raise ValueError
    links, paths = len(gains), gains.shape[3]
    if delays.size == paths:  # One row, or MATLAB's one column, for all links.
        return gains, np.tile(delays.ravel(), (links, 1))
    if delays.shape != (links, paths):
        raise ValueError
    return gains, delays
