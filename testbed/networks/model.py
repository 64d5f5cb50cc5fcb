"""A trained link in Lava's fixed-point format, and its file."""

import hashlib
import io
import json
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, ValidationError

from testbed.archives import DAMAGE, open_archive
from testbed.errors import InputError
from testbed.networks import format1
from testbed.networks.graph import Network
from testbed.networks.settings import Architecture
from testbed.settings import Settings

FORMAT = 2
SHIPPED = {
    name: Path(__file__).with_name(f"{name}.npz") for name in ("nmnist", "nmnist-plain", "spoken-digits")
}
MAX_FILE_BYTES = 1 << 30

GAIN_UNIT = 64  # A scale factor of 1.
FACTOR_LIMIT = 127
FINGER_SHIFT = 7  # Brings a sum of chips times factors back to 16 for a unit pulse on one antenna.
INPUT_LIMIT = 2_047


class Imported(Settings):
    """Where a network that was trained elsewhere is from. A fine-tuned model keeps this."""

    origin: str = Field(description="Its file's name, or what else it is")
    trained_on: Literal["unknown", "listed", "none"] = Field(
        description="What its user said of its training set"
    )
    sha256: str = Field("", description="Of its file, or of its modules' source and weights")
    settings: dict[str, Any] = Field({}, description="Those that it was imported with")
    modules: tuple[str, ...] = Field((), description="The torch modules' names, if it is no graph")


class Header(Settings):
    """Everything in a model but its networks and arrays."""

    format: int = FORMAT
    architecture: Architecture
    shifts: dict[str, int] = Field({}, description="Right shift after each matrix of the hypernetwork")
    signal_rate: float = Field(gt=0, lt=1, description="Share of inputs active in a step of signal")
    training: dict[str, Any] = Field(description="What it was trained on, and how")
    imported: Imported | None = None
    members: int = Field(1, ge=1, description="Decoders that lie side by side in its decoder")


@dataclass(frozen=True, eq=False)
class Model:
    """Encoder and decoder, and the hypernetwork if there is one. `dataclasses.replace` makes a changed copy.

    hops: int16 [step, neuron at the split], the time-hopping code that it was trained with.
    trained_on: uint64 [recording], fingerprints of its training samples.
    hyper_weights: int8 [input, output] by matrix, as `hyper_shapes` lists them. Empty without a hypernetwork.
    modules: the NPU of a model `of_modules`, while a program holds them. No file does, and its networks are empty.
    """

    header: Header
    encoder: Network
    decoder: Network
    hops: np.ndarray
    trained_on: np.ndarray
    hyper_weights: dict[str, np.ndarray] = field(default_factory=dict)
    modules: Any = field(default=None, repr=False)
    # The file and digest of a converted model, which stored runs know it by. A changed copy has none.
    _original: tuple[bytes, str] | None = field(default=None, init=False, repr=False)

    @property
    def shape(self) -> Architecture:
        return self.header.architecture

    @property
    def members(self) -> int:
        """Of its ensemble, or 1. The decoder's output is [member, class], flattened."""
        return self.header.members

    @property
    def of_modules(self) -> bool:
        """Whether it is made of torch modules, and not of graphs."""
        return bool(self.header.imported and self.header.imported.modules)

    @property
    def networks(self) -> dict[str, Network]:
        if self.of_modules:
            raise InputError(
                "This model is made of torch modules, which only torch can run, and this needs a graph of layers. "
                "Export them as NIR, and use `testbed import`."
            )
        return {"encoder": self.encoder, "decoder": self.decoder}

    @property
    def split(self) -> int:
        """Neurons whose spikes cross the air."""
        return self.encoder.outputs

    def over_a_perfect_link(self, spikes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `Npu.decode` that stand for exactly these `spikes` [frame, step, neuron]."""
        inputs = np.rint(spikes * np.float32(self.decoder.input_unit)).astype(np.int16)
        return inputs, np.full((len(inputs), self.decoder.gain_count), GAIN_UNIT, np.int16)

    def digest(self) -> str:
        """A hash of everything in the model. The order of settings, and those at their defaults, do not count."""
        if self._original:
            return self._original[1]
        arrays = self._arrays()
        fields = self._fields(exclude_defaults=True), {name: array.shape for name, array in arrays.items()}
        digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode())
        for name in sorted(arrays):
            digest.update(arrays[name].tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        """The model's file: an `.npz` archive with no pickle in it."""
        if self._original:
            return self._original[0]
        file = io.BytesIO()
        np.savez_compressed(file, header=np.array(json.dumps(self._fields())), **self._arrays())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str = "The model") -> "Model":
        """Read and check a model's file; `name` is for messages."""
        try:
            arrays = open_archive(content, MAX_FILE_BYTES)
            fields, original = json.loads(str(arrays["header"])), None
            if fields["format"] > FORMAT:
                raise InputError(f"{name} has format {fields['format']}. Upgrade the testbed to read it.")
            if fields["format"] < FORMAT:
                fields, arrays, digest = format1.convert(fields, arrays)
                original = content, digest
            encoder, decoder = (
                Network.restore(fields.pop(key), arrays, key) for key in ("encoder", "decoder")
            )
            header = Header.model_validate(fields)
            hyper_weights = {matrix: arrays[matrix] for matrix in header.shifts}
            model = cls(header, encoder, decoder, arrays["hops"], arrays["trained_on"], hyper_weights)
            model.check()
        except (*DAMAGE, IndexError) as error:
            reason = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
            raise InputError(
                f"{name} is damaged or is not a model ({reason.splitlines()[0]}). "
                "Copy it again, or run `testbed train`."
            ) from error
        object.__setattr__(model, "_original", original)
        return model

    def check(self) -> None:
        """Raise a `ValueError` unless its parts fit each other. The kernels check no bounds."""
        shape, hops, encoder, decoder = self.shape, self.hops, self.encoder, self.decoder
        graphs = not self.of_modules
        spikes = [layer.neurons.bits for layer in encoder.layers[-1:] if layer.neurons.spiking]
        if graphs and (encoder.inputs != shape.inputs or not spikes or encoder.scaled):
            raise ValueError(f"the encoder must take {shape.inputs:,} inputs and no gains, and give spikes")
        if graphs and spikes != [shape.spike_bits]:
            raise ValueError(
                f"the encoder's spikes have {spikes[0]} bits, and spike_bits is {shape.spike_bits}"
            )
        if decoder.inputs != self.split or (graphs and decoder.outputs != self.members * shape.classes):
            raise ValueError(f"the decoder must take {self.split:,} inputs to {shape.classes:,} classes")
        if self.split != shape.split:
            raise ValueError(f"the encoder has {self.split:,} outputs, and split_neurons is {shape.split:,}")
        if shape.equaliser == "hypernetwork":
            for matrix, size in hyper_shapes(shape, decoder.gain_count).items():
                weights = self.hyper_weights.get(matrix)
                if weights is None or weights.shape != size or weights.dtype != np.int8:
                    raise ValueError(f"{matrix} is not int8 {size}")
        if hops.dtype != np.int16 or hops.shape[1:] != (shape.split,) or len(hops) <= shape.pilot_steps:
            raise ValueError("the hop code does not fit the split")
        if hops.min() < 0 or hops.max() > shape.chips_per_step - shape.fingers:
            raise ValueError("the hop code leaves its step")
        if self.trained_on.dtype != np.uint64 or self.trained_on.ndim != 1:
            raise ValueError("the training fingerprints are not a uint64 list")

    def _fields(self, exclude_defaults: bool = False) -> dict[str, Any]:
        fields = self.header.model_dump(mode="json", exclude_defaults=exclude_defaults)
        return fields | {"encoder": self.encoder.describe(), "decoder": self.decoder.describe()}

    def _arrays(self) -> dict[str, np.ndarray]:
        arrays = {"hops": self.hops, "trained_on": self.trained_on} | self.hyper_weights
        return arrays | self.encoder.arrays("encoder") | self.decoder.arrays("decoder")


def hyper_layers(shape: Architecture) -> list[str]:
    """Names of the hypernetwork's matrices, from its input to its output."""
    return [f"hyper_{index}" for index in range(len(shape.hyper_hidden) + 1)]


def hyper_shapes(shape: Architecture, gains: int) -> dict[str, tuple[int, int]]:
    """[input, output] of the hypernetwork's matrices. `estimator` takes the pilots straight to RAKE weights."""
    sizes = shape.pilot_values, *shape.hyper_hidden, shape.finger_values + gains
    matrices = dict(zip(hyper_layers(shape), pairwise(sizes), strict=True))
    return {"estimator": (shape.pilot_values, shape.finger_values)} | matrices


def load_model(name: str | Path | Model) -> Model:
    """A shipped model by its name, a model file, or a model that is already loaded."""
    if isinstance(name, Model):
        return name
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
