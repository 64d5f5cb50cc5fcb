"""Check the request, run the experiments, and write their figures and numbers."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from host.bench_file import load_config
from host.calibration.inputs import check_inputs
from host.config import DEFAULT_SAMPLES
from host.datasets import open_data
from host.files import whole_file
from host.reporting.charts import require_format
from host.reproducing import drawing, numbers
from host.runs.folder import RecordFolder, holds_files, make_folder
from host.runs.records import FORMAT, Record
from host.tables import write_csv
from host.unseen import seen_by
from testbed.batches import Track, untracked
from testbed.data.selection import unseen, used_hashes
from testbed.errors import InputError
from testbed.experiments.paper import ALPHAS, GOAL, run_experiments
from testbed.experiments.study import Study

MAX_REPEATS, MAX_DRAWS = 10_000, 100  # A draw of 6,000 recordings holds about 25 MB.


class Provenance(Record):
    """What the figures were made from."""

    format: int = FORMAT
    version: str
    model: str
    data: str
    twin_samples: int
    samples: int
    replay_samples: int
    test_data: str
    test_samples: int
    draws: int
    repeats: int
    seed: int
    radio: str = "sim"


@dataclass(frozen=True)
class Reproduction:
    """The folder of figures and tables, and the rows of its `summary.csv`."""

    folder: Path
    provenance: Provenance
    summary: list[dict[str, Any]]


def reproduce(
    *,
    data: str | Path | None = None,
    model: str | Path | None = None,
    out: str | Path | None = None,
    repeats: int = 100,
    draws: int = 20,
    seed: int = 0,
    figure_format: str = "png",
    track: Track = untracked,
) -> Reproduction:
    """Redraw the paper's figures 5, 6 and 7 on an emulated link, into `out` or a new folder under `runs`.

    `data` is a data set with `Train` and `Test`; without it the embedded digits serve. Every recording
    on air is sent `draws` times, and each scheme is calibrated `repeats` times on samples of those frames.
    Raises `InputError` for bad input, and `BenchError` if the disk fails.
    """
    for name, value, most in (("repeats", repeats, MAX_REPEATS), ("draws", draws, MAX_DRAWS)):
        if not 1 <= value <= most:
            raise InputError(f"--{name} must be from 1 to {most:,}, but it is {value:,}.")
    require_format(figure_format)
    if out is not None and holds_files(out):
        raise InputError(f"{out} is not empty, and results are never overwritten. Choose another --out.")
    settings = {"data": data, "model": model, "seed": seed, "radio": "sim", "npu": "native"}
    # The samples are shared out as `calibrate --method paper` would for the hardest target.
    config = load_config(None, settings | {"method": "paper", "alpha": min(ALPHAS), "delta": GOAL.delta})
    inputs = check_inputs(config, track)
    if inputs.pool.blocks < len(inputs.pool.indices):
        raise InputError(
            f"The {inputs.data.description} are cut into clips, and the paper's schemes take independent samples. "
            "Bring one sample of each recording, or compare the methods with `testbed sweep`."
        )
    test_data = open_data(config.data, "Test", inputs.link.model.shape, config.reading, track)
    seen = np.concatenate(
        [seen_by(inputs.link.model, config, test_data, track), used_hashes(inputs.pool.hashes)]
    )
    test = unseen(test_data, seen, track).indices
    if not len(test):
        raise InputError(f"All {test_data.description} were trained on or are in Train. Bring others.")
    folder = RecordFolder(make_folder(out))

    for_twin, on_air = inputs.pool.indices[inputs.twin], inputs.pool.indices[inputs.on_air]
    study = Study(
        inputs.link.model, inputs.data, for_twin, on_air, test_data, test, draws, repeats, seed, track
    )
    replay_samples = min(DEFAULT_SAMPLES["replay"], len(on_air))
    found = run_experiments(study, replay_samples)
    provenance = Provenance(
        version=version("neurocomm-testbed"),
        model=inputs.link.model.digest(),
        data=inputs.data.description,
        twin_samples=len(for_twin),
        samples=len(on_air),
        replay_samples=replay_samples,
        test_data=test_data.description,
        test_samples=len(test),
        draws=draws,
        repeats=repeats,
        seed=seed,
    )

    tables = numbers.tables(found)
    for name, rows in tables.items():
        write_csv(folder.path / f"{name}.csv", list(rows[0]), (row.values() for row in rows))
    for name, figure in drawing.figures(found, study).items():
        with whole_file(folder.path / f"{name}.{figure_format}") as file:
            figure.savefig(file, format=figure_format, dpi=110)
    folder.write("provenance.json", provenance)
    return Reproduction(folder.path, provenance, tables["summary"])
