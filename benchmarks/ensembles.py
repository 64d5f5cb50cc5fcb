"""Ensembles and outlier exposure beside one plain decoder, each trained by `testbed train`'s own trainer.

Models learn the digits 0 to 7, so 8 and 9 should be `unknown`, as should `shapes` of unseen kinds.
All are judged on the same unseen recordings,
over the standalone link on TDL-A at 10 dB, and read a whole packet. The networks are small, to keep it affordable.

Usage: python benchmarks/ensembles.py DATA [--samples 3000] [--batches 250] [--seeds 1] [--jobs 1] [--only NAME ...]
DATA is N-MNIST or the Free Spoken Digit Dataset. A training takes about half a minute of one core, and there are 15.
"""

import argparse
import copy
import math
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
import torch
from sklearn.metrics import roc_auc_score
from unseen_shapes import Shapes

from host.bench_file import load_config
from host.datasets import open_data, open_training_data
from testbed.batches import untracked
from testbed.calibration.scaling import calibration_errors
from testbed.links import Link
from testbed.live import send_live
from testbed.networks.activity import Activity
from testbed.networks.engine import Engine
from testbed.networks.settings import Architecture, TrainingSettings
from testbed.networks.training import Trainer
from testbed.path import RadioPath
from testbed.pipeline import Pipeline
from testbed.settings import ChannelSettings, LinkSettings
from testbed.table import Table

KNOWN, MEMBERS, JUDGED, BATCH = 8, 4, 2_000, 64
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
    for method in ("one", "apart", "posterior", "robust")
    for condition in ("scarce", "mislabelled")
]
COLUMNS = (
    "top-1",
    "ECE",
    "temp.",
    "Platt",
    "isotonic",
    "set size",
    "unknown",
    "AUC score",
    "AUC disagr.",
    "shapes",
    "synops",
)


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
    if len(test.labels) < JUDGED:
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


def measure(root, samples, batches, condition, method, seed):
    torch.set_num_threads(1)
    data, trained, judged, shape, settings = task(root, samples)
    rng, (kept, wrong) = np.random.default_rng(seed), CONDITIONS[condition]
    trained, data = rng.permutation(trained)[: round(kept * len(trained))], copy.copy(data)
    others = (data.labels + rng.integers(1, KNOWN, len(data.labels))) % KNOWN
    data.labels = np.where(rng.random(len(others)) < wrong, others, data.labels)

    options = METHODS[method] | ({"outliers": ("jumbles",)} if shape.audio and method == "outliers" else {})
    epochs = round(batches / math.ceil(len(trained) / BATCH))
    training = TrainingSettings(
        epochs=epochs, batch_size=BATCH, learning_rate=1.5, links=("standalone",), **options
    )
    trainer = Trainer(data, trained, np.zeros(0, np.uint64), shape, settings, training, seed)
    while trainer.epoch < epochs:
        list(trainer.run_epoch())

    link = Link.of(trainer.model(), settings)
    link, npu = link.with_fitted(link.fit(data.read(trained[:500]))), Counting(link.model)
    grid, path = link.grid(), RadioPath(link.channel(ChannelSettings()))
    setting = (
        grid.sensor[0] | grid.receiver[0] | {"stop": math.inf, "packet": settings.packet_steps, "decide": 0}
    )
    tables = [send_live(Pipeline(link, npu), path, *own, setting, 0) for own in judged]
    table, operations = Table.join(tables), sum(npu.operations) / sum(npu.frames)
    shapes = Shapes(50, np.random.default_rng(0))
    strange = (
        None if shape.audio else send_live(Pipeline(link, npu), path, shapes, shapes.indices, setting, 0)
    )
    return *judge(table, strange), operations


def judge(table, strange):
    """Sets are those of the λd that covers 98% of the known samples, and empty answers are at the one for 90%."""
    table = table.rows(table["heard"])
    is_known = table["label"] < KNOWN
    known, others = table.rows(is_known), table.rows(~is_known)
    wide, narrow = np.quantile(known["needed"], [0.98, 0.9], method="higher")
    return (
        known.mean("right"),
        *calibration_errors(known["scores"], known["label"]).values(),
        known.at(wide).mean("set_size"),
        others.at(narrow).mean("unknown"),
        roc_auc_score(~is_known, table["scores"].min(axis=1)),
        roc_auc_score(~is_known, table["disagreement"]),
        math.nan if strange is None else strange.at(narrow).mean("empty", strange["outlier"]),
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data")
    for name, default in (("samples", 3_000), ("batches", 250), ("seeds", 1), ("jobs", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", nargs="+", default=[], help="Names of conditions and methods")
    given = parser.parse_args()
    cases = [case for case in CASES if all(own in given.only for own in case) or not given.only]
    print(" " * 24 + "".join(f"{name:>12}" for name in COLUMNS))
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        size = given.data, given.samples, given.batches
        runs = [[pool.submit(measure, *size, *case, seed) for seed in range(given.seeds)] for case in cases]
        for (condition, method), own in zip(cases, runs, strict=True):
            *shares, operations = np.mean([run.result() for run in own], axis=0)
            print(
                f"{condition:12}{method:12}{''.join(f'{x:12.3f}' for x in shares)}{operations:12,.0f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
