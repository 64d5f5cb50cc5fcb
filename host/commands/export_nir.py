"""A model's spiking networks as NIR files."""

import io
from pathlib import Path

import nir

from host.files import write_whole
from host.runs.records import Record
from host.runs.run import Run
from testbed.errors import InputError
from testbed.networks.model import SHIPPED, Model, load_model
from testbed.networks.nir_graphs import NETWORKS, NOT_CARRIED, nir_graph


class NirExport(Record):
    """Each network's file, and sentences on what NIR cannot carry."""

    files: dict[str, Path]
    not_carried: tuple[str, ...]


def export_nir(model: Model | str | Path, out: str | Path) -> NirExport:
    """Write `encoder.nir` and `decoder.nir` in the folder `out`. `model` may be a shipped name, a file or a run.

    They are two files because importers expect a graph with one input and one output.
    """
    if not isinstance(model, Model):
        is_run = str(model) not in SHIPPED and Path(model).is_dir()
        model = Run.existing(Path(model)).model() if is_run else load_model(model)
    files = {network: Path(out, f"{network}.nir") for network in NETWORKS}
    try:
        Path(out).mkdir(parents=True, exist_ok=True)
        if taken := [file for file in files.values() if file.exists()]:
            raise InputError(f"{taken[0]} exists, and an export is never overwritten. Choose another folder.")
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}. Choose another folder.") from error
    for network, file in files.items():
        content = io.BytesIO()
        nir.write(content, nir_graph(model, network))
        write_whole(file, content.getvalue(), overwrite=False)
    return NirExport(files=files, not_carried=NOT_CARRIED)
