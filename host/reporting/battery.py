"""The figure of battery life against the event rate."""

import numpy as np

from host.commands.battery import OWN_PACKET, ledger_of, most_events_per_hour
from host.reporting.charts import BLUE, GREY, ORANGE, Chart, legend, panels
from host.reporting.evidence import Evidence
from host.wording import is_success
from testbed.streaming.battery import Power

POINTS = 25
ENDS = {
    "sensor": ("sensor", ORANGE),
    "receiver": ("receiver", BLUE),
    "always_on": ("always-on receiver", GREY),
}


def battery(evidence: Evidence) -> Chart | None:
    """Only a link that can run has a battery life."""
    run = evidence.run
    if (
        not run.config.link.stands_alone
        or not is_success(run.certificate)
        or run.config.parts.keys() & OWN_PACKET
        or run.folder.model().of_modules
    ):
        return None
    power, most = run.config.power or Power(), most_events_per_hour(run)
    rates = np.geomspace(most / 1e4, most, POINTS)
    ledgers = list(map(ledger_of(run, power), rates))

    figure, (axes,) = panels(2.7)
    for end, (label, colour) in ENDS.items():
        axes.plot(rates, [getattr(own, end).days for own in ledgers], color=colour, label=label)
    axes.set(xscale="log", yscale="log", xlabel="Events an hour", ylabel="Modelled battery life, days")
    axes.minorticks_off()
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:,g}")
    legend(axes)
    caption = (
        f"A model, and no measurement: the certified link's activity, priced with "
        f"{'the figures of [power]' if run.config.power else 'published figures of other devices'}. Each end has "
        f"{power.battery_mah:,g} mAh at {power.battery_volts:g} V. The wake-up receiver draws "
        f"{1e6 * power.wake_receiver_watts:,g} µW, and the main one {1e3 * power.main_receiver_watts:,g} mW. "
        "The camera and the battery's self-discharge are left out."
    )
    header = "events_per_hour", *(f"{end}_{unit}" for end in ENDS for unit in ("watts", "days"))
    rows = [
        (rate, *(getattr(getattr(own, end), unit) for end in ENDS for unit in ("watts", "days")))
        for rate, own in zip(rates, ledgers, strict=True)
    ]
    return Chart("Battery life", caption, figure, header, rows)
