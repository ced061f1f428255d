"""Operators that combine the elements along some dimensions, and the norms built on those."""

import functools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..._text import broadcast, list_typed
from ..builder import Builder
from ..elements import F32, F64, I64, DType, Unsupported, find_dtype, find_extreme, is_float, widen
from ..scalars import Scalar
from ..tensors import Value, read_numbers, read_sizes
from .layout import pad, reshape, take, unsqueeze
from .table import choose, lowers, replace, wrap

Combine = Callable[[Scalar, Scalar], Scalar]
Dims = Collection[int]

YIELD = "baton_ext.yield"


def reduce(
    b: Builder,
    operands: Sequence[Value],
    dims: Dims,
    dtype: DType,
    start: Any,
    combine: Combine,
    term: Callable[..., Scalar] = lambda x: x,
) -> Value:
    """Keeps the dimensions, with size 1. Later operands are broadcast to the first."""
    whole = operands[0].shape
    kept = [dim for dim in range(len(whole)) if dim not in dims]
    inputs = [(x, broadcast(x.shape, whole, len(whole) - x.rank)) for x in operands]
    output = (b.full(dtype, [whole[dim] for dim in kept], start), kept)
    result = b.loop(inputs, output, lambda *xs: combine(xs[-1], term(*xs[:-1]).to(dtype)))
    return reshape(b, result, [1 if dim in dims else size for dim, size in enumerate(whole)])


def _combine(b: Builder, x: Value, dims: Dims, start: Any, combine: Combine) -> Value:
    dtype = widen(x.dtype)
    if x.known is not None and x.rank == len(dims) and dtype.kind in "bi":
        elements = [b.scalar(each, dtype) for each in (start, *x.known.flat)]
        total = functools.reduce(combine, elements[bool(x.known.size) :]).known
        if total is not None:
            return b.literal(np.full([1] * x.rank, total, object), dtype)
    return reduce(b, [x], dims, dtype, start, combine)


def add_up(b: Builder, x: Value, dims: Dims, term: Callable[[Scalar], Scalar]) -> Value:
    dtype = widen(x.dtype)
    return reduce(b, [x], dims, dtype, 0, operator.add, lambda e: term(e.to(dtype)))


def _find_mean(b: Builder, x: Value, dims: Dims) -> Value:
    # The sum of integers may be too large for their type, though their mean is not.
    x = x if is_float(x.dtype) or x.dtype.itemsize == 8 else b.convert(x, I64)
    total = _combine(b, x, dims, 0, operator.add)
    return b.map(total.dtype, lambda t: t / math.prod(x.shape[dim] for dim in dims), total)


def _find_best(b: Builder, x: Value, dims: Dims, largest: bool = True) -> Value:
    combine = Scalar.maximum if largest else Scalar.minimum
    return _combine(b, x, dims, find_extreme(x.dtype, highest=not largest), combine)


def _to_floats(b: Builder, x: Value) -> Value:
    return x if is_float(x.dtype) else b.convert(x, F64)


def _apply(b: Builder, function: str, x: Value) -> Value:
    x = _to_floats(b, x)
    return b.map(x.dtype, lambda e: e.math(function), x)


def _sum(b: Builder, x: Value, dims: Dims) -> Value:
    total = b.convert(_combine(b, x, dims, 0, operator.add), x.dtype)
    total.terms = x, dims
    return total


@lowers("Log")
def _log(b: Builder, x: Value) -> Value:
    """Of a sum whose terms are a 1 and tiny ones, as a softmax has, it keeps the tiny ones."""
    if not x.terms or not is_float(x.dtype):
        return b.convert(_apply(b, "log", b.convert(x, widen(x.dtype))), x.dtype)
    ones = add_up(b, *x.terms, lambda e: e.eq(1))
    rest = add_up(b, *x.terms, lambda e: e.eq(1).where(0, e))

    def compute(count: Scalar, others: Scalar) -> Scalar:
        return count.eq(1).where(others.math("log1p"), (count + others).math("log"))

    return b.map(x.dtype, compute, ones, rest)


def _log_sum_exp(b: Builder, x: Value, dims: Dims) -> Value:
    x = b.convert(x, widen(x.dtype) if is_float(x.dtype) else F64)
    most = b.map(x.dtype, lambda m: abs(m).eq(math.inf).where(0, m), _find_best(b, x, dims))
    total = reduce(b, [x, most], dims, x.dtype, 0, operator.add, lambda e, m: (e - m).math("exp"))
    return b.map(x.dtype, lambda t, m: t.math("log") + m, total, most)


_REDUCTIONS: dict[str, Callable[[Builder, Value, Dims], Value]] = {
    "L1": lambda b, x, dims: add_up(b, x, dims, operator.abs),
    "L2": lambda b, x, dims: _apply(b, "sqrt", add_up(b, _to_floats(b, x), dims, lambda e: e * e)),
    "LogSum": lambda b, x, dims: _apply(b, "log", add_up(b, _to_floats(b, x), dims, lambda e: e)),
    "LogSumExp": _log_sum_exp,
    "Max": _find_best,
    "Mean": _find_mean,
    "Min": lambda b, x, dims: _find_best(b, x, dims, largest=False),
    "Prod": lambda b, x, dims: _combine(b, x, dims, 1, operator.mul),
    "Sum": _sum,
    "SumSquare": lambda b, x, dims: add_up(b, x, dims, lambda e: e * e),
}


def _drop(b: Builder, x: Value, dims: Dims) -> Value:
    return reshape(b, x, [size for dim, size in enumerate(x.shape) if dim not in dims])


def _reduce(
    how: Any,
    b: Builder,
    x: Value,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    dims = {wrap(axis, x.rank) for axis in read_numbers(axes or [])}
    dims = dims if dims or noop_with_empty_axes else set(range(x.rank))
    result = b.convert(how(b, x, dims), x.dtype)
    return result if keepdims else _drop(b, result, dims)


for _name, _how in _REDUCTIONS.items():
    lowers(f"Reduce{_name}")(functools.partial(_reduce, _how))
lowers("GlobalAveragePool")(lambda b, x: b.convert(_find_mean(b, x, range(2, x.rank)), x.dtype))
lowers("GlobalMaxPool")(lambda b, x: b.convert(_find_best(b, x, range(2, x.rank)), x.dtype))


@lowers("GlobalLpPool")
def _global_norm(b: Builder, x: Value, *, p: int = 2) -> Value:
    total = add_up(b, x, range(2, x.rank), lambda e: abs(e).math("powf", p))
    return b.map(x.dtype, lambda t: t.math("powf", 1 / p), total)


def _locate(
    largest: bool,
    b: Builder,
    x: Value,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Value:
    dim, none = wrap(axis, x.rank), find_extreme(I64, highest=not select_last_index)
    if b.sizes.decide(x.shape[dim] < 1, False):
        raise Unsupported("has no elements to choose from; check the sizes of the inputs")

    def place(element: Scalar, best: Scalar) -> Scalar:
        element = element.to(best.dtype)
        return (element.eq(best) | element.is_nan()).where(b.counter(dim), none)

    combine = Scalar.maximum if select_last_index else Scalar.minimum
    result = reduce(b, [x, _find_best(b, x, [dim], largest)], [dim], I64, none, combine, place)
    return result if keepdims else _drop(b, result, [dim])


lowers("ArgMax")(functools.partial(_locate, True))
lowers("ArgMin")(functools.partial(_locate, False))


def _find_softmax_dims(b: Builder, x: Value, axis: int | None) -> Dims:
    if b.opset >= 13:
        return [wrap(-1 if axis is None else axis, x.rank)]
    return range(wrap(1 if axis is None else axis, x.rank), x.rank)


@lowers("Softmax")
def _softmax(b: Builder, x: Value, *, axis: int | None = None) -> Value:
    dims = _find_softmax_dims(b, x, axis)
    most = _find_best(b, x, dims)

    def rounded(wide: Scalar) -> Scalar:
        """The standard defines it by operators that each give the input's type."""
        return wide.to(x.dtype).to(wide.dtype)

    powers = b.map(x.dtype, lambda e, m: rounded(e.to(m.dtype) - m).math("exp"), x, most)
    total = _combine(b, powers, dims, 0, operator.add)
    return b.map(x.dtype, lambda p, t: t.like(p) / rounded(t), powers, total)


@lowers("LogSoftmax")
def _log_softmax(b: Builder, x: Value, *, axis: int | None = None) -> Value:
    dims = _find_softmax_dims(b, x, axis)
    most = _find_best(b, x, dims)
    shifted = b.map(most.dtype, lambda e, m: e.to(m.dtype) - m, x, most)
    total = _sum(b, _apply(b, "exp", shifted), dims)
    return b.map(x.dtype, operator.sub, shifted, _log(b, total))


@lowers("Hardmax")
def _hardmax(b: Builder, x: Value, *, axis: int | None = None) -> Value:
    dim, *others = _find_softmax_dims(b, x, axis)
    if 0 in x.shape:
        return x
    flat = reshape(b, x, [*x.shape[:dim], math.prod(x.shape[dim:])]) if others else x
    best = _locate(True, b, flat, axis=dim)
    return reshape(b, b.generate(x.dtype, flat.shape, lambda at, i: at(dim).eq(i), best), x.shape)


def _find_moments(b: Builder, x: Value, dims: Dims) -> tuple[Value, Value]:
    mean = _find_mean(b, x, dims)

    def square(element: Scalar, centre: Scalar) -> Scalar:
        gap = element.to(centre.dtype) - centre
        return gap * gap

    total = reduce(b, [x, mean], dims, mean.dtype, 0, operator.add, square)
    return mean, b.map(mean.dtype, lambda t: t / math.prod(x.shape[dim] for dim in dims), total)


def _invert_deviation(b: Builder, variance: Value, epsilon: float) -> Value:
    dtype = widen(variance.dtype)
    return b.map(dtype, lambda v: 1 / (v.to(dtype) + epsilon).math("sqrt"), variance)


def _normalise(b: Builder, x: Value, mean: Value, factor: Value, *affine: Value | None) -> Value:
    def compute(e: Scalar, m: Scalar, f: Scalar, scale: Scalar, *bias: Scalar) -> Scalar:
        return sum(bias, (e.to(f.dtype) - m) * f * scale)

    return b.map(x.dtype, compute, x, mean, factor, *filter(None, affine))


def per_channel(b: Builder, x: Value, rank: int) -> Value:
    return unsqueeze(b, x, range(x.rank, rank - 1))


@lowers("LayerNormalization")
def _layer_norm(
    b: Builder,
    x: Value,
    scale: Value,
    bias: Value | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Value]:
    mean, variance = _find_moments(b, x, range(wrap(axis, x.rank), x.rank))
    factor = _invert_deviation(b, variance, epsilon)
    stashed = [b.convert(each, find_dtype(stash_type)) for each in (mean, factor)]
    return [_normalise(b, x, mean, factor, scale, bias), *stashed]


@lowers("InstanceNormalization")
def _instance_norm(b: Builder, x: Value, *affine: Value, epsilon: float = 1e-5) -> Value:
    mean, variance = _find_moments(b, x, range(2, x.rank))
    factor = _invert_deviation(b, variance, epsilon)
    return _normalise(b, x, mean, factor, *(per_channel(b, each, x.rank) for each in affine))


@lowers("BatchNormalization")
def _batch_norm(
    b: Builder,
    x: Value,
    *tensors: Value,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
) -> list[Value]:
    scale, bias, mean, variance = (per_channel(b, each, x.rank) for each in tensors)
    running = []
    if training_mode:
        mean, variance = _find_moments(b, x, [0, *range(2, x.rank)])
        for old, new in zip(tensors[2:], (mean, variance), strict=True):
            new = reshape(b, new, old.shape)
            running.append(
                b.map(old.dtype, lambda n, o: n * (1 - momentum) + n.like(o) * momentum, new, old)
            )
    return [_normalise(b, x, mean, _invert_deviation(b, variance, epsilon), scale, bias), *running]


@lowers("LpNormalization")
def _unit_norm(b: Builder, x: Value, *, axis: int = -1, p: int = 2) -> Value:
    norm = _REDUCTIONS[choose("p", p, {1: "L1", 2: "L2"})](b, x, [wrap(axis, x.rank)])
    return b.map(x.dtype, lambda e, n: n.eq(0).where(0, n.like(e) / n), x, norm)


def _accumulate(
    combine: Combine,
    neutral: int,
    b: Builder,
    x: Value,
    axis: Value,
    *,
    exclusive: int = 0,
    reverse: int = 0,
) -> Value:
    dim, dtype = wrap(read_numbers(axis)[0], x.rank), x.dtype
    size = x.shape[dim]
    if 0 in x.shape:
        return x
    # A running total cannot be added in blocks, so it is kept wider.
    x = b.convert(x, F64 if dtype == F32 else widen(dtype))
    x = take(b, x, dim, size - 1, size, -1) if reverse else x
    if exclusive:
        shift = replace([0] * x.rank, dim, 1)
        x = take(b, pad(b, x, shift, [], neutral), dim, 0, size)
    operands = f"ins({list_typed([x])}) outs({list_typed([b.empty(x.dtype, x.shape)])})"
    body = b.region([x.dtype] * 2, combine, YIELD)
    (x,) = b.make_like(f"baton_ext.scan dimension({dim}) {operands} {body}", [x])
    return b.convert(take(b, x, dim, size - 1, size, -1) if reverse else x, dtype)


lowers("CumSum")(functools.partial(_accumulate, operator.add, 0))
lowers("CumProd")(functools.partial(_accumulate, operator.mul, 1))


@lowers("TopK")
def _top(
    b: Builder, x: Value, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    dim, (count,) = wrap(axis, x.rank), read_sizes(k) if isinstance(k, Value) else [k]
    if not b.sizes.decide(count <= x.shape[dim], True) or b.sizes.decide(count < 0, False):
        raise Unsupported(f"takes {count} of {x.shape[dim]} elements; check the inputs' sizes")
    wide = b.convert(x, widen(x.dtype))
    results = [b.empty(dtype, replace(x.shape, dim, count)) for dtype in (wide.dtype, I64)]

    def comes_first(p: Scalar, q: Scalar) -> Scalar:
        lesser, greater = (q, p) if largest else (p, q)
        return (lesser <= greater) | greater.is_nan()

    if 0 not in results[0].shape:
        body = b.region([wide.dtype] * 2, comes_first, YIELD)
        operands = f"ins({list_typed([wide])}) outs({list_typed(results)})"
        results = b.make_like(f"baton_ext.topk dimension({dim}) {operands} {body}", results)
    return [b.convert(results[0], x.dtype), results[1]]
