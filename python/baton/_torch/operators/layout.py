"""Operators that move elements by a rule that does not depend on data."""

import math
from collections.abc import Sequence
from typing import Any

import sympy

from ..._text import group_dimensions, list_typed
from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, spell
from ..sizes import Size, TensorType, are_equal, tidy
from .table import lowers, replace, wrap


def reshape(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    shape = tuple(map(tidy, shape))
    if 0 in shape or 0 in x.shape:
        return b.empty(x.dtype, shape)
    merged, split = group_dimensions(x.shape, shape, are_equal)
    if not merged:
        x = b.cast(x, [1] * x.rank)
    if len(merged) != x.rank:
        flat = [math.prod(x.shape[dim] for dim in group) for group in merged]
        text = f"tensor.collapse_shape {x.name} {merged} : {x.type} into {{type}}"
        x = b.make(text, x.dtype, flat)
    x = b.cast(x, [math.prod(shape[dim] for dim in group) for group in split])
    if len(split) == len(shape):
        return x
    sizes = shape if split else [1] * len(shape)
    text = f"tensor.expand_shape {x.name} {split} output_shape {b.list_sizes(sizes)} : {x.type}"
    return b.cast(b.make(text + " into {type}", x.dtype, sizes), shape)


def permute(b: Builder, x: Value, order: Sequence[int]) -> Value:
    order = [wrap(dim, x.rank) for dim in order]
    if order == sorted(order):
        return x
    empty = b.empty(x.dtype, [x.shape[dim] for dim in order])
    text = f"linalg.transpose ins({list_typed([x])}) outs({list_typed([empty])})"
    return b.make(f"{text} permutation = {order}", x.dtype, empty.shape)


def expand(b: Builder, x: Value, shape: Sequence[Size]) -> Value:
    if tuple(shape) == x.shape:
        return x
    return b.map(TensorType(x.dtype, tuple(shape)), [x], lambda element: element)


def _spell_part(b: Builder, shape: Sequence[Size], dim: int, start: Any, step: Any) -> str:
    starts, steps = replace([0] * len(shape), dim, start), replace([1] * len(shape), dim, step)
    return " ".join(b.list_sizes(each[: len(shape)]) for each in (starts, shape, steps))


def take(
    b: Builder, x: Value, shape: Sequence[Size], dim: int = 0, start: Any = 0, step: Any = 1
) -> Value:
    """A part of this shape, which begins at 0 in all other dimensions."""
    if tuple(shape) == x.shape:
        return x
    if 0 in shape:
        return b.empty(x.dtype, shape)
    part = _spell_part(b, shape, dim, start, step)
    return b.make(f"tensor.extract_slice {x.name}{part} : {x.type} to {{type}}", x.dtype, shape)


def put(b: Builder, x: Value, part: Value, dim: int = 0, start: Any = 0, step: Any = 1) -> Value:
    part = b.convert(part, x.dtype)
    if part.shape == x.shape or 0 in part.shape:
        return x if 0 in part.shape else part
    where = _spell_part(b, part.shape, dim, start, step)
    text = f"tensor.insert_slice {part.name} into {x.name}{where} : {part.type} into {{type}}"
    return b.make(text, x.dtype, x.shape)


def pad(b: Builder, x: Value, lows: Sequence[Size], highs: Sequence[Size], value: Any) -> Value:
    if all(amount == 0 for amount in (*lows, *highs)):
        return x
    shape = [tidy(sum(sizes)) for sizes in zip(x.shape, lows, highs, strict=True)]
    if 0 in x.shape:
        return b.full(x.dtype, shape, value)
    filler = b.scalar(value, x.dtype)
    header = ", ".join(f"{b.make_name()}: index" for _ in shape)
    text = (
        f"tensor.pad {x.name} low{b.list_sizes(lows)} high{b.list_sizes(highs)} "
        f"{{\n^bb0({header}):\n  tensor.yield {filler.name} : {spell(x.dtype)}\n}} : {x.type} to "
    )
    return b.make(text + "{type}", x.dtype, shape)


def _from_end(b: Builder, position: Any, size: Size) -> Any:
    """A position that counts from the end if it is negative, and stops at the start."""
    if position is None:
        return 0
    if isinstance(position, int):
        return position if position >= 0 else tidy(sympy.Max(size + position, 0))
    scalar = b.scalar(position)
    return (scalar < 0).where((scalar + size).maximum(0), scalar)


@lowers("alias clone detach lift_fresh_copy _to_copy prims::convert_element_type")
def _same(b: Builder, out: TensorType, x: Value, *_: Any) -> Value:
    return x


@lowers("view _unsafe_view squeeze.dim squeeze.dims unsqueeze prims::squeeze prims::split_dim")
def _view(b: Builder, out: TensorType, x: Value, *_: Any) -> Value:
    return reshape(b, x, out.shape)


@lowers("permute prims::transpose")
def _permute(b: Builder, out: TensorType, x: Value, order: Sequence[int]) -> Value:
    return permute(b, x, order)


@lowers("expand")
def _expand(b: Builder, out: TensorType, x: Value, *_: Any) -> Value:
    return expand(b, x, out.shape)


@lowers("prims::broadcast_in_dim")
def _broadcast_in_dim(b: Builder, out: TensorType, x: Value, _: Any, dims: list[int]) -> Value:
    shape = [x.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(out.shape))]
    return expand(b, reshape(b, x, shape), out.shape)


@lowers("copy")
def _copy(b: Builder, out: TensorType, _: Value, source: Value, *__: Any) -> Value:
    extra = max(source.rank - len(out.shape), 0)
    return expand(b, reshape(b, source, source.shape[extra:]), out.shape)


@lowers("repeat")
def _repeat(b: Builder, out: TensorType, x: Value, counts: Sequence[Size]) -> Value:
    sizes = [*[1] * (len(counts) - x.rank), *x.shape]
    pairs = [
        [each for each in pair if each != 1] or [1] for pair in zip(counts, sizes, strict=True)
    ]
    own = [[1] * (len(pair) - 1) + [size] for pair, size in zip(pairs, sizes, strict=True)]
    return reshape(b, expand(b, reshape(b, x, sum(own, [])), sum(pairs, [])), out.shape)


@lowers("baton::repeat_rows")
def _repeat_rows(b: Builder, out: TensorType, x: Value, times: int) -> Value:
    rows, *rest = x.shape
    return reshape(b, expand(b, reshape(b, x, [rows, 1, *rest]), [rows, times, *rest]), out.shape)


@lowers("slice.Tensor")
def _slice(b: Builder, out: TensorType, x: Value, dim: int, start: Any, _: Any, step: Any) -> Value:
    dim = wrap(dim, x.rank)
    return take(b, x, out.shape, dim, _from_end(b, start, x.shape[dim]), step)


@lowers("slice_scatter")
def _slice_scatter(
    b: Builder, out: TensorType, x: Value, part: Value, dim: int, start: Any, _: Any, step: Any
) -> Value:
    dim = wrap(dim, x.rank)
    return put(b, x, part, dim, _from_end(b, start, x.shape[dim]), step)


@lowers("select.int")
def _select(b: Builder, out: TensorType, x: Value, dim: int, index: Any) -> Value:
    dim = wrap(dim, x.rank)
    start = (
        x.shape[dim] + index
        if isinstance(index, int) and index < 0
        else _from_end(b, index, x.shape[dim])
    )
    return reshape(b, take(b, x, replace(x.shape, dim, 1), dim, start), out.shape)


@lowers("select_scatter")
def _select_scatter(
    b: Builder, out: TensorType, x: Value, part: Value, dim: int, index: Any
) -> Value:
    dim = wrap(dim, x.rank)
    part = reshape(b, part, replace(x.shape, dim, 1))
    return put(b, x, part, dim, _from_end(b, index, x.shape[dim]))


@lowers("split_with_sizes")
def _split(b: Builder, outs: Sequence[TensorType], x: Value, sizes: Any, dim: int) -> list[Value]:
    dim = wrap(dim, x.rank)
    return [take(b, x, out.shape, dim, sum(sizes[:index])) for index, out in enumerate(outs)]


@lowers("cat")
def concatenate(b: Builder, out: TensorType, tensors: Sequence[Value], dim: int) -> Value:
    dim = wrap(dim, len(out.shape))
    parts = [
        b.cast(b.convert(x, out.dtype), replace(out.shape, dim, x.shape[dim]))
        for x in tensors
        if 0 not in x.shape
    ]
    if len(parts) == 1:
        return parts[0]
    names, types = list_typed(parts).split(" : ")
    return b.make(f"tensor.concat dim({dim}) {names} : ({types}) -> {{type}}", out.dtype, out.shape)


@lowers("stack")
def _stack(b: Builder, out: TensorType, tensors: Sequence[Value], dim: int) -> Value:
    """PyTorch would concatenate along the next dimension, which may be the batch."""
    shape = replace(out.shape, wrap(dim, len(out.shape)), 1)
    return concatenate(b, out, [reshape(b, x, shape) for x in tensors], dim)


@lowers("constant_pad_nd")
def _constant_pad(
    b: Builder, out: TensorType, x: Value, amounts: Sequence[Size], value: Any
) -> Value:
    amounts = [*amounts, *[0] * (2 * x.rank - len(amounts))]
    return pad(b, x, amounts[-2::-2], amounts[::-2], value)


@lowers("flip prims::rev")
def flip(b: Builder, out: TensorType, x: Value, dims: Sequence[int]) -> Value:
    turned = {wrap(dim, x.rank) for dim in dims}
    return b.generate(
        out,
        lambda at: b.read(x, [x.shape[d] - 1 - i if d in turned else i for d, i in enumerate(at)]),
    )


@lowers("diagonal")
def _diagonal(b: Builder, out: TensorType, x: Value, offset: int, first: int, second: int) -> Value:
    shifts = {wrap(first, x.rank): max(-offset, 0), wrap(second, x.rank): max(offset, 0)}

    def read(at: list[Scalar]) -> Scalar:
        others = iter(at)
        return b.read(
            x, [at[-1] + shifts[d] if d in shifts else next(others) for d in range(x.rank)]
        )

    return b.generate(out, read)


@lowers("unfold")
def _unfold(b: Builder, out: TensorType, x: Value, dim: int, _: Size, step: Size) -> Value:
    if not x.rank:
        return reshape(b, x, out.shape)
    dim = wrap(dim, x.rank)
    return b.generate(out, lambda at: b.read(x, replace(at[:-1], dim, at[dim] * step + at[-1])))


def find_memory_order(x: Value, example: Any) -> list[int]:
    """The dimensions from the outermost in PyTorch's memory, as the `example` shows it."""
    strides = list(map(tidy, example.stride()))
    order = [dim for dim, size in enumerate(x.shape) if size == 1]
    while len(order) < x.rank:
        inner = math.prod(x.shape[dim] for dim in order)
        outer = [d for d in range(x.rank) if d not in order and are_equal(strides[d], inner)]
        if not outer:
            raise Unsupported("reaches the memory around a view; apply it to a contiguous copy")
        order.insert(0, outer[0])
    return order


def find_place(b: Builder, at: Sequence[Scalar], strides: Any, offset: Any, example: Any) -> Scalar:
    skipped = 0 if offset is None else offset - tidy(example.storage_offset())
    return sum(
        (index * stride for index, stride in zip(at, strides, strict=True)), b.scalar(skipped)
    )


@lowers("as_strided")
def _as_strided(
    b: Builder, out: TensorType, x: Value, _: Any, strides: Any, offset: Any, example: Any
) -> Value:
    own = zip(x.shape, map(tidy, example.stride()), strict=True)
    dims = {pair: dim for dim, pair in enumerate(own) if pair[0] != 1}
    wanted = [pair for pair in zip(out.shape, strides, strict=True) if pair[0] != 1]
    starts_alike = offset in (None, tidy(example.storage_offset()))
    if starts_alike and len(wanted) == len(dims) and set(wanted) == set(dims):
        ones = [dim for dim, size in enumerate(x.shape) if size == 1]
        return reshape(b, permute(b, x, [*map(dims.__getitem__, wanted), *ones]), out.shape)
    flat = reshape(b, permute(b, x, find_memory_order(x, example)), [math.prod(x.shape)])
    return b.generate(out, lambda at: b.read(flat, [find_place(b, at, strides, offset, example)]))


@lowers("diagonal_scatter")
def _diagonal_scatter(b: Builder, out: TensorType, x: Value, part: Value, *args: int) -> Value:
    offset, first, second = args[0], wrap(args[1], x.rank), wrap(args[2], x.rank)
    if 0 in part.shape:
        return x

    def choose(at: list[Scalar], old: Scalar) -> Scalar:
        others = [index for dim, index in enumerate(at) if dim not in (first, second)]
        place = at[first].minimum(at[second]).minimum(part.shape[-1] - 1)
        return (
            (at[second] - at[first]).eq(offset).where(old.like(b.read(part, [*others, place])), old)
        )

    return b.generate(out, choose, x)
