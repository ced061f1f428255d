"""Convolutions and pooling, in any number of dimensions."""

import math
import operator
from collections.abc import Sequence
from typing import Any

from ..._text import Indices, list_typed
from ..builder import Builder, Shape
from ..elements import BOOL, F32, I64, Unsupported, find_extreme, is_float, widen
from ..scalars import Scalar
from ..sizes import Size, divide_down, divide_up, tidy
from ..tensors import Value, read_numbers, read_sizes
from .layout import pad, permute, put, reshape, take
from .products import contract
from .reductions import per_channel
from .table import choose, divide_evenly, lowers, replace, require_equal

Numbers = Sequence[int]

_PADDINGS = {name: name for name in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")} | {
    "": "NOTSET"
}


def _share_out(total: Size, auto_pad: str) -> tuple[Size, Size]:
    half = divide_down(total, 2)
    return (half, total - half) if auto_pad == "SAME_UPPER" else (total - half, half)


class _Windows:
    """The windows that slide over all but the first two dimensions of `x`."""

    def __init__(
        self,
        b: Builder,
        x: Value,
        sizes: Shape,
        strides: Numbers,
        dilations: Numbers,
        pads: Shape,
        auto_pad: str,
        ceil_mode: int = 0,
    ) -> None:
        count, auto_pad = x.rank - 2, choose("auto_pad", auto_pad, _PADDINGS)
        self.b, self.x, self.sizes = b, x, sizes
        self.strides, self.dilations = list(strides or [1] * count), list(dilations or [1] * count)
        if min(self.strides + self.dilations, default=1) < 1:
            raise Unsupported("has a stride or a dilation below 1; correct the model")
        pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * count
        self.lows, self.highs = list(pads[:count]), list(pads[count:])
        #: How many there are, and how far the last one reaches beyond the end.
        self.counts, self.beyond = [], []
        settings = zip(x.shape[2:], sizes, self.strides, self.dilations, strict=True)
        for dim, (size, window, stride, dilation) in enumerate(settings):
            reach = (window - 1) * dilation + 1
            if auto_pad.startswith("SAME"):
                number = divide_up(size, stride)
                total = tidy((number - 1) * stride + reach - size)
                total = total if b.sizes.decide(total >= 0, True) else 0
                self.lows[dim], self.highs[dim] = _share_out(total, auto_pad)
            else:
                room = size + self.lows[dim] + self.highs[dim] - reach
                number = (divide_up if ceil_mode else divide_down)(room, stride) + 1
                if ceil_mode and b.sizes.decide(
                    (number - 1) * stride >= size + self.lows[dim], False
                ):
                    number -= 1
            if not b.sizes.decide(number > 0, True):
                raise Unsupported(
                    f"has a window of {reach} for {size} elements; give larger inputs"
                )
            self.counts.append(number)
            self.beyond.append(self.highs[dim] + bool(ceil_mode) * (stride - 1))
        self.shape = (*x.shape[:2], *self.counts)

    def slide(self, outer: int, inner: int) -> list[str]:
        """The indices of the loops from `inner` on, in windows that those from `outer` on move."""
        pairs = enumerate(zip(self.strides, self.dilations, strict=True))
        return [f"d{outer + i} * {stride} + d{inner + i} * {step}" for i, (stride, step) in pairs]

    def reduce(self, start: Value, filler: Any, body: Any, *more: Value) -> Value:
        """`body` takes an element, those of `more`, and the result so far."""
        b, rank = self.b, self.x.rank
        inputs: list[tuple[Value, Indices]] = [
            (b.empty(F32, self.sizes), range(rank, rank + len(self.sizes))),
            (pad(b, self.x, self.lows, self.beyond, filler), [0, 1, *self.slide(2, rank)]),
            *((each, range(rank)) for each in more),
        ]
        return b.loop(inputs, (start, range(rank)), lambda _, *rest: body(*rest))

    def add_up(self, term: Any) -> Value:
        zeros = self.b.full(widen(self.x.dtype), self.shape, 0)
        return self.reduce(zeros, 0, lambda element, total: total + term(total.like(element)))


def _convolve(
    b: Builder, windows: _Windows, weight: Value, bias: Value | None, groups: int
) -> Value:
    x = pad(b, windows.x, windows.lows, windows.highs, 0)
    count, shape = x.rank - 2, replace(windows.shape, 1, weight.shape[0])
    require_equal(b, [x.shape[1]], [weight.shape[1] * groups])
    if count == 2 and groups == 1 and is_float(x.dtype) and 0 not in x.shape:
        # The compiler keeps the channels of these last.
        zeros = b.full(widen(x.dtype), shape, 0)
        text = (
            f"linalg.conv_2d_nchw_fchw {{dilations = dense<{windows.dilations}> : tensor<2xi64>, "
            f"strides = dense<{windows.strides}> : tensor<2xi64>}} ins({list_typed([x, weight])}) "
            f"outs({list_typed([zeros])}) -> {{type}}"
        )
        result = b.make(text, zeros.dtype, shape)
    else:
        # The loops are the batch, the group, its filters, the space, its channels and the window.
        filters, depth = divide_evenly(b, weight.shape[0], groups), 3 + count
        grouped = reshape(b, x, [x.shape[0], groups, weight.shape[1], *x.shape[2:]])
        weight = reshape(b, weight, [groups, filters, *weight.shape[1:]])
        window: Indices = [0, 1, depth, *windows.slide(3, depth + 1)]
        taps: Indices = [1, 2, *range(depth, depth + count + 1)]
        parts = [shape[0], groups, filters, *shape[2:]]
        result = reshape(b, contract(b, parts, (grouped, window), (weight, taps)), shape)
    if not bias:
        return b.convert(result, x.dtype)
    return b.map(x.dtype, operator.add, result, per_channel(b, bias, x.rank))


@lowers("Conv")
def convolve(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    windows = _Windows(b, x, weight.shape[2:], strides, dilations, pads, auto_pad)
    return _convolve(b, windows, weight, bias, group)


def _turn_around(b: Builder, weight: Value, groups: int) -> Value:
    """The filters of the plain convolution that does what a transposed one does."""
    inputs, outputs, *window = weight.shape
    each = divide_evenly(b, inputs, groups)
    weight = reshape(b, weight, [groups, each, outputs, *window])
    weight = permute(b, weight, [0, 2, 1, *range(3, weight.rank)])
    weight = reshape(b, weight, [groups * outputs, each, *window])
    for dim, size in enumerate(window, 2):
        weight = take(b, weight, dim, size - 1, size, -1)
    return weight


@lowers("ConvTranspose")
def _convolve_back(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Numbers = (),
    group: int = 1,
    kernel_shape: Numbers = (),
    output_padding: Numbers = (),
    output_shape: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    count, auto_pad = x.rank - 2, choose("auto_pad", auto_pad, _PADDINGS)
    lows, highs = [], []
    for dim, size in enumerate(x.shape[2:]):
        stride, extra = strides[dim] if strides else 1, output_padding[dim] if output_padding else 0
        reach = (weight.shape[2 + dim] - 1) * (dilations[dim] if dilations else 1)
        spread = (size - 1) * stride + 1
        low, high = (pads[dim], pads[count + dim]) if pads else (0, 0)
        if output_shape or auto_pad.startswith("SAME"):
            wanted = output_shape[dim - count] if output_shape else size * stride
            total = tidy(spread + reach + extra - wanted)
            is_short = b.sizes.decide(total < 0, False)
            if is_short and not output_shape:
                raise Unsupported("has auto_pad and a kernel shorter than its stride; give pads")
            low, high = (0, total) if is_short else _share_out(total, auto_pad)
        if stride != 1:
            x = put(b, b.full(x.dtype, replace(x.shape, 2 + dim, spread), 0), x, 2 + dim, 0, stride)
        lows.append(reach - low)
        highs.append(reach - high + extra)
    windows = _Windows(b, x, weight.shape[2:], (), dilations, [*lows, *highs], "NOTSET")
    return _convolve(b, windows, _turn_around(b, weight, group), bias, group)


@lowers("MaxPool")
def _max_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = (),
    pads: Numbers = (),
    storage_order: int = 0,
    strides: Numbers = (),
) -> list[Value]:
    windows = _Windows(b, x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    lowest, none = find_extreme(x.dtype, highest=False), find_extreme(I64, highest=True)
    start = b.full(widen(x.dtype), windows.shape, lowest)
    best = windows.reduce(start, lowest, lambda element, most: most.maximum(element))
    if b.results == 1:
        return [b.convert(best, x.dtype)]
    space = x.shape[2:]

    def locate(element: Scalar, most: Scalar, first: Scalar) -> Scalar:
        place, is_best = b.scalar(0), most.eq(element) | most.like(element).is_nan()
        for dim, size in enumerate(space):
            at = b.counter(2 + dim) * windows.strides[dim] - windows.lows[dim]
            at += b.counter(x.rank + dim) * windows.dilations[dim]
            place, is_best = place * size + at, is_best & (at >= 0) & (at < size)
        return first.minimum(is_best.where(place, none))

    def number(at: Any, place: Scalar) -> Scalar:
        plane: Scalar = at(0) * x.shape[1] + at(1)
        if not storage_order:
            return plane * math.prod(space) + place
        for size in reversed(space):
            plane, place = plane * size + place.fmod(size), place / size
        return plane

    places = windows.reduce(b.full(I64, windows.shape, none), lowest, locate, best)
    return [b.convert(best, x.dtype), b.generate(I64, windows.shape, number, places)]


@lowers("AveragePool")
def _average_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    windows = _Windows(b, x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)

    if ceil_mode and count_include_pad and any(step > 1 for step in dilations):
        raise Unsupported(
            "has ceil_mode, count_include_pad and dilations, on whose divisor ONNX's tests and "
            "ONNX Runtime disagree; pad the input with a Pad"
        )

    def divide(at: Any, total: Scalar) -> Scalar:
        area = b.scalar(1)
        for dim, size in enumerate(x.shape[2:]):
            start, step = (
                at(2 + dim) * windows.strides[dim] - windows.lows[dim],
                windows.dilations[dim],
            )
            end = size + windows.highs[dim] * count_include_pad
            taps = ((end + step - 1 - start) / step).minimum(kernel_shape[dim])
            area *= taps if count_include_pad else taps - ((-start).maximum(0) + step - 1) / step
        return total / area

    return b.generate(x.dtype, windows.shape, divide, windows.add_up(lambda e: e))


@lowers("LpPool")
def _norm_pool(
    b: Builder,
    x: Value,
    *,
    kernel_shape: Numbers,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    dilations: Numbers = (),
    p: int = 2,
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    windows = _Windows(b, x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    totals = windows.add_up(lambda e: abs(e).math("powf", p))
    return b.map(x.dtype, lambda total: total.math("powf", 1 / p), totals)


@lowers("Col2Im")
def _fold(
    b: Builder,
    columns: Value,
    image_shape: Value,
    block_shape: Value,
    *,
    dilations: Numbers = (),
    pads: Numbers = (),
    strides: Numbers = (),
) -> Value:
    space, block = read_sizes(image_shape), read_numbers(block_shape)
    planes = columns.shape[0], divide_evenly(b, columns.shape[1], math.prod(block))
    windows = _Windows(b, b.empty(F32, (*planes, *space)), block, strides, dilations, pads, "")
    require_equal(b, columns.shape[2:], [math.prod(windows.counts)])
    columns = reshape(b, columns, (*planes, *block, *windows.counts))
    rank = 2 + len(space)

    def add(_: Scalar, total: Scalar) -> Scalar:
        taps, places = [b.counter(rank + dim) for dim in range(len(space))], []
        is_hit = b.scalar(True, BOOL)
        for dim, (tap, stride) in enumerate(zip(taps, windows.strides, strict=True)):
            start = b.counter(2 + dim) + windows.lows[dim] - tap * windows.dilations[dim]
            places.append((start / stride).maximum(0).minimum(windows.counts[dim] - 1))
            is_hit &= start.eq(places[-1] * stride)
        element = b.read(columns, [b.counter(0), b.counter(1), *taps, *places])
        return total + is_hit.where(element, 0)

    taps = b.empty(F32, block), range(rank, rank + len(block))
    zeros = b.full(widen(columns.dtype), (*planes, *space), 0)
    return b.convert(b.loop([taps], (zeros, range(rank)), add), columns.dtype)


@lowers("LRN")
def _local_response(
    b: Builder, x: Value, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Value:
    channels, ones = reshape(b, x, (x.shape[0], 1, *x.shape[1:])), [1] * (x.rank - 2)
    zeros = [0] * len(ones)
    pads = [(size - 1) // 2, *zeros, size // 2, *zeros]
    squares = _Windows(b, channels, [size, *ones], (), (), pads, "NOTSET").add_up(lambda e: e * e)

    def divide(element: Scalar, total: Scalar) -> Scalar:
        return total.like(element) / (total * (alpha / size) + bias).math("powf", beta)

    return b.map(x.dtype, divide, x, reshape(b, squares, x.shape))
