"""The two innermost loops of `products`, as Numba intrinsics.

Left to itself, LLVM keeps their sums in memory and misses the instruction that multiplies and adds pairs of 16-bit
numbers, which doubles the time. So the vectors are spelt out. They name no processor, and check no bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16  # Outputs in one vector of a dense product,
ROWS = 8  # and rows that share each load of its weights.
BAND = 128  # Outputs of a sparse product.

_I8, _I16, _I32 = map(ir.IntType, (8, 16, 32))


@intrinsic
def add_tile(_: Any, totals: Any, inputs: Any, packed: Any, row: Any, vector: Any) -> Any:
    """`products.add_product` for one `vector` of outputs, and `ROWS` rows from `row` on."""
    return _signature([totals, inputs, packed], ["int32", "int16", "int16"], 2), _emit_tile


@intrinsic
def add_sum_of_rows(_: Any, totals: Any, weights: Any, active: Any, row: Any, first: Any, stop: Any) -> Any:
    """`totals[row] += weights[active[first:stop]].sum(axis=0)`, in 16 bits, for rows that are a `BAND` wide."""
    return _signature([totals, weights, active], ["int32", "int8", "uint16"], 3), _emit_sum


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
    row, first, stop = values[3:]
    stored, narrow, wide = (ir.VectorType(kind, BAND) for kind in (_I8, _I16, _I32))

    total = cgutils.alloca_once_value(builder, narrow(None))
    with cgutils.for_range(builder, stop, start=first) as spike:
        source = builder.zext(builder.load(builder.gep(active.data, [spike.index])), row.type)
        own = builder.load(_address(builder, weights, source, row.type(0), stored), align=1)
        builder.store(builder.add(builder.load(total), builder.sext(own, narrow)), total)

    target = _address(builder, totals, row, row.type(0), wide)
    added = builder.add(builder.load(target, align=4), builder.sext(builder.load(total), wide))
    builder.store(added, target, align=4)


def _signature(arrays: list[Any], dtypes: list[str], indices: int) -> Any:
    if [(array.dtype.name, array.layout) for array in arrays] != [(dtype, "C") for dtype in dtypes]:
        raise TypeError(f"Expected C-contiguous arrays of {', '.join(dtypes)}, not {arrays}.")
    return types.void(*arrays, *[types.intp] * indices)


def _arrays(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> list[Any]:
    return [context.make_array(signature.args[n])(context, builder, values[n]) for n in range(3)]


def _address(builder: ir.IRBuilder, array: Any, row: ir.Value, column: ir.Value, kind: ir.Type) -> ir.Value:
    """Of `array[row]`'s value number `column`, if its values were of this kind."""
    offset = builder.mul(row, builder.extract_value(array.strides, 0))
    return builder.gep(cgutils.pointer_add(builder, array.data, offset, kind.as_pointer()), [column])
