"""`testbed tune`: search one setting on air, and certify the value that is found."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from operator import attrgetter
from pathlib import Path
from typing import Any

from host.bench.loaders import Loaders
from host.bench_file import override
from host.calibration.inputs import Inputs, check_inputs
from host.commands import calibrate
from host.commands.calibrate import Calibration, changed_settings, resumable
from host.config import Config
from host.files import ensure_folder
from host.own_parts import require_same_parts
from host.progress import log
from host.runs.folder import make_folder
from host.runs.records import Certificate
from host.runs.run import REQUEST, Run, RunLike
from host.sweeping.sharing import cached_loaders
from host.tuning.records import SEARCH, TUNING, SearchFolder, SearchRequest, Trial
from host.tuning.space import TX_GAIN, bench_at, make_space
from host.tuning.trials import Trials, digest_inputs
from testbed.batches import Track, untracked
from testbed.errors import InputError
from testbed.tuning.search import Observation, Search

TRIALS, UNSAFE, TRIAL_SAMPLES = 6, 0.35, 250
USEFUL_UNSAFE = 2  # Trials: one to pass the edge, and one to close in on it.
MOST_TRIALS, FEWEST_SAMPLES = 999, 50


@dataclass(frozen=True)
class Tuning:
    """A search's trials, the `value` that it chose and that value's calibration. Both are None if the start was unsafe.

    It can be given wherever a run is wanted.
    """

    run: Path
    setting: str
    value: float | None
    trials: list[Trial]
    allowed_unsafe: int
    calibration: Calibration | None

    @property
    def certificate(self) -> Certificate | None:
        return self.calibration.certificate if self.calibration else None

    def __fspath__(self) -> str:
        return str(self.run)


def tune(
    config: str | Path | Config | None = None,
    *,
    setting: str | None = None,
    between: Sequence[float] | None = None,
    start: float | None = None,
    step: float | None = None,
    seek: str | None = None,
    trials: int | None = None,
    unsafe: float | None = None,
    trial_samples: int | None = None,
    out: str | Path | None = None,
    resume: RunLike | None = None,
    track: Track = untracked,
    loaders: Loaders | None = None,
    **settings: Any,
) -> Tuning:
    """Search `setting` on air `between` two values, from a `start` that is known to be safe, and certify the result.

    By default it finds the lowest `pluto.tx_gain_db`, down to 20 dB below the bench's own. `seek` is "lowest",
    "highest" or "objective". Of the `trials` (6), each on `trial_samples` (250), at most the share `unsafe` (0.35)
    are unsafe. `config`, `out` and `settings` are those of `calibrate`. `resume` names a search to finish.
    An unsafe start and a value that fails its test are results, not errors: check `certificate`.
    """
    loaders = loaders or cached_loaders()  # So that the last run does not simulate the trials' twin again.
    if resume is not None:
        asked = config, setting, between, start, step, seek, trials, unsafe, trial_samples, out
        if any(own is not None for own in asked):
            raise InputError(
                "--resume takes its bench, folder and search from the run. Leave those options out."
            )
        return _resume(SearchFolder(Path(resume)), settings, track, loaders)

    trials, allowed, trial_samples = _budget(trials, unsafe, trial_samples)
    bench, space = make_space(config, settings, setting or TX_GAIN, between, start, step, seek)
    if bench.method != "replay":
        raise InputError("A trial tries all candidates on one capture, so tuning needs --method replay.")
    if out is not None:
        Run(Path(out)).require_empty()
    inputs = check_inputs(bench, track, loaders)
    request = SearchRequest(
        config=bench,
        space=space,
        trials=trials,
        allowed_unsafe=allowed,
        trial_samples=trial_samples,
        inputs=digest_inputs(inputs),
    )
    folder = SearchFolder(make_folder(out))
    with folder.locked():
        Run(folder.path).require_empty()
        ensure_folder(folder.path / TUNING)
        folder.write(SEARCH, request)
        log.info(f"The search and its run are stored in {folder.path}.")
        return _finish(folder, request, bench, inputs, track)


def _budget(trials: int | None, unsafe: float | None, samples: int | None) -> tuple[int, int, int]:
    """The trials, how many of them may be unsafe, and the samples of each."""
    unsafe, samples = UNSAFE if unsafe is None else unsafe, TRIAL_SAMPLES if samples is None else samples
    if trials is None:
        trials = max(
            TRIALS, math.ceil(USEFUL_UNSAFE / unsafe) if unsafe * MOST_TRIALS >= USEFUL_UNSAFE else 0
        )
    if not (2 <= trials <= MOST_TRIALS and 0 <= unsafe < 1 and samples >= FEWEST_SAMPLES):
        raise InputError(
            f"--trials must be from 2 to {MOST_TRIALS}, --unsafe a share below 1, and --trial-samples at least "
            f"{FEWEST_SAMPLES}, but they are {trials}, {unsafe:g} and {samples}."
        )
    if not (allowed := math.floor(Fraction(str(unsafe)) * trials)):
        raise InputError(
            f"A share of {unsafe:g} of {trials} trials allows none to be unsafe, so only the start could be tried. "
            "Raise --unsafe or --trials."
        )
    return trials, allowed, samples


def _resume(folder: SearchFolder, settings: dict[str, Any], track: Track, loaders: Loaders) -> Tuning:
    request = folder.request()
    bench = override(request.config.model_dump(), settings, stored=True)
    require_same_parts(bench.parts, request.config.parts)
    if fixed := changed_settings(request.config, bench):
        raise InputError(f"{', '.join(sorted(fixed))} cannot change in {folder.path}. Start a new search.")
    with folder.locked():
        if not folder.has(REQUEST):
            inputs = check_inputs(bench, track, loaders)
            if digest_inputs(inputs) != request.inputs:
                raise InputError(
                    "The data, background or model has changed since the search began, so the certificate could get "
                    "samples that a trial used. Restore it, give its place with --data or --outliers, or begin anew."
                )
            return _finish(folder, request, bench, inputs, track)
    return _result(folder, request, calibrate.resume(folder.path, track=track, **settings))


def _finish(
    folder: SearchFolder, request: SearchRequest, bench: Config, inputs: Inputs, track: Track
) -> Tuning:
    space, search, run = request.space, _search(request), Run(folder.path)
    on_air, done = Trials(inputs, request.trial_samples, track), folder.trials()
    with resumable(folder.resume_command):
        while (place := search.next_place(_history(request, done))) is not None:
            trial = on_air.run(bench_at(bench, space, place), len(done), space.values[place])
            folder.write_trial(len(done), trial)
            done.append(trial)
            log.info(f"Trial {len(done)} of {request.trials}: {space.setting} = {trial}")
        if (place := search.choice(_history(request, done))) is None:
            return _result(folder, request, None)
        chosen = bench_at(bench, space, place)
        on_air.plan_run(chosen, run)
    finished = calibrate.finish(run, chosen, None, False, track, time.perf_counter())
    return _result(folder, request, calibrate.reported(finished))


def _search(request: SearchRequest) -> Search:
    space = request.space
    return Search(space.values, space.start, space.seek, request.trials, request.allowed_unsafe)


def _history(request: SearchRequest, trials: Sequence[Trial]) -> list[Observation]:
    return [
        Observation(
            request.space.values.index(trial.value),
            math.inf if trial.strain is None else trial.strain,
            trial.measured.objective(request.config.gamma) if trial.measured else None,
        )
        for trial in trials
    ]


def _result(folder: SearchFolder, request: SearchRequest, calibration: Calibration | None) -> Tuning:
    """The value is read from the run, since that is the one which was tested."""
    setting = request.space.setting
    value = attrgetter(setting)(Run(folder.path).config()) if calibration else None
    return Tuning(folder.path, setting, value, folder.trials(), request.allowed_unsafe, calibration)
