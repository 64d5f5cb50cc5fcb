"""Ensembles and outlier exposure beside one plain decoder, each trained by `testbed train`'s own trainer.

Models learn the digits 0 to 7, so 8 and 9 should be `unknown`, as should `shapes` of unseen kinds.
All are judged on the same unseen recordings,
over the standalone link on TDL-A at 10 dB, and read a whole packet. The networks are small, to keep it affordable.

Usage: python benchmarks/ensembles.py DATA [--batches 250] [--seeds 1] [--jobs 1] [--only NAME ...] [--keep FOLDER]
DATA is N-MNIST or the Free Spoken Digit Dataset. There are 15 trainings, each of some 10 s of one core.
"""

import argparse
import copy
import math
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from unseen_shapes import Shapes

from host.bench_file import load_config
from host.datasets import open_data, open_training_data
from testbed.batches import untracked
from testbed.calibration.diagnostics import binned, reliability
from testbed.calibration.scaling import calibration_errors
from testbed.link.decision import LogLoss
from testbed.links import Link
from testbed.live import send_live
from testbed.networks.activity import Activity
from testbed.networks.engine import Engine
from testbed.networks.model import load_model
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.training import Trainer
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import Table

KNOWN, MEMBERS, JUDGED, BATCH = 8, 4, 5_000, 64
FEWEST_JUDGED = 2_000  # A smaller test set is joined by a third of the training set.
METHODS = {
    "one": {},
    "apart": {"members": MEMBERS},
    "posterior": {"members": MEMBERS, "ensemble": "posterior"},
    "synaptic": {"members": MEMBERS, "ensemble": "synaptic"},
    "robust": {"members": MEMBERS, "robust_t": 0.5},
    "calibrated": {"calibration_weight": 4},
    "outliers": {"outliers": ("shapes", "jumbles"), "outlier_share": 0.5},
}
CONDITIONS = {"plain": (1, 0), "scarce": (1 / 8, 0), "mislabelled": (1, 0.1)}  # Shares: kept, and wrong.
CASES = [("plain", method) for method in METHODS] + [
    (condition, method)
    for condition in ("scarce", "mislabelled")
    for method in ("one", "apart", "posterior", "robust")
]
COLUMNS = {
    **dict.fromkeys(("Top-1", "ECE", "By chance"), ".1%"),
    "Too sure by": "+.1%",
    **dict.fromkeys(("Mean counts", "Temperature", "Platt", "Isotonic"), ".1%"),
    "Set size": ".2f",
    "8, 9 unknown": ".0%",
    **dict.fromkeys(("AUC", "AUC of disagreement"), ".2f"),
    "Shapes": ".0%",
    "Operations": ",.0f",
}


class Counting(Engine):
    """Counts the decoder's synaptic operations."""

    def __init__(self, model):
        super().__init__(model)
        self.model, self.operations, self.frames = model, [], []

    def decode(self, inputs, gains):
        activity = Activity(self.model)
        activity.add("decoder", inputs, gains, self.decoder.trace(inputs, gains))
        self.operations.append(
            activity.operations["accumulates"] + activity.operations["multiply_accumulates"]
        )
        self.frames.append(len(inputs))
        return super().decode(inputs, gains)


@cache
def task(root, samples):
    """The data, the indices to train on, each part with the indices to judge on, and the model's shape and link."""
    data, found = open_training_data(
        load_config(None, {"data": root, "link": {"signal_steps": 40}}), untracked
    )
    test, rng = open_data(root, "Test", found), np.random.default_rng(0)
    order = rng.permutation(len(data.labels))
    trained = order[: len(order) * 2 // 3]
    trained = trained[data.labels[trained] < KNOWN][:samples]
    judged = [(test, rng.permutation(len(test.labels))[:JUDGED])]
    if len(test.labels) < FEWEST_JUDGED:
        judged.append((data, order[len(order) * 2 // 3 :]))
    sizes = {
        "encoder_hidden": 128,
        "decoder_hidden": 64,
        "split_neurons": 24,
        "classes": KNOWN,
        "class_names": (),
    }
    if found.audio:  # A word takes time to say, so the encoder needs a memory.
        del sizes["encoder_hidden"]
        sizes |= {"encoder_layers": [{"neurons": 128, "recurrent": True}], "leak": 0.25}
    shape = Architecture(**found.model_dump(exclude_unset=True) | sizes)
    return (
        data,
        trained,
        judged,
        shape,
        LinkSettings(name="standalone", packet_steps=30 if shape.audio else 6),
    )


def train(root, samples, batches, condition, method, seed):
    torch.set_num_threads(1)
    data, trained, _, shape, settings = task(root, samples)
    rng, (kept, wrong) = np.random.default_rng(seed), CONDITIONS[condition]
    trained, data = rng.permutation(trained)[: round(kept * len(trained))], copy.copy(data)
    others = (data.labels + rng.integers(1, KNOWN, len(data.labels))) % KNOWN
    data.labels = np.where(rng.random(len(others)) < wrong, others, data.labels)

    options = METHODS[method] | ({"outliers": ("jumbles",)} if shape.audio and method == "outliers" else {})
    epochs = round(batches / math.ceil(len(trained) / BATCH))
    pace = 0.8 if shape.audio else 1.5  # At 1.5, a recurrent encoder sometimes learns next to nothing.
    training = TrainingSettings(
        epochs=epochs, batch_size=BATCH, learning_rate=pace, links=("standalone",), **options
    )
    trainer = Trainer(data, trained, np.zeros(0, np.uint64), shape, settings, training, seed)
    while trainer.epoch < epochs:
        list(trainer.run_epoch())
    return trainer.model()


def measure(folder, root, samples, *case):
    if not (file := Path(folder, "-".join(map(str, (samples, *case))) + ".npz")).exists():
        file.write_bytes(train(root, samples, *case).to_bytes())
    model, (data, trained, judged, shape, settings) = load_model(str(file)), task(root, samples)
    link, npu = Link.of(model, settings), Counting(model)
    fitted, grid = link.fit(data.read(trained[:500])), link.grid()
    setting = (
        grid.sensor[0] | grid.receiver[0] | {"stop": math.inf, "packet": settings.packet_steps, "decide": 0}
    )

    def send(parts, npu, own=None):
        pipeline = Pipeline(Link.of(model, settings, own).with_fitted(fitted), npu)
        path = RadioPath(link.channel(ChannelSettings()))
        return Table.join(send_live(pipeline, path, *part, setting, 0) for part in parts)

    table, operations = send(judged, npu), sum(npu.operations) / sum(npu.frames)
    by_counts = send(judged, Engine(model), {"score": LogLoss()}) if model.members > 1 else table
    shapes = Shapes(50, np.random.default_rng(0))
    strange = None if shape.audio else send([(shapes, shapes.indices)], Engine(model))
    return *judge(table, by_counts, strange), operations


def judge(table, by_counts, strange):
    """Sets are those of the λd that covers 98% of the known samples, and empty answers are at the one for 90%."""
    table, by_counts = (own.rows(table["heard"]) for own in (table, by_counts))
    is_known = table["label"] < KNOWN
    known, others = table.rows(is_known), table.rows(~is_known)
    wide, narrow = np.quantile(known["needed"], [0.98, 0.9], method="higher")
    confidence = np.exp(-known["scores"].min(axis=1))
    # What answers would read that were right exactly as often as they say.
    perfect = np.random.default_rng(0).random((50, len(confidence))) < confidence
    _, *scaled = calibration_errors(known["scores"], known["label"]).values()
    return (
        known.mean("right"),
        reliability(known["scores"], known["label"]).error,
        np.mean([binned(confidence, right).error for right in perfect]),
        confidence.mean() - known.mean("right"),
        reliability(by_counts["scores"][is_known], known["label"]).error,
        *scaled,
        known.at(wide).mean("set_size"),
        others.at(narrow).mean("unknown"),
        roc_auc_score(~is_known, table["scores"].min(axis=1)),
        roc_auc_score(~is_known, table["disagreement"]) if table["disagreement"].any() else math.nan,
        math.nan if strange is None else strange.at(narrow).mean("empty", strange["outlier"]),
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    for name, default in (("samples", 3_000), ("batches", 250), ("seeds", 1), ("jobs", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", nargs="+", default=[], help="Names of conditions and methods")
    parser.add_argument("--keep", help="A folder for this data set's models, which later runs read again")
    given = parser.parse_args()
    cases = [case for case in CASES if all(own in given.only for own in case) or not given.only]
    print("| Data | Decoder | " + " | ".join(COLUMNS) + " |\n" + "|---" * (2 + len(COLUMNS)) + "|")
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        (folder := Path(given.keep or scratch)).mkdir(parents=True, exist_ok=True)
        size = folder, given.data, given.samples, given.batches
        runs = [[pool.submit(measure, *size, *case, seed) for seed in range(given.seeds)] for case in cases]
        for case, own in zip(cases, runs, strict=True):
            means = np.mean([run.result() for run in own], axis=0)
            cells = (
                "" if math.isnan(x) else format(x, form)
                for x, form in zip(means, COLUMNS.values(), strict=True)
            )
            print("| " + " | ".join([*case, *cells]) + " |", flush=True)


if __name__ == "__main__":
    main()
