"""The figure of one frame, from the sensor to the decoder."""

import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from host.reporting.charts import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PALE,
    RED,
    Chart,
    as_label,
    in_integers,
    key,
    strips,
)
from host.reporting.evidence import Evidence
from host.wording import show_threshold, some_of
from testbed.link.signals import SILENT
from testbed.link.waveform import pilot_lag
from testbed.pipeline import Example
from testbed.thresholds import Thresholds
from testbed.timeline import Timeline

COLOURS = BLUE, ORANGE, GREEN, GREY  # So a trace is drawn with four of its quantities at most.
HEADROOM = 4  # Times its threshold, above which a trace is cut off.


class Strip(NamedTuple):
    """One panel. Its `lines` are [tick] by name, with any number of ticks to a step, and "" for no legend."""

    title: str
    column: str
    lines: dict[str, np.ndarray]
    threshold: tuple[str, float] | None = None
    colours: tuple[str, ...] = COLOURS
    shaded: bool = False


def timeline(evidence: Evidence) -> Chart | None:
    if (frame := evidence.timeline) is None or (example := evidence.example) is None:
        return None
    if evidence.run.config.link.stands_alone:  # Its air keeps another time, and has a figure of its own.
        return None
    steps, parts = len(example.counts), _strips(evidence, example, frame)
    figure, all_axes = strips([strip.title for strip in parts], 0.88)
    for axes, strip in zip(all_axes, parts, strict=True):
        _draw(axes, strip, steps)
        if strip.shaded:
            where: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "step": "post", "zorder": 0}
            edges = np.linspace(0, steps, len(frame.on) + 1)
            axes.fill_between(edges, [*frame.on, False], color=PALE, lw=0, **where)
    all_axes[-1].set_xlabel("Step")
    in_integers(all_axes[-1].xaxis, 7)

    fired = (
        f"The trigger fired at step {example.start}." if example.start < steps else "The trigger never fired."
    )
    caption = (
        f"Sample {evidence.frames['sample'][example.row] + 1:,} of the run, chosen without looking at its answer. "
        f"{fired} The sensor transmits from then on, and the wake-up receiver starts the main receiver. The traces "
        "cover the whole capture, but the main receiver used only the shaded steps. One that climbs far above its "
        "threshold is cut off. "
        + ending(evidence, f"{evidence.frames['energy'][example.row]:.3g} of {steps} steps")
    )
    return Chart("One frame", caption, figure, *_table(parts, frame, evidence.class_names, steps))


def ending(evidence: Evidence, on_time: str) -> str:
    """What became of the example."""
    assert evidence.example is not None
    row, names = evidence.example.row, evidence.class_names
    label, classes = evidence.frames["label"][row], np.flatnonzero(evidence.frames["sets"][row])
    if evidence.example.lost.item():
        return "The radio lost this frame, so it is an error and is charged every step."
    answer = "{" + some_of([names[one] for one in classes]) + "}" if len(classes) else "empty"
    if len(classes) == len(names):
        answer = "every class"
    return (
        f"The main receiver was on for {on_time}. The answer was {answer}, which "
        f"{'holds' if label in classes else 'misses'} the true class, {names[label]}."
    )


def _strips(evidence: Evidence, example: Example, frame: Timeline) -> list[Strip]:
    """Those that this link's parts give."""
    grid, label = evidence.twin.grid, evidence.frames["label"][example.row]
    sense = detector_threshold(evidence, "trigger", "sense", grid.sensor[0], example.statistic)
    parts = [
        Strip("Sensor, active inputs", "active_inputs", {"": example.counts}),
        Strip("Trigger", "trigger", _quantities(example.statistic), sense),
    ]
    if not evidence.has_own("modulator"):
        parts.append(Strip("Impulses", "impulses", _impulses(evidence, example), colours=(RED, ORANGE, BLUE)))
    if not example.lost.item():
        wake = detector_threshold(evidence, "wake_up", "wake", grid.receiver[0], frame.wake)
        parts.append(Strip("Wake-up receiver", "wake_up", _quantities(frame.wake), wake))
        if len(frame.pilots):
            level = evidence.run.config.link.pilot_threshold
            present = None if evidence.has_own("demodulator") else (f"present: {level:g}", level)
            parts.append(Strip("Pilot detector", "pilot_detector", {"": frame.pilots}, present, shaded=True))
    counts = {
        "best other": np.delete(frame.spikes, label, axis=1).max(axis=1),
        "true class": frame.spikes[:, label],
    }
    return [*parts, Strip("Decoder, spikes", "spikes", counts, colours=(GREY, GREEN), shaded=True)]


def _quantities(trace: np.ndarray) -> dict[str, np.ndarray]:
    """The lines of a trace [tick] or [tick, quantity]."""
    columns = trace.reshape(len(trace), -1).T.astype(float)
    return {"": columns[0]} if len(columns) == 1 else {str(number): own for number, own in enumerate(columns)}


def detector_threshold(
    evidence: Evidence, role: str, name: str, stage: Thresholds, trace: np.ndarray
) -> tuple[str, float] | None:
    """A detector's threshold with its label. Of a user's, only one threshold on one quantity can be drawn."""
    if evidence.has_own(role):
        if len(stage) != 1 or trace.size != len(trace):
            return None
        (name,) = stage
    if not math.isfinite(level := evidence.thresholds.get(name, math.inf)):
        return None
    symbol = next(own.symbol or name for own in evidence.run.plan.thresholds if own.name == name)
    return f"{as_label(symbol)} = {show_threshold(evidence.thresholds, name)}", level


def _impulses(evidence: Evidence, example: Example) -> dict[str, np.ndarray]:
    """[step]: how many were sent of the wake-up signal, the pilots and the data."""
    sent = (example.pulses != SILENT).sum(axis=1)
    first_pilot = example.start + pilot_lag(evidence.run.config.link)
    first_data = first_pilot + evidence.run.folder.model().shape.pilot_steps
    kinds = np.digitize(np.arange(len(sent)), [first_pilot, first_data])
    return {name: sent * (kinds == kind) for kind, name in enumerate(("wake-up", "pilots", "data"))}


def _draw(axes: Axes, strip: Strip, steps: int) -> None:
    for (name, values), colour in zip(strip.lines.items(), strip.colours, strict=False):
        edges, held = np.linspace(0, steps, len(values) + 1), [*values, values[-1]]
        if strip.column == "impulses":
            axes.fill_between(edges, held, step="post", color=colour, lw=0, label=name)
        else:
            axes.plot(edges, held, drawstyle="steps-post", color=colour, label=name)
    axes.update_datalim([(0, 0)])
    if strip.threshold:
        name, level = strip.threshold
        axes.axhline(level, color=RED, ls="--", lw=1, label=name)
        bottom, top = axes.dataLim.intervaly
        if 0 < HEADROOM * level < top:
            axes.set_ylim(max(min(bottom, 0), -HEADROOM * level) - level / 5, HEADROOM * level)
    axes.set_xlim(0, steps)
    key(axes)


def _table(
    parts: list[Strip], frame: Timeline, names: list[str], steps: int
) -> tuple[list[str], list[tuple[object, ...]]]:
    """A row for each tick of the finest trace. Coarser ones repeat their values."""
    columns = {
        "_".join([strip.column, *name.replace("-", " ").split()]): values
        for strip in parts
        for name, values in strip.lines.items()
    }
    columns["receiver_on"] = frame.on.astype(int)
    columns |= {f"spikes_class_{name}": counts for name, counts in zip(names, frame.spikes.T, strict=True)}
    ticks = np.arange(max(map(len, columns.values())))
    held = [values[ticks * len(values) // len(ticks)] for values in columns.values()]
    times = ticks if len(ticks) == steps else ticks * steps / len(ticks)
    return ["step", *columns], list(zip(times, *held, strict=True))
