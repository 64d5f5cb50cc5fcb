"""What `run`, `send`, `listen` and `battery` print."""

import time
from contextlib import closing

import click
import numpy as np
from rich.console import Console
from rich.live import Live
from rich.text import Text

from host.commands.battery import Battery
from host.progress import log
from host.streaming.status import Answers, Listening, Sensing, Status
from host.terminal.rows import titled_rows
from testbed.streaming.battery import End, Ledger

LINE_SECONDS = 10.0
MODEL = (
    "This is a model, from published figures of other devices. It leaves out the camera and self-discharge."
)


class StreamView:
    """One line on standard error: redrawn on a terminal, and elsewhere printed every ten seconds."""

    def __init__(self) -> None:
        self._live = Live(
            console=Console(stderr=True), transient=True, redirect_stdout=False, auto_refresh=False
        )
        self._printed = time.monotonic()
        self.status: Status | None = None

    def show(self, status: Status) -> None:
        self.status = status
        if self._live.console.is_interactive:
            self._live.start()
            self._live.update(Text(status_line(status)), refresh=True)
        elif time.monotonic() > self._printed + LINE_SECONDS:
            self._printed = time.monotonic()
            log.info(status_line(status))

    def close(self) -> None:
        self._live.stop()

    def print_answers(self, answers: Answers, as_json: bool) -> None:
        """Each on a line of standard output, as it is made. The summary goes to standard error, however they end."""
        try:
            with answers, closing(self):
                for answer in answers:
                    self._live.stop()  # Or its line would be left in the middle of the answers.
                    classes = ", ".join(answer.classes) or "(unknown)"
                    text = f"{answer.time_us / 1e6:12.3f} s  sensor {answer.sensor}  {classes}"
                    click.echo(answer.model_dump_json() if as_json else text)
        finally:
            if _seconds(status := answers.status):
                log.info(summarise_stream(status))


def status_line(status: Status) -> str:
    seconds, parts = _seconds(status), []
    minutes = seconds / 60 or 1
    if sensor := status.sensor:
        parts += [
            f"{sensor.events / (seconds or 1):,.0f} events/s",
            f"{sensor.packets / minutes:.1f} packets/min",
        ]
        parts += [f"on air {_share(sensor.duty_cycle)}"]
        parts += [] if sensor.background is None else [f"background ×{sensor.background:.2f}"]
    if receiver := status.receiver:
        heard = receiver.sensors.values()
        parts += [f"{sum(own.answers for own in heard) / minutes:.1f} answers/min"]
        parts += [
            f"missed {sum(own.missed for own in heard):,}",
            f"receiver on {_share(receiver.duty_cycle)}",
        ]
        if levels := [f"{own.level_db:.0f}" for own in heard if own.level_db is not None]:
            parts += [f"level {'/'.join(levels)} dB"]
    parts += [f"NOT AS CERTIFIED: {', '.join(status.outside)}"] * bool(status.outside)
    return "  ".join([f"{seconds:,.0f} s", *parts])


def summarise_stream(status: Status) -> str:
    rows = [("Link", status.link)]
    rows += _sensor_rows(status.sensor) if status.sensor else []
    rows += _receiver_rows(status.receiver) if status.receiver else []
    if ledger := status.battery:
        ends = "; ".join(
            f"{name.lower()} {_watts(end.watts)}, {_life(end)}" for name, end in _ends(ledger).items()
        )
        rows += [("Battery", f"By the model of `testbed battery`: {ends}.")]
    return titled_rows(*rows, *(("Warning", own) for own in status.warnings))


def summarise_battery(result: Battery) -> str:
    power = result.power
    given = f"{result.events_per_hour:,g} events an hour, and {power.battery_mah:,g} mAh at {power.battery_volts:g} V"
    rows = [("For", f"{given} at each end.")]
    for name, end in _ends(result.ledger).items():
        rows += [(name, f"{_watts(end.watts)}, which lasts {_life(end)}.")]
        rows += [("", f"  {_ITEMS.get(item, item):<18}{_watts(own):>10}") for item, own in end.items.items()]
    return titled_rows(*rows, ("Scope", MODEL))


_ITEMS = {
    "start_ups": "start-ups",
    "wake_up_receiver": "wake-up receiver",
    "main_receiver": "main receiver",
    "false_wake_ups": "false wake-ups",
}


def _sensor_rows(sensor: Sensing) -> list[tuple[str, str]]:
    losses = {
        "Events that came out of order, and were counted in a later step": sensor.late,
        "Events that were dropped, because they came faster than they were read": sensor.dropped,
        "Stalls of the source": sensor.stalls,
        "Packets withheld by the duty-cycle limit": sensor.withheld,
        "Packets that met a fault of the radio": sensor.failed,
    }
    sent = (
        f"{sensor.events:,} events in {sensor.seconds:,.1f} s gave {_counted(sensor.packets, 'packet')}, on air for "
        f"{_share(sensor.duty_cycle)} of the time."
    )
    return [("Sensor", sent + "".join(f" {what}: {count:,}." for what, count in losses.items() if count))]


def _receiver_rows(receiver: Listening) -> list[tuple[str, str]]:
    lowest, highest = receiver.certified_levels_db
    on = (
        f"On for {_share(receiver.duty_cycle)} of {receiver.seconds:,.1f} s, with "
        f"{_counted(receiver.false_wake_ups, 'false wake-up')}. "
        f"The certified levels read {lowest:.1f} to {highest:.1f} dB."
    )
    rows = [("Receiver", on)]
    for address, own in receiver.sensors.items():
        text = f"{_counted(own.answers, 'answer')}, and {_counted(own.missed, 'packet')} missed."
        text += "" if own.level_db is None else f" The level was lately {own.level_db:.1f} dB."
        if own.awake < 1:
            text += (
                f" It was listened for {own.awake:.0%} of the time. What was slept through adds to the loss."
            )
        rows += [(f"Sensor {address}", text)]
    if receiver.gaps or receiver.cut:
        causes = ", ".join(f"{count:,} from {cause}" for cause, count in receiver.gaps.items()) or "none"
        rows += [
            (
                "Gaps",
                f"In the samples: {causes}, for {receiver.lost_seconds:,.2f} s. Packets cut: {receiver.cut:,}.",
            )
        ]
    if receiver.skipped_seconds:
        skipped = (
            f"{receiver.skipped_seconds:,.1f} s of plain noise were not played. In their place the receiver was woken "
            "at its detector's theoretical rate, and searched emulated noise."
        )
        rows += [("Silence", skipped)]
    return rows


def _seconds(status: Status) -> float:
    return max((end.seconds for end in (status.sensor, status.receiver) if end), default=0.0)


def _ends(ledger: Ledger) -> dict[str, End]:
    return {"Sensor": ledger.sensor, "Receiver": ledger.receiver, "Always on": ledger.always_on}


def _share(value: float) -> str:
    return f"{np.format_float_positional(100 * value, 2, fractional=False, trim='-')}%"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _watts(value: float) -> str:
    scale, unit = next(
        (own for own in ((1, "W"), (1e-3, "mW"), (1e-6, "µW")) if value >= own[0]), (1e-9, "nW")
    )
    return f"{value / scale:.3g} {unit}"


def _life(end: End) -> str:
    return f"{end.days / 365.25:,.1f} years" if end.days > 730 else f"{end.days:.3g} days"
