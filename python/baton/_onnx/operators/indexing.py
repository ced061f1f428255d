"""Operators that read or write at the places which another tensor names."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from ..._text import list_typed
from ..builder import Builder, Shape
from ..elements import I64, Unsupported, is_float, widen
from ..scalars import Scalar
from ..sizes import Size, are_equal, is_symbolic, tidy
from ..tensors import Value, position, read_numbers, read_sizes
from .layout import put, read_shape, reshape, select, take, unsqueeze
from .reductions import YIELD
from .table import choose, lowers, replace, require_equal, wrap

_LEAVES_ITS_ROW = (
    "an index is negative or too large for its row of the batch, so the model would read another "
    "row; keep it within the row, or use one micro-batch"
)


def _from_end(index: Scalar, size: Size) -> Scalar:
    index = index.to(I64)
    return (index < 0).where(index + size, index)


def _find_counters(b: Builder, formula: Any, shape: Shape, sizes: Shape) -> list[int | None] | None:
    """For each of `sizes`, the dimension of `shape` that counts through it, or None for a 1.

    That is if `formula` is the place of such an element in a flat tensor. An exporter writes
    `mask[arange(batch), arange(length)]` so, and only as counters do the rows stay apart.
    """
    if not is_symbolic(formula):
        return None
    rest, counters = sympy.expand(formula), list[int | None]()
    for index, size in enumerate(sizes):
        stride = sympy.expand(math.prod(sizes[index + 1 :]))
        dims = [d for d in range(len(shape)) if size != 1 and rest.coeff(position(d)) == stride]
        if size != 1 and not (dims and b.sizes.decide(shape[dims[0]] <= size, True)):
            return None
        counters.append(dims[0] if dims else None)
        rest = sympy.expand(rest - position(dims[0]) * stride) if dims else rest
    return counters if rest == 0 else None


def _count(at: Any, counters: Sequence[int | None], first: int) -> list[Any]:
    return [0 if dim is None else at(first + dim) for dim in counters]


def _pick_from_rows(b: Builder, x: Value, indices: Value) -> Value | None:
    """An exporter writes `y[arange(batch), i]` as `flatten(y)[arange(batch) * length + i]`.

    Only as the former can it be split. The latter reads another row if `i` is outside its own.
    """
    maker, terms = indices.node or ("", ())
    whole = x.origin
    if not b.splits_batch or maker != "Add" or not whole or whole.rank < 2:
        return None
    rows, length = whole.shape[:2]
    if not are_equal(rows * length, x.shape[0]):
        return None
    starts, places = terms if terms[1].formula is None else terms[::-1]
    if starts.formula is None or places.formula is not None or starts.shape != indices.shape:
        return None
    counters = _find_counters(b, starts.formula / sympy.S(length), starts.shape, [rows])
    if not counters:
        return None
    table = reshape(b, whole, (rows, length, *x.shape[1:]))
    rest = range(indices.rank, indices.rank + x.rank - 1)

    def read(at: Any, place: Scalar) -> Scalar:
        place = place.to(I64)
        b.require((place >= 0) & (place < length), _LEAVES_ITS_ROW)
        return b.read(table, [*_count(at, counters, 0), place, *map(at, rest)])

    places = reshape(b, places, (*places.shape, *[1] * len(rest)))
    return b.generate(x.dtype, (*indices.shape, *x.shape[1:]), read, places)


@lowers("Gather")
def gather(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    dim = wrap(axis, x.rank)
    size, after = x.shape[dim], x.shape[dim + 1 :]
    shape = (*x.shape[:dim], *indices.shape, *after)
    if indices.known is not None and indices.known.size == 1:
        (index,) = read_sizes(indices)
        index = tidy(index + size if b.sizes.decide(index < 0) else index)
        if not (b.sizes.decide(index >= 0, True) and b.sizes.decide(index < size, True)):
            raise Unsupported(f"reads element {index} of {size}; check the sizes of the inputs")
        return reshape(b, take(b, x, dim, index, 1), shape)
    whole = x.origin if dim == 0 and math.prod(after) == 1 else None
    if whole and (own := _find_counters(b, indices.formula, indices.shape, whole.shape)):
        found = b.generate(x.dtype, indices.shape, lambda at: b.read(whole, _count(at, own, 0)))
        return reshape(b, found, shape)
    if dim == 0 and (picked := _pick_from_rows(b, x, indices)):
        return picked
    counters = _find_counters(b, indices.formula, indices.shape, [size])

    def read(at: Any, *index: Scalar) -> Scalar:
        place = _count(at, counters, dim) if counters else [_from_end(index[0], size)]
        rest = range(dim + indices.rank, len(shape))
        return b.read(x, [*map(at, range(dim)), *place, *map(at, rest)])

    given = [] if counters else [reshape(b, indices, (*indices.shape, *[1] * len(after)))]
    return b.generate(x.dtype, shape, read, *given)


@lowers("GatherElements")
def _gather_elements(b: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    dim = wrap(axis, x.rank)

    def read(at: Any, index: Scalar) -> Scalar:
        place = _from_end(index, x.shape[dim])
        return b.read(x, [place if d == dim else at(d) for d in range(x.rank)])

    return b.generate(x.dtype, indices.shape, read, indices)


def _list_columns(b: Builder, indices: Value) -> list[Value]:
    last = indices.rank - 1
    maker, parts = indices.node or ("", ())
    if maker == "Concat" and all(x.shape == replace(indices.shape, last, 1) for x in parts):
        # Some of them may have a formula, though the whole has none.
        return [select(b, part, last, 0) for part in parts]
    return [select(b, indices, last, column) for column in range(b.fix(indices.shape[last]))]


@lowers("GatherND")
def _gather_tuples(b: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    require_equal(b, x.shape[:batch_dims], indices.shape[:batch_dims])
    columns, own = _list_columns(b, indices), indices.shape[:-1]
    sizes, after = x.shape[batch_dims:][: len(columns)], x.shape[batch_dims + len(columns) :]
    counters = [_find_counters(b, c.formula, own, [n]) for c, n in zip(columns, sizes, strict=True)]

    def read(at: Any, *given: Scalar) -> Scalar:
        places = [
            _count(at, counter, 0)[0] if counter else _from_end(index, size)
            for counter, index, size in zip(counters, given, sizes, strict=True)
        ]
        rest = range(len(own), len(own) + len(after))
        return b.read(x, [*map(at, range(batch_dims)), *places, *map(at, rest)])

    given = [
        b.literal(0) if counter else reshape(b, column, (*own, *[1] * len(after)))
        for counter, column in zip(counters, columns, strict=True)
    ]
    return b.generate(x.dtype, (*own, *after), read, *given)


def _scatter(
    b: Builder, x: Value, dim: int, places: Value, updates: Value, reduction: str
) -> Value:
    if reduction == "mean":
        exact = widen(x.dtype) if is_float(x.dtype) else I64
        totals = _scatter(b, b.convert(x, exact), dim, places, updates, "add")
        ones = [b.full(exact, each.shape, 1) for each in (x, updates)]
        counts = _scatter(b, ones[0], dim, places, ones[1], "add")
        return b.map(
            x.dtype, lambda t, n: (t if is_float(exact) else t - t % n) / n, totals, counts
        )
    ways = {"none": lambda _, new: new, "add": operator.add, "mul": operator.mul}
    combine = choose("reduction", reduction, ways | {"max": Scalar.maximum, "min": Scalar.minimum})
    if 0 in updates.shape:
        return x
    dtype = widen(x.dtype)
    wide, updates = b.convert(x, dtype), b.convert(updates, dtype)
    body = b.region([dtype] * 2, lambda new, old: combine(old, new), YIELD)
    operands = f"ins({list_typed([updates, places])}) outs({list_typed([wide])})"
    (result,) = b.make_like(f"baton_ext.scatter dimension({dim}) {operands} {body}", [wide])
    return b.convert(result, x.dtype)


@lowers("ScatterElements Scatter")
def _scatter_elements(
    b: Builder, x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none"
) -> Value:
    """Along the other dimensions the indices may be fewer than the elements."""
    dim, part = wrap(axis, x.rank), x
    require_equal(b, indices.shape, updates.shape)
    for other, size in enumerate(indices.shape):
        if other != dim:
            if not b.sizes.decide(size <= x.shape[other], True):
                raise Unsupported("has more indices than elements; check the sizes of the inputs")
            part = take(b, part, other, 0, size)
    places = b.map(I64, lambda index: _from_end(index, x.shape[dim]), indices)
    result = _scatter(b, part, dim, places, b.cast(updates, indices.shape), reduction)
    return result if part is x else put(b, x, result, 0, 0)


@lowers("ScatterND")
def _scatter_tuples(
    b: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Value:
    columns, own = _list_columns(b, indices), indices.shape[:-1]
    require_equal(b, updates.shape, (*own, *x.shape[len(columns) :]))
    # Leading columns that only count are dimensions along which updates stay where they are.
    first = 0
    while (
        first < min(len(columns) - 1, len(own))
        and columns[first].formula == (0 if own[first] == 1 else position(first))
        and own[first] == x.shape[first]
    ):
        first += 1
    before, sizes, after = own[:first], x.shape[first : len(columns)], x.shape[len(columns) :]

    def flatten(*given: Scalar) -> Scalar:
        flat = b.scalar(0)
        for index, size in zip(given, sizes, strict=True):
            place = _from_end(index, size)
            b.require((place >= 0) & (place < size), "an index of ScatterND is out of range")
            flat = flat * size + place
        return flat

    count = math.prod(own[first:])
    places = b.generate(I64, own, lambda _, *given: flatten(*given), *columns[first:])
    places = reshape(b, places, [*before, count, *[1] * len(after)])
    flat = reshape(b, x, [*before, math.prod(sizes), *after])
    updates = reshape(b, updates, [*before, count, *after])
    return reshape(b, _scatter(b, flat, first, places, updates, reduction), x.shape)


@lowers("TensorScatter")
def _write_cache(
    b: Builder,
    past: Value,
    update: Value,
    starts: Value | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    dim, wraps = wrap(axis, past.rank), choose("mode", mode, {"linear": False, "circular": True})
    require_equal(b, replace(past.shape, dim, 1), replace(update.shape, dim, 1))

    def find(at: Any, start: Scalar) -> Any:
        return (at(dim) + start) % past.shape[dim] if wraps else at(dim) + start

    shape = replace([past.shape[0], *[1] * (past.rank - 1)], dim, update.shape[dim])
    starts = unsqueeze(b, starts, range(1, past.rank)) if starts else b.literal(0)
    return _scatter(b, past, dim, b.generate(I64, shape, find, starts), update, "none")


@lowers("NonZero")
def _find_hits(b: Builder, x: Value) -> Value:
    """Before there was a Range, exporters counted by finding the ones among ones."""
    if x.rank == 1 and isinstance(x.formula, int) and x.formula:
        return b.generate(I64, (1, *x.shape), lambda at: at(1))
    if x.rank and x.known is not None:
        return b.literal(np.array(np.nonzero(np.reshape(read_numbers(x), x.shape))).astype(object))
    raise Unsupported("gives a shape that depends on data; keep the shape, and use a mask")


@lowers("MaxUnpool")
def _unpool(
    b: Builder,
    x: Value,
    indices: Value,
    output_shape: Value | None = None,
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Value:
    count = len(kernel_shape)
    pads, shape = pads or [0] * 2 * count, list(x.shape)
    for dim, (window, stride) in enumerate(zip(kernel_shape, strides or [1] * count, strict=True)):
        shape[2 + dim] = (shape[2 + dim] - 1) * stride + window - pads[dim] - pads[count + dim]
    shape = read_shape(b, output_shape) if output_shape else shape
    places, updates = (reshape(b, each, [math.prod(x.shape)]) for each in (indices, x))
    flat = _scatter(b, b.full(x.dtype, [math.prod(shape)], 0), 0, places, updates, "none")
    return reshape(b, flat, shape)


@lowers("OneHot")
def _one_hot(b: Builder, indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    dim, (count,) = wrap(axis, indices.rank + 1), read_sizes(depth)
    count = count if is_symbolic(count) else int(count)
    indices, off, on = (
        unsqueeze(b, indices, [dim]),
        select(b, values, 0, 0),
        select(b, values, 0, 1),
    )

    def mark(at: Any, index: Scalar, hit: Scalar, miss: Scalar) -> Scalar:
        return (
            (_from_end(index, count) if b.opset >= 11 else index.to(I64))
            .eq(at(dim))
            .where(hit, miss)
        )

    return b.generate(values.dtype, replace(indices.shape, dim, count), mark, indices, on, off)


def check_lengths(b: Builder, lengths: Value, most: Size) -> Value:
    def check(length: Scalar) -> Scalar:
        length = length.to(I64)
        b.require((length >= 0) & (length <= most), "the length of a sequence is out of range")
        return length

    return b.map(I64, check, lengths)


@lowers("ReverseSequence")
def _reverse(
    b: Builder, x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    if {batch_axis, time_axis} != {0, 1}:
        raise Unsupported("needs one of its axes to be 0 and the other 1; correct the model")
    lengths = check_lengths(b, lengths, x.shape[time_axis])
    return reverse_sequences(b, x, lengths, batch_axis, time_axis)


def reverse_sequences(
    b: Builder, x: Value, lengths: Value, batch_axis: int = 1, time_axis: int = 0
) -> Value:
    def read(at: Any, length: Scalar) -> Scalar:
        time = at(time_axis)
        place = (time < length).where(length - 1 - time, time)
        return b.read(x, [place if dim == time_axis else at(dim) for dim in range(x.rank)])

    require_equal(b, lengths.shape, [x.shape[batch_axis]])
    lengths = unsqueeze(b, lengths, [dim for dim in range(x.rank) if dim != batch_axis])
    return b.generate(x.dtype, x.shape, read, lengths)
