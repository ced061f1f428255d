"""Convolutions and pooling, in any number of dimensions."""

import operator
from collections.abc import Sequence
from typing import Any

import torch

from ..._text import Indices, list_typed
from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, widen
from ..sizes import Size, TensorType
from .layout import flip, pad, permute, put, reshape
from .products import contract, require_one_type
from .reductions import find_extreme, find_mean
from .table import lowers, replace


def _for_each(setting: Any, count: int) -> list[int]:
    """One number may stand for all dimensions."""
    numbers = list(setting) if isinstance(setting, list | tuple) else [setting]
    if not all(isinstance(number, int) for number in numbers):
        raise Unsupported("has a window that depends on the sizes; pass dynamic=False")
    return numbers * count if len(numbers) == 1 else numbers


def _slide(outer: int, inner: int, strides: Sequence[int], dilations: Sequence[int]) -> list[str]:
    """The indices of the loops from `inner` on, in windows that those from `outer` on move."""
    pairs = enumerate(zip(strides, dilations, strict=True))
    return [
        f"d{outer + i} * {stride} + d{inner + i} * {dilation}" for i, (stride, dilation) in pairs
    ]


def _pad_space(
    b: Builder, x: Value, lows: Sequence[Size], highs: Sequence[Size], value: Any
) -> Value:
    zeros = [0] * (x.rank - len(lows))
    return pad(b, x, [*zeros, *lows], [*zeros, *highs], value)


def _convolve(
    b: Builder,
    shape: Sequence[Size],
    x: Value,
    weight: Value,
    strides: list[int],
    dilations: list[int],
    groups: int,
) -> Value:
    count = len(strides)
    if count == 2 and groups == 1 and x.dtype.is_floating_point and 0 not in x.shape:
        # The compiler keeps the channels of these last.
        zeros = b.full(widen(x.dtype), shape, 0)
        text = (
            f"linalg.conv_2d_nchw_fchw {{dilations = dense<{dilations}> : tensor<2xi64>, "
            f"strides = dense<{strides}> : tensor<2xi64>}} ins({list_typed([x, weight])}) "
            f"outs({list_typed([zeros])}) -> {{type}}"
        )
        return b.make(text, zeros.dtype, shape)
    # The loops are the batch, the group, its filters, the space, its channels and the window.
    filters, channels, depth = weight.shape[0] // groups, weight.shape[1], 3 + count
    x = reshape(b, x, [x.shape[0], groups, channels, *x.shape[2:]])
    weight = reshape(b, weight, [groups, filters, *weight.shape[1:]])
    window: Indices = [0, 1, depth, *_slide(3, depth + 1, strides, dilations)]
    taps: Indices = [1, 2, *range(depth, depth + count + 1)]
    result = contract(b, [shape[0], groups, filters, *shape[2:]], (x, window), (weight, taps))
    return reshape(b, result, shape)


def _spread_out(b: Builder, x: Value, strides: Sequence[int]) -> Value:
    for dim, stride in enumerate(strides, 2):
        zeros = b.full(x.dtype, replace(x.shape, dim, (x.shape[dim] - 1) * stride + 1), 0)
        x = put(b, zeros, x, dim, 0, stride)
    return x


def _turn_around(b: Builder, weight: Value, groups: int) -> Value:
    """The filters of the plain convolution that does what a transposed one does."""
    inputs, outputs, *window = weight.shape
    weight = reshape(b, weight, [groups, inputs // groups, outputs, *window])
    weight = permute(b, weight, [0, 2, 1, *range(3, weight.rank)])
    weight = reshape(b, weight, [groups * outputs, inputs // groups, *window])
    return flip(b, weight, weight, range(2, weight.rank))


@lowers("convolution")
def _convolution(
    b: Builder, out: TensorType, x: Value, weight: Value, bias: Value | None, *args: Any
) -> Value:
    require_one_type(x, weight, bias)
    stride, padding, dilation, is_transposed, extra, groups = args
    count = x.rank - 2
    strides, lows, dilations = (_for_each(each, count) for each in (stride, padding, dilation))
    highs = lows
    if is_transposed:
        x, weight = _spread_out(b, x, strides), _turn_around(b, weight, groups)
        reaches = [
            step * (size - 1) for step, size in zip(dilations, weight.shape[2:], strict=True)
        ]
        lows = list(map(operator.sub, reaches, lows))
        highs, strides = list(map(operator.add, lows, _for_each(extra, count))), [1] * count
    x = _pad_space(b, x, lows, highs, 0)
    result = _convolve(b, out.shape, x, weight, strides, dilations, groups)
    if not bias:
        return result
    return b.map(out, [result, reshape(b, bias, [*bias.shape, *[1] * count])], operator.add)


class _Windows:
    """The windows of a pooling. Their loops follow those of the result."""

    def __init__(
        self, b: Builder, x: Value, count: int, settings: Sequence[Any], rounds_up: bool
    ) -> None:
        size, stride, padding, dilation = settings
        self.b, self.x, self.first = b, x, x.rank - count
        self.sizes, self.strides = _for_each(size, count), _for_each(stride or size, count)
        self.padding, self.dilations = _for_each(padding, count), _for_each(dilation, count)
        self.highs = [
            p + rounds_up * (s - 1) for p, s in zip(self.padding, self.strides, strict=True)
        ]

    def reduce(self, start: Value, filler: Any, body: Any, *more: Value) -> Value:
        """`body` takes an element, those of `more`, and the result so far."""
        b, rank = self.b, self.x.rank
        padded = _pad_space(b, self.x, self.padding, self.highs, filler)
        inputs: list[tuple[Value, Indices]] = [
            (b.empty(torch.float32, self.sizes), range(rank, rank + len(self.sizes))),
            (padded, [*range(self.first), *_slide(self.first, rank, self.strides, self.dilations)]),
            *((each, range(rank)) for each in more),
        ]
        return b.loop(inputs, (start, range(rank)), lambda _, *rest: body(*rest))

    def find_start(self, dim: int) -> Scalar:
        return self.b.counter(self.first + dim) * self.strides[dim] - self.padding[dim]


def _lower_pooling(count: int) -> None:
    @lowers(f"max_pool{count}d_with_indices")
    def most(b: Builder, outs: Sequence[TensorType], x: Value, *args: Any) -> list[Value]:
        windows, dtype = _Windows(b, x, count, args[:4], args[4]), widen(x.dtype)
        lowest, none = find_extreme(dtype, highest=False), find_extreme(torch.int64, highest=True)
        best = windows.reduce(
            b.full(dtype, outs[0].shape, lowest), lowest, lambda e, m: m.maximum(e)
        )

        def locate(element: Scalar, maximum: Scalar, first: Scalar) -> Scalar:
            place, is_best = b.scalar(0), maximum.eq(element) | element.to(dtype).is_nan()
            for dim, size in enumerate(x.shape[-count:]):
                at = windows.find_start(dim) + b.counter(x.rank + dim) * windows.dilations[dim]
                place, is_best = place * size + at, is_best & (at >= 0) & (at < size)
            return first.minimum(is_best.where(place, none))

        return [
            best,
            windows.reduce(b.full(torch.int64, outs[1].shape, none), lowest, locate, best),
        ]

    @lowers(f"avg_pool{count}d")
    def mean(b: Builder, out: TensorType, x: Value, *args: Any) -> Value:
        rounds_up, counts_padding, divisor = args[3:]
        windows = _Windows(b, x, count, [*args[:3], 1], rounds_up)
        totals = windows.reduce(b.full(widen(x.dtype), out.shape, 0), 0, lambda e, t: t + e)

        def divide(total: Scalar) -> Scalar:
            area = b.scalar(1)
            for dim, size in enumerate(x.shape[-count:]):
                start, margin = windows.find_start(dim), counts_padding * windows.padding[dim]
                area *= (start + windows.sizes[dim]).minimum(size + margin) - start.maximum(-margin)
            return total / (divisor or area)

        return b.map(out, [totals], divide)

    @lowers(f"adaptive_avg_pool{count}d _adaptive_avg_pool{count}d")
    def adaptive_mean(b: Builder, out: TensorType, x: Value, _: Any) -> Value:
        dims = range(x.rank - count, x.rank)
        if all(out.shape[dim] == 1 for dim in dims):
            return find_mean(b, x, dims, widen(x.dtype))
        for dim in dims:
            x = _average_along(b, x, dim, out.shape[dim])
        return x

    @lowers(f"adaptive_max_pool{count}d")
    def adaptive_most(b: Builder, outs: Sequence[TensorType], x: Value, _: Any) -> list[Value]:
        dims, best = range(x.rank - count, x.rank), b.convert(x, widen(x.dtype))
        lowest, none = (
            find_extreme(best.dtype, highest=False),
            find_extreme(torch.int64, highest=True),
        )
        for dim in dims:
            best = _pool_along(b, best, dim, outs[0].shape[dim], lowest, Scalar.maximum)

        def locate(element: Scalar, maximum: Scalar, first: Scalar) -> Scalar:
            place, is_best = b.scalar(0), maximum.eq(element) | element.to(best.dtype).is_nan()
            for dim in dims:
                at = b.counter(dim + count)
                start, end = _find_bin(b, dim, x.shape[dim], best.shape[dim])
                place, is_best = place * x.shape[dim] + at, is_best & (at >= start) & (at < end)
            return first.minimum(is_best.where(place, none))

        inputs = [(x, [*range(dims[0]), *(dim + count for dim in dims)]), (best, range(x.rank))]
        return [
            best,
            b.loop(inputs, (b.full(torch.int64, best.shape, none), range(x.rank)), locate),
        ]


def _find_bin(b: Builder, loop: int, size: Size, bins: Size) -> tuple[Scalar, Scalar]:
    at = b.counter(loop)
    return at * size / bins, (at * size + size + bins - 1) / bins


def _pool_along(b: Builder, x: Value, dim: int, bins: Size, neutral: Any, combine: Any) -> Value:
    def add(element: Scalar, total: Scalar) -> Scalar:
        (start, end), at = _find_bin(b, dim, x.shape[dim], bins), b.counter(x.rank)
        result: Scalar = combine(
            total, ((at >= start) & (at < end)).where(total.like(element), neutral)
        )
        return result

    output = (b.full(widen(x.dtype), replace(x.shape, dim, bins), neutral), range(x.rank))
    return b.loop([(x, replace(range(x.rank), dim, x.rank))], output, add)


def _average_along(b: Builder, x: Value, dim: int, bins: Size) -> Value:
    size = x.shape[dim]
    if isinstance(size, int) and isinstance(bins, int) and size % bins == 0:
        split = reshape(b, x, (*x.shape[:dim], bins, size // bins, *x.shape[dim + 1 :]))
        return reshape(
            b, find_mean(b, split, [dim + 1], widen(x.dtype)), replace(x.shape, dim, bins)
        )
    totals = _pool_along(b, x, dim, bins, 0, operator.add)
    return b.map(totals, [totals], lambda t: t / -operator.sub(*_find_bin(b, dim, size, bins)))


_lower_pooling(2)
_lower_pooling(3)
