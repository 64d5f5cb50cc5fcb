"""`testbed sound`: measure the path between the radios, for the twin."""

import io
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from drivers.bursts import BurstLink
from drivers.sounding import Sounding, sound_path
from host.bench.radios import open_burst_link
from host.bench_file import load_config
from host.calibration.settling import Settling
from host.config import Config
from host.files import require_new, write_whole
from host.runs.records import Record
from testbed.batches import Track, untracked
from testbed.belief import sounded_snr_db
from testbed.errors import InputError

FIRST_LINKS, LAST_LINKS = 16, 1_024  # Of a sounding that stops by itself. It doubles from one to the other.
MAX_LINKS = 100_000


class Sounded(Record):
    """A channel file of `links` responses, which usually have `paths` paths. `lost` frames gave none.

    snr_db: of the median response, from the receiver's own noise.
    settled: whether the last half of the responses left the shortlist as it was, or None if their number was given.
    """

    file: Path
    links: int
    lost: int
    paths: int
    delay_spread_seconds: float
    chip_seconds: float
    receiver: str
    snr_db: float
    settled: bool | None


def sound(
    out: str | Path,
    config: str | Path | None = None,
    *,
    links: int | None = None,
    track: Track = untracked,
    **settings: Any,
) -> Sounded:
    """Write the real path's impulse responses and noise to `out`, a new file that `twin_channel` takes.

    It measures until more would not change the shortlist, or else `links` responses.
    `config` and `settings` are as for `calibrate`. No fading or noise is emulated, whatever they say.
    """
    bench, file = load_config(config, settings), Path(out)
    if links is not None and not 1 <= links <= MAX_LINKS:
        raise InputError(f"--links must be from 1 to {MAX_LINKS:,}, not {links:,}.")
    require_new(file)
    with open_burst_link(bench) as link:
        receiver, settled = link.receiver.describe()["device"], None
        if links:
            measured = sound_path(link, links)
        else:
            measured, links, settled = _until_settled(link, bench, track)
    write_whole(file, _content(measured, receiver), overwrite=False)
    return Sounded(
        file=file,
        links=len(measured.gains),
        lost=links - len(measured.gains),
        paths=measured.paths,
        delay_spread_seconds=measured.delay_spread_seconds,
        chip_seconds=measured.chip_seconds,
        receiver=receiver,
        snr_db=sounded_snr_db((np.abs(measured.gains) ** 2).sum(axis=1), measured.noise),
        settled=settled,
    )


def _until_settled(link: BurstLink, bench: Config, track: Track) -> tuple[Sounding, int, bool]:
    """The responses, the frames that they took, and whether the shortlist settled."""
    measured, sent = sound_path(link, FIRST_LINKS), FIRST_LINKS
    settling = Settling(bench, track)
    with tempfile.TemporaryDirectory() as folder:
        so_far = Path(folder, "so-far.npz")
        while True:
            so_far.write_bytes(_content(measured, ""))
            if (settled := settling.has_settled(so_far)) or sent >= LAST_LINKS:
                return measured, sent, settled
            measured, sent = measured + sound_path(link, sent), 2 * sent


def _content(measured: Sounding, receiver: str) -> bytes:
    content = io.BytesIO()
    np.savez(content, a=measured.gains, tau=measured.delays, sounded_noise=measured.noise, receiver=receiver)
    return content.getvalue()
