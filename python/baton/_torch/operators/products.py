"""Matrix products, attention, and the Fourier transforms as products."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import torch

from ..._text import Indices, broadcast, list_typed
from ..builder import Builder, Value
from ..routing import GROUPED_PRODUCTS
from ..scalars import Scalar, Unsupported, widen
from ..sizes import Size, TensorType
from .layout import expand, permute, reshape
from .ordering import count_before
from .table import LOWERINGS, lowers, replace


def require_one_type(*tensors: Value | None) -> None:
    """PyTorch does so only once it has data."""
    dtypes = list(dict.fromkeys(str(tensor.dtype) for tensor in tensors if tensor))
    if len(dtypes) > 1:
        raise Unsupported(f"is given both {' and '.join(dtypes)}; convert the input")


def contract(b: Builder, shape: Sequence[Size], *factors: tuple[Value, Indices]) -> Value:
    """Sums the products over the loops that `shape` lacks, without rounding to a narrow type."""
    dtype = widen(factors[0][0].dtype)
    zeros = b.full(dtype, shape, 0)
    if any(0 in tensor.shape for tensor, _ in factors):
        return zeros
    output = (zeros, range(len(shape)))
    return b.loop(factors, output, lambda x, y, total: total + x.to(dtype) * y)


@lowers("matmul mm bmm")
def _matmul(b: Builder, out: TensorType, x: Value, y: Value) -> Value:
    require_one_type(x, y)
    depth = len(out.shape)
    rows, columns = x.rank > 1, y.rank > 1
    batch = depth - rows - columns

    def index(tensor: Value, own: list[int]) -> tuple[Value, Indices]:
        leading = tensor.shape[:-2]
        return tensor, [*broadcast(leading, out.shape, batch - len(leading)), *own]

    left, right = [*[batch] * rows, depth], [depth, *[depth - 1] * columns]
    return contract(b, out.shape, index(x, left), index(y, right))


@lowers("linear")
def _linear(b: Builder, out: TensorType, x: Value, weight: Value, bias: Value | None) -> Value:
    require_one_type(x, weight, bias)
    depth = len(out.shape)
    columns = [depth - 1] * (weight.rank - 1)
    product = contract(b, out.shape, (x, [*range(x.rank - 1), depth]), (weight, [*columns, depth]))
    return b.map(out, [product, bias], lambda total, each: total + each) if bias else product


@lowers("addmm")
def _addmm(
    b: Builder, out: TensorType, start: Value, x: Value, y: Value, beta: Any, alpha: Any
) -> Value:
    require_one_type(start, x)

    def add(total: Scalar, first: Scalar) -> Scalar:
        total = total if alpha == 1 else total * alpha
        return total if beta == 0 else total + (first if beta == 1 else total.like(first) * beta)

    return b.map(out, [_matmul(b, out, x, y), start], add)


@lowers("scaled_dot_product_attention")
def _attention(
    b: Builder, out: TensorType, query: Value, key: Value, value: Value, *args: Any
) -> Value:
    mask, dropout, is_causal, scale, shares_heads = args
    if dropout:
        raise Unsupported("drops elements at random; call .eval() on the model")
    require_one_type(query, key, value)
    rank, leading = len(out.shape), out.shape[:-2]

    def spread(x: Value, may_share: bool) -> Value:
        x = reshape(b, x, (1,) * (rank - x.rank) + x.shape)
        heads = [x.shape[-3], out.shape[-3]] if leading else []
        is_shared = may_share and leading and all(isinstance(size, int) for size in heads)
        if shares_heads and not is_shared and heads and heads[0] not in (1, heads[1]):
            raise Unsupported("shares a symbolic number of heads; pass dynamic=False")
        sizes = (*leading[:-1], heads[0]) if is_shared else leading
        return expand(b, x, (*sizes, *x.shape[-2:]))

    may_share = key.shape[-3:-2] == value.shape[-3:-2]
    tensors = [spread(query, False), spread(key, may_share), spread(value, may_share)]
    if not isinstance(scale, int | float | None):
        wide = [b.convert(tensor, widen(tensor.dtype)) for tensor in tensors]
        tensors, scale = [b.map(wide[0], wide[:1], lambda e: e * scale), *wide[1:]], 1.0
    attributes = ["causal"] * is_causal
    if scale is not None:
        attributes.append(f"scale = 0x{struct.pack('>d', scale).hex()} : f64")
    text = f"baton_ext.attention {{{', '.join(attributes)}}} ins({list_typed(tensors)})"
    if mask:
        text += f" mask({list_typed([reshape(b, mask, (1,) * (rank - mask.rank) + mask.shape)])})"
    room = b.empty(tensors[0].dtype, out.shape)
    return b.make_like(f"{text} outs({list_typed([room])})", [room])[0]


@lowers("baton::routed_matmul")
def _routed(b: Builder, out: TensorType, rows: Value, matrices: Value, routes: Value) -> Value:
    require_one_type(rows, matrices)
    operands = list_typed([rows, permute(b, matrices, [0, 2, 1]), b.convert(routes, torch.int64)])
    room = b.empty(rows.dtype, out.shape)
    return b.make_like(
        f"baton_ext.routed_matmul ins({operands}) outs({list_typed([room])})", [room]
    )[0]


def _grouped(
    b: Builder, out: TensorType, rows: Value, matrices: Value, ends: Value | None, *more: Any
) -> Value:
    if (rows.rank, matrices.rank) != (2, 3) or not ends or any(more):
        raise Unsupported("is there only for groups of rows, without a bias; add that afterwards")
    positions = b.generate(TensorType(torch.int64, rows.shape[:1]), lambda at: at[0])
    return _routed(b, out, rows, matrices, count_before(b, ends, positions, with_equals=True))


LOWERINGS.update(dict.fromkeys(GROUPED_PRODUCTS, _grouped))


def _transform(
    b: Builder, x: Value, dim: int, size: Size, length: Size, sign: int, weigh: Any = None
) -> Value:
    """The first `size` terms of a discrete Fourier transform of that `length`."""
    dtype = widen(x.dtype).to_complex()

    def rotate(at: list[Scalar]) -> Any:
        angle = (at[0] * at[1]).fmod(length).to(torch.float64) * (sign * 2 * math.pi) / length
        turn = angle.math("cos").pair(angle.math("sin"))
        return turn * weigh(at[0]) if weigh else turn

    matrix = b.generate(TensorType(dtype, (x.shape[dim], size)), rotate)
    source = (b.convert(x, dtype), replace(range(x.rank), dim, x.rank))
    return contract(b, replace(x.shape, dim, size), source, (matrix, [x.rank, dim]))


def _rescale(b: Builder, out: TensorType, x: Value, count: Size, normalisation: int) -> Value:
    divisor = b.scalar(count, torch.float64) ** (normalisation / 2)
    return b.map(out, [x], lambda e: e.to(widen(out.dtype)) / divisor)


@lowers("_fft_r2c")
def _fft(
    b: Builder,
    out: TensorType,
    x: Value,
    dims: list[int],
    normalisation: int,
    _: bool,
    sign: int = -1,
) -> Value:
    count = math.prod(x.shape[dim] for dim in dims)
    for dim in reversed(dims):
        x = _transform(b, x, dim, out.shape[dim], x.shape[dim], sign)
    return _rescale(b, out, x, count, normalisation)


@lowers("_fft_c2c")
def _complex_fft(
    b: Builder, out: TensorType, x: Value, dims: list[int], normalisation: int, forward: bool
) -> Value:
    return _fft(b, out, x, dims, normalisation, False, -1 if forward else 1)


@lowers("_fft_c2r")
def _inverse_fft(
    b: Builder, out: TensorType, x: Value, dims: list[int], normalisation: int, length: Size
) -> Value:
    for dim in dims[:-1]:
        x = _transform(b, x, dim, x.shape[dim], x.shape[dim], 1)

    def count_with_mirror(term: Scalar) -> Scalar:
        return (term.eq(0) | (term * 2).eq(length)).where(term.like(1), 2)

    x = _transform(b, x, dims[-1], length, length, 1, count_with_mirror)
    return _rescale(b, out, x, math.prod(out.shape[dim] for dim in dims), normalisation)
