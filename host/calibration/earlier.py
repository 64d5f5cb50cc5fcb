"""Other sites' runs, which `calibrate --like` learns from. Only their arrays are read, and no code that they name."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from host.background import record_of
from host.config import Config
from host.runs.finished import Finished
from host.runs.rounds import Rounds, stored_capture
from testbed.batches import Track
from testbed.errors import InputError
from testbed.link.sensing import Scene
from testbed.links import Link
from testbed.networks.native import native_npu
from testbed.pipeline import Pipeline
from testbed.thresholds import PACKET, Grid, Thresholds
from testbed.twin import Simulation, replayed

CAPTURE_ROLES = "trigger", "modulator", "demodulator"  # They decide what a capture holds.


@dataclass(frozen=True)
class Earlier:
    runs: tuple[Finished, ...] = ()

    @classmethod
    def open(cls, config: Config, link: Link, scene: Scene) -> "Earlier":
        """The runs of `config.like`, each once, if `link` can receive their captures."""
        if config.like and config.method != "replay":
            raise InputError("--like shapes the shortlist of the replay method. Leave out --method paper.")
        if config.like and config.promise.people not in (None, "these"):
            raise InputError(
                "The people of earlier runs shape the shortlist, so --like cannot promise anything of others. "
                'Set promise.people to "these", or leave out --like.'
            )
        runs = tuple({run.folder.path.resolve(): run for run in map(Finished.open, config.like)}.values())
        for run in runs:
            if reason := _obstacle(run, config, link, scene):
                raise InputError(
                    f"--like cannot learn from {run.folder.path}: {reason}, or leave that run out."
                )
        return cls(runs)

    def used(self) -> np.ndarray:
        """uint64: the marks of every sample that shaped these runs, on air, in a twin or in a run before them."""
        return np.unique(np.concatenate([np.zeros(0, np.uint64), *(run.seen() for run in self.runs)]))

    def sensor(self, link: Link) -> Thresholds | None:
        """The setting that most of the captures were sent with. They say less about any other."""
        sent = Counter(link.grid_of([link.secure() | run.plan.candidates[0]]).sensor[0] for run in self.runs)
        return max(sent, key=sent.__getitem__, default=None)

    def replay(self, link: Link, grid: Grid, track: Track) -> Iterator[Simulation]:
        """Each run's captures at every setting of `grid`. A packet longer than those sent reads as the longest."""
        pipeline = Pipeline(link, native_npu(link.model))
        for run in self.runs:
            rounds, heard = Rounds(run.folder, run.plan), grid
            if longest := run.plan.packet_steps:
                cut = tuple(own | {PACKET: min(own[PACKET], longest)} for own in grid.decision)
                heard = replace(grid, decision=cut)
            batches = (stored_capture(rounds.read_batch(0, number)) for number in range(rounds.batches))
            yield replayed(pipeline, heard, rounds.rows, track(batches, rounds.batches, "Earlier run"))


def _obstacle(run: Finished, config: Config, link: Link, scene: Scene) -> str | None:
    then, now = (own.model_dump(include={"link", "parts"}) for own in (run.config, config))
    if run.config.method != "replay":
        return "only the replay method keeps its captures. Calibrate that site with it"
    if run.plan.digests["model"] != link.model.digest():
        return "it was made with another model. Give that model"
    for key, value in then["link"].items():
        if key != "packet_steps" and value != now["link"][key]:
            return f"its link.{key} is {value!r}, and not {now['link'][key]!r}. Use the same link"
    for role in CAPTURE_ROLES:
        if len({own["parts"].get(role, {}).get("digest") for own in (then, now)}) > 1:
            return f"it has another {role}. Name the same one with --part"
    if (digest := record_of(scene).digest) and digest == run.plan.background.digest:
        return "it sent these same background recordings, and a test needs new ones. Record this site's"
    return None
