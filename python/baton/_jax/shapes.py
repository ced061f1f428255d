"""Lowers the ops that take sizes as tensors, or whose upstream form hides the batch."""

import functools
from typing import Any

from . import layout
from .builder import Builder, Index, drop_sign, join
from .ops import Op, Value, get_element, get_shape, is_float, read_int, read_ints, refuse
from .sizes import ONE, Size, apply, evaluate


def _merge(b: Builder, value: Value, sizes: list[Size]) -> list[Index]:
    """The shape of `value`, as constant as its type has it."""
    known = get_shape(value)
    return [b.size(size) if k is None else k for k, size in zip(known, sizes, strict=True)]


def _read_shape(b: Builder, op: Op) -> list[Index]:
    sizes = evaluate(op.operands[-1])
    if any(size.is_data for size in sizes):
        raise refuse(op, "its shape depends on a tensor's values", "give it a fixed size")
    return _merge(b, op.result, sizes)


def broadcast(b: Builder, op: Op) -> list[Value]:
    x, shape = b.take(op.operands[0]), _read_shape(b, op)
    dims = read_ints(op, "broadcast_dimensions")
    for dim in reversed(x.dims):
        if x.shape[dim] == 1 and shape[dims[dim]] != 1:
            x = layout.regroup(b, x, dim, 1, [])
            del dims[dim]
    return b.finish(b.generic([(x, dims)], b.empty(shape, x.element), lambda each, _: each))


def iota(b: Builder, op: Op) -> list[Value] | None:
    element, dim = drop_sign(get_element(op.result)), read_int(op, "iota_dimension")
    if element.startswith("complex"):
        return None

    def count(place: list[str]) -> str:
        if not is_float(element):
            return b.emit(f"arith.index_cast {place[dim]} : index to {element}")
        number = b.emit(f"arith.index_cast {place[dim]} : index to i64")
        return b.emit(f"arith.sitofp {number} : i64 to {element}")

    return b.finish(b.generate(_read_shape(b, op), element, count))


def reshape(b: Builder, op: Op) -> list[Value]:
    return b.finish(layout.reshape(b, b.take(op.operands[0]), _read_shape(b, op)))


def dimension_size(b: Builder, op: Op) -> list[Value]:
    size = b.emit(f"arith.index_cast {b.index(b.size(*evaluate(op.result)))} : index to i32")
    return b.call([b.emit(f"tensor.from_elements {size} : tensor<i32>")], [op.result.type])


def shape_assertion(b: Builder, op: Op) -> list[Value]:
    """A saved artefact has no JAX to check its inputs."""
    message = "the inputs' shapes are not those that the function was exported for"
    b.require_equal(b.size(*evaluate(op.operands[0])), 1, message)
    return b.finish()


def slice_(b: Builder, op: Op) -> list[Value]:
    starts, limits, strides = map(evaluate, op.operands[1:])
    sizes = [
        apply("divide", limit - start + stride - ONE, stride)
        for start, limit, stride in zip(starts, limits, strides, strict=True)
    ]
    offsets, steps = list(map(b.size, starts)), list(map(b.size, strides))
    x, shape = b.take(op.operands[0]), _merge(b, op.result, sizes)
    return b.finish(layout.slice_(b, x, offsets, shape, steps))


def _clamp_starts(b: Builder, starts: Any, whole: Any, part: Any) -> list[Index]:
    return [
        b.clamp(b.size(*evaluate(start)), b.subtract(size, length))
        for start, size, length in zip(starts, whole, part, strict=True)
    ]


def dynamic_slice(b: Builder, op: Op) -> list[Value]:
    x, shape = b.take(op.operands[0]), read_ints(op, "slice_sizes")
    return b.finish(layout.slice_(b, x, _clamp_starts(b, op.operands[1:], x.shape, shape), shape))


def update_slice(b: Builder, op: Op) -> list[Value]:
    x, part = map(b.take, op.operands[:2])
    offsets = _clamp_starts(b, op.operands[2:], x.shape, part.shape)
    return b.finish(layout.insert(b, part, x, offsets))


def pad(b: Builder, op: Op) -> list[Value]:
    x, scalar = b.take(op.operands[0]), b.extract(b.take(op.operands[1]))
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    amounts: list[Any] = [list(map(b.size, evaluate(each))) for each in op.operands[2:]]
    low, high, between = amounts or [read_ints(op, name) for name in names]
    return b.finish(layout.pad(b, x, scalar, low, high, [b.add(gap, 1) for gap in between]))


def reverse(b: Builder, op: Op) -> list[Value]:
    return b.finish(layout.reverse(b, b.take(op.operands[0]), read_ints(op, "dimensions")))


def concatenate(b: Builder, op: Op) -> list[Value]:
    dim = read_int(op, "dimension")
    # jnp.pad joins empty slices to each dimension that it leaves alone, the batch among them.
    filled = [value for value in op.operands if get_shape(value)[dim] != 0]
    parts = list(map(b.take, filled or op.operands))
    if len(parts) == 1:
        return b.finish(*parts)
    shape = list(parts[0].shape)
    shape[dim] = functools.reduce(b.add, [part.shape[dim] for part in parts])
    names, types = join(part.name for part in parts), join(part.type for part in parts)
    text = f"tensor.concat dim({dim}) {names} : ({types}) ->"
    return b.finish(b.tensor(text, parts[0], shape=shape))
