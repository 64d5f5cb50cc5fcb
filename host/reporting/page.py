"""The report's words and tables, as one HTML file that needs nothing else."""

import base64
from pathlib import Path
from typing import Any

import jinja2

from drivers.pluto.unit import EMULATED, HARDWARE
from host.config import Config
from host.reporting.candidates import verdicts
from host.reporting.charts import Chart
from host.reporting.evidence import Evidence
from host.runs.run import PLAN
from host.tables import dotted
from host.wording import count_samples, is_success, promise, refusal, show_threshold
from testbed.calibration.goals import percent

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(evidence: Evidence, charts: dict[str, Chart], pictures: dict[str, bytes]) -> bytes:
    """`pictures` holds each chart as SVG. As images, they can neither run a script nor restyle the page."""
    run, certificate = evidence.run, evidence.run.certificate
    bench = run.folder.bench()
    page = _TEMPLATES.get_template("report.html.j2").render(
        certificate=certificate,
        refusal=None if is_success(certificate) else refusal(certificate),
        file=run.name,
        emulation_note=emulation_note(run.config, bench.radio),
        clips=evidence.clips,
        sent=count_samples(run.plan.samples, run.plan.blocks, run.plan.data),
        plan=run.plan,
        plan_digest=run.folder.digest(PLAN),
        shown=evidence.shown + 1,
        candidates=zip(certificate.tested, verdicts(evidence), strict=True),
        charts=charts,
        pictures={name: base64.b64encode(svg).decode() for name, svg in pictures.items()},
        radio=_listed(bench.model_dump(exclude={"npu"})),
        resends=run.folder.resends(),
        settings=_listed(
            run.config.model_dump(mode="json", exclude=_unused(run.config.radio, certificate.npu))
        ),
        percent=percent,
        promise=promise,
        show_threshold=show_threshold,
    )
    return page.encode(errors="backslashreplace")


def emulation_note(config: Config, radio: dict[str, Any]) -> str:
    """The heading's warning. Only the room, between radios that are known to be hardware, needs none."""
    devices = {radio.get("tx_device"), radio.get("rx_device")}
    if config.channel.name != "none" or devices & {None, EMULATED}:
        return ", on an emulated channel"
    return "" if devices == {HARDWARE} else ", on a channel that may be emulated"


def _unused(radio: str, npu: str) -> set[str]:
    """Settings that had no bearing on the run. α and γ are the certificate's, and may differ from the request's."""
    unused = {"architecture", "training", "alpha", "gamma", "samples", "nodes"}
    unused |= set() if npu == "loihi" else {"loihi"}
    unused |= set() if radio == "virtual-pluto" else {"virtual_pluto"}
    unused |= set() if radio == "gnuradio" else {"gnuradio"}
    return unused | (set() if radio.endswith("pluto") else {"pluto"})


def _listed(fields: dict[str, Any]) -> dict[str, str]:
    """As a bench file would write them, without those that are not set."""
    return {
        name: str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in dotted(fields)
        if value is not None
    }
