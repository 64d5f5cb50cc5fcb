"""Ask the twin what is worth testing on air."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from host.background import TWIN, share
from host.calibration.goal import goal_of, procedure_of, promised
from host.calibration.inputs import Inputs
from host.config import Config
from testbed.batches import Track
from testbed.belief import Belief, believe
from testbed.calibration.procedures import Replay
from testbed.candidates import Forecast, Shortlist, paper_candidates
from testbed.data.dataset import OUTLIER
from testbed.links import Link, fit_examples
from testbed.thresholds import Thresholds
from testbed.twin import Estimates

DIGITS = 5  # Of a certified λd, unless it takes more to give the same answers.
TWIN_SILENCE = 2  # Times the silent frames on air.


@dataclass(frozen=True)
class Proposal:
    """`link` has learned `fitted`. `estimates` are of the likeliest channel. The paper's method has no `shortlist`."""

    link: Link
    fitted: dict[str, np.ndarray]
    estimates: Estimates
    candidates: list[Thresholds]
    shortlist: Shortlist | None = None


def added_snr_db(config: Config) -> float:
    return config.channel.snr_db if config.channel.add_noise else math.inf


def believed(config: Config) -> Belief:
    return believe(config.twin_channel, added_snr_db(config))


def propose(
    config: Config,
    inputs: Inputs,
    belief: Belief,
    track: Track,
    sensor: Thresholds | None = None,
    kept: Mapping[str, np.ndarray] | None = None,
) -> Proposal:
    """Where given, the `sensor`'s setting is not chosen, and what is `kept` is not fitted."""
    rows, for_twin = inputs.rows, inputs.pool.indices[inputs.twin]
    scene = share(inputs.scene, TWIN)
    known = for_twin[inputs.data.labels[for_twin] != OUTLIER]
    fitted = inputs.link.fit(fit_examples(inputs.data, known), scene.recorded) | dict(kept or {})
    link = inputs.link.with_fitted(fitted)
    inputs.check_own_parts(config, link)
    sensor = sensor or inputs.earlier.sensor(link)
    grid = link.grid(coarse=config.method == "paper")
    grid = replace(grid, sensor=link.grid_of([link.secure() | sensor]).sensor) if sensor else grid
    silent = TWIN_SILENCE * int(np.count_nonzero(rows["silent"]))
    levels = tuple(promised(config).levels())
    twin = inputs.loaders.twin(
        link, belief.likeliest, inputs.data, for_twin, config.seed, levels, silent, scene
    )
    simulation = twin.simulate(grid, track)
    procedure = procedure_of(config, goal_of(config, link.model.shape, rows), link.decides(), DIGITS)
    if not isinstance(procedure, Replay):
        return Proposal(
            link, fitted, simulation.estimates, paper_candidates(simulation.estimates, config.gamma)
        )
    forecast = Forecast(simulation, procedure, rows, config.shortlist)
    shortlist = forecast.shortlist(
        inputs.earlier.replay(link, forecast.grid, track)
        if inputs.earlier.runs
        else forecast.simulate(twin, belief.draws, track)
    )
    return Proposal(link, fitted, simulation.estimates, shortlist.candidates, shortlist)
