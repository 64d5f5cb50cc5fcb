"""A pair of torch modules as an NPU, and the checks that a certificate needs of them."""

import copy
import threading
from collections.abc import Callable
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch

from testbed.data.events import SpikeTrains
from testbed.errors import InputError
from testbed.provenance import digest_of

Call = Literal["sequence", "state", "hidden"]

RESETS = "reset_mem", "reset_states"  # How snnTorch's and Sinabs's neurons return to rest.
FRAMES_AT_ONCE = 64
GRADED_UNIT = 1_024  # The decoder's integer input for the largest spike.
PROBE_RATES = np.geomspace(0.005, 0.8, 12)  # One frame for each share of active inputs.
ROUNDING = 0.002  # The share of outputs that may differ when torch adds in another order.


class Stepper:
    """Runs a module over whole frames, from rest, whatever its way of being called.

    sequence: `module(x)` takes and gives [step, frame, ...].
    state: `output, state = module(x, state)` for each step, with None at first.
    hidden: `module(x)` for each step, with the state inside it.

    Of a tuple, the first is the output. Every run is on a new copy, so no state outlives it.
    """

    def __init__(self, module: torch.nn.Module, role: str, call: Call, shape: tuple[int, ...]) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"The {role} must be a torch.nn.Module, and is {type(module).__name__}.")
        self.role, self.name = role, type(module).__qualname__
        self._call, self._shape, self._lock = call, shape, threading.Lock()
        self._module = _at_rest(_copied(module, share_weights=False).eval())
        self._device = next((own.device for own in self._module.parameters()), torch.device("cpu"))
        # What earlier use left behind, such as a state with the last batch's size, must not change the hash.
        self.output_shape = tuple(self._run(self._module, np.zeros((1, 1, *shape), np.float32)).shape[2:])
        self.digest = digest_of((call, _at_rest(self._module)))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """float32 [frame, step, output], for `inputs` [frame, step, input]."""
        with self._lock:  # Libraries keep state in their classes too.
            module = _copied(self._module, share_weights=True)
            return self._run(module, inputs).reshape(*inputs.shape[:2], -1)

    def _run(self, module: torch.nn.Module, inputs: np.ndarray) -> np.ndarray:
        frames, steps = inputs.shape[:2]
        given = np.array(inputs.swapaxes(0, 1), np.float32, order="C").reshape(steps, frames, *self._shape)
        try:
            with torch.no_grad():
                output = self._stepped(module, torch.from_numpy(given).to(self._device)).float().cpu().numpy()
        except Exception as error:  # The user's code may raise anything.
            shown = list(given.shape if self._call == "sequence" else given.shape[1:])
            raise InputError(
                f"The {self.role}, {self.name}, failed on an input of shape {shown} with call={self._call!r} "
                f"({type(error).__name__}: {error}). Check `call`, and the sensor in `architecture`. "
                "It must take any number of steps and frames."
            ) from error
        if output.ndim < 3 or output.shape[:2] != (steps, frames):
            raise InputError(
                f"The {self.role}, {self.name}, gave the shape {list(output.shape)} for {steps} steps of {frames} "
                "frames. It must give [step, frame, ...], with no sum over steps. Check `call`."
            )
        if not np.isfinite(output).all():
            raise InputError(f"The {self.role}, {self.name}, gave a value that is infinite or not a number.")
        return output.swapaxes(0, 1)

    def _stepped(self, module: torch.nn.Module, inputs: torch.Tensor) -> torch.Tensor:
        if self._call == "sequence":
            return _first(module(inputs))
        outputs, state = [], None
        for step in inputs:
            if self._call == "state":
                output, state = _pair(module(step, state))
            else:
                output = _first(module(step))
            outputs.append(output.clone())  # It may be a state that the next step changes in place.
        return torch.stack(outputs)


class ModuleNpu:
    """Meets `testbed.protocols.Npu`.

    largest_spike: the encoder's output that is sent as a full pulse, or None if its spikes are 0 and 1.
    """

    def __init__(
        self, encoder: Any, decoder: Any, call: Call, sensor: tuple[int, ...], largest_spike: float | None
    ) -> None:
        self._inputs, self._largest = int(np.prod(sensor)), largest_spike
        self.encoder = Stepper(encoder, "encoder", call, sensor)
        self.decoder = Stepper(decoder, "decoder", call, self.encoder.output_shape)
        self.split, self.classes = (int(np.prod(own.output_shape)) for own in (self.encoder, self.decoder))
        self.input_unit = GRADED_UNIT if largest_spike else 1

    def encode(self, sensed: SpikeTrains) -> np.ndarray:
        def some(rows: slice) -> np.ndarray:
            return self._pulses(
                self.encoder(SpikeTrains(sensed.pixels, sensed.bounds[rows]).dense(self._inputs))
            )

        kind = np.float32 if self._largest else bool
        return _in_turns(some, np.zeros((len(sensed), sensed.steps, self.split), kind))

    def decode(self, inputs: np.ndarray, gains: np.ndarray | None = None) -> np.ndarray:
        unit = np.float32((self._largest or 1) / self.input_unit)
        outputs = np.zeros((*inputs.shape[:2], self.classes), np.float32)
        return _in_turns(lambda rows: self.decoder(inputs[rows] * unit), outputs)

    def check(self, sensed: np.ndarray) -> None:
        """Try the modules on frames, bool [frame, step, input], and refuse those that replay could not rest on."""
        pulses = self._pulses(_require_replayable(self.encoder, sensed))
        # An encoder may rightly stay silent on noise, which would leave its decoder untried.
        spikes = np.concatenate([pulses, random_frames(sensed.shape[1], self.split)])
        _require_replayable(self.decoder, spikes * np.float32(self._largest or 1))

    def _pulses(self, spikes: np.ndarray) -> np.ndarray:
        if self._largest:
            return np.clip(spikes / np.float32(self._largest), -1, 1)
        if len(graded := spikes[(spikes != 0) & (spikes != 1)]):
            raise InputError(
                f"The encoder, {self.encoder.name}, gave {graded[0]:g}, and a spike is 0 or 1. For graded spikes, "
                "set largest_spike to the value that a full pulse stands for."
            )
        return spikes != 0


def random_frames(steps: int, inputs: int) -> np.ndarray:
    """bool [frame, step, input], from nearly silent to nearly full."""
    return np.random.default_rng(0).random((len(PROBE_RATES), steps, inputs)) < PROBE_RATES[:, None, None]


def _require_replayable(run: Stepper, inputs: np.ndarray) -> np.ndarray:
    """The output for `inputs`, if each of its values rests on its own frame's past and on nothing else."""

    def require(holds: Any, fault: str) -> None:
        if not holds:
            raise InputError(f"The {run.role}, {run.name}, {fault}")

    def nearly(some: np.ndarray, expected: np.ndarray) -> bool:
        return bool(np.mean(~np.isclose(some, expected, rtol=1e-3, atol=1e-4)) <= ROUNDING)

    output, cut = run(inputs), max(inputs.shape[1] // 2, 1)
    require(
        np.array_equal(run(inputs), output),
        "gives other outputs for the same inputs. Take out what is random in eval mode, or kept between calls.",
    )
    others, later = inputs.copy(), inputs.copy()
    others[::2], later[:, cut:] = inputs[-1], inputs[::-1, cut:]
    require(
        np.array_equal(run(others)[1::2], output[1::2]) and nearly(run(inputs[1::2]), output[1::2]),
        "lets the frames of a batch affect each other, and a certificate needs them independent. Take out "
        "statistics of the batch, and check that the step is the first axis and the frame the second.",
    )
    require(
        np.array_equal(run(later)[:, :cut], output[:, :cut])
        and nearly(run(inputs[:, :cut]), output[:, :cut]),
        "is not causal: a step's output depends on later steps, or on their number. A receiver cannot know those.",
    )
    return output


def _in_turns(run: Callable[[slice], np.ndarray], outputs: np.ndarray) -> np.ndarray:
    """Fill `outputs` [frame, ...] a few frames at a time, which bounds the memory of a module's activations."""
    for first in range(0, len(outputs) if outputs.size else 0, FRAMES_AT_ONCE):
        rows = slice(first, first + FRAMES_AT_ONCE)
        outputs[rows] = run(rows)
    return outputs


def _copied(module: torch.nn.Module, share_weights: bool) -> torch.nn.Module:
    """`deepcopy` alone refuses the states that training leaves in a module, since they have gradients."""
    held = chain.from_iterable((*vars(own).values(), *own.buffers(False)) for own in module.modules())
    copies = {id(own): own.detach().clone() for own in held if isinstance(own, torch.Tensor)}
    return copy.deepcopy(module, copies | {id(own): own for own in module.parameters() if share_weights})


def _at_rest(module: torch.nn.Module) -> torch.nn.Module:
    for own in module.modules():
        for name in RESETS:
            getattr(own, name, lambda: None)()
    return module


def _first(output: Any) -> Any:
    return output[0] if isinstance(output, tuple) else output


def _pair(output: Any) -> tuple[Any, Any]:
    if not isinstance(output, tuple) or len(output) != 2:
        raise TypeError("it must return the output and the state")
    return output
