"""`testbed import`: make a model of a NIR graph."""

import hashlib
import math
from pathlib import Path
from typing import Any, get_args

import nir
import numpy as np

from host.bench_file import load_config
from host.config import Config
from host.datasets import open_data, open_source_of
from host.files import claimed, write_whole
from host.importing import architecture, imported_model, require_step
from host.runs.records import Record
from host.unseen import is_kept_for_evaluation
from host.wording import some_of
from testbed.batches import Stream, Track, generator, untracked
from testbed.data.selection import unseen
from testbed.data.survey import classes_of, measure, sensor_of
from testbed.errors import InputError
from testbed.importing import quantising
from testbed.importing.floating import FloatNetwork
from testbed.importing.nir_files import NirGraph, read_export, read_nir, unpack
from testbed.importing.nir_layers import needs_dt, require_runnable
from testbed.importing.sensors import Axes, behind_sensor
from testbed.link.sensing import observe
from testbed.networks.engine import Runner
from testbed.networks.graph import Network
from testbed.networks.settings import Architecture

COMPARED = 500  # Samples on which the two precisions are compared,
AT_ONCE = 50  # and how many of them at a time.


class TopOne(Record):
    """Top-1 with no link, over all steps of the signal. `signal_rate` is the share of inputs active in a step."""

    data: str
    samples: int
    steps: int
    floating_point: float
    quantised: float
    signal_rate: float


class NirImport(Record):
    """What was made, and the settings that it was made with. `sensor` is width, height and polarities."""

    model: Path
    split: str
    split_neurons: int
    encoder: list[str]
    decoder: list[str]
    sensor: tuple[int, int, int]
    axes: Axes
    swap_polarities: bool
    step_us: int
    dt: float
    classes: list[str]
    trained_on: str
    top_1: TopOne | None


def import_nir(
    graph: str | Path | nir.NIRGraph,
    out: str | Path,
    config: str | Path | None = None,
    *,
    split: str | None = None,
    dt: float | None = None,
    axes: Axes = "pyx",
    swap_polarities: bool = False,
    signal_rate: float | None = None,
    trained_on: Any = None,
    recordings: tuple[int, int] | None = None,
    track: Track = untracked,
    **settings: Any,
) -> NirImport:
    """Split a NIR `graph`, or its file, after the node `split` or at `"output"`, quantise it, and save it as `out`.

    A folder from `export_nir` stands for its two graphs, joined.
    dt: one step in the graph's own unit of time, that of its time constants.
    axes, swap_polarities: how the graph orders its inputs.
    trained_on: its training set, as a path or as samples, or `"none"`. Without it, all of Train counts as seen.
    `config` and `settings` are as for `train`. `architecture` gives the sensor, `step_us` and `class_names`, and
    the folder `data` fills in what it can and is used to compare the two precisions.
    """
    request, out = load_config(config, settings | {"model": "nmnist"}), Path(out)
    if axes not in get_args(Axes):
        raise InputError(f"axes is {axes!r}. Choose {', '.join(get_args(Axes))}.")
    if not isinstance(request.data, str | None):
        raise InputError(
            "To import, `data` must be a path. Leave it out, and give the samples to `calibrate`."
        )
    origin: dict[str, Any] = {"origin": "the imported network"}
    if isinstance(graph, str | Path) and Path(graph).is_dir():
        origin, graph = {"origin": Path(graph).resolve().name}, read_export(Path(graph))
    elif isinstance(graph, str | Path):
        path, graph = Path(graph), read_nir(Path(graph))
        origin = {"origin": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    nodes = unpack(graph)
    require_runnable(nodes)
    dt = _dt(nodes, dt)
    with claimed(out):
        given = _task(nodes, request, axes, track)
        floating = behind_sensor(nodes, architecture(given), axes, swap_polarities, dt)
        whole = quantising.quantise(floating)
        encoder, decoder = quantising.split(whole, None if split is None else str(split))
        shape = architecture(given, encoder.outputs, whole.outputs)
        top_1 = _compare(floating, whole, shape, request, track) if request.data else None
        used = {"split": encoder.layers[-1].name, "dt": dt, "axes": axes, "swap_polarities": swap_polarities}
        rate = top_1.signal_rate if top_1 and signal_rate is None else signal_rate
        origin |= {"settings": used}
        model = imported_model(
            (encoder, decoder), shape, request, origin, rate, trained_on, recordings, track
        )
        write_whole(out, model.to_bytes(), overwrite=False)
    assert model.header.imported
    return NirImport(
        model=out,
        split_neurons=model.split,
        encoder=[layer.name for layer in encoder.layers],
        decoder=[layer.name for layer in decoder.layers],
        sensor=(shape.width, shape.height, shape.polarities),
        step_us=shape.step_us,
        classes=shape.class_list,
        trained_on=model.header.imported.trained_on,
        top_1=top_1,
        **used,
    )


def _dt(graph: NirGraph, given: float | None) -> float:
    dt = graph.metadata.get("dt") if given is None else given
    if dt is None and needs_dt(graph):
        raise InputError(
            "The graph's neurons run in continuous time, and the file does not say what step they were trained "
            "with. Give it as --dt, in the unit of their time constants. snnTorch exports with 1e-4."
        )
    if dt is not None and not (isinstance(dt, int | float | np.number) and 0 < dt < math.inf):
        raise InputError(f"dt must be a number above 0, and is {dt!r}. Give it as --dt.")
    return float(dt or 1)


def _task(graph: NirGraph, config: Config, axes: Axes, track: Track) -> dict[str, Any]:
    """The `[architecture]` settings, with the sensor and the classes filled in where graph or data say them."""
    given = config.architecture.model_dump(exclude_unset=True)
    given |= {name: getattr(config, name) for name in config.model_fields_set & {"clips", "files"}}
    if "step_us" in graph.metadata:
        given.setdefault("step_us", int(graph.metadata["step_us"]))
    takes, scale = graph.input_shape, config.architecture.downsample
    source = open_source_of(config, "Test", track) if config.data else None
    if source and source.is_sound:
        given |= {"audio": source.reading.audio, "step_us": source.reading.audio.step_us}

    sides: dict[str, int] = {}
    if len(takes) == 3:
        sides = dict(zip(axes, takes, strict=True))
        if sides["p"] > 2:
            raise InputError(
                f"The graph's input has the shape {takes}, so with the axes {axes} it has {sides['p']} polarities, "
                "and a sensor has one or two. Check --axes."
            )
    elif np.prod(graph.metadata.get("sensor", 0)) == math.prod(takes):
        sides = dict(zip("pyx", map(int, graph.metadata["sensor"]), strict=True))
    if sides:
        given = {"width": sides["x"] * scale, "height": sides["y"] * scale, "polarities": sides["p"]} | given
    elif source and not given.keys() >= {"width", "height"}:
        given = (
            dict(zip(("width", "height"), sensor_of([source], measure([source], track)), strict=True)) | given
        )
    if not given.keys() >= {"width", "height"}:
        raise InputError(
            f"The graph's input has the shape {takes}, which does not say what the sensor is. Give "
            "--sensor WIDTHxHEIGHTxPOLARITIES, as in 34x34x2 or 700x1x1, or a data set with --data."
        )
    pixels = math.prod(-(-given[side] // scale) for side in ("width", "height"))
    given.setdefault("polarities", 1 if math.prod(takes) == pixels else 2)
    require_step(given, "--step-us")

    names = classes_of([source]) if source else []
    if "class_names" not in given and not all(map(str.isdecimal, names)):
        raise InputError(
            f"The data's classes are {some_of(names)}, and the graph does not say which output is which. "
            "Give them in the order of its outputs, as --classes NAME,NAME,…"
        )
    return given


def _compare(
    floating: FloatNetwork, whole: Network, shape: Architecture, config: Config, track: Track
) -> TopOne:
    """On samples that no calibration draws, since the user may choose settings by the result."""
    data = open_data(config.data, "Test", shape, config.reading, track)
    pool, rng = unseen(data, np.zeros(0, np.uint64), track), generator(config.seed, Stream.EVALUATION)
    indices = rng.permutation(pool.indices[is_kept_for_evaluation(pool)])[:COMPARED]
    if not len(indices):
        raise InputError(
            f"There are too few {data.description} to try the network on. Bring more, or omit --data."
        )
    steps, runner = config.link.signal_steps, Runner(whole)
    signal_only = config.link.model_copy(update={"frame_steps": steps, "background_adds": False})
    batches, right, active = np.array_split(indices, math.ceil(len(indices) / AT_ONCE)), np.zeros(2), 0
    for batch in track(batches, len(batches), "Comparing the precisions"):
        sensed = observe(data.read(batch), shape, signal_only, rng)
        outputs = floating.trace(sensed.dense(shape.inputs))[whole.layers[-1].name], runner.run(sensed)
        right += [np.sum(own.sum(axis=1).argmax(axis=1) == data.labels[batch]) for own in outputs]
        active += int(sensed.counts().sum())
    return TopOne(
        data=data.description,
        samples=len(indices),
        steps=steps,
        floating_point=right[0] / len(indices),
        quantised=right[1] / len(indices),
        signal_rate=active / (len(indices) * steps * shape.inputs),
    )
