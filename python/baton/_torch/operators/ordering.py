"""Operators that run along a dimension in order, or put it in order."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..._text import list_typed
from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, widen
from ..sizes import TensorType
from .layout import reshape
from .table import lowers, wrap

YIELD = "baton_ext.yield"


def scan(b: Builder, x: Value, dim: int, combine: Callable[[Scalar, Scalar], Scalar]) -> Value:
    if not x.rank:
        return x
    if x.dtype.is_complex:
        raise Unsupported("is not there for complex numbers; write it with their parts")
    operands = f"ins({list_typed([x])}) outs({list_typed([b.empty(x.dtype, x.shape)])})"
    body = b.region([x.dtype] * 2, combine, YIELD)
    return b.make_like(f"baton_ext.scan dimension({wrap(dim, x.rank)}) {operands} {body}", [x])[0]


def _accumulate(name: str, combine: Callable[[Scalar, Scalar], Scalar]) -> None:
    @lowers(name)
    def lower(b: Builder, out: TensorType, x: Value, dim: int, _: Any) -> Value:
        # A running total cannot be added in blocks, so it is kept wider, as PyTorch keeps it.
        wide = torch.float64 if out.dtype == torch.float32 else widen(out.dtype)
        return scan(b, b.convert(b.convert(x, out.dtype), wide), dim, combine)


_accumulate("cumsum", operator.add)
_accumulate("cumprod", operator.mul)


def _comes_first(x: Scalar, y: Scalar, descending: bool) -> Scalar:
    """PyTorch takes a NaN as greater than any number."""
    lesser, greater = (y, x) if descending else (x, y)
    return (lesser <= greater) | greater.is_nan()


def _count(b: Builder, x: Value, dim: int) -> Value:
    return b.map(TensorType(torch.int64, x.shape), [], lambda: b.counter(dim))


@lowers("sort")
def _sort(
    b: Builder, outs: Sequence[TensorType], x: Value, dim: int, descending: bool
) -> list[Value]:
    if not x.rank or 0 in x.shape:
        return [x, b.full(torch.int64, x.shape, 0)]
    dim, x = wrap(dim, x.rank), b.convert(x, widen(x.dtype))
    operands = [x, _count(b, x, dim)]
    dtypes = [x.dtype, x.dtype, torch.int64, torch.int64]
    body = b.region(dtypes, lambda p, q, *_: _comes_first(p, q, descending), YIELD)
    return b.make_like(
        f"baton_ext.sort dimension({dim}) outs({list_typed(operands)}) {body}", operands
    )


lowers("sort.stable")(lambda b, outs, x, _, dim, descending: _sort(b, outs, x, dim, descending))


@lowers("topk")
def _topk(
    b: Builder, outs: Sequence[TensorType], x: Value, _: Any, dim: int, largest: bool, __: bool
) -> list[Value]:
    x = b.convert(x, widen(x.dtype))
    if not x.rank:
        return [x, b.full(torch.int64, (), 0)]
    rooms = [b.empty(dtype, outs[0].shape) for dtype in (x.dtype, torch.int64)]
    if 0 in outs[0].shape:
        return rooms
    body = b.region([x.dtype] * 2, lambda p, q: _comes_first(p, q, largest), YIELD)
    operands = f"ins({list_typed([x])}) outs({list_typed(rooms)})"
    return b.make_like(f"baton_ext.topk dimension({wrap(dim, x.rank)}) {operands} {body}", rooms)


def _lower_running_extreme(name: str, combine: Callable[[Scalar, Scalar], Scalar]) -> None:
    @lowers(name)
    def lower(b: Builder, outs: Sequence[TensorType], x: Value, dim: int) -> list[Value]:
        if not x.rank or 0 in x.shape:
            return [x, b.full(torch.int64, x.shape, 0)]
        dim, x = wrap(dim, x.rank), b.convert(x, widen(x.dtype))
        best = scan(b, x, dim, combine)
        places = b.map(
            outs[1], [x, best], lambda e, m: (e.eq(m) | e.is_nan()).where(b.counter(dim), 0)
        )
        return [best, scan(b, places, dim, Scalar.maximum)]


_lower_running_extreme("cummax", Scalar.maximum)
_lower_running_extreme("cummin", Scalar.minimum)


def count_before(b: Builder, bounds: Value, values: Value, *, with_equals: bool) -> Value:
    """For each value, how many along the last dimension of `bounds` are less."""
    rank, dtype = values.rank, widen(torch.promote_types(bounds.dtype, values.dtype))
    total = b.full(torch.int64, values.shape, 0)
    if 0 in bounds.shape:
        return total

    def add(bound: Scalar, value: Scalar, count: Scalar) -> Scalar:
        bound, value = bound.to(dtype), value.to(dtype)
        return count + ~(bound > value if with_equals else bound >= value)

    inputs = [(bounds, [*range(bounds.rank - 1), rank]), (values, range(rank))]
    return b.loop(inputs, (total, range(rank)), add)


@lowers("searchsorted.Tensor")
def _search_sorted(
    b: Builder,
    out: TensorType,
    bounds: Value,
    values: Value,
    _: bool,
    right: bool,
    side: Any,
    __: Any,
) -> Value:
    """Counting needs no order, and so no sorter either."""
    return count_before(b, bounds, values, with_equals=right or side == "right")


@lowers("bucketize.Tensor")
def _bucketize(
    b: Builder, out: TensorType, values: Value, bounds: Value, _: bool, right: bool
) -> Value:
    return reshape(b, count_before(b, bounds, values, with_equals=right), out.shape)
