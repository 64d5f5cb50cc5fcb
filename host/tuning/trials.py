"""A trial: a small calibration at one value, on the twin's samples, which the certificate's test never gets."""

import hashlib
import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from host.background import TWIN, open_scene, record_of, share
from host.bench.opening import make_link, open_bench
from host.calibration.goal import goal_of, procedure_of, promised
from host.calibration.inputs import Inputs
from host.calibration.planning import make_plan
from host.config import Config
from host.runs.records import Plan, Request
from host.runs.run import REQUEST, Run
from host.tuning.records import Trial
from testbed.batches import Stream, Track, generator, map_batches, untracked
from testbed.calibration.procedures import Replay
from testbed.data.dataset import BLOCK, OUTLIER
from testbed.errors import SignalError
from testbed.link.sensing import Scene
from testbed.links import Link
from testbed.schedule import schedule
from testbed.table import Table
from testbed.tuning.forecast import Forecast, forecast


def digest_inputs(inputs: Inputs) -> str:
    """It differs if a sample has moved between the twin and the test on air, or the model or background changed."""
    samples = (inputs.pool.hashes[own].tobytes() for own in (inputs.on_air, inputs.twin))
    others = inputs.link.model.digest() + record_of(inputs.scene).model_dump_json()
    return hashlib.sha256(b"/".join([*samples, others.encode()])).hexdigest()


class Trials:
    """Tries benches that differ from the one which gave `inputs` in what acts on air, and plans the last run."""

    def __init__(self, inputs: Inputs, samples: int, track: Track) -> None:
        self._inputs, self._samples, self._track = inputs, samples, track
        self._plans: dict[Hashable, tuple[Plan, Link, Scene]] = {}

    def run(self, config: Config, number: int, value: float) -> Trial:
        """A signal too weak or too strong to carry frames is an outcome. Any other failure of the bench is raised."""
        plan, link, scene = self._plan(config)
        indices, rows = self._draw(config, number)
        sensor, sent = link.grid_of(plan.candidates).sensor, list[int]()

        def send(batch: int, places: np.ndarray) -> list[Table]:
            own, rng = rows.rows(places), generator(config.seed, Stream.TUNING, number, batch)
            heard = bench.pipeline.transmit(
                self._inputs.data, indices, own, sensor, bench.path, rng, plan.packet_steps
            )
            sent.append(len(own))
            return bench.pipeline.replay(heard, own, plan.candidates)

        try:
            with open_bench(config, link, None, lambda resend: sent.append(resend.frames), scene) as bench:
                batches = list(map_batches(send, np.arange(len(rows)), plan.batch_size, untracked, ""))
        except SignalError as error:
            found = Forecast(math.inf, str(error))
        else:
            goal = goal_of(config, link.model.shape, self._inputs.rows)
            procedure = procedure_of(config, goal, plan.decides, None)
            assert isinstance(procedure, Replay)
            found = forecast(procedure, self._inputs.rows, list(map(Table.join, zip(*batches, strict=True))))
        return Trial(
            value=value,
            safe=found.strain <= 1,
            strain=found.strain if math.isfinite(found.strain) else None,
            tightest=found.tightest,
            measured=found.measured,
            frames=sum(sent),
        )

    def plan_run(self, config: Config, run: Run) -> None:
        """Make `run` an ordinary run that is planned, and has sent nothing.

        Its request comes last. One without a plan could be resumed on other data, whose split would be new.
        """
        with self._planned(config, run.path) as made:
            for file in sorted(made.path.iterdir(), key=lambda file: file.name == REQUEST):
                file.replace(run.path / file.name)

    def _plan(self, config: Config) -> tuple[Plan, Link, Scene]:
        """The plan of a calibration of this bench, its fitted link, and the twin's share of the scene."""
        if (key := (config.link, config.twin_channel)) not in self._plans:
            with self._planned(config) as run:
                link = make_link(config, self._inputs.link.model, run.fitted())
                self._plans[key] = run.plan(), link, share(open_scene(config, link), TWIN)
        return self._plans[key]

    @contextmanager
    def _planned(self, config: Config, within: Path | None = None) -> Iterator[Run]:
        with TemporaryDirectory(prefix=".plan-", dir=within) as folder:
            (run := Run(Path(folder))).write(REQUEST, Request(config=config))
            link = make_link(config, self._inputs.link.model)
            make_plan(
                run, config, replace(self._inputs, link=link, scene=open_scene(config, link)), self._track
            )
            yield run

    def _draw(self, config: Config, number: int) -> tuple[np.ndarray, Table]:
        """Some of the twin's samples, as indices of the data, and the calibration's schedule in miniature."""
        inputs, planned = self._inputs, self._inputs.rows
        shuffled = generator(config.seed, Stream.TUNING, number).permutation(inputs.twin)
        is_outlier = inputs.data.labels[inputs.pool.indices[shuffled]] == OUTLIER
        known = shuffled[~is_outlier][: self._samples]
        scale = min(len(known) / np.count_nonzero(planned["nominal"]), 1)
        # The twin's mix of samples and outliers is not the test's.
        drawn = np.append(
            known, shuffled[is_outlier][: math.ceil(scale * np.count_nonzero(planned["outlier"]))]
        )
        indices = inputs.pool.indices[drawn]
        silent = math.ceil(scale * np.count_nonzero(planned["silent"]))
        labels, levels = inputs.data.labels[indices], list(promised(config).levels())
        bursts = 1 if inputs.in_bursts else None
        return indices, schedule(labels, inputs.pool.hashes[drawn, BLOCK], levels, silent, bursts)
