"""`testbed sound`: measure the path between the radios, for the twin."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from drivers.sounding import sound_path
from host.bench.radios import open_link
from host.bench_file import load_config
from host.files import require_new, write_whole
from host.runs.records import Record
from testbed.errors import InputError

LINKS, MAX_LINKS = 256, 100_000


class Sounded(Record):
    """A channel file of `links` responses, which usually have `paths` paths. `lost` frames gave none."""

    file: Path
    links: int
    lost: int
    paths: int
    delay_spread_seconds: float
    chip_seconds: float
    receiver: str


def sound(
    out: str | Path, config: str | Path | None = None, *, links: int = LINKS, **settings: Any
) -> Sounded:
    """Write the real path's impulse responses to `out`, a new file that `twin_channel` takes.

    `config` and `settings` are as for `calibrate`. No fading or noise is emulated, whatever they say.
    """
    bench, file = load_config(config, settings), Path(out)
    if not 1 <= links <= MAX_LINKS:
        raise InputError(f"--links must be from 1 to {MAX_LINKS:,}, not {links:,}.")
    require_new(file)
    with open_link(bench) as link:
        measured, receiver = sound_path(link, links), link.receiver.describe()["device"]
    content = io.BytesIO()
    np.savez(content, a=measured.gains, tau=measured.delays, receiver=receiver)
    write_whole(file, content.getvalue(), overwrite=False)
    return Sounded(
        file=file,
        links=len(measured.gains),
        lost=links - len(measured.gains),
        paths=measured.paths,
        delay_spread_seconds=measured.delay_spread_seconds,
        chip_seconds=measured.chip_seconds,
        receiver=receiver,
    )
