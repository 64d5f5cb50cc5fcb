"""What a model that is certified with the default promises makes of shapes of kinds that training never saw.

Usage: python benchmarks/unknown.py [--data N-MNIST] [MODEL ...]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from unseen_shapes import KINDS, shapes, write

import host

EACH = 60

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("models", nargs="*", default=["nmnist"])
parser.add_argument("--data")
given = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    folder, rng = Path(scratch, "shapes"), np.random.default_rng(0)
    for kind in KINDS:
        write(folder / "Test" / kind.__name__, shapes(kind, EACH, rng))
    for number, model in enumerate(given.models):
        out = Path(scratch, str(number))
        run = host.calibrate(model=model, data=given.data, out=out, radio="sim", npu="native")
        result = host.evaluate(run, outliers=folder)
        print(
            f"{model}: {result.outliers.unknown:.1%} of {result.outliers.samples} shapes are unknown and "
            f"{result.outliers.unanswered:.1%} unanswered. On digits: loss {result.loss:.1%}, top-1 "
            f"{result.accuracy:.1%}, energy {result.energy:.2f} steps. Certified: {result.certified}."
        )
