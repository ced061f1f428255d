"""Operators that read or write at the places which another tensor names."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._text import broadcast, list_typed
from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, widen
from ..sizes import Size, TensorType
from .layout import expand, find_memory_order, find_place, permute, put, reshape, take
from .ordering import YIELD, count_before, scan
from .reductions import find_extreme
from .table import lowers, replace, wrap

Combine = Callable[[Scalar, Scalar], Scalar]


def _from_end(index: Scalar, size: Size) -> Scalar:
    index = index.to(torch.int64)
    return (index < 0).where(index + size, index)


def _broadcast_shapes(tensors: Sequence[Value]) -> tuple[Size, ...]:
    rank = max(tensor.rank for tensor in tensors)
    columns = zip(*((1,) * (rank - t.rank) + t.shape for t in tensors), strict=True)
    return tuple(next((size for size in column if size != 1), 1) for column in columns)


def _arrange(indices: Sequence[Value | None]) -> tuple[dict[int, Value], int]:
    """The indices by dimension, and where in the result their own dimensions go."""
    used = {dim: index for dim, index in enumerate(indices) if index}
    first = min(used)
    return used, first if max(used) - first + 1 == len(used) else 0


def _gather(
    b: Builder, out: TensorType, x: Value, indices: Sequence[Value | None], wraps: bool
) -> Value:
    used, first = _arrange(indices)
    end = first + max(index.rank for index in used.values())
    inputs = [(i, broadcast(i.shape, out.shape, end - i.rank)) for i in used.values()]

    def read(*elements: Scalar) -> Scalar:
        places = dict(zip(used, elements, strict=False))
        if wraps:
            places = {dim: _from_end(place, x.shape[dim]) for dim, place in places.items()}
        loops = iter([*range(first), *range(end, len(out.shape))])
        return b.read(
            x, [places[d] if d in used else b.counter(next(loops)) for d in range(x.rank)]
        )

    return b.loop(inputs, (b.empty(out.dtype, out.shape), range(len(out.shape))), read)


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, out: TensorType, x: Value, indices: Sequence[Value | None]) -> Value:
    return _gather(b, out, x, indices, wraps=True)


@lowers("embedding")
def _embedding(b: Builder, out: TensorType, table: Value, indices: Value, *_: Any) -> Value:
    return _gather(b, out, table, [indices], wraps=False)


@lowers("index_select")
def _index_select(b: Builder, out: TensorType, x: Value, dim: int, index: Value) -> Value:
    if not x.rank:
        return x
    dim = wrap(dim, x.rank)
    return _gather(b, out, x, [*[None] * dim, reshape(b, index, [out.shape[dim]])], wraps=False)


def _with_a_dimension(b: Builder, x: Value) -> Value:
    return x if x.rank else reshape(b, x, [1])


@lowers("gather")
def _gather_along(b: Builder, out: TensorType, x: Value, dim: int, index: Value, _: bool) -> Value:
    x, index = _with_a_dimension(b, x), _with_a_dimension(b, index)
    dim, kind = wrap(dim, x.rank), TensorType(out.dtype, index.shape)
    result = b.generate(kind, lambda at, i: b.read(x, replace(at, dim, i)), index)
    return reshape(b, result, out.shape)


def _scatter(
    b: Builder, x: Value, dim: int, index: Value, updates: Value, combine: Combine | None
) -> Value:
    """Without `combine`, the last update to a place wins."""
    if 0 in updates.shape:
        return x
    if x.dtype.is_complex:
        raise Unsupported("is not there for complex numbers; write it with their parts")
    dtype = widen(x.dtype) if combine else x.dtype
    x, updates = b.convert(x, dtype), b.convert(updates, dtype)
    body = b.region([dtype] * 2, lambda new, old: combine(old, new) if combine else new, YIELD)
    operands = f"ins({list_typed([updates, index])}) outs({list_typed([x])})"
    return b.make_like(f"baton_ext.scatter dimension({dim}) {operands} {body}", [x])[0]


def _scatter_along(
    b: Builder,
    out: TensorType,
    x: Value,
    dim: int,
    index: Value,
    source: Any,
    combine: Combine | None = None,
) -> Value:
    """The indices may be smaller than both the source and the destination."""
    if 0 in index.shape:
        return x
    x, index = _with_a_dimension(b, x), _with_a_dimension(b, index)
    dim = wrap(dim, x.rank)
    if isinstance(source, Value):
        updates = take(b, _with_a_dimension(b, source), index.shape)
    else:
        updates = b.full(x.dtype, index.shape, source)
    part = take(b, x, replace(index.shape, dim, x.shape[dim]))
    return reshape(b, put(b, x, _scatter(b, part, dim, index, updates, combine)), out.shape)


lowers("scatter.src scatter.value")(_scatter_along)
lowers("scatter_add")(functools.partial(_scatter_along, combine=operator.add))


@lowers("scatter.reduce scatter.value_reduce")
def _scatter_with(
    b: Builder, out: TensorType, x: Value, dim: int, index: Value, source: Any, how: str
) -> Value:
    return _scatter_along(
        b, out, x, dim, index, source, operator.add if how == "add" else operator.mul
    )


@lowers("scatter_reduce.two")
def _scatter_reduce(
    b: Builder,
    out: TensorType,
    x: Value,
    dim: int,
    index: Value,
    source: Value,
    how: str,
    keeps: bool,
) -> Value:
    ways: dict[str, tuple[Combine, Any]] = {
        "amax": (Scalar.maximum, find_extreme(x.dtype, highest=False)),
        "amin": (Scalar.minimum, find_extreme(x.dtype, highest=True)),
        "prod": (operator.mul, 1),
    }
    combine, neutral = ways.get(how, (operator.add, 0))
    x = b.convert(x, widen(x.dtype))
    if not keeps:
        x = _scatter_along(b, out, x, dim, index, neutral)
    total = _scatter_along(b, out, x, dim, index, source, combine)
    if how != "mean":
        return total
    counts = b.full(torch.int64, out.shape, int(keeps))
    counts = _scatter_along(b, out, counts, dim, index, 1, operator.add)
    divide = operator.truediv if x.dtype.is_floating_point else operator.floordiv
    return b.map(out, [total, counts], lambda t, count: divide(t, count.maximum(1)))


def _fill_masked(b: Builder, x: Value, dim: int, mask: Value, values: Value, adds: bool) -> Value:
    rest = x.rank - dim - mask.rank
    if any(size != 1 for size in values.shape[: max(values.rank - rest, 0)]):
        raise Unsupported("writes as many values as a mask has hits; use torch.where")
    mask = reshape(b, mask, [*mask.shape, *[1] * rest])
    values = reshape(b, values, values.shape[max(values.rank - rest, 0) :])

    def choose(hit: Scalar, old: Scalar, new: Scalar) -> Scalar:
        return hit.to(torch.bool).where(old + new if adds else old.like(new), old)

    return b.map(x, [mask, x, values], choose)


@lowers("index_put _unsafe_index_put")
def _index_put(
    b: Builder,
    out: TensorType,
    x: Value,
    indices: Sequence[Value | None],
    values: Value,
    adds: bool,
) -> Value:
    used, first = _arrange(indices)
    if any(index.dtype in (torch.bool, torch.uint8) for index in used.values()):
        if len(used) > 1:
            raise Unsupported("mixes a mask with other indices; use torch.where")
        return _fill_masked(b, x, first, used[first], values, adds)
    others = [dim for dim in range(x.rank) if dim not in used]
    order = [*others[:first], *used, *others[first:]]
    moved = permute(b, x, order)
    before, after = moved.shape[:first], moved.shape[first + len(used) :]
    shape = _broadcast_shapes(list(used.values()))

    def flatten(*elements: Scalar) -> Scalar:
        flat = b.scalar(0)
        for dim, element in zip(used, elements, strict=True):
            place = _from_end(element, x.shape[dim])
            b.require((place >= 0) & (place < x.shape[dim]), "an index is out of range")
            flat = flat * x.shape[dim] + place
        return flat

    places = b.map(TensorType(torch.int64, shape), list(used.values()), flatten)
    places = reshape(b, places, [*[1] * len(before), math.prod(shape), *[1] * len(after)])
    whole = [*before, *shape, *after]
    values = reshape(b, values, values.shape[max(values.rank - len(whole), 0) :])
    updates = reshape(b, expand(b, values, whole), [*before, math.prod(shape), *after])
    flat = reshape(b, moved, [*before, math.prod(x.shape[dim] for dim in used), *after])
    result = _scatter(b, flat, first, places, updates, operator.add if adds else None)
    return permute(b, reshape(b, result, moved.shape), [order.index(d) for d in range(x.rank)])


@lowers("as_strided_scatter prims::as_strided_scatter")
def _strided_scatter(b: Builder, out: TensorType, x: Value, part: Value, *args: Any) -> Value:
    _, strides, offset, example = args
    order, count = find_memory_order(x, example), math.prod(part.shape)
    moved = permute(b, x, order)
    kind = TensorType(torch.int64, part.shape)
    places = reshape(
        b, b.generate(kind, lambda at: find_place(b, at, strides, offset, example)), [count]
    )
    flat = _scatter(
        b, reshape(b, moved, [math.prod(x.shape)]), 0, places, reshape(b, part, [count]), None
    )
    return permute(b, reshape(b, flat, moved.shape), [order.index(d) for d in range(x.rank)])


@lowers("masked_scatter")
def _masked_scatter(b: Builder, out: TensorType, x: Value, mask: Value, source: Value) -> Value:
    if 0 in source.shape:
        return expand(b, x, out.shape)
    count = math.prod(out.shape)
    hits = reshape(b, b.convert(expand(b, mask, out.shape), torch.int64), [count])
    totals = reshape(b, scan(b, hits, 0, operator.add), out.shape)
    flat = reshape(b, source, [math.prod(source.shape)])
    return b.map(
        out,
        [mask, totals, x],
        lambda hit, total, old: hit.where(b.read(flat, [(total - 1).maximum(0)]), old),
    )


@lowers("_embedding_bag _embedding_bag_forward_only")
def _embedding_bag(b: Builder, outs: Sequence[TensorType], table: Value, *args: Any) -> list[Value]:
    """The other results serve only training."""
    indices, offsets, _, mode, _, weights, _, padding = args
    (bags, width), (count,), dtype = outs[0].shape, indices.shape, widen(table.dtype)
    unused = [b.full(out.dtype, out.shape, 0) for out in outs[1:]]
    if count == 0:
        return [b.full(dtype, outs[0].shape, 0), *unused]
    rows = _gather(b, TensorType(dtype, (count, width)), table, [indices], wraps=False)
    if weights:
        rows = b.map(rows, [rows, reshape(b, weights, [count, 1])], operator.mul)
    positions = b.generate(TensorType(torch.int64, (count,)), lambda at: at[0])
    ends = count_before(b, offsets, positions, with_equals=True)
    # Padding goes to one more bag, which is dropped.
    places = b.map(ends, [ends, indices], lambda end, i: i.eq(padding).where(bags, end - 1))
    places = reshape(b, places, [count, 1])
    takes_most = mode == 2
    totals = b.full(dtype, [bags + 1, width], -math.inf if takes_most else 0)
    totals = _scatter(b, totals, 0, places, rows, Scalar.maximum if takes_most else operator.add)
    ones = b.full(torch.int64, [count, 1], 1)
    sizes = _scatter(b, b.full(torch.int64, [bags + 1, 1], 0), 0, places, ones, operator.add)
    result = b.map(
        totals, [totals, sizes], lambda t, size: size.eq(0).where(0, t / size if mode == 1 else t)
    )
    return [take(b, result, outs[0].shape), *unused]
