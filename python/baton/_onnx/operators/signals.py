"""Fourier transforms, as products with a matrix."""

import math
import operator
from typing import Any

from ..builder import Builder
from ..elements import F64, Unsupported
from ..scalars import Scalar
from ..sizes import Size, divide_down
from ..tensors import Value, read_numbers, read_sizes
from .layout import take, unsqueeze
from .products import contract
from .table import lowers, replace, wrap


def _transform(b: Builder, x: Value, dim: int, length: Size, inverse: int, onesided: int) -> Value:
    """The last dimension has the real part, and perhaps the other. An inverse is real."""
    half = divide_down(length, 2) + 1
    terms = half if inverse else length
    x = x if b.sizes.decide(x.shape[dim] <= terms, True) else take(b, x, dim, 0, terms)
    count, parts = half if onesided and not inverse else length, 1 if inverse else 2

    def rotate(at: Any) -> Scalar:
        term, turns = at(0), (at(0) * at(2)).fmod(length).to(F64) / length
        angle: Scalar = turns * (2 * math.pi if inverse else -2 * math.pi)
        cos, sin = angle.math("cos"), angle.math("sin")
        factor: Scalar = at(1).eq(at(3)).where(cos, at(1).eq(0).where(sin, -sin))
        has_no_mirror = term.eq(0) | (term * 2).eq(length)
        return has_no_mirror.where(factor, factor * 2) / length if inverse else factor

    # Sums that should cancel would not, in the input's own type.
    matrix = b.generate(F64, (x.shape[dim], x.shape[-1], count, parts), rotate)
    rank, shape = x.rank, (*replace(x.shape[:-1], dim, count), parts)
    source = b.convert(x, F64), [*replace(range(rank - 1), dim, rank), rank + 1]
    return b.convert(contract(b, shape, source, (matrix, [rank, rank + 1, dim, rank - 1])), x.dtype)


@lowers("DFT")
def _fourier(
    b: Builder,
    x: Value,
    dft_length: Value | None = None,
    axis: Any = None,
    *,
    inverse: int = 0,
    onesided: int = 0,
) -> Value:
    axis = read_numbers(axis)[0] if isinstance(axis, Value) else axis
    dim = wrap((-2 if b.opset >= 20 else 1) if axis is None else axis, x.rank)
    if dim == x.rank - 1:
        raise Unsupported("runs along the parts of complex numbers; correct the axis")
    if inverse and not onesided:
        raise Unsupported(
            "is an inverse to complex numbers, which does not pass ONNX's tests; take the forward "
            "transform of the conjugate"
        )
    size = 2 * (x.shape[dim] - 1) if inverse and onesided else x.shape[dim]
    return _transform(
        b, x, dim, read_sizes(dft_length)[0] if dft_length else size, inverse, onesided
    )


@lowers("STFT")
def _short_fourier(
    b: Builder,
    x: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    x, (step,) = x if x.rank == 3 else unsqueeze(b, x, [2]), read_numbers(frame_step)
    length = (
        read_sizes(frame_length)[0] if frame_length else window.shape[0] if window else x.shape[1]
    )
    if not b.sizes.decide(length <= x.shape[1], True):
        raise Unsupported(f"has frames of {length} for {x.shape[1]} samples; give a longer signal")
    shape = x.shape[0], divide_down(x.shape[1] - length, step) + 1, length, x.shape[2]
    frames = b.generate(x.dtype, shape, lambda at: b.read(x, [at(0), at(1) * step + at(2), at(3)]))
    if window:
        frames = b.map(x.dtype, operator.mul, frames, unsqueeze(b, window, [1]))
    return _transform(b, frames, 2, length, 0, onesided)
