"""The report's words and tables, as one HTML file that needs nothing else."""

import base64
from operator import itemgetter
from pathlib import Path
from typing import Any

import jinja2

import host.wording as wording
from drivers.pluto.unit import EMULATED, HARDWARE
from host.config import Config
from host.reporting.candidates import explain_choice, verdicts
from host.reporting.charts import Chart
from host.reporting.evidence import Evidence
from host.runs.records import Certificate
from host.runs.run import PLAN
from host.scope import describe_link
from host.tables import dotted
from host.wording import is_success
from testbed.calibration.explaining import Outcome
from testbed.calibration.goals import percent

SOFTWARE_RADIOS = {"sim": "a simulation", "loopback": "a loopback in software"}
UNKNOWN_RADIOS = {"gnuradio": "a GNU Radio flowgraph", "own": "a radio of your own"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(
    evidence: Evidence, charts: dict[str, Chart], pictures: dict[str, bytes], failed: list[str]
) -> bytes:
    """`pictures` holds each chart as SVG. As images, they can neither run a script nor restyle the page."""
    run, certificate, table = evidence.run, evidence.run.certificate, evidence.frames
    bench, standing = run.folder.bench(), _standing(certificate)
    worst, worst_loss = max(table.loss_by("label").items(), key=itemgetter(1))
    # A stored scope says what is covered, in format 1 even where nothing is.
    conditions = (
        {"Scope": certificate.scope} | certificate.conditions
        if standing == "certified"
        else {"Link": describe_link(run.config.channel, bench.radio)}
    )
    page = _TEMPLATES.get_template("report.html.j2").render(
        certificate=certificate,
        standing=standing,
        success=is_success(certificate),
        name=run.folder.path.resolve().name,
        date=evidence.date,
        file=run.name,
        equipment=describe_equipment(run.config, bench.radio),
        promises=[(own, _verdict(own, standing)) for own in certificate.promises],
        conditions=conditions,
        measured=table.means(),
        worst={"name": evidence.class_names[worst], "loss": worst_loss},
        empty=table.mean("empty"),
        every_class=table.mean("every_class"),
        clips=evidence.clips,
        plan=run.plan,
        in_order=run.config.in_order and certificate.method == "replay",
        plan_digest=run.folder.digest(PLAN),
        shown=evidence.shown + 1,
        shown_thresholds=evidence.thresholds,
        choice=explain_choice(evidence),
        candidates=zip(certificate.tested, verdicts(evidence), strict=True),
        charts=charts,
        pictures={name: base64.b64encode(svg).decode() for name, svg in pictures.items()},
        failed=failed,
        radio=_listed(bench.model_dump(exclude={"npu"})),
        resends=run.folder.resends(),
        settings=_listed(run.config.model_dump(mode="json", exclude=_unused(run.config, certificate.npu))),
        percent=percent,
        wording=wording,
    )
    return page.encode(errors="backslashreplace")


def describe_equipment(config: Config, radio: dict[str, Any]) -> str:
    """Whether the radio was real, and whether the fading was. `radio` is the radio's own description."""
    devices = {radio.get("tx_device"), radio.get("rx_device")}
    fading = "No fading was emulated" if config.channel.name == "none" else "The fading was emulated"
    if devices == {HARDWARE}:
        return f"Real radio hardware (ADALM-Pluto). {fading}."
    if software := "an emulated Pluto" if EMULATED in devices else SOFTWARE_RADIOS.get(config.radio):
        return f"No real radio: {software}. {fading}."
    unknown = UNKNOWN_RADIOS.get(config.radio, "a Pluto that may be an emulator")
    return f"Not known to be a real radio: {unknown}. {fading} by the testbed."


def _standing(certificate: Certificate) -> str:
    """Only what is `certified` may be relied on."""
    if not is_success(certificate):
        return "useless" if certificate.certified else "refused"
    return "explored" if certificate.exploration else "certified"


def _verdict(outcome: Outcome, standing: str) -> str:
    if outcome.certified and standing != "certified":
        return "passed on shared captures" if standing == "explored" else "kept, but of no use"
    return wording.promise_verdict(outcome) + ": no limit would pass" * (
        outcome.failed and not outcome.nearest
    )


def _unused(config: Config, npu: str) -> set[str]:
    """Settings that had no bearing on the run. α and γ are the certificate's, and may differ from the request's."""
    unused = {"architecture", "training", "alpha", "gamma", "samples", "nodes"}
    return unused | config.unread_tables | (set() if npu == "loihi" else {"loihi"})


def _listed(fields: dict[str, Any]) -> dict[str, str]:
    """As a bench file would write them, without those that are not set."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in dotted(fields)
        if value is not None
    }
