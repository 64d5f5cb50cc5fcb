"""The compiled loop that runs any layer, and the three ways in which its synapses are added up.

Neurons sit in *slots*, which `layout` assigns. Numba compiles only the kinds of synapses that a model has.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from testbed.kernels import inner_kernel
from testbed.networks.products import add_product, add_rows
from testbed.networks.vectors import add_patch, add_scaled, fire, list_ones, spread_ones

LISTED, PACKED, GRADED = range(3)


class Source(NamedTuple):
    """What reaches a set of synapses, in one of three forms. The arrays of the other forms are empty.

    `LISTED`: the `pixels` and `bounds` of `SpikeTrains`.
    `PACKED`: `bits`, uint16 [frame, step, slots / 16]. A spike is worth `values`, int16 [frame or 1, 1, slot].
        The layer's step 0 reads step `first`.
    `GRADED`: `values`, int16 [frame, step, slot].
    """

    form: int
    pixels: np.ndarray = np.zeros(0, np.uint16)
    bounds: np.ndarray = np.zeros((0, 0), np.int64)
    bits: np.ndarray = np.zeros((0, 0, 0), np.uint16)
    values: np.ndarray = np.zeros((0, 0, 0), np.int16)
    first: int = 0


class Rows(NamedTuple):
    """Dense synapses that take plain spikes, each of which adds a row of `products.in_bands`."""

    bands: np.ndarray


class Product(NamedTuple):
    """Dense synapses that take graded spikes or have few outputs, as `products.pack` lays them out."""

    packed: np.ndarray


class Patches(NamedTuple):
    """A convolution. A spike adds one of the int8 `patches` [patch, weight] to the layer.

    table: int32 [source slot, 2], its patch and the slot at which that begins.
    places: uint32 [vector of a patch], its slot, counted from the patch's first.
    """

    patches: np.ndarray
    table: np.ndarray
    places: np.ndarray


class Feed(NamedTuple):
    """Synapses with their source, and room to work: `active` uint32 [slot] and `spread` int16 [step, slot]."""

    weights: Any
    shift: int
    source: Source
    active: np.ndarray
    spread: np.ndarray


@inner_kernel
def run_layer(
    main: Feed,
    others: tuple,
    constants: tuple[int, int, int, int],
    plain: bool,
    busy: np.ndarray,
    state: np.ndarray,
    cells: np.ndarray,
    steady: np.ndarray,
    sums: np.ndarray,
    bits: np.ndarray,
    offset: int,
    voltages: np.ndarray,
) -> None:
    """Run some slots of a layer for `busy[frame]` steps. See `vectors.fire` for `constants`, `plain` and `cells`.

    state: int32 [frame, 2, slot], currents and voltages, which it updates. With no frames, all start from rest.
    steady: int32 [slot], what the constant source adds.
    sums: int32 [steps + 1, slot] of zeros. `main` adds up so many steps at once; the last row serves the `others`.
    bits: the layer's spikes, as in `Source`, after one step that holds earlier ones. These slots' begin at `offset`.
    voltages: int32 [frame, step, slot], before any reset. It is filled unless it has no frames.
    """
    block, slots = len(sums) - 1, len(steady)
    for frame in range(len(busy)):
        for row in range(2):
            for slot in range(slots):
                cells[row, slot] = state[frame, row, slot] if len(state) else 0
        for first in range(0, busy[frame], block):
            stop = min(first + block, busy[frame])
            _add(main, sums, frame, first, stop)
            for step in range(first, stop):
                own, spikes = sums[step - first], bits[frame, step + 1, offset : offset + (slots >> 4)]
                if plain:
                    fire(cells, own, spikes, constants, True)
                    continue
                _copy(cells[3], steady)
                _add_others(others, cells[3], sums[block:], frame, step)
                fire(cells, own, spikes, constants, False)
                if len(voltages):
                    _copy(voltages[frame, step], cells[3])
        if len(state):
            for row in range(2):
                _copy(state[frame, row], cells[row])


@inner_kernel
def last_steps(values: np.ndarray, busy: np.ndarray) -> None:
    """Set `busy[frame]` to the steps of `values` [frame, step, slot] up to the last that is not silent."""
    for frame in range(len(values)):
        step, found = values.shape[1], 0
        while step and not found:
            step -= 1
            for value in values[frame, step]:
                found |= value
        busy[frame] = step + (found != 0)


def _add_rows(feed: Feed, sums: np.ndarray, frame: int, first: int, stop: int) -> None:
    source, bands = feed.source, feed.weights.bands
    for step in range(first, stop):
        if source.form == LISTED:
            add_rows(
                sums[step - first],
                bands,
                source.pixels,
                source.bounds[frame, step],
                source.bounds[frame, step + 1],
            )
        else:
            count = list_ones(feed.active, source.bits[frame, source.first + step])
            add_rows(sums[step - first], bands, feed.active, np.intp(0), count)


def _add_product(feed: Feed, sums: np.ndarray, frame: int, first: int, stop: int) -> None:
    source = feed.source
    if source.form == GRADED:
        inputs = source.values[frame][first:stop]
    else:
        inputs, values = feed.spread[: stop - first], source.values[min(frame, len(source.values) - 1), 0]
        for step in range(first, stop):
            spread_ones(inputs[step - first], source.bits[frame, source.first + step], values)
    add_product(sums, inputs, feed.weights.packed)


def _add_patches(feed: Feed, sums: np.ndarray, frame: int, first: int, stop: int) -> None:
    source, active, (patches, table, places) = feed.source, feed.active, feed.weights
    for step in range(first, stop):
        count, totals = 0, sums[step - first]
        values = source.values[min(frame, len(source.values) - 1), min(step, source.values.shape[1] - 1)]
        if source.form == PACKED:
            count = list_ones(active, source.bits[frame, source.first + step])
        elif source.form == LISTED:
            count = source.bounds[frame, step + 1] - source.bounds[frame, step]
        else:
            for slot in range(len(values)):
                active[count] = slot
                count += values[slot] != 0
        for spike in range(count):
            slot = (
                source.pixels[source.bounds[frame, step] + spike] if source.form == LISTED else active[spike]
            )
            add_patch(totals, patches, places, table[slot, 0], table[slot, 1], values[slot])


def _add(feed: Feed, sums: np.ndarray, frame: int, first: int, stop: int) -> None:
    """Add a frame's steps from `first` up to `stop` to the first rows of `sums`. For compiled code only."""


def _add_others(feeds: tuple, totals: np.ndarray, sums: np.ndarray, frame: int, step: int) -> None:
    """Add one step of each feed to `totals`, scaled. For compiled code only."""


_INLINED = {"forceinline": True, "_nrt": False}


@overload(_add, jit_options=_INLINED, strict=False)
def _choose_add(feed: Any, sums: Any, frame: Any, first: Any, stop: Any) -> Callable:
    return {Rows: _add_rows, Product: _add_product, Patches: _add_patches}[feed[0].instance_class]


@overload(_add_others, jit_options=_INLINED, strict=False)
def _choose_add_others(feeds: Any, totals: Any, sums: Any, frame: Any, step: Any) -> Callable:
    # The feeds differ in type, so they cannot be looped over.
    def first_and_rest(feeds: Any, totals: Any, sums: Any, frame: Any, step: Any) -> None:
        _add(feeds[0], sums, frame, step, step + 1)
        add_scaled(totals, sums, feeds[0].shift)
        _add_others(feeds[1:], totals, sums, frame, step)

    return first_and_rest if len(feeds) else _add_others


@inner_kernel
def _copy(target: np.ndarray, values: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] = values[index]
