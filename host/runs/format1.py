"""Runs of format 1, converted as they are read. Their files never change, and nothing else knows of them."""

import math
from typing import Any

import numpy as np

from testbed.calibration.goals import SINGLE, percent
from testbed.data.dataset import BLOCK
from testbed.link.sensing import cusum
from testbed.link.signals import SILENT
from testbed.networks.model import Model
from testbed.table import WAKE_UPS, Table
from testbed.thresholds import Grid, combinations

Fields = dict[str, Any]
Arrays = dict[str, np.ndarray]

THRESHOLDS = [
    ("sense", "λs", "the sensor transmits once its change statistic is above this"),
    ("wake", "λw", "the receiver wakes at this level, where a unit path reads 1"),
    ("decide", "λd", "a class is in the answer up to this log-loss"),
    ("stop", "λe", "the receiver switches off once a class leads by this many spikes"),
]
LINKS = {"replay": "ideal", "paper": "paper"}


def request(fields: Fields) -> Fields:
    """It had one promise, the paper's trigger and sleeping answers, and scaled each link of a channel file."""
    papers = {"trigger": "cusum", "answers_asleep": True}
    config = fields["config"] | {
        "link": fields["config"]["link"] | {"name": LINKS[fields["config"]["method"]]} | papers
    }
    for table in ("channel", "twin_channel"):
        name = config[table]["name"]
        config[table] = config[table] | {"scale_links": name != "none" and not name.startswith("tdl-")}
    promise = {"promise": SINGLE.model_dump()} if config["method"] == "replay" else {}
    return fields | {"config": config | promise}


def plan(fields: Fields) -> Fields:
    thresholds = [dict(zip(("name", "symbol", "meaning"), own, strict=True)) for own in THRESHOLDS]
    secure = {name: math.inf for name, *_ in THRESHOLDS}
    return fields | {"thresholds": thresholds, "secure": secure, "decides": [], "digits": None}


def certificate(fields: Fields, model: Model) -> Fields:
    kept = {
        "name": "loss",
        "statement": f"at most {percent(fields['alpha'])} of answers miss the true class",
        "limit": fields["alpha"],
        "measured": fields["measured"]["loss"] if fields["certified"] else None,
        "certified": fields["certified"],
    }
    level = fields["delta"] / (1 if fields["method"] == "paper" else max(len(fields["tested"]), 1))
    return fields | {
        "link": LINKS[fields["method"]],
        "level": level,
        "classes": model.shape.classes,
        "promises": [kept],
    }


def schedule(samples: Arrays) -> Table:
    """Each sample once, in the order of the plan, with its recording as its block."""
    _, blocks, clips = np.unique(samples["hashes"][:, BLOCK], return_inverse=True, return_counts=True)
    count = len(blocks)
    columns = {"sample": np.arange(count), "label": samples["labels"], "level_db": np.zeros(count)}
    return Table(columns | {"block": blocks, "weight": 1 / clips[blocks]})


def twin(arrays: Arrays) -> tuple[Grid, Arrays]:
    stages = (combinations({name: arrays[name]}) for name in ("sense", "wake", "stop"))
    grid = Grid(next(stages), next(stages), next(stages), tuple(arrays["decide"].tolist()))
    return grid, arrays | {"wasted": 0 * arrays["energy"]}


def batch(arrays: Arrays) -> Arrays:
    """It kept no onsets, so latency is unknown. Its settings all shared one λs."""
    if "onsets" in arrays or "latency" in arrays:
        return arrays
    if "frames" in arrays:
        return arrays | {"frames": arrays["frames"][:1], "onsets": np.full(arrays["frames"].shape[1], np.nan)}
    heard = arrays["wake_ups"] <= WAKE_UPS.index("false")
    return arrays | {"heard": heard, "latency": np.full(len(heard), np.nan)}


def example(arrays: Arrays, model: Model, noise_rate: float) -> Arrays:
    """A first batch with its example, whose trigger's trace was not kept."""
    if "example_sample" not in arrays:
        return arrays
    counts, sends = arrays["example_counts"], (arrays["example_pulses"][0] != SILENT).any(axis=1)
    return arrays | {
        "example_row": arrays["example_sample"],
        "example_statistic": cusum(counts[None], model.shape.inputs, noise_rate, model.header.signal_rate)[0],
        "example_start": np.array(sends.argmax() if sends.any() else len(sends)),
        "example_pulses": arrays["example_pulses"][0],
    }
