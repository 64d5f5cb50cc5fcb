"""`testbed examples`: the files that the manual refers to, for a user who has no checkout."""

from importlib.metadata import files
from pathlib import Path

from host.bench_file import shipped_benches
from host.files import write_whole
from testbed.errors import InputError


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
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot make {target.parent}: {error.strerror}. Choose another folder."
            ) from error
        if not target.exists():
            write_whole(target, source.read_bytes())
            written.append(target)
    return written
