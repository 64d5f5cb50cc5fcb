"""A trained link in Lava's fixed-point format, and its file."""

import hashlib
import io
import json
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from testbed.archives import DAMAGE, open_archive
from testbed.errors import InputError
from testbed.networks.settings import Architecture
from testbed.settings import Settings

FORMAT = 1
SHIPPED = {"nmnist": Path(__file__).with_name("nmnist.npz")}
MAX_FILE_BYTES = 1 << 30

SPIKING_LAYERS = ("encoder_hidden", "encoder_output", "decoder_hidden", "decoder_output")
GAIN_UNIT = 64  # A scale factor of 1.
FACTOR_LIMIT = 127
FINGER_SHIFT = 7  # Brings a sum of chips times factors back to 16 for a unit pulse on one antenna.
INPUT_LIMIT = 2_047


class Neurons(Settings):
    """One layer's constants. In Lava's terms: `weight_exp=-shift`, `vth=threshold`, `dv=decay`, `du=4095`."""

    shift: int = Field(ge=0, le=8)
    threshold: int = Field(ge=0, lt=1 << 17)
    decay: int = Field(ge=0, lt=1 << 12)


class Header(Settings):
    """Everything in a model that is not an array."""

    format: int = FORMAT
    architecture: Architecture
    neurons: dict[str, Neurons]
    shifts: dict[str, int] = Field(description="Right shift after each matrix of the hypernetwork")
    signal_rate: float = Field(gt=0, lt=1, description="Share of inputs active in a step of signal")
    training: dict[str, Any] = Field(description="What it was trained on, and how")


@dataclass(frozen=True)
class Model:
    """Encoder, hypernetwork and decoder.

    weights: int8 [input, output] by layer, as `weight_shapes` lists them. Lava's mixed-sign weights
        are even numbers, so a spiking layer's `Dense` takes twice these values, transposed.
    hops: int16 [step, antenna], the time-hopping code that it was trained with.
    trained_on: uint64 [recording], fingerprints of its training samples.
    """

    header: Header
    weights: dict[str, np.ndarray]
    hops: np.ndarray
    trained_on: np.ndarray

    @property
    def shape(self) -> Architecture:
        return self.header.architecture

    def digest(self) -> str:
        """A hash of everything in the model, however its file is compressed."""
        digest = hashlib.sha256(self.header.model_dump_json(exclude_defaults=True).encode())
        for array in (self.hops, self.trained_on, *(self.weights[name] for name in sorted(self.weights))):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        """The model's file: an `.npz` archive with no pickle in it."""
        file = io.BytesIO()
        header = np.array(self.header.model_dump_json())
        np.savez_compressed(file, header=header, hops=self.hops, trained_on=self.trained_on, **self.weights)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The model") -> "Model":
        """Read and check a model's file; `name` is for messages."""
        try:
            arrays = open_archive(content, MAX_FILE_BYTES)
            fields = json.loads(str(arrays["header"]))
            if fields["format"] > FORMAT:
                raise InputError(f"{name} has format {fields['format']}. Upgrade the testbed to read it.")
            header = Header.model_validate(fields)
            weights = {layer: arrays[layer] for layer in weight_shapes(header.architecture)}
            model = cls(header, weights, arrays["hops"], arrays["trained_on"])
            model._check()
        except DAMAGE as error:
            reason = str(error).splitlines()[0]
            raise InputError(
                f"{name} is damaged or is not a model ({reason}). Copy it again, or run `testbed train`."
            ) from error
        return model

    def _check(self) -> None:
        # The kernels do not check bounds, so a file's arrays must be what its header says.
        shape, hops = self.shape, self.hops
        for layer, size in weight_shapes(shape).items():
            if self.weights[layer].shape != size or self.weights[layer].dtype != np.int8:
                raise ValueError(f"{layer} is not int8 {size}")
            if layer not in (self.header.neurons if layer in SPIKING_LAYERS else self.header.shifts):
                raise ValueError(f"{layer} has no constants")
        if hops.dtype != np.int16 or hops.shape[1:] != (shape.tx_antennas,) or len(hops) <= shape.pilot_steps:
            raise ValueError("the hop code does not fit the antennas")
        if hops.min() < 0 or hops.max() > shape.chips_per_step - shape.fingers:
            raise ValueError("the hop code leaves its step")
        if self.trained_on.dtype != np.uint64 or self.trained_on.ndim != 1:
            raise ValueError("the training fingerprints are not a uint64 list")


def hyper_layers(shape: Architecture) -> list[str]:
    """Names of the hypernetwork's matrices, from its input to its output."""
    return [f"hyper_{index}" for index in range(len(shape.hyper_hidden) + 1)]


def weight_shapes(shape: Architecture) -> dict[str, tuple[int, int]]:
    """[input, output] of every matrix. `estimator` takes the pilots straight to RAKE weights."""
    sizes = shape.pilot_values, *shape.hyper_hidden, shape.finger_values + shape.decoder_hidden
    return {
        "encoder_hidden": (shape.inputs, shape.encoder_hidden),
        "encoder_output": (shape.encoder_hidden, shape.tx_antennas),
        "decoder_hidden": (shape.tx_antennas, shape.decoder_hidden),
        "decoder_output": (shape.decoder_hidden, shape.classes),
        "estimator": (shape.pilot_values, shape.finger_values),
        **dict(zip(hyper_layers(shape), pairwise(sizes), strict=True)),
    }


def load_model(name: str | Path) -> Model:
    """A shipped model by its name, or a model file."""
    path = SHIPPED.get(str(name), Path(name))
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES)
    except OSError as error:
        raise InputError(
            f"Cannot read the model {str(name)!r}: {error.strerror}. "
            f"Choose {', '.join(SHIPPED)} or a file from `testbed train`."
        ) from error
    return Model.from_bytes(content, str(path))
