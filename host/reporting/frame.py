"""The figure of one frame, from the sensor to the answer."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from host.reporting.charts import BLUE, GREEN, GREY, ORANGE, PALE, RED, Chart, in_integers, panels
from host.reporting.evidence import Evidence
from testbed.link.signals import SILENT
from testbed.link.waveform import pilot_lag
from testbed.pipeline import Example
from testbed.timeline import Timeline

Impulses = dict[str, tuple[np.ndarray, np.ndarray]]

LABELS = (
    "Sensor,\nactive inputs",
    "CUSUM,\nnats",
    "Impulses sent,\nby antenna",
    "Wake-up\ncorrelator",
    "Pilot\ndetector",
    "Decoder,\nspikes so far",
)
IMPULSE_COLOURS = {"wake-up": RED, "pilots": ORANGE, "data": BLUE}


def timeline(evidence: Evidence) -> Chart | None:
    if (frame := evidence.timeline) is None or (example := evidence.example) is None:
        return None
    if evidence.run.config.link.stands_alone:  # Its air keeps another time, and has a figure of its own.
        return None
    thresholds, label, lost = evidence.thresholds, evidence.frames["label"][example.row], example.lost.item()
    impulses = _impulses(example, evidence)
    edges = np.arange(len(example.counts) + 1)
    figure, all_axes = panels(6.4, rows=len(LABELS), left=1.05, top=0.1, right=0.83, hspace=0.2)
    sensor, change, sent, wake, pilots, decoder = all_axes

    def trace(axes: Axes, values: np.ndarray, **style: object) -> None:
        axes.plot(edges, [*values, values[-1]], drawstyle="steps-post", **{"color": BLUE} | style)  # type: ignore[arg-type]

    trace(sensor, example.counts)
    sensor.set_ylim(bottom=0)
    for axes, values, level, name in (
        (change, example.statistic, thresholds.get("sense"), "λs"),
        (wake, frame.wake, thresholds.get("wake"), "λw"),
        (pilots, frame.pilots, evidence.run.config.link.pilot_threshold, "present"),
    ):
        if axes is change or not lost:
            trace(axes, values)
        if level is not None:
            axes.axhline(level, color=RED, ls="--", lw=1, label=f"{name}: {level:g}")
    for name, (times, antennas) in impulses.items():
        sent.plot(times, antennas, "|", ms=4.5, mew=1.1, color=IMPULSE_COLOURS[name], label=name)

    sent.margins(y=0.1)

    others = np.delete(frame.spikes, label, axis=1)
    trace(decoder, others.max(axis=1), color=GREY, label="best other")
    trace(decoder, frame.spikes[:, label], color=GREEN, lw=2, label="true class")
    decoder.set_ylim(np.array([-0.06, 1.1]) * max(frame.spikes.max(), 1))
    for axes in (pilots, decoder):
        on = {"label": "receiver on"} if axes is pilots else {}
        where = {"transform": axes.get_xaxis_transform(), "step": "post", "zorder": 0}
        axes.fill_between(edges, [*frame.on, False], color=PALE, lw=0, **where, **on)  # type: ignore[arg-type]

    for axes, name in zip(all_axes, LABELS, strict=True):
        axes.set(xlim=(0, edges[-1]), ylabel=name)
        axes.yaxis.set_label_coords(-0.085, 0.5)
        axes.yaxis.set_major_locator(MaxNLocator(3, integer=axes in (sent, decoder), steps=[1, 2, 5, 10]))
        if axes is not decoder:
            axes.set_xticks([])
        if axes is not sensor:
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.4, borderaxespad=0.2)
    # It can climb far above λs, which would then be hard to tell from zero.
    change.set_yscale("symlog", linthresh=1)
    top = max(math.ceil(math.log10(max(example.statistic.max(), thresholds.get("sense", 0), 10))), 2)
    change.set_yticks([0, 10, 10**top], ["0", "10", f"{10**top:,}"])
    change.set_ylim(-0.2, 1.5 * 10**top)
    change.minorticks_off()
    decoder.set_xlabel("Step")
    in_integers(decoder.xaxis, 8)

    caption = (
        f"Sample {evidence.frames['sample'][example.row] + 1:,} of the run, chosen without looking at its answer. "
        "The sensor transmits once "
        "its change statistic (CUSUM) passes λs, and the correlator wakes the main receiver at λw. The detectors' "
        f"traces cover the whole capture, but the main receiver used only the shaded steps. "
        + ending(evidence, f"{frame.on.sum()} of {len(frame.on)} steps")
    )
    return Chart("One frame", caption, figure, *_table(frame, example, impulses, evidence.class_names))


def _impulses(example: Example, evidence: Evidence) -> Impulses:
    """For the wake-up signal, the pilots and the data: each pulse's time in steps, and its antenna."""
    shape, link = evidence.run.folder.model().shape, evidence.run.config.link
    step, antenna = np.nonzero(example.pulses != SILENT)
    times, first_pilot = (
        step + example.pulses[step, antenna] / shape.chips_per_step,
        example.start + pilot_lag(link),
    )
    kinds = np.digitize(step, [first_pilot, first_pilot + shape.pilot_steps])
    return {name: (times[kinds == kind], antenna[kinds == kind]) for kind, name in enumerate(IMPULSE_COLOURS)}


def ending(evidence: Evidence, on_time: str) -> str:
    """What became of the example."""
    assert evidence.example is not None
    row, names = evidence.example.row, evidence.class_names
    label, classes = evidence.frames["label"][row], np.flatnonzero(evidence.frames["sets"][row])
    if evidence.example.lost.item():
        return "The radio lost this frame, so it is an error and is charged every step."
    answer = "{" + ", ".join(names[one] for one in classes) + "}" if len(classes) else "empty"
    if len(classes) == len(names):
        answer = "every class"
    return (
        f"The main receiver was on for {on_time}. The answer was {answer}, which "
        f"{'holds' if label in classes else 'misses'} the true class, {names[label]}."
    )


def _table(
    frame: Timeline, example: Example, impulses: Impulses, names: list[str]
) -> tuple[list[str], list[tuple[object, ...]]]:
    steps = len(example.counts)
    columns = {
        "step": np.arange(steps),
        "active_inputs": example.counts,
        "cusum": example.statistic,
        **{
            f"{name.replace('-', '_')}_impulses": np.bincount(times.astype(int), minlength=steps)
            for name, (times, _) in impulses.items()
        },
        "correlator": np.where(example.lost.item(), np.nan, frame.wake),
        "pilot_detector": np.where(example.lost.item(), np.nan, frame.pilots),
        "receiver_on": frame.on.astype(int),
        **{f"spikes_class_{name}": counts for name, counts in zip(names, frame.spikes.T, strict=True)},
    }
    return list(columns), list(zip(*columns.values(), strict=True))
