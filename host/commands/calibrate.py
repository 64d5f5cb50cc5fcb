"""`testbed calibrate`: the twin proposes, and the test on air certifies."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from host.bench.loaders import UNCACHED, Loaders
from host.bench.opening import as_given
from host.bench_file import load_config, override
from host.calibration.certifying import certify_plan
from host.calibration.inputs import Inputs, check_inputs
from host.calibration.planning import make_plan
from host.calibration.rehearsal import compiling_ahead
from host.config import Config
from host.own_parts import require_same_parts
from host.progress import log
from host.runs.finished import Finished
from host.runs.folder import make_folder
from host.runs.records import Certificate, Places, Plan, Request
from host.runs.run import CERTIFICATE, PLAN, REQUEST, Run, RunLike, report_name
from testbed.batches import Track, untracked
from testbed.errors import BenchError, InputError

CERTIFIABLE_AGAIN = {"alpha", "gamma"}


@dataclass(frozen=True)
class Calibration:
    """A run's folder and plan, and, unless only the plan was asked for, its certificate and that one's file.

    report: the HTML report, unless it could not be drawn.
    """

    run: Path
    plan: Plan
    certificate: Certificate | None = None
    file: Path | None = None
    report: Path | None = None

    def __fspath__(self) -> str:
        """So that it can be given wherever a run is wanted."""
        return str(self.file or self.run)


def calibrate(
    config: str | Path | Config | None = None,
    *,
    out: str | Path | None = None,
    plan_only: bool = False,
    track: Track = untracked,
    **settings: Any,
) -> Calibration:
    """Certify thresholds in a new run folder, `out` or one under `runs`.

    `config` is a shipped bench's name or a bench file, and `settings` override it: `alpha=0.05`,
    `channel="tdl-b"`, `link={"wake_steps": 8}`, `parts={"stop_rule": Patient()}`. A table may
    be a dict or its settings object, and `model` a `Model`. With `plan_only`, nothing is sent.
    That nothing could be certified is a result, not an error: check `certificate.certified`.
    Raises `InputError` for bad input, before anything is sent, and `BenchError` if the bench or disk fails.
    """
    request = load_config(config, settings)
    with compiling_ahead(request.link.name):
        result = calibrate_request(request, out, plan_only, track)
    return reported(result)


def calibrate_request(
    request: Config,
    out: str | Path | None,
    plan_only: bool = False,
    track: Track = untracked,
    loaders: Loaders = UNCACHED,
) -> Calibration:
    """`calibrate`, once its settings are a `Config`, and without the report."""
    began = time.perf_counter()
    if out is not None:
        Run(Path(out)).require_empty()
    inputs = check_inputs(request, track, loaders)
    run = Run(make_folder(out))
    with run.locked():
        run.require_empty()
        run.write(REQUEST, Request(config=request))
        log.info(f"The run is stored in {run.path}.")
        return finish(run, request, inputs, plan_only, track, began)


def resume(
    run: RunLike, *, plan_only: bool = False, track: Track = untracked, **settings: Any
) -> Calibration:
    """Finish a run from wherever it stopped, or return the certificate of a finished one.

    `data` may give the data set's new place, `promise={"outliers": ...}` the outliers', `uri` and `rx_uri` the same
    Plutos' new addresses, `nodes` other machines for the same parts, and `npu` another back end. On a finished run,
    another `alpha` or `gamma` certifies the stored batches again, with no radio, in a file beside the first.
    """
    began, folder = time.perf_counter(), Run.existing(run)
    stored = folder.config()
    if folder.request().exploration and not folder.has(PLAN):
        raise InputError(f"{folder.path} is an exploration that never began. Delete it, and explore again.")
    request = override(stored.model_dump(), settings, stored=True)
    require_same_parts(request.parts, stored.parts)
    if "model" in settings and folder.has(PLAN):
        as_given(request, folder.model())
    changed = changed_settings(stored, request)
    if request.samples and folder.has(PLAN) and request.samples == folder.plan().samples:
        changed.discard("samples")
    if fixed := changed - (CERTIFIABLE_AGAIN if folder.has(CERTIFICATE) else set()):
        raise InputError(
            f"{', '.join(sorted(fixed))} cannot change in {folder.path}: the guarantee needs a plan that was fixed "
            "beforehand. Start a new run. A finished run can be certified again for another alpha or gamma."
        )
    name = f"certificate-alpha{request.alpha!r}-gamma{request.gamma!r}.json" if changed else CERTIFICATE
    if changed:
        Finished.open(folder.path)  # A further certificate builds on the first.
    if folder.has(name):
        finished = Finished.open(folder.path / name)
        return reported(Calibration(folder.path, finished.plan, finished.certificate, folder.path / name))
    with folder.locked():
        inputs = None if folder.has(PLAN) else check_inputs(request, track)
        return reported(finish(folder, request, inputs, plan_only, track, began, name))


def changed_settings(stored: Config, request: Config) -> set[str]:
    """Those that change what is measured. Data may move, since its content is checked, as a radio's serial is."""
    before, after = stored.model_dump(), Places.of(stored).given_to(request).model_dump()
    return {name for name, value in after.items() if value != before[name]} - {"npu", "resends"}


def finish(
    run: Run,
    config: Config,
    inputs: Inputs | None,
    plan_only: bool,
    track: Track,
    began: float,
    name: str = CERTIFICATE,
) -> Calibration:
    with resumable(run.resume_command):
        plan = make_plan(run, config, inputs, track) if inputs else run.plan()
        if plan_only:
            return Calibration(run.path, plan)
        # Another command may have finished it between our look and our lock.
        if not run.has(name):
            run.write(name, certify_plan(run, config, plan, inputs, track, began))
    return Calibration(run.path, plan, run.certificate(name), run.path / name)


def reported(result: Calibration) -> Calibration:
    """`result` with its report, drawn if it is absent. No failure to draw may cost the caller a certificate."""
    if result.file is None:
        return result
    file = result.run / report_name(result.file.name)
    try:
        if not file.is_file():
            from host.commands.report import report  # Slow to import.

            report(result.file)
    except Exception as error:
        log.warning(
            f"The certificate is stored, but its report could not be drawn: {str(error).rstrip('.')}. "
            f"Try again with: testbed report {shlex.quote(str(result.file))}"
        )
        return result
    return replace(result, report=file)


@contextmanager
def resumable(resume_command: str) -> Iterator[None]:
    try:
        yield
    except (BenchError, OSError) as error:
        raise BenchError(f"{error} Carry on with: {resume_command}") from error
    except KeyboardInterrupt:
        log.info(f"Nothing that was stored is lost. Carry on with: {resume_command}")
        raise
