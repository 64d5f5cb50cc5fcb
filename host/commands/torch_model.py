"""Make a model of two torch modules."""

import hashlib
import math
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from host.bench_file import load_config
from host.importing import architecture, imported_model, require_step
from testbed.batches import Track, untracked
from testbed.errors import InputError
from testbed.importing.modules import Call, ModuleNpu, random_frames
from testbed.networks.graph import Network
from testbed.networks.model import Model


def torch_model(
    encoder: Any,
    decoder: Any,
    config: str | Path | None = None,
    *,
    call: Call,
    largest_spike: float | None = None,
    signal_rate: float | None = None,
    trained_on: Any = None,
    recordings: tuple[int, int] | None = None,
    track: Track = untracked,
    **settings: Any,
) -> Model:
    """A model to give as `model=` to `calibrate`, `resume`, `evaluate` and `monitor`.

    The modules are copied, put in eval mode and checked. A step of the encoder's input is float32
    [frame, polarity, row, column], 0 or 1. The decoder takes what the encoder gives, and gives [frame, class].

    call: `"sequence"` for `module(x)` on [step, frame, ...], `"state"` for `y, state = module(x, state)` on each
        step, or `"hidden"` for `module(x)` on each step, as with snnTorch's `init_hidden=True`.
    largest_spike: for graded spikes, the value that is sent as a full pulse. Larger ones are clipped.
    trained_on: their training set, as a path or as samples, or `"none"`. Without it, all of Train counts as seen.
    `config` and `settings` are as for `train`. `architecture` gives the sensor, `step_us` and `class_names`.
    """
    request = load_config(config, settings | {"model": "nmnist"})
    if call not in get_args(Call):
        raise InputError(f"call is {call!r}. Choose {', '.join(get_args(Call))}.")
    if largest_spike is not None and not 0 < largest_spike < math.inf:
        raise InputError(f"largest_spike must be above 0, and is {largest_spike}.")
    given = request.architecture.model_dump(exclude_unset=True) | {"graded": bool(largest_spike)}
    given |= {name: getattr(request, name) for name in request.model_fields_set & {"clips", "files"}}
    require_step(given, "architecture.step_us")
    npu = ModuleNpu(encoder, decoder, call, architecture(given).input_shape, largest_spike)
    shape = architecture(given, npu.split, npu.classes)
    npu.check(random_frames(request.link.signal_steps, shape.inputs))
    origin = {
        "origin": f"the pair of torch modules {npu.encoder.name} and {npu.decoder.name}",
        "sha256": hashlib.sha256((npu.encoder.digest + npu.decoder.digest).encode()).hexdigest(),
        "modules": (npu.encoder.name, npu.decoder.name),
        "settings": {"call": call, "largest_spike": largest_spike},
    }
    # The model keeps only what the link needs of the networks: the size of the split, and a spike's value.
    networks = Network((npu.split,), ()), Network((npu.split,), (), npu.input_unit)
    model = imported_model(networks, shape, request, origin, signal_rate, trained_on, recordings, track)
    return replace(model, modules=npu)
