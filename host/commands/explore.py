"""`testbed explore`: a stored run's captures, received with other parts. No radio is opened."""

import shutil
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from host.background import require_same_background
from host.bench.opening import as_given
from host.bench_file import override
from host.calibration.inputs import check_inputs
from host.calibration.planning import make_plan
from host.calibration.resuming import require_same_channel
from host.commands.calibrate import Calibration, finish, reported
from host.own_parts import EQUIPMENT, RECEIVER_ROLES, require_same_parts
from host.runs.finished import Finished
from host.runs.folder import make_folder
from host.runs.records import Origin, Request
from host.runs.run import BATCHES, BENCH, PLAN, REQUEST, RESENDS, SAMPLES, Run, RunLike
from testbed.batches import Track, generator, untracked
from testbed.errors import InputError
from testbed.links import STAGES, Link
from testbed.networks.model import Model
from testbed.parts import Part

CHANGEABLE = {"parts", "data", "alpha", "gamma"}


def explore(
    run: RunLike, *, out: str | Path | None = None, track: Track = untracked, **settings: Any
) -> Calibration:
    """Certify a finished run's captures again with other receiver-side `parts`, in a new run folder.

    `parts` may hold a `wake_up`, `demodulator`, `stop_rule` or `score`. `alpha` and `gamma` may change too, and
    `data` may give the data's new place, since the twin chooses candidates for the new parts.
    The result is marked as an exploration: parts that were tried on the same captures are not independent of them.
    """
    began, origin = time.perf_counter(), Finished.open(run)
    stored, given = origin.config, {name: value for name, value in settings.items() if value is not None}
    if stored.method != "replay":
        raise InputError("Only a run of the replay method keeps its captures.")
    again = {name for name, value in given.items() if isinstance(value, Model)}  # `as_given` checks it.
    if fixed := given.keys() - CHANGEABLE - again:
        raise InputError(f"{', '.join(sorted(fixed))} cannot change, since the captures are already made.")
    if origin.plan.packet_steps:
        given["link"] = {"packet_steps": origin.plan.packet_steps}
    config = override(stored.model_dump(), given | {"keep_iq": False}, stored=True)
    if not any(isinstance(config.parts.get(role), Part) for role in RECEIVER_ROLES):
        raise InputError(
            f"Name a part to try, as in --part ROLE=FILE.py:Name. ROLE is {', '.join(RECEIVER_ROLES)}."
        )
    require_same_parts(
        {role: own for role, own in config.parts.items() if role not in RECEIVER_ROLES}, stored.parts
    )
    if out is not None:
        Run(Path(out)).require_empty()

    parts = {role: part for role, part in config.parts.items() if role not in EQUIPMENT}
    covers = origin.plan.people.covers if origin.plan.people else "these"
    offline = {
        "model": as_given(config, origin.folder.model()),
        "samples": origin.plan.blocks,
        "parts": parts,
        "promise": config.promise.model_copy(update={"people": covers}),
    }
    inputs = check_inputs(config.model_copy(update=offline | {"radio": "sim", "npu": "native"}), track)
    if not np.array_equal(inputs.pool.hashes[inputs.on_air], origin.folder.read_arrays(SAMPLES)["hashes"]):
        raise InputError(
            "The data set has changed since the run. Restore it, or give its new place with --data."
        )
    require_same_background(inputs.scene, origin.plan)
    require_same_channel(config, origin.plan)
    _require_same_converters(inputs.link, origin)
    inputs = replace(
        inputs,
        rows=origin.folder.schedule(),
        in_bursts=origin.plan.in_bursts,
        batch_size=origin.plan.batch_size,
    )
    first = origin.plan.explores or Origin(
        run=str(origin.folder.path.absolute()), plan=origin.folder.digest(PLAN)
    )
    sensors = {name: array for name, array in origin.folder.fitted().items() if name.startswith(STAGES[0])}

    folder = Run(make_folder(out))
    with folder.locked():
        folder.require_empty()
        shutil.copytree(origin.folder.path / BATCHES, folder.path / BATCHES)
        for name in filter(origin.folder.has, (BENCH, RESENDS)):
            shutil.copy(origin.folder.path / name, folder.path)
        folder.write(REQUEST, Request(config=config, exploration=True))
        make_plan(folder, config, inputs, track, first, origin.plan.candidates[0], sensors)
        return reported(finish(folder, config, None, False, track, began))


def _require_same_converters(link: Link, origin: Finished) -> None:
    """Captures are stored as they were digitised, so another demodulator's `digitise` would never run."""
    if stored := origin.config.parts.get("demodulator"):
        if stored.digest in link.own:  # type: ignore[union-attr]
            return
        raise InputError(
            f"The captures were digitised by {stored}, so name that demodulator, or calibrate afresh."
        )
    lanes = generator(0).normal(size=(2, 1, 512)).astype(np.float32).view(np.complex64) * np.geomspace(
        0.01, 100, 256, dtype=np.float32
    )
    built_in = Link.of(link.model, link.settings).demodulator
    if not np.array_equal(link.demodulator.digitise(lanes.copy()), built_in.digitise(lanes)):
        raise InputError(
            f"{type(link.demodulator).__name__} digitises otherwise than the run did, and the captures are already "
            "digitised. Calibrate afresh with it."
        )
