"""The figure of one packet on air, for a link that stands alone."""

import numpy as np
from matplotlib.axes import Axes
from scipy.ndimage import uniform_filter1d
from scipy.signal import welch

from drivers.framing import up_convert
from drivers.framing.layout import IF, SAMPLES_PER_CHIP
from host.reporting.charts import BLUE, GREEN, GREY, ORANGE, PALE, RED, Chart, panels
from host.reporting.evidence import Evidence
from host.reporting.frame import ending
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
    label, wake = evidence.frames["label"][example.row], evidence.thresholds.get("wake")
    power = (example.chips[0, 0].astype(float) ** 2).sum(axis=1)
    per_row = len(power) // len(frame.on)
    envelope = uniform_filter1d(power, SMOOTHING)[per_row // 2 :: per_row] + 1 / 6
    envelope = 10 * np.log10(envelope / np.median(envelope[: max(32 // per_row, 1)]))
    times = (np.arange(len(frame.on)) + 1) * per_row * 1e6 / link.chip_rate
    rows_seen = np.arange(len(times)) * len(frame.wake) // len(times)
    statistic = frame.wake.reshape(len(frame.wake), -1)[rows_seen, 0]
    best_other = np.delete(frame.spikes, label, axis=1).max(axis=1)

    heights = [2, 1.6, 3, 3, 2, 1.0, 3]
    figure, all_axes = panels(7.6, rows=7, left=1.05, top=0.15, right=0.83, hspace=0.2, height_ratios=heights)
    sensor, gap, heard, detector, decoder, other_gap, spectrum = all_axes
    gap.set_visible(False)
    other_gap.set_visible(False)
    _draw_sensor(sensor, example, evidence.thresholds.get(PACKET, 0))
    if evidence.frames["wake_ups"][example.row] == WAKE_UPS.index("on_time"):
        _name_sections(heard, evidence, times[frame.on][0])
    heard.plot(times, envelope, color=BLUE, lw=0.9)
    heard.set_ylabel("Envelope heard,\ndB over noise")
    detector.plot(times, np.where(statistic > 0, statistic, np.nan), color=BLUE, label="trace")
    if wake is not None:
        detector.axhline(wake, color=RED, ls="--", lw=1, label=f"λw: {wake:g}")
    detector.set_ylabel("Wake-up receiver,\nshare in its code")
    decoder.step(times, best_other, where="post", color=GREY, label="best other")
    decoder.step(times, frame.spikes[:, label], where="post", color=GREEN, lw=2, label="true class")
    decoder.set(ylabel="Decoder,\nspikes so far", xlabel="Time on air, µs")
    decoder.set_ylim(np.array([-0.06, 1.1]) * max(frame.spikes.max(), 1))
    decoder.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    for axes in (heard, detector, decoder):
        on = {"label": "receiver on"} if axes is heard else {}
        where = {"transform": axes.get_xaxis_transform(), "step": "pre", "zorder": 0}
        axes.fill_between(times, frame.on, color=PALE, lw=0, **where, **on)  # type: ignore[arg-type]
        axes.set_xlim(0, times[-1])
        axes.tick_params(labelbottom=axes is decoder)
    megahertz, density = _draw_spectrum(spectrum, example.pulses, link.sample_rate)
    for axes in (sensor, heard, detector, decoder, spectrum):
        axes.yaxis.set_label_coords(-0.075, 0.5)
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.4, borderaxespad=0.2)

    caption = (
        f"Sample {evidence.frames['sample'][example.row] + 1:,} of the run, chosen without looking at its answer. "
        "Once the sensor's trigger fires, it buffers some steps and sends them as one packet. "
        "That is an on-off keyed wake-up signal, a gap, pilots and time-hopped impulses. The wake-up receiver "
        "hears all of it, and starts the main receiver after its trace peaks above λw. The shading includes that "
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
    axes.set(xlim=(0, steps), ylim=(0, None), xlabel="The sensor's step", ylabel="Sensor,\nactive inputs")


def _name_sections(axes: Axes, evidence: Evidence, alarm_us: float) -> None:
    """They are placed by the alarm, so the receiver's own error of timing is in them."""
    link = evidence.run.config.link
    modulator = Link.of(evidence.run.folder.model(), link).modulator
    assert isinstance(modulator, PacketModulator)
    own = modulator.preamble
    lengths = (
        own.wake_chips,
        own.gap_chips,
        own.pilot_chips,
        evidence.thresholds.get(PACKET, 0) * modulator.payload.step_chips,
    )
    edges = alarm_us + (np.cumsum([0, *lengths]) - own.wake_chips - own.run_chips) * 1e6 / link.chip_rate
    for name, left, right in zip(("wake-up signal", "gap", "pilots", "data"), edges, edges[1:], strict=False):
        place = {"transform": axes.get_xaxis_transform(), "ha": "center", "va": "bottom"}
        axes.text((left + right) / 2, 1.02, name, color=GREY, size=8, **place)  # type: ignore[arg-type]
    for edge in edges:
        axes.axvline(edge, color=GREY, lw=0.6, ls=":")


def _draw_spectrum(axes: Axes, chips: np.ndarray, sample_rate: float) -> tuple[np.ndarray, np.ndarray]:
    frequencies, power = welch(up_convert(chips), nperseg=SEGMENT, return_onesided=False, detrend=False)
    megahertz, power = np.fft.fftshift(frequencies) * sample_rate / 1e6, np.fft.fftshift(power) + 1e-20
    density = 10 * np.log10(power / power.max())
    axes.plot(megahertz, density, color=BLUE, label="sent")
    for side, name in ((-1, "band"), (1, None)):
        axes.axvline((IF + side * HALF_BAND) * sample_rate / 1e6, color=ORANGE, ls="--", lw=1, label=name)
    axes.set(xlim=np.array([-0.5, 0.5]) * sample_rate / 1e6, ylim=(-70, 5))
    axes.set(xlabel="Frequency from the LO, MHz", ylabel="Spectrum,\ndB")
    return megahertz, density
