"""Options that several commands share. Their values are checked where a bench file's are."""

import functools
import re
from collections.abc import Callable

import click

config = click.option(
    "--config", metavar="NAME|FILE", help="A shipped bench, or a TOML file. Options override it."
)
radio = click.option(
    "--radio", metavar="NAME", help="loopback (default), sim, virtual-pluto, pluto or gnuradio."
)
uri = click.option(
    "--uri", metavar="URI", help="The Pluto, as ip:HOST or usb:1.2.5. Default: the one on USB."
)
rx_uri = click.option(
    "--rx-uri", metavar="URI", help="A second Pluto, which receives what the first transmits."
)
nodes = click.option(
    "--node",
    "nodes",
    metavar="PART=ADDRESS",
    multiple=True,
    callback=lambda context, option, given: _places(given),
    help="transmitter, receiver or npu is at tcp://HOST:PORT, or is local. May be repeated.",
)
npu = click.option("--npu", metavar="NAME", help="auto (default), lava, lava-stock, loihi or native.")
data = click.option(
    "--data", metavar="PATH", help="A data set's folder or zip file. Default: the embedded, emulated digits."
)
model = click.option(
    "--model",
    metavar="NAME|FILE",
    help="nmnist (default), nmnist-plain, spoken-digits, or a file from `testbed train`.",
)
link = click.option(
    "--link", metavar="NAME", help="standalone (default), ofdm-analog, ofdm-digital, label, ideal or paper."
)
twin_channel = click.option("--twin-channel", metavar="NAME|FILE", help="The twin's channel. Default: tdl-c.")
channel = click.option(
    "--channel",
    metavar="NAME|FILE",
    help="tdl-a (default) to tdl-e, street-canyon, none, or impulse responses.",
)
recordings = click.option(
    "--recordings",
    metavar="FIRST-LAST",
    callback=lambda context, option, text: _numbers(text),
    help="The training set is these numbers only.",
)
snr = click.option("--snr", type=float, metavar="DB", help="Add noise for this SNR. Default: 10.")
alpha = click.option(
    "--alpha", type=float, help="The share of answers that may miss the true class. Default: 0.1."
)
delta = click.option("--delta", type=float, help="The chance that the certificate is wrong. Default: 0.05.")
outliers = click.option(
    "--outliers",
    "promise",
    metavar="FOLDER",
    callback=lambda context, option, folder: None if folder is None else {"outliers": folder},
    help="Promise that 90% of recordings like these get no class.",
)
gamma = click.option(
    "--gamma", type=float, help="Receiver-on steps that a class in the answer costs. Default: 10."
)
out = click.option("--out", metavar="RUN", help="The run's folder. Default: a new one under runs/.")
parts = click.option(
    "--part",
    "parts",
    metavar="ROLE=FILE.py:Name",
    multiple=True,
    callback=lambda context, option, given: dict(each.partition("=")[::2] for each in given) or None,
    help="A part of your own, such as a wake_up or a stop_rule. May be repeated.",
)
background = click.option(
    "--background",
    metavar="SCALE|PATH",
    callback=lambda context, option, text: _number_or_path(text),
    help="The sensor's background: so many times the nominal one, or your recordings of it.",
)
seed = click.option("--seed", type=int, help="Seed of all that is drawn or emulated. Default: 0.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else.")

# For a finished run, whose own settings are the defaults.
other_seed = click.option("--seed", type=int, help="Another seed.")
other_radio = click.option("--radio", metavar="NAME", help="Another radio.")
other_channel = click.option("--channel", metavar="NAME|FILE", help="Another channel.")
other_snr = click.option("--snr", type=float, metavar="DB", help="Another SNR, by adding more or less noise.")
attenuate = click.option(
    "--attenuate", type=float, default=0.0, metavar="DB", help="Weaken the signal, and leave the noise."
)


def together(*options: Callable) -> Callable:
    """One decorator for several options, which `--help` lists in this order."""
    return lambda command: functools.reduce(lambda own, option: option(own), reversed(options), command)


other_bench = together(
    click.option("--data", metavar="PATH", help="A data set, whose Test recordings are sent."),
    *(other_radio, uri, rx_uri, npu, nodes, parts, background, other_snr, other_channel, other_seed),
)
json_lines = click.option("--json", "as_json", is_flag=True, help="Print each answer as a line of JSON.")
windows = click.option(
    "--windows",
    type=float,
    metavar="SHARE",
    help="Let the wake-up receiver sleep, and miss this share of packets.",
)
sensor_end = together(
    click.option(
        "--events",
        required=True,
        metavar="SOURCE",
        help="A recording, a folder of them, tcp://127.0.0.1:PORT, or camera.",
    ),
    click.option("--gap", type=float, metavar="SECONDS", help="Between a folder's recordings. Default: 1."),
    click.option("--real-time", is_flag=True, help="Play the events at their own pace."),
    click.option(
        "--duty-cycle", type=float, default=0.01, metavar="SHARE", help="The most time on air. Default: 0.01."
    ),
    other_seed,
)
streaming = together(
    *(other_radio, uri, npu, nodes, parts),
    click.option("--config", metavar="NAME|FILE", help="A bench file, to lay over the run's own."),
    click.option("--seconds", type=float, help="Stop after this much of the stream."),
)


def _numbers(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"(\d+)[-:](\d+)", re.sub(r"[ ,_]", "", text))):
        raise click.BadParameter("give the first and last number, as in 6001-54000.")
    return int(match[1]), int(match[2])


def _number_or_path(text: str | None) -> float | str | None:
    try:
        return None if text is None else float(text)
    except ValueError:
        return text


def _places(given: tuple[str, ...]) -> dict[str, str | None] | None:
    pairs = (each.partition("=") for each in given)
    return {part: None if address == "local" else address for part, _, address in pairs} or None
