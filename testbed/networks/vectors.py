"""The engine's innermost loops, as Numba intrinsics.

Left to itself, LLVM keeps their sums in memory and misses the instruction that multiplies and adds pairs of 16-bit
numbers, which doubles the time. So the vectors are spelt out. They name no processor, and check no bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from testbed.networks.graph import CURRENT_SHIFT, DECAY_BITS, STATE_LIMIT

LANES = 16  # Outputs in one vector of a dense product,
ROWS = 8  # and rows that share each load of its weights.
BAND = 128  # Outputs of a sparse product.

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))
_SUMS = ir.VectorType(_I32, LANES)
# For each byte, the places of its ones, followed by those of its zeros.
_ONES = np.argsort(
    1 - np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], 1, bitorder="little"), kind="stable"
)


@intrinsic
def add_tile(_: Any, totals: Any, inputs: Any, packed: Any, row: Any, vector: Any) -> Any:
    """`products.add_product` for one `vector` of outputs, and `ROWS` rows from `row` on."""
    return _signature([totals, inputs, packed], ["int32", "int16", "int16"], 2), _emit_tile


@intrinsic
def add_sum_of_rows(_: Any, totals: Any, weights: Any, active: Any, first: Any, stop: Any) -> Any:
    """Add to `totals` the rows `active[first:stop]` of `weights` [band, input, output], summed in 16 bits."""
    index = "uint16" if active.dtype == types.uint16 else "uint32"
    return _signature([totals, weights, active], ["int32", "int8", index], 2), _emit_sum


@intrinsic
def add_patch(_: Any, totals: Any, patches: Any, places: Any, patch: Any, first: Any, value: Any) -> Any:
    """Add `value` times each vector n of `patches[patch]` to `totals`, from `first + places[n]` on."""
    return _signature([totals, patches, places], ["int32", "int8", "uint32"], 3), _emit_patch


@intrinsic
def list_ones(_: Any, active: Any, bits: Any) -> Any:
    """Write the places of the ones in `bits` to `active`, which has room for all, and return how many there are."""
    return _signature([active, bits], ["uint32", "uint16"], 0, types.intp), _emit_list


@intrinsic
def spread_ones(_: Any, spread: Any, bits: Any, values: Any) -> Any:
    """`spread[n]` is `values[n]` where bit n of `bits` is one, and zero elsewhere."""
    return _signature([spread, bits, values], ["int16", "uint16", "int16"], 0), _emit_spread


@intrinsic
def add_scaled(_: Any, totals: Any, sums: Any, shift: Any) -> Any:
    """`totals += (2 * sums) >> shift`, rounded down. `sums` is left at zero."""
    return _signature([totals, sums], ["int32", "int32"], 1), _emit_scaled


@intrinsic(prefer_literal=True)
def fire(_: Any, cells: Any, sums: Any, bits: Any, constants: Any, plain: Any) -> Any:
    """One step of Lava's LIF. It writes the spikes to `bits`, and leaves `sums` of weights at zero.

    cells: [4, neuron]: current, voltage, bias, and what other synapses add, already scaled.
        Unless `plain`, the last row is left holding the voltage before its reset.
    constants: the sums' shift, the share of current and of voltage that is kept, and the threshold.
    plain: a literal. If true, there is no bias, nothing else to add, and no current to keep.
    """
    if not isinstance(plain, types.BooleanLiteral):
        return None
    arrays = _signature([cells, sums, bits], ["int32", "int32", "uint16"], 0).args
    return types.void(*arrays, types.UniTuple(types.intp, 4), plain), _emit_fire


def _emit_tile(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    totals, inputs, packed = _arrays(context, builder, signature, values)
    first, vector = values[3:]
    sums, pairs = ir.VectorType(_I32, LANES), ir.VectorType(_I16, 2 * LANES)

    def widened(narrow: ir.Value) -> ir.Value:
        return builder.sext(narrow, ir.VectorType(_I32, 2 * LANES))

    def picked(source: ir.Value, places: Any) -> ir.Value:
        return builder.shuffle_vector(source, source, sums(list(places)))

    # Past the end, the last row stands in. All are read before any is written, so it gains its product once.
    last = builder.sub(builder.extract_value(inputs.shape, 0), first.type(1))
    rows = [builder.add(first, first.type(offset)) for offset in range(ROWS)]
    rows = [builder.select(builder.icmp_signed("<", row, last), row, last) for row in rows]
    targets = [_address(builder, totals, row, vector, sums) for row in rows]
    running = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]

    with cgutils.for_range(builder, builder.extract_value(packed.shape, 1)) as pair:
        weights = widened(builder.load(_address(builder, packed, vector, pair.index, pairs), align=2))
        for row, total in zip(rows, running, strict=True):
            both = builder.load(_address(builder, inputs, row, pair.index, _I32), align=2)
            repeated = picked(builder.insert_element(sums(None), both, _I32(0)), [0] * LANES)
            products = builder.mul(widened(builder.bitcast(repeated, pairs)), weights)
            even, odd = (picked(products, range(side, 2 * LANES, 2)) for side in range(2))
            builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)

    for target, total in zip(targets, running, strict=True):
        builder.store(builder.load(total), target, align=4)


def _emit_sum(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    totals, weights, active = _arrays(context, builder, signature, values)
    first, stop = values[3:]
    stored, narrow, wide = (ir.VectorType(kind, BAND) for kind in (_I8, _I16, _I32))

    total = cgutils.alloca_once(builder, narrow)
    with cgutils.for_range(builder, builder.extract_value(weights.shape, 0)) as band:
        builder.store(narrow(None), total)
        with cgutils.for_range(builder, stop, start=first) as spike:
            source = builder.zext(builder.load(builder.gep(active.data, [spike.index])), first.type)
            own = builder.load(_address(builder, weights, band.index, source, stored), align=1)
            builder.store(builder.add(builder.load(total), builder.sext(own, narrow)), total)

        target = _vector(builder, totals, band.index, wide)
        added = builder.add(builder.load(target, align=4), builder.sext(builder.load(total), wide))
        builder.store(added, target, align=4)


def _emit_patch(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    totals, patches, places = _arrays(context, builder, signature, values)
    patch, first, value = values[3:]
    start, factor = _vector(builder, totals, first, _I32), _repeated(builder, value)
    with cgutils.for_range(builder, places.nitems) as vector:
        own = builder.load(
            _address(builder, patches, patch, vector.index, ir.VectorType(_I8, LANES)), align=1
        )
        place = builder.zext(builder.load(_vector(builder, places, vector.index, _I32)), first.type)
        target = builder.bitcast(builder.gep(start, [place]), _SUMS.as_pointer())
        added = builder.mul(builder.sext(own, _SUMS), factor)
        builder.store(builder.add(builder.load(target, align=4), added), target, align=4)


def _emit_list(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
    # A byte at a time, from a table, because a branch on each spike is mispredicted.
    active, bits = _arrays(context, builder, signature, values)
    narrow, wide = ir.VectorType(_I8, 8), ir.VectorType(_I32, 8)
    table = context.insert_unique_const(
        builder.module, "ones", cgutils.make_bytearray(_ONES.astype("u1").tobytes())
    )
    table, bytes_ = builder.bitcast(table, narrow.as_pointer()), builder.bitcast(bits.data, _I8.as_pointer())
    index = bits.nitems.type
    count, base = cgutils.alloca_once_value(builder, index(0)), cgutils.alloca_once_value(builder, wide(None))
    with cgutils.for_range(builder, builder.mul(bits.nitems, index(2))) as loop:
        byte = builder.zext(builder.load(builder.gep(bytes_, [loop.index])), index)
        places = builder.zext(builder.load(builder.gep(table, [byte]), align=1), wide)
        target = builder.bitcast(builder.gep(active.data, [builder.load(count)]), wide.as_pointer())
        builder.store(builder.add(places, builder.load(base)), target, align=4)
        builder.store(builder.add(builder.load(count), builder.ctpop(byte)), count)
        builder.store(builder.add(builder.load(base), wide([8] * 8)), base)
    return builder.load(count)


def _emit_spread(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    spread, bits, given = _arrays(context, builder, signature, values)
    kind = ir.VectorType(_I16, LANES)
    with cgutils.for_range(builder, bits.nitems) as vector:
        ones = builder.load(_vector(builder, bits, vector.index, _I16))
        ones = builder.bitcast(ones, ir.VectorType(ir.IntType(1), LANES))
        own = builder.load(_vector(builder, given, vector.index, kind), align=2)
        builder.store(
            builder.select(ones, own, kind(None)), _vector(builder, spread, vector.index, kind), align=2
        )


def _emit_scaled(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    totals, sums = _arrays(context, builder, signature, values)
    with cgutils.for_range(builder, builder.udiv(totals.nitems, totals.nitems.type(LANES))) as vector:
        scaled = _take_scaled(builder, _vector(builder, sums, vector.index, _SUMS), values[2])
        target = _vector(builder, totals, vector.index, _SUMS)
        builder.store(builder.add(builder.load(target, align=4), scaled), target, align=4)


def _emit_fire(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
    cells, sums, bits = _arrays(context, builder, signature, values)
    shift, *constants = cgutils.unpack_tuple(builder, values[3])
    keep_current, keep_voltage, threshold = (_repeated(builder, value) for value in constants)
    plain = signature.args[4].literal_value

    def each(number: int) -> ir.Value:
        return _SUMS([number] * LANES)

    def where(left: ir.Value, relation: str, right: ir.Value, chosen: ir.Value, other: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed(relation, left, right), chosen, other)

    def decayed(value: ir.Value, keep: ir.Value) -> ir.Value:
        # value · keep / 4096 towards zero, in two halves that each fit 32 bits.
        high = builder.mul(builder.ashr(value, each(DECAY_BITS)), keep)
        low = builder.mul(builder.and_(value, each((1 << DECAY_BITS) - 1)), keep)
        low = where(value, "<", each(0), builder.add(low, each((1 << DECAY_BITS) - 1)), low)
        return builder.add(high, builder.lshr(low, each(DECAY_BITS)))

    def step(vector: Any, leaks: bool) -> None:
        places = [_address(builder, cells, shift.type(row), vector.index, _SUMS) for row in range(4)]
        before, voltage, bias, others = (builder.load(place, align=4) for place in places)
        added = _take_scaled(builder, _vector(builder, sums, vector.index, _SUMS), shift)
        current = builder.shl(added if plain else builder.add(added, others), each(CURRENT_SHIFT))
        if not plain:
            current = builder.add(current, decayed(before, keep_current))
        wrapped = where(current, ">", each(STATE_LIMIT), builder.sub(current, each(2 * STATE_LIMIT)), current)
        current = where(
            current, "<=", each(-STATE_LIMIT), builder.add(current, each(2 * STATE_LIMIT)), wrapped
        )
        if not plain:
            builder.store(current, places[0], align=4)
        voltage = builder.add(
            decayed(voltage, keep_voltage) if leaks else voltage,
            current if plain else builder.add(current, bias),
        )
        voltage = where(voltage, "<", each(STATE_LIMIT - 1), voltage, each(STATE_LIMIT - 1))
        voltage = where(voltage, ">", each(1 - STATE_LIMIT), voltage, each(1 - STATE_LIMIT))
        if not plain:
            builder.store(voltage, places[3], align=4)
        spikes = builder.icmp_signed(">", voltage, threshold)
        builder.store(builder.select(spikes, each(0), voltage), places[1], align=4)
        builder.store(builder.bitcast(spikes, _I16), _vector(builder, bits, vector.index, _I16))

    with builder.if_else(builder.icmp_signed("<", constants[1], shift.type(1 << DECAY_BITS))) as branches:
        for branch, leaks in zip(branches, (True, False), strict=True):
            with branch, cgutils.for_range(builder, bits.nitems) as vector:
                step(vector, leaks)


def _take_scaled(builder: ir.IRBuilder, address: ir.Value, shift: ir.Value) -> ir.Value:
    """(2 · sums) >> shift, for the sums at `address`, which become zero. A negative shift is to the left."""
    sums, zero = builder.load(address, align=4), shift.type(0)
    builder.store(_SUMS(None), address, align=4)
    right = builder.select(builder.icmp_signed(">", shift, zero), shift, zero)
    left = builder.add(builder.sub(right, shift), shift.type(1))
    return builder.ashr(builder.shl(sums, _repeated(builder, left)), _repeated(builder, right))


def _repeated(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(_SUMS(None), builder.trunc(value, _I32), _I32(0))
    return builder.shuffle_vector(first, first, _SUMS(None))


def _vector(builder: ir.IRBuilder, array: Any, number: ir.Value, kind: ir.Type) -> ir.Value:
    """The address of an array's value `number`, if its values were of this kind."""
    return builder.gep(builder.bitcast(array.data, kind.as_pointer()), [number])


def _signature(arrays: list[Any], dtypes: list[str], indices: int, result: Any = types.void) -> Any:
    if [(array.dtype.name, array.layout) for array in arrays] != [(dtype, "C") for dtype in dtypes]:
        raise TypeError(f"Expected C-contiguous arrays of {', '.join(dtypes)}, not {arrays}.")
    return result(*arrays, *[types.intp] * indices)


def _arrays(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> list[Any]:
    arrays = [
        (kind, own) for kind, own in zip(signature.args, values, strict=True) if isinstance(kind, types.Array)
    ]
    return [context.make_array(kind)(context, builder, own) for kind, own in arrays]


def _address(builder: ir.IRBuilder, array: Any, row: ir.Value, column: ir.Value, kind: ir.Type) -> ir.Value:
    """Of `array[row]`'s value number `column`, if its values were of this kind."""
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    return builder.gep(cgutils.pointer_add(builder, array.data, offset, kind.as_pointer()), [column])
