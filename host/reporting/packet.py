"""The figure of one packet on air, for a link that stands alone."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.mlab import psd  # Welch's method. SciPy's takes longer to import than the report to draw.

from drivers.framing import up_convert
from drivers.framing.layout import IF, SAMPLES_PER_CHIP
from host.reporting.charts import BLUE, GREEN, GREY, ORANGE, PALE, RED, Chart, key, strips
from host.reporting.evidence import Evidence
from host.reporting.frame import detector_threshold, ending
from testbed.link.clocks import ROLL_OFF
from testbed.link.standalone.parts import PacketModulator
from testbed.links import Link
from testbed.pipeline import Example
from testbed.table import WAKE_UPS
from testbed.thresholds import PACKET

SMOOTHING = 4  # Chips.
SEGMENT = 128  # Samples, for the spectrum.
HALF_BAND = (1 + ROLL_OFF) / (2 * SAMPLES_PER_CHIP)  # Cycles a sample.


def packet(evidence: Evidence) -> Chart | None:
    link, frame, example = evidence.run.config.link, evidence.timeline, evidence.example
    if frame is None or example is None or not link.stands_alone:
        return None
    modulator = Link.of(evidence.run.folder.model(), link).modulator
    assert isinstance(modulator, PacketModulator)
    label, own = evidence.frames["label"][example.row], evidence.has_own("wake_up")
    power = (example.chips[0, 0].astype(float) ** 2).sum(axis=1)
    per_row = len(power) // len(frame.on)
    envelope = np.convolve(power, np.ones(SMOOTHING) / SMOOTHING, "same")[per_row // 2 :: per_row] + 1 / 6
    envelope = 10 * np.log10(envelope / np.median(envelope[: max(32 // per_row, 1)]))
    times = (np.arange(len(frame.on)) + 1) * per_row * 1e6 / link.chip_rate
    rows_seen = np.arange(len(times)) * len(frame.wake) // len(times)
    statistic = frame.wake.reshape(len(frame.wake), -1)[rows_seen, 0]
    best_other = np.delete(frame.spikes, label, axis=1).max(axis=1)

    titles = (
        "Sensor, active inputs",
        "Envelope, dB over noise",
        "Wake-up receiver" + ", share" * (not own),
        "Decoder, spikes",
        "Spectrum sent, dB",
    )
    figure, all_axes = strips(titles, 1.55, shared=False)
    sensor, heard, detector, decoder, spectrum = all_axes
    _draw_sensor(sensor, example, evidence.thresholds.get(PACKET, 0))
    heard.plot(times, envelope, color=BLUE, lw=0.9)
    if evidence.frames["wake_ups"][example.row] == WAKE_UPS.index("on_time") and not evidence.has_own(
        "modulator"
    ):
        _name_sections(heard, evidence, modulator, times[frame.on][0])
    detector.plot(times, statistic if own else np.where(statistic > 0, statistic, np.nan), color=BLUE)
    if wake := detector_threshold(evidence, "wake_up", "wake", evidence.twin.grid.receiver[0], frame.wake):
        detector.axhline(wake[1], color=RED, ls="--", lw=1, label=wake[0])
    decoder.step(times, best_other, where="post", color=GREY, label="best other")
    decoder.step(times, frame.spikes[:, label], where="post", color=GREEN, lw=2, label="true class")
    decoder.set_ylim(np.array([-0.06, 1.1]) * max(frame.spikes.max(), 1))
    decoder.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    for axes in (heard, detector, decoder):
        on = {"label": "receiver on"} if axes is heard else {}
        where = {"transform": axes.get_xaxis_transform(), "step": "pre", "zorder": 0}
        axes.fill_between(times, frame.on, color=PALE, lw=0, **where, **on)  # type: ignore[arg-type]
        axes.set(xlim=(0, times[-1]), xlabel="Time on air, µs")
    megahertz, density = _draw_spectrum(spectrum, example.pulses, link.sample_rate)
    for axes in all_axes:
        key(axes)

    caption = (
        f"Sample {evidence.frames['sample'][example.row] + 1:,} of the run, chosen without looking at its answer. "
        "Once the sensor's trigger fires, it buffers some steps and sends them as one packet. "
        f"That is an on-off keyed wake-up signal, a gap, pilots and {modulator.payload.description}. "
        "The wake-up receiver "
        "hears all of it, and starts the main receiver. "
        + "It does so once the share of the energy that lies in its code peaks above λw. "
        * (not own)
        + "The shading includes that "
        "start-up. The spectrum is that of the samples that a sensor sends. "
        + ending(evidence, f"{evidence.frames['energy'][example.row]:.1f} steps")
    )
    header = (
        "time_us",
        "envelope_db",
        "detector",
        "receiver_on",
        "true_class",
        "best_other",
        "mhz",
        "density_db",
    )
    in_time = zip(
        times, envelope, statistic, frame.on.astype(int), frame.spikes[:, label], best_other, strict=True
    )
    rows: list[tuple[object, ...]] = [(*row, None, None) for row in in_time]
    rows += [(None,) * 6 + row for row in zip(megahertz, density, strict=True)]
    return Chart("One packet", caption, figure, header, rows)


def _draw_sensor(axes: Axes, example: Example, packet_steps: float) -> None:
    steps, start = len(example.counts), example.start.item()
    axes.stairs(example.counts, color=BLUE, baseline=None)
    axes.axvspan(
        start, min(start + packet_steps, steps), color=ORANGE, alpha=0.3, lw=0, label="in the packet"
    )
    axes.set(xlim=(0, steps), ylim=(0, None), xlabel="The sensor's step")


def _name_sections(axes: Axes, evidence: Evidence, modulator: PacketModulator, alarm_us: float) -> None:
    """They are placed by the alarm, so the receiver's own error of timing is in them."""
    link = evidence.run.config.link
    own = modulator.preamble
    lengths = (
        own.wake_chips,
        own.gap_chips,
        own.pilot_chips,
        modulator.air_steps(int(min(evidence.thresholds.get(PACKET, 0), link.longest_packet)))
        * modulator.payload.step_chips,
    )
    edges = alarm_us + (np.cumsum([0, *lengths]) - own.wake_chips - own.run_chips) * 1e6 / link.chip_rate
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom, top + 0.6 * (top - bottom))
    # In two rows, since the gap and the pilots are narrower than their names.
    names = ("wake-up", 0.83), ("gap", 0.65), ("pilots", 0.83), ("data", 0.65)
    for (name, height), left, right in zip(names, edges, edges[1:], strict=False):
        place = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        axes.text((left + right) / 2, height, name, color=GREY, size=8, **place)  # type: ignore[arg-type]
    for edge in edges:
        axes.axvline(edge, ymax=0.62, color=GREY, lw=0.6, ls=":")


def _draw_spectrum(axes: Axes, chips: np.ndarray, sample_rate: float) -> tuple[np.ndarray, np.ndarray]:
    spectrum = psd(up_convert(chips), SEGMENT, sample_rate / 1e6, noverlap=SEGMENT // 2)
    power, megahertz = np.array(spectrum)
    density = 10 * np.log10((power + 1e-20) / (power.max() + 1e-20))
    axes.plot(megahertz, density, color=BLUE)
    for side, name in ((-1, "band"), (1, None)):
        axes.axvline((IF + side * HALF_BAND) * sample_rate / 1e6, color=ORANGE, ls="--", lw=1, label=name)
    axes.set(xlim=np.array([-0.5, 0.5]) * sample_rate / 1e6, ylim=(-70, 5))
    axes.set_xlabel("Frequency from the LO, MHz")
    return megahertz, density
