"""`testbed battery`: a model of each end's mean power and battery life."""

from collections.abc import Callable
from pathlib import Path

from host.bench_file import override, read_bench
from host.runs.finished import Finished
from host.runs.records import Record
from host.runs.run import RunLike
from host.streaming.deployment import open_certified
from testbed.errors import InputError
from testbed.links import Link
from testbed.streaming.battery import Costs, Ledger, Power, Rates

OWN_PACKET = {"modulator", "demodulator"}


class Battery(Record):
    """Modelled from the certificate and the devices' figures in `power`. No device was measured."""

    events_per_hour: float
    power: Power
    ledger: Ledger


def battery(
    run: RunLike,
    *,
    events_per_hour: float | None = None,
    mah: float | None = None,
    config: str | Path | None = None,
    power: Power | dict[str, float] | None = None,
) -> Battery:
    """The ledger of a certified link at an event rate, by default the one that its thresholds were chosen for.

    The devices' figures are the run's `[power]`, under that of the bench file `config`, `power` and `mah`.
    """
    finished = open_certified(run)
    if finished.config.parts.keys() & OWN_PACKET:
        raise InputError("This run has a packet of your own, whose airtime the model does not know.")
    given = finished.config.model_dump(include={"power"})
    for table in (
        config and read_bench(config).get("power"),
        power,
        {} if mah is None else {"battery_mah": mah},
    ):
        given = override(given, {"power": table or {}}).model_dump(include={"power"})
    rate = finished.config.promise.events_per_hour if events_per_hour is None else events_per_hour
    if not 0 <= rate <= (most := most_events_per_hour(finished)):
        raise InputError(f"This sensor tells 0 to {most:,.0f} events an hour apart, and not {rate:g}.")
    figures = Power(**given["power"])
    return Battery(events_per_hour=rate, power=figures, ledger=ledger_of(finished, figures)(rate))


def most_events_per_hour(finished: Finished) -> float:
    return 3.6e9 / (finished.config.link.signal_steps * finished.folder.model().shape.step_us)


def ledger_of(finished: Finished, power: Power) -> Callable[[float], Ledger]:
    """The ledger as a function of the events in an hour. It runs no part of the user's own."""
    config, certificate = finished.config, finished.certificate
    link, setting = Link.of(finished.folder.model(), config.link), certificate.thresholds
    costs, frame_seconds = Costs(link, setting), 1e-6 * config.link.frame_steps * link.model.shape.step_us
    in_vain = 0.0 if "wake_up" in config.parts else link.wake_up.false_alarm_rate(**link.wake_up.own(setting))
    phantoms = (
        sum(own.measured or 0 for own in certificate.promises if own.name == "phantoms") / frame_seconds
    )
    # The certificate's energy holds a frame's share of the false wake-ups, which have their own line here.
    steps = certificate.measured.energy - in_vain * frame_seconds * link.demodulator.false_alarm_steps()

    def ledger(events_per_hour: float) -> Ledger:
        packets = events_per_hour / 3600 + phantoms
        return costs.ledger(power, Rates(packets, packets, packets * steps, in_vain))

    return ledger
