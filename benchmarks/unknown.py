"""What a model that is certified with the default promises makes of shapes of kinds that training never saw.

Usage: python benchmarks/unknown.py [--data N-MNIST] [MODEL ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from unseen_shapes import FRESH_KINDS, FURTHER_KINDS, KINDS, shapes, write

import host

EACH = 100

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("models", nargs="*", default=["nmnist"])
parser.add_argument("--data")
parser.add_argument("--seed", type=int, default=0)
given = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    rng, sets = np.random.default_rng(0), {"first": KINDS, "further": FURTHER_KINDS, "fresh": FRESH_KINDS}
    for name, kinds in sets.items():
        for kind in kinds:
            write(Path(scratch, name, "Test", kind.__name__), shapes(kind, EACH, rng))
    for number, model in enumerate(given.models):
        out = Path(scratch, str(number))
        run = host.calibrate(
            model=model, data=given.data, out=out, radio="sim", npu="native", seed=given.seed
        )
        for name in sets:
            result = host.evaluate(run, outliers=Path(scratch, name))
            print(
                f"{model}, the {name} kinds: {result.outliers.unknown:.1%} of {result.outliers.samples} shapes are "
                f"unknown and {result.outliers.unanswered:.1%} unanswered."
            )
        print(
            f"On digits: loss {result.loss:.1%}, sets {result.set_size:.2f}, energy {result.energy:.2f} steps, "
            f"at {run.certificate.thresholds}. Certified: {result.certified}."
        )
