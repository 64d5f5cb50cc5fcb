"""A model's spiking networks as NIR files."""

import io
import os
from pathlib import Path

import nir

from host.files import require_new, write_whole
from host.runs.records import Record
from host.runs.run import Run, RunLike, is_certificate
from testbed.networks.model import SHIPPED, Model, load_model
from testbed.networks.nir_graphs import NETWORKS, NOT_CARRIED, nir_graph


class NirExport(Record):
    """Each network's file, and sentences on what NIR cannot carry."""

    files: dict[str, Path]
    not_carried: tuple[str, ...]


def export_nir(model: Model | RunLike, out: str | Path) -> NirExport:
    """Write `encoder.nir` and `decoder.nir` in the folder `out`. `model` may be a shipped name, a file or a run.

    They are two files because importers expect a graph with one input and one output.
    """
    if not isinstance(model, Model):
        is_run = str(model) not in SHIPPED and (Path(model).is_dir() or is_certificate(model))
        model = Run.existing(model).model() if is_run else load_model(os.fspath(model))
    files = {network: Path(out, f"{network}.nir") for network in NETWORKS}
    graphs = {file: nir_graph(model, network) for network, file in files.items()}
    for file in graphs:
        require_new(file)
    for file, graph in graphs.items():
        content = io.BytesIO()
        nir.write(content, graph)
        write_whole(file, content.getvalue(), overwrite=False)
    return NirExport(files=files, not_carried=NOT_CARRIED)
