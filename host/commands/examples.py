"""`testbed examples`: the files that the manual refers to, for a user who has no checkout."""

from importlib.metadata import files
from pathlib import Path

from host.bench_file import shipped_benches
from host.files import ensure_folder, write_whole


def examples(folder: str | Path = ".") -> list[Path]:
    """Write `examples/` and the shipped benches' `hw_configs/` in `folder`. A file that exists is kept.

    Returns the files that were written.
    """
    installed = (
        Path(file.locate()) for file in files("neurocomm-testbed") or () if file.parent.name == "examples"
    )
    written = []
    for source in (*sorted(installed), *shipped_benches().values()):
        target = Path(folder, source.parent.name, source.name)
        ensure_folder(target.parent)
        if not target.exists():
            write_whole(target, source.read_bytes())
            written.append(target)
    return written
