import re
from typing import TYPE_CHECKING, Any

import click

import host
from host.cli import options

if TYPE_CHECKING:
    from host.commands.import_nir import NirImport

TRAINING = {
    "unknown": "Unknown, so a data set's Train counts as seen, and calibration draws from Test (--trained-on).",
    "listed": "The recordings that were named, which calibration leaves out.",
    "none": "None of the data that it will be given, on your word.",
}


def _sensor(context: click.Context, option: click.Parameter, text: str | None) -> dict[str, int]:
    if text is None:
        return {}
    if not (match := re.fullmatch(r"(\d+)[x×](\d+)[x×]([12])", text.lower().replace(" ", ""))):
        raise click.BadParameter("give width, height and polarities, as in 34x34x2 or 700x1x1.")
    return dict(zip(("width", "height", "polarities"), map(int, match.groups()), strict=True))


@click.command("import")
@click.argument("graph", metavar="FILE.nir")
@click.option("--split", metavar="NODE", help="The node whose spikes cross the air, or output.")
@click.option("--out", metavar="FILE", required=True, help="Where to save the model, such as model.npz.")
@click.option("--dt", type=float, help="One step, in the unit of the graph's time constants.")
@click.option("--step-us", type=int, help="Microseconds of a recording in one step. For 34x34x2: 7500.")
@click.option("--sensor", metavar="WxHxP", callback=_sensor, help="Width, height and polarities, as 34x34x2.")
@click.option(
    "--axes", default="pyx", metavar="ORDER", help="Of the graph's input: pyx (default), pxy, yxp or xyp."
)
@click.option("--swap-polarities", is_flag=True, help="The graph takes ON events first.")
@click.option("--classes", metavar="NAME,…", help="The class of each output. Default: 0, 1, 2 …")
@click.option("--data", metavar="PATH", help="A data set to try the network on, before and after quantising.")
@click.option(
    "--signal-rate", type=float, help="Share of inputs active in a step. Default: measured on --data."
)
@click.option("--trained-on", metavar="PATH|none", help="Its training set. Default: any data set's Train.")
@options.recordings
@options.config
@options.as_json
def import_(
    sensor: dict[str, Any], step_us: int | None, classes: str | None, as_json: bool, **settings: Any
) -> None:
    """Make a model of a network in a NIR file.

    The graph is split in two and quantised. Without --split, the nodes that would do are listed.
    """
    from host.progress import progress_bar

    given = sensor | ({} if step_us is None else {"step_us": step_us})
    given |= {"class_names": [name.strip() for name in classes.split(",")]} if classes else {}
    result = host.import_nir(track=progress_bar, architecture=given, **settings)
    click.echo(result.model_dump_json() if as_json else _summary(result))


def _summary(result: "NirImport") -> str:
    from host.wording import some_of

    width, height, polarities = result.sensor
    polarity = "" if polarities == 1 else f", {'ON' if result.swap_polarities else 'OFF'} events first"
    rows = {
        "Encoder": f"Nodes {', '.join(result.encoder)}. {result.split_neurons:,} neurons cross the air.",
        "Decoder": f"Nodes {', '.join(result.decoder)}." if result.decoder else "It counts the spikes.",
        "Input": f"{width}x{height}x{polarities} in the order {result.axes}{polarity} "
        "(--sensor, --axes, --swap-polarities).",
        "Step": f"{result.step_us:,} µs of a recording, and dt = {result.dt:g} (--step-us, --dt).",
        "Classes": f"{some_of(result.classes)} (--classes).",
        "Trained on": TRAINING[result.trained_on],
        "Top-1": "Not measured. With --data, it shows whether the input and the step above are right.",
    }
    if top_1 := result.top_1:
        rows["Top-1"] = (
            f"{top_1.quantised:.1%} quantised and {top_1.floating_point:.1%} in floating point, on "
            f"{top_1.samples:,} {top_1.data}, {top_1.steps} steps each, with no link."
        )
    return "\n".join([f"Saved {result.model}.", *(f"  {name:<11} {text}" for name, text in rows.items())])
