"""Operators that combine the elements along some dimensions, and the norms built on those."""

import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch

from ..._text import broadcast
from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, widen
from ..sizes import TensorType
from .layout import reshape
from .table import lowers, wrap

Combine = Callable[[Scalar, Scalar], Scalar]


def find_extreme(dtype: torch.dtype, *, highest: bool) -> Any:
    if dtype.is_floating_point:
        return math.inf if highest else -math.inf
    if dtype == torch.bool:
        return highest
    return torch.iinfo(dtype).max if highest else torch.iinfo(dtype).min


def _list_dims(x: Value, dims: int | Sequence[int] | None) -> list[int]:
    """None, and for most operators an empty list, mean all."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.rank)
    return sorted({wrap(dim, x.rank) for dim in listed} & set(range(x.rank)))


def reduce(
    b: Builder,
    operands: Sequence[Value],
    dims: Collection[int],
    dtype: torch.dtype,
    start: Any,
    combine: Combine,
    term: Callable[..., Scalar] = lambda x: x,
) -> Value:
    """Keeps the dimensions, with size 1. Later operands are broadcast to the first."""
    whole = operands[0].shape
    shape = [1 if dim in dims else size for dim, size in enumerate(whole)]
    if 0 in whole:
        return b.full(dtype, shape, start)
    kept = [dim for dim in range(len(whole)) if dim not in dims]
    inputs = [(x, broadcast(x.shape, whole, len(whole) - x.rank)) for x in operands]
    output = (b.full(dtype, [whole[dim] for dim in kept], start), kept)
    result = b.loop(inputs, output, lambda *xs: combine(xs[-1], term(*xs[:-1]).to(dtype)))
    return reshape(b, result, shape)


def _add_up(b: Builder, x: Value, dims: Collection[int], dtype: torch.dtype) -> Value:
    return reduce(b, [x], dims, widen(dtype), 0, operator.add, lambda e: e.to(dtype))


def find_mean(b: Builder, x: Value, dims: Collection[int], dtype: torch.dtype) -> Value:
    total = _add_up(b, x, dims, dtype)
    return b.map(total, [total], lambda t: t / math.prod(x.shape[dim] for dim in dims))


def find_best(b: Builder, x: Value, dims: Collection[int], *, largest: bool) -> Value:
    dtype, combine = widen(x.dtype), Scalar.maximum if largest else Scalar.minimum
    return reduce(b, [x], dims, dtype, find_extreme(dtype, highest=not largest), combine)


def _find_moments(
    b: Builder, x: Value, dims: Collection[int], lost: Any = 0
) -> tuple[Value, Value]:
    """The mean, and the variance with that many degrees of freedom lost."""
    dtype = widen(x.dtype)
    mean = find_mean(b, x, dims, dtype)
    total = reduce(b, [x, mean], dims, dtype, 0, operator.add, lambda e, m: (e.to(dtype) - m) ** 2)
    count = (b.scalar(math.prod(x.shape[dim] for dim in dims), dtype) - lost).maximum(0)
    return mean, b.map(total, [total], lambda t: t / count)


@lowers("sum.dim_IntList prims::sum")
def _sum(b: Builder, out: TensorType, x: Value, dims: Any, *_: Any) -> Value:
    return reshape(b, _add_up(b, x, _list_dims(x, dims), out.dtype), out.shape)


@lowers("mean.dim")
def _mean(b: Builder, out: TensorType, x: Value, dims: Any, *_: Any) -> Value:
    return reshape(b, find_mean(b, x, _list_dims(x, dims), out.dtype), out.shape)


@lowers("prod.dim_int")
def _product(b: Builder, out: TensorType, x: Value, dims: Any, *_: Any) -> Value:
    dims, dtype = _list_dims(x, dims), out.dtype
    result = reduce(b, [x], dims, widen(dtype), 1, operator.mul, lambda e: e.to(dtype))
    return reshape(b, result, out.shape)


lowers("mean")(lambda b, out, x, _: _mean(b, out, x, None))
lowers("prod")(lambda b, out, x, _: _product(b, out, x, None))


@lowers("any any.dim any.dims")
def _any(b: Builder, out: TensorType, x: Value, dims: Any = None, *_: Any) -> Value:
    listed = [] if dims == [] else _list_dims(x, dims)
    return reshape(b, reduce(b, [x], listed, torch.bool, False, operator.or_), out.shape)


def _lower_extremes(name: str, *, largest: bool) -> None:
    @lowers(f"a{name} {name}")
    def values(b: Builder, out: TensorType, x: Value, dims: Any = None, *_: Any) -> Value:
        return reshape(b, find_best(b, x, _list_dims(x, dims), largest=largest), out.shape)

    @lowers(f"arg{name}")
    def positions(b: Builder, out: TensorType, x: Value, dim: int | None, *_: Any) -> Value:
        if dim is None or not x.rank:
            x, dim = reshape(b, x, [math.prod(x.shape)]), 0
        dims, none = _list_dims(x, dim), find_extreme(torch.int64, highest=True)

        def locate(element: Scalar, best: Scalar) -> Scalar:
            element = element.to(best.dtype)
            return (element.eq(best) | element.is_nan()).where(b.counter(dims[0]), none)

        operands = [x, find_best(b, x, dims, largest=largest)]
        first = reduce(b, operands, dims, torch.int64, none, Scalar.minimum, locate)
        return reshape(b, first, out.shape)

    @lowers(f"{name}.dim")
    def both(b: Builder, outs: Sequence[TensorType], x: Value, dim: int, _: bool) -> list[Value]:
        return [values(b, outs[0], x, dim), positions(b, outs[1], x, dim)]


_lower_extremes("max", largest=True)
_lower_extremes("min", largest=False)


@lowers("var.correction prims::var")
def _variance(b: Builder, out: TensorType, x: Value, dims: Any, correction: Any, *_: Any) -> Value:
    if x.dtype.is_complex:
        raise Unsupported("is not there for complex numbers; write it with their parts")
    lost = 1 if correction is None else correction
    return reshape(b, _find_moments(b, x, _list_dims(x, dims), lost)[1], out.shape)


@lowers("_softmax")
def _softmax(b: Builder, out: TensorType, x: Value, dim: int, _: bool) -> Value:
    dims = _list_dims(x, dim)
    most = find_best(b, x, dims, largest=True)
    kind = TensorType(most.dtype, x.shape)
    powers = b.map(kind, [x, most], lambda e, m: (e.to(m.dtype) - m).math("exp"))
    return b.map(out, [powers, _add_up(b, powers, dims, kind.dtype)], operator.truediv)


@lowers("_log_softmax")
def _log_softmax(b: Builder, out: TensorType, x: Value, dim: int, _: bool) -> Value:
    dims = _list_dims(x, dim)
    most = find_best(b, x, dims, largest=True)
    wide = most.dtype
    total = reduce(
        b, [x, most], dims, wide, 0, operator.add, lambda e, m: (e.to(wide) - m).math("exp")
    )
    logarithm = b.map(total, [total], lambda t: t.math("log"))
    return b.map(out, [x, most, logarithm], lambda e, m, t: e.to(wide) - m - t)


def _invert_deviation(b: Builder, variance: Value, epsilon: float) -> Value:
    kind = TensorType(widen(variance.dtype), variance.shape)
    return b.map(kind, [variance], lambda v: 1 / (v.to(kind.dtype) + epsilon).math("sqrt"))


def _normalise(b: Builder, x: Value, mean: Value, factor: Value, *affine: Value | None) -> Value:
    def compute(e: Scalar, m: Scalar, f: Scalar, weight: Any, bias: Any) -> Scalar:
        e = (e.to(f.dtype) - m) * f
        e = e if weight is None else e * weight
        return e if bias is None else e + bias

    return b.map(x, [x, mean, factor, *affine], compute)


@lowers("native_layer_norm")
def _layer_norm(
    b: Builder,
    outs: Sequence[TensorType],
    x: Value,
    shape: Any,
    weight: Any,
    bias: Any,
    epsilon: float,
) -> list[Value]:
    mean, variance = _find_moments(b, x, range(x.rank - len(shape), x.rank))
    factor = _invert_deviation(b, variance, epsilon)
    return [_normalise(b, x, mean, factor, weight, bias), mean, factor]


@lowers("native_group_norm")
def _group_norm(b: Builder, outs: Sequence[TensorType], x: Value, *args: Any) -> list[Value]:
    *affine, _, channels, _, groups, epsilon = args
    batch, _, *rest = x.shape
    grouped = reshape(b, x, [batch, groups, channels // groups, *rest])
    mean, variance = _find_moments(b, grouped, range(2, grouped.rank))
    factor = _invert_deviation(b, variance, epsilon)
    affine = [w and reshape(b, w, [*grouped.shape[1:3], *[1] * len(rest)]) for w in affine]
    results = [_normalise(b, grouped, mean, factor, *affine), mean, factor]
    return [reshape(b, result, out.shape) for result, out in zip(results, outs, strict=True)]


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(b: Builder, outs: Sequence[TensorType], x: Value, *args: Any) -> list[Value]:
    *tensors, _, epsilon = args
    shape = [x.shape[1], *[1] * (x.rank - 2)]
    weight, bias, mean, variance = (each and reshape(b, each, shape) for each in tensors)
    result = _normalise(b, x, mean, _invert_deviation(b, variance, epsilon), weight, bias)
    return [result, *(b.full(out.dtype, out.shape, 0) for out in outs[1:])]


@lowers("histc")
def _histogram(b: Builder, out: TensorType, x: Value, bins: int, least: Any, most: Any) -> Value:
    x = reshape(b, x, [math.prod(x.shape)])
    if 0 in x.shape:
        return b.full(out.dtype, out.shape, 0)
    dtype = torch.float64 if x.dtype != torch.float32 else x.dtype
    low, high = b.scalar(least, dtype), b.scalar(most, dtype)
    if least == most:
        low, high = (b.read(find_best(b, x, [0], largest=s), [0]).to(dtype) for s in (False, True))
        low, high = low.eq(high).where(low - 1, low), low.eq(high).where(high + 1, high)

    def count(element: Scalar, total: Scalar) -> Scalar:
        element = element.to(dtype)
        place = ((element - low) * bins / (high - low)).math("floor").minimum(bins - 1)
        return total + (place.eq(b.counter(0)) & (element <= high))

    return b.loop([(x, [1])], (b.full(torch.int64, out.shape, 0), [0]), count)


@lowers("_cdist_forward")
def find_distances(b: Builder, out: TensorType, x: Value, y: Value, p: float, *_: Any) -> Value:
    rank, dtype = len(out.shape), widen(out.dtype)
    inputs = [
        (t, [*broadcast(t.shape[:-2], out.shape, rank - t.rank), loop, rank])
        for t, loop in ((x, rank - 2), (y, rank - 1))
    ]

    def add(first: Scalar, second: Scalar, total: Scalar) -> Scalar:
        gap = abs(first.to(dtype) - second)
        return total.maximum(gap) if p == math.inf else total + (gap**p if p else gap.ne(0))

    total = b.loop(inputs, (b.full(dtype, out.shape, 0), range(rank)), add)
    return total if p in (0, math.inf) else b.map(out, [total], lambda t: t ** (1 / p))


@lowers("_pdist_forward")
def _pair_distances(b: Builder, out: TensorType, x: Value, p: float) -> Value:
    count = x.shape[0]
    square = find_distances(b, TensorType(out.dtype, (count, count)), x, x, p)

    def read(at: list[Scalar]) -> Scalar:
        # From the end, the rows above the diagonal have 1, 2, 3, ... elements.
        left = out.shape[0] - 1 - at[0]
        rows = (((left * 8 + 1).to(torch.float64).math("sqrt") - 1) / 2).to(torch.int64)
        return b.read(square, [count - 2 - rows, count - 1 - (left - rows * (rows + 1) / 2)])

    return b.generate(out, read)
