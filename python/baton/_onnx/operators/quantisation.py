"""Operators on tensors that have a scale and a zero point."""

import operator
from typing import Any

import numpy as np

from ..builder import Builder
from ..elements import F32, I32, DType, find_dtype, find_extreme, is_float, widen
from ..scalars import Scalar
from ..sizes import divide_up
from ..tensors import Value
from .elementwise import saturate_to
from .layout import expand, reshape, take, unsqueeze
from .products import multiply
from .reductions import per_channel
from .table import has_attributes_of, lowers, replace, require_equal, wrap
from .windows import convolve


def _spread(b: Builder, setting: Value, x: Value, axis: int, block: int = 0) -> Value:
    """A scale or a zero point, which is for all, for each slice or for each block of `x`."""
    if all(size == 1 for size in setting.shape):
        return reshape(b, setting, ())
    dim = wrap(axis, x.rank)
    if not block:
        return unsqueeze(b, setting, range(1, x.rank - dim))
    blocks, setting = divide_up(x.shape[dim], block), unsqueeze(b, setting, [dim + 1])
    require_equal(b, [setting.shape[dim]], [blocks])
    setting = expand(b, setting, replace(setting.shape, dim + 1, block))
    return take(b, reshape(b, setting, replace(x.shape, dim, blocks * block)), dim, 0, x.shape[dim])


def _round(x: Scalar, zero: Scalar, dtype: DType) -> Scalar:
    least, most = (find_extreme(dtype, highest=end) for end in (False, True))
    level = x.math("roundeven") + zero
    # As in ONNX Runtime, a NaN becomes the least.
    raised: Scalar = (level > least).where(level, least)
    return raised.minimum(most)


@lowers("QuantizeLinear")
def _quantise(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Value:
    dtype = zero.dtype if zero else find_dtype(output_dtype) if output_dtype else np.dtype("uint8")
    exact = find_dtype(precision) if precision else scale.dtype if is_float(scale.dtype) else F32
    wide = widen(exact)

    def compute(element: Scalar, step: Scalar, middle: Scalar) -> Scalar:
        steps = (element.to(exact).to(wide) / step.to(exact)).to(exact).to(wide)
        if not is_float(dtype):
            return _round(steps, middle, dtype)
        return saturate_to(steps + middle, dtype) if saturate else steps + middle

    settings = [_spread(b, each, x, axis, block_size) for each in (scale, zero or b.literal(0))]
    return b.map(dtype, compute, x, *settings)


@lowers("DequantizeLinear")
def _dequantise(
    b: Builder,
    x: Value,
    scale: Value,
    zero: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Value:
    dtype = find_dtype(output_dtype) if output_dtype else scale.dtype
    settings = [_spread(b, each, x, axis, block_size) for each in (scale, zero or b.literal(0))]
    return b.map(dtype, lambda e, step, middle: (e.to(F32) - middle) * step, x, *settings)


def _centre(b: Builder, x: Value, zero: Value | None) -> Value:
    return b.map(I32, lambda e, middle: e.to(I32) - middle, x, zero or b.literal(0))


def _per_row(b: Builder, setting: Value | None, x: Value) -> Any:
    return _spread(b, setting, x, -2) if setting and setting.rank == 1 else setting


def _rescale(b: Builder, totals: Value, zero: Value, *scales: Value) -> Value:
    def compute(total: Scalar, middle: Scalar, x: Scalar, w: Scalar, y: Scalar) -> Scalar:
        return _round(total.to(F32) * (x.to(F32) * w / y), middle, zero.dtype)

    return b.map(zero.dtype, compute, totals, zero, *scales)


@lowers("MatMulInteger")
def _multiply_integers(
    b: Builder, x: Value, y: Value, x_zero: Value | None = None, y_zero: Value | None = None
) -> Value:
    return multiply(b, _centre(b, x, _per_row(b, x_zero, x)), _centre(b, y, y_zero))


@lowers("QLinearMatMul")
def _multiply_quantised(b: Builder, *inputs: Value) -> Value:
    x, x_scale, x_zero, y, y_scale, y_zero, scale, zero = inputs
    totals = _multiply_integers(b, x, y, x_zero, y_zero)
    return _rescale(b, totals, zero, _per_row(b, x_scale, x), y_scale, scale)


@lowers("ConvInteger")
@has_attributes_of(convolve)
def _convolve_integers(
    b: Builder, x: Value, w: Value, x_zero: Any = None, w_zero: Any = None, **attributes: Any
) -> Value:
    filters = _centre(b, w, w_zero and _spread(b, w_zero, w, 0))
    return convolve(b, _centre(b, x, x_zero), filters, **attributes)


@lowers("QLinearConv")
@has_attributes_of(convolve)
def _convolve_quantised(b: Builder, *inputs: Value, **attributes: Any) -> Value:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    totals = _convolve_integers(b, x, w, x_zero, w_zero, **attributes)
    if bias:
        totals = b.map(I32, operator.add, totals, per_channel(b, bias[0], x.rank))
    return _rescale(b, totals, zero, x_scale, _spread(b, w_scale, totals, 1), scale)
