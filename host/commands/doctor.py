"""`testbed doctor`: is the installation whole, and are the bench's levels right?"""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

from drivers.levels import MIN_HEADROOM_DB, LevelReading, Target, better_gains, read_levels
from drivers.pluto.finding import load_libiio
from host.bench.npus import choose_npu, placed_npu
from host.bench.opening import make_link
from host.bench.radios import check_radio, open_burst_link, open_radio
from host.bench_file import load_config
from host.config import SAMPLED_RADIOS, Config
from host.runs.records import Record
from testbed.batches import generator
from testbed.errors import BenchError, Error
from testbed.margin import MOST_DB, measure_margin
from testbed.networks.model import load_model
from testbed.path import RadioPath

MAX_TRIALS = 8
MARGIN_DB = 0.5  # So that the gains which are suggested pass the next measurement too.
MAX_CLOCK_PPM = 55.0  # Two units, each within 25, and the measurement's error.
MAX_NOISE_DBFS = -20.0
USB_SAMPLE_RATE = 5e6
LEVEL_CHECKS = "SNR", "Gains"  # Packets can still be sent if only these fail.


class Check(Record):
    """A `note` needs no change for this bench. `finding` says what to change where something does."""

    name: str
    status: Literal["ok", "note", "failed"]
    finding: str


class Checkup(Record):
    """`reading` is at the bench's own gains. `suggested` is at better ones, if those were needed and found.

    margin_db: by how much the signal of a link that stands alone may weaken, until one packet in ten is lost.
    """

    ok: bool
    checks: list[Check]
    reading: LevelReading | None = None
    suggested: LevelReading | None = None
    margin_db: float | None = None


def doctor(config: str | Path | None = None, **settings: Any) -> Checkup:
    """Check the installation and, for a Pluto, the device, its noise floor, SNR, headroom and clocks.
    For a link that stands alone, also send packets through the whole of it, and measure its margin.

    `config` and `settings` are as for `calibrate`. Short probes are transmitted, at gains up to the safe
    limit. A failed check is a result, not an error: look at `ok`.
    """
    bench = load_config(config, settings)
    check_radio(bench)
    checks, reading, suggested = _installation(bench), None, None
    if bench.radio not in SAMPLED_RADIOS:
        finding = f"The {bench.radio} radio needs no device. To check a Pluto, add --radio pluto."
        checks.append(Check(name="Device", status="note", finding=finding))
    elif checks[-1].status != "failed":
        try:
            with open_burst_link(bench) as bursts:
                for name, side in (("Transmitter", bursts.transmitter), ("Receiver", bursts.receiver)):
                    checks.append(_check(name, True, _device(side.describe())))
                reading = read_levels(bursts)
            target = Target.of(bench.channel)
            checks += _levels(reading, target)
            if not target.suits(reading):
                suggested = None if bench.radio == "gnuradio" else _search(bench, reading, target)
                checks.append(_check("Gains", False, _advice(suggested, bench)))
        except BenchError as error:
            checks.append(_check("Device", False, str(error)))
    margin_db = None
    if bench.link.stands_alone and all(own.status != "failed" or own.name in LEVEL_CHECKS for own in checks):
        check, margin_db = _whole_link(bench)
        checks += [check, *_usb(bench)]
    ok = all(check.status != "failed" for check in checks)
    return Checkup(ok=ok, checks=checks, reading=reading, suggested=suggested, margin_db=margin_db)


def _whole_link(bench: Config) -> tuple[Check, float | None]:
    """Packets of random spikes, from the modulator to the decoder's input, ever weaker."""
    try:
        link = make_link(bench, load_model(bench.model))
        with open_radio(bench, link) as radio:
            nominal, margin_db = measure_margin(
                link, RadioPath(link.channel(bench.channel), radio), generator(bench.seed)
            )
    except Error as error:
        return _check("Link", False, str(error)), None
    found = (
        f"{nominal.woken:.0%} of packets woke the receiver, and it read {nominal.read:.0%}, "
        f"with {nominal.wrong:.1%} of their contents wrong."
    )
    needed = -min(bench.promise.levels())
    fix = f"The promises ask for {needed:g} dB. Raise the SNR or, where echoes are long, run_chips in [link]."
    if margin_db is None:
        return _check("Link", False, f"It has no margin: {found}", fix), None
    most = " or more" * (margin_db == MOST_DB)
    finding = f"Its margin is {margin_db:.1f} dB{most}, until one packet in ten is lost. As it is, {found}"
    if margin_db < needed:  # Only a calibration can tell whether the decoder copes.
        return Check(name="Link", status="note", finding=f"{finding} {fix}"), margin_db
    return _check("Link", True, finding), margin_db


def _usb(bench: Config) -> list[Check]:
    if not bench.radio.endswith("pluto") or bench.pluto.sample_rate <= USB_SAMPLE_RATE:
        return []
    finding = (
        f"USB carries about {USB_SAMPLE_RATE / 1e6:g} MS/s without gaps. Bursts may be faster, but to listen all the "
        "time, calibrate without sample_rate in [pluto]."
    )
    return [Check(name="Sample rate", status="note", finding=finding)]


def _check(name: str, passed: bool, finding: str, fix: str = "") -> Check:
    return Check(
        name=name,
        status="ok" if passed else "failed",
        finding=finding if passed else f"{finding} {fix}".strip(),
    )


def _installation(bench: Config) -> list[Check]:
    """libiio comes last."""
    checks = [
        _check(
            "Testbed", True, f"Version {version('neurocomm-testbed')} on Python {platform.python_version()}."
        )
    ]
    try:
        npu = _npu(bench)
        checks.append(_check("Networks", True, f"The model {bench.model} loads, and runs on the {npu} NPU."))
    except Error as error:
        checks.append(_check("Networks", False, str(error)))
    else:
        checks.append(_channels(bench))
    try:
        major, minor, _ = load_libiio().version
        return [
            *checks,
            _check("libiio", True, f"Version {major}.{minor}, with pyadi-iio {version('pyadi-iio')}."),
        ]
    except BenchError as error:
        needed = bench.radio.endswith("pluto") and not (bench.nodes.transmitter and bench.nodes.receiver)
        return [*checks, Check(name="libiio", status="failed" if needed else "note", finding=str(error))]


def _channels(bench: Config) -> Check:
    try:
        link = make_link(bench, load_model(bench.model))
        for channel in (bench.channel, bench.twin_channel):
            link.channel(channel)
    except Error as error:
        return _check("Channel", False, str(error))
    return _check(
        "Channel", True, f"It is {bench.channel.name}, and the twin's is {bench.twin_channel.name}."
    )


def _npu(bench: Config) -> str:
    model = load_model(bench.model)
    if not bench.nodes.npu:
        return choose_npu(bench.npu, model, bench.loihi)
    with placed_npu(bench.npu, model, bench.loihi, bench.nodes) as (_, name):
        return f"node's {name}"


def _device(side: dict[str, Any]) -> str:
    if "serial" not in side:
        return f"It is {side['device']}, said to run at {side['sample_rate'] / 1e6:g} MS/s."
    return (
        f"It is {side['device']}, serial {side['serial']}, firmware {side['firmware']}, at "
        f"{side['frequency_hz'] / 1e6:,.3f} MHz, {side['sample_rate'] / 1e6:g} MS/s and {side['gain_db']:g} dB of gain."
    )


def _levels(reading: LevelReading, target: Target) -> list[Check]:
    checks = [
        _check(
            "Noise floor",
            reading.noise_dbfs <= MAX_NOISE_DBFS,
            f"{reading.noise_dbfs:.1f} dBFS with nothing sent.",
            "Lower rx_gain_db, or leave a busy band with frequency_hz.",
        ),
        _check(
            "Headroom",
            reading.headroom_db >= MIN_HEADROOM_DB,
            f"{reading.headroom_db:.1f} dB below full scale.",
            f"It needs {MIN_HEADROOM_DB:g} dB.",
        ),
        _check(
            "Frames",
            not (reading.trouble or reading.lost),
            f"{1 - reading.lost:.0%} of a probe's frames were found.",
            reading.trouble
            or "Lost frames count as errors. Look for interference, or try another frequency_hz.",
        ),
    ]
    if reading.snr_db is not None:
        wanted = f"{target.snr_db:g} dB" + (
            "" if target.exact else " or more, so that the added noise sets the SNR"
        )
        finding = f"{reading.snr_db:.1f} dB from the receiver's own noise. The target is {wanted}."
        checks.append(_check("SNR", target.is_met(reading.snr_db), finding))
    if reading.clock_ppm is not None:
        checks.append(
            _check(
                "Clocks",
                abs(reading.clock_ppm) <= MAX_CLOCK_PPM,
                f"The sample clocks are {abs(reading.clock_ppm):.1f} ppm apart, "
                f"and the carriers {abs(reading.carrier_hz or 0):,.0f} Hz.",
                "That is out of specification: check each unit's xo_correction.",
            )
        )
    return checks


def _search(bench: Config, reading: LevelReading, target: Target) -> LevelReading | None:
    """A reading at gains that suit the target, if there are any within the safe limit."""
    tried = {bench.pluto}
    for _ in range(MAX_TRIALS):
        if (pluto := better_gains(reading, target, bench.pluto)) in tried:
            break
        tried.add(pluto)
        with open_burst_link(bench.model_copy(update={"pluto": pluto})) as bursts:
            reading = read_levels(bursts)
        if target.suits(reading, MARGIN_DB):
            return reading
    return None


def _advice(found: LevelReading | None, bench: Config) -> str:
    if bench.radio == "gnuradio":
        return (
            "Change the gains in the flowgraph. If frames are lost, also raise latency_seconds in [gnuradio]."
        )
    if found is None:
        return (
            f"No gains meet the target with tx_gain_db at or under the safe {bench.pluto.max_tx_gain_db:g}. "
            "Check the wiring, change the attenuator or the antennas' distance, or state the loss in attenuation_db."
        )
    return (
        f"Under [pluto] in the bench file, set tx_gain_db = {found.tx_gain_db:g} "
        f"and rx_gain_db = {found.rx_gain_db:g}. "
        f"They gave an SNR of {found.snr_db:.1f} dB with {found.headroom_db:.1f} dB of headroom."
    )
