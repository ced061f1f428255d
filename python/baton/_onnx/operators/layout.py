"""Operators that move elements by a rule that does not depend on data."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy

from ..._text import group_dimensions, list_typed
from ..builder import Builder, Shape
from ..elements import F32, I64, Unsupported, find_dtype, spell
from ..scalars import Scalar
from ..sizes import Size, are_equal, divide_up, is_symbolic, tidy
from ..tensors import Value, position, read_numbers, read_sizes
from .table import choose, divide_evenly, lowers, replace, require_equal, wrap

#: Exporters write at least this for "to the end".
_ENDLESS = 2**31 - 1


def _regroup(b: Builder, x: Value, shape: Shape) -> Value:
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


def _move_formula(x: Value, moves: Sequence[tuple[int, int]]) -> Any:
    if not is_symbolic(x.formula):
        return x.formula
    return x.formula.xreplace({position(old): position(new) for old, new in moves})


def reshape(b: Builder, x: Value, shape: Shape) -> Value:
    shape = tuple(map(tidy, shape))
    if shape == x.shape:
        return x
    if 0 in shape or 0 in x.shape:
        return b.empty(x.dtype, shape)
    if x.known is not None and not any(map(is_symbolic, shape)):
        result = b.literal(x.known.reshape(shape), x.dtype)
    else:
        result = Value(x.dtype, shape, _regroup(b, x, shape).name)
    old, new = ([dim for dim, size in enumerate(s) if size != 1] for s in (x.shape, shape))
    if [x.shape[dim] for dim in old] == [shape[dim] for dim in new]:
        result.formula = _move_formula(x, list(zip(old, new, strict=True)))
    result.origin = x.origin or x
    return result


def permute(b: Builder, x: Value, order: Sequence[int]) -> Value:
    if list(order) == sorted(order):
        return x
    if x.known is not None:
        result = b.literal(x.known.transpose(order), x.dtype)
    else:
        result = b.empty(x.dtype, [x.shape[dim] for dim in order])
        text = f"linalg.transpose ins({list_typed([x])}) outs({list_typed([result])})"
        if 0 not in x.shape:
            result = b.make(f"{text} permutation = {list(order)}", x.dtype, result.shape)
    result.formula = _move_formula(x, [(old, new) for new, old in enumerate(order)])
    return result


def expand(b: Builder, x: Value, shape: Shape) -> Value:
    return x if tuple(shape) == x.shape else b.generate(x.dtype, shape, lambda _, e: e, x)


def _spell_part(b: Builder, shape: Shape, dim: int, start: Any, step: int) -> str:
    starts, steps = replace([0] * len(shape), dim, start), replace([1] * len(shape), dim, step)
    return " ".join(map(b.list_sizes, (starts, shape, steps)))


def read_along(b: Builder, x: Value, dim: int, size: Size, find: Any) -> Value:
    """Element `i` along `dim` is the one that `find(i)` names."""
    return b.generate(
        x.dtype,
        replace(x.shape, dim, size),
        lambda at: b.read(x, [find(at(d)) if d == dim else at(d) for d in range(x.rank)]),
    )


def take(b: Builder, x: Value, dim: int, start: Any, size: Size, step: int = 1) -> Value:
    start, shape = tidy(start), replace(x.shape, dim, tidy(size))
    if step == 1 and are_equal(size, x.shape[dim]):
        return x
    if 0 in shape:
        return b.empty(x.dtype, shape)
    if step < 0 or (x.known is not None and isinstance(start, int) and not is_symbolic(shape[dim])):
        return read_along(b, x, dim, size, lambda i: i * step + start)
    part = _spell_part(b, shape, dim, start, step)
    result = b.make(f"tensor.extract_slice {x.name}{part} : {x.type} to {{type}}", x.dtype, shape)
    if x.formula is not None and not isinstance(start, Scalar):
        place = sympy.sympify(start + position(dim) * (0 if size == 1 else step))
        result.formula = tidy(sympy.sympify(x.formula).xreplace({position(dim): place}))
    return result


def select(b: Builder, x: Value, dim: int, index: Any) -> Value:
    return reshape(b, take(b, x, dim, index, 1), x.shape[:dim] + x.shape[dim + 1 :])


def put(b: Builder, x: Value, part: Value, dim: int, start: Any, step: int = 1) -> Value:
    where = _spell_part(b, part.shape, dim, start, step)
    text = f"tensor.insert_slice {part.name} into {x.name}{where} : {part.type} into {{type}}"
    return b.make(text, x.dtype, x.shape)


def _find_cuts(b: Builder, amounts: Shape) -> list[Size]:
    return [-amount if b.sizes.decide(amount < 0, False) else 0 for amount in amounts]


def pad(b: Builder, x: Value, lows: Shape, highs: Shape, value: Any) -> Value:
    """Pads the last dimensions. A negative amount cuts off."""
    lows, highs = ([*[0] * (x.rank - len(each)), *each] for each in (lows, highs))
    cuts = _find_cuts(b, lows), _find_cuts(b, highs)
    x = _grow(
        b, x, list(map(operator.add, lows, cuts[0])), list(map(operator.add, highs, cuts[1])), value
    )
    for dim, (low, high) in enumerate(zip(*cuts, strict=True)):
        if b.sizes.decide(x.shape[dim] < low + high, False):
            raise Unsupported(f"cuts {low + high} off {x.shape[dim]} elements; check the sizes")
        x = take(b, x, dim, low, x.shape[dim] - low - high)
    return x


def _grow(b: Builder, x: Value, lows: list[Size], highs: list[Size], value: Any) -> Value:
    lows, highs = list(map(tidy, lows)), list(map(tidy, highs))
    if all(amount == 0 for amount in (*lows, *highs)):
        return x
    shape = [tidy(sum(sizes)) for sizes in zip(x.shape, lows, highs, strict=True)]
    if 0 in x.shape:
        return b.full(x.dtype, shape, value)
    filler = b.scalar(value, x.dtype)
    if x.known is not None and filler.known is not None and not any(map(is_symbolic, lows + highs)):
        known = np.full(shape, filler.known, object)
        known[tuple(slice(low, low + n) for low, n in zip(lows, x.shape, strict=True))] = x.known
        return b.literal(known, x.dtype)
    header = ", ".join(f"{b.make_name()}: index" for _ in shape)
    text = (
        f"tensor.pad {x.name} low{b.list_sizes(lows)} high{b.list_sizes(highs)} "
        f"{{\n^bb0({header}):\n  tensor.yield {filler.name} : {spell(x.dtype)}\n}} : {x.type} to "
    )
    # MLIR takes a size for unknown if any of its terms is.
    terms = zip(shape, x.shape, lows, highs, strict=True)
    loose = [next(filter(is_symbolic, each), each[0]) for each in terms]
    return b.cast(b.make(text + "{type}", x.dtype, loose), shape)


@lowers("Concat")
def concatenate(b: Builder, *tensors: Value, axis: int) -> Value:
    parts = [x for x in tensors if x.shape != (0,)] or [tensors[0]]
    first, dim = parts[0], wrap(axis, parts[0].rank)
    for x in parts:
        require_equal(b, replace(first.shape, dim, 1), replace(x.shape, dim, 1))
    shape = replace(first.shape, dim, sum(x.shape[dim] for x in parts))
    parts = [b.cast(x, replace(shape, dim, x.shape[dim])) for x in parts if 0 not in x.shape]
    if len(parts) < 2:
        return parts[0] if parts else b.empty(first.dtype, shape)
    if len(known := [x.known for x in parts if x.known is not None]) == len(parts):
        result = b.literal(np.concatenate(known, dim), first.dtype)
    else:
        names, types = list_typed(parts).split(" : ")
        text = f"tensor.concat dim({dim}) {names} : ({types}) -> {{type}}"
        result = b.make(text, first.dtype, shape)
    if dim and all(x.formula is not None and x.shape[dim] == 1 for x in parts):
        cases = [(x.formula, sympy.Eq(position(dim), i)) for i, x in enumerate(parts[:-1])]
        result.formula = sympy.Piecewise(*cases, (parts[-1].formula, True))
    return result


def stack(b: Builder, tensors: Sequence[Value], axis: int) -> Value:
    return concatenate(b, *(unsqueeze(b, x, [axis]) for x in tensors), axis=axis)


@lowers("Identity")
def _identity(b: Builder, x: Any) -> Any:
    return x


@lowers("Constant")
def _constant(
    b: Builder,
    *,
    value: Value | None = None,
    value_int: Any = None,
    value_ints: Any = None,
    value_float: Any = None,
    value_floats: Any = None,
) -> Value:
    if value_int is not None or value_ints is not None:
        return b.literal(value_ints if value_int is None else value_int, I64)
    return value or b.literal(value_floats if value_float is None else value_float, F32)


@lowers("Shape")
def _shape(b: Builder, x: Value, *, start: int = 0, end: int | None = None) -> Value:
    return b.literal(x.shape[start:end])


@lowers("Size")
def _size(b: Builder, x: Value) -> Value:
    return b.literal(math.prod(x.shape))


def read_shape(b: Builder, given: Value) -> list[Size]:
    """A size that is 0 in the call at hand becomes that number."""
    shape = [s if b.sizes.decide(s > 0, True) else 0 for s in read_sizes(given)]
    if not all(b.sizes.decide(size >= 0, True) for size in read_sizes(given)):
        raise Unsupported(f"has a negative size in {read_sizes(given)}; check the inputs' sizes")
    return shape


@lowers("ConstantOfShape")
def _constant_of_shape(b: Builder, shape: Value, *, value: Value | None = None) -> Value:
    filler = reshape(b, value or b.literal(0.0, F32), ())
    return expand(b, filler, read_shape(b, shape))


@lowers("Expand")
def _expand(b: Builder, x: Value, shape: Value) -> Value:
    return expand(b, x, b.join_shapes(x.shape, read_shape(b, shape)))


@lowers("Reshape")
def _reshape(b: Builder, x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = [
        size if b.sizes.decide(size > 0, True) else -1 if b.sizes.decide(size < 0) else 0
        for size in read_sizes(shape)
    ]
    pairs = zip(sizes, read_sizes(shape), strict=True)
    if any(size == -1 and b.sizes.decide(given < -1) for size, given in pairs):
        raise Unsupported(f"has a size below -1 in {read_sizes(shape)}; check the inputs' sizes")
    sizes = [
        x.shape[dim] if size == 0 and not allowzero else size for dim, size in enumerate(sizes)
    ]
    count = math.prod(x.shape)
    if (
        sizes.count(-1) == 1
        and (rest := b.sizes.divide_exactly(count, -math.prod(sizes))) is not None
    ):
        sizes[sizes.index(-1)] = rest
    # What both have in common says nothing about the rest.
    counts = count, math.prod(sizes)
    rests = counts if 0 in counts else sympy.fraction(sympy.cancel(sympy.S(count) / counts[1]))
    if -1 in sizes or not b.sizes.equate(*map(tidy, rests)):
        raise Unsupported(f"cannot make {sizes} of {list(x.shape)}; check the sizes of the inputs")
    return reshape(b, x, sizes)


@lowers("Flatten")
def _flatten(b: Builder, x: Value, *, axis: int = 1) -> Value:
    axis = axis if axis == x.rank else wrap(axis, x.rank)
    return reshape(b, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@lowers("Squeeze")
def _squeeze(b: Builder, x: Value, axes: Any = None) -> Value:
    if axes is None:
        dims = [dim for dim, size in enumerate(x.shape) if b.sizes.decide(sympy.Eq(size, 1), False)]
    else:
        dims = [wrap(axis, x.rank) for axis in read_numbers(axes)]
    require_equal(b, [x.shape[dim] for dim in dims], [1] * len(dims))
    x = b.cast(x, [1 if dim in dims else size for dim, size in enumerate(x.shape)])
    return reshape(b, x, [size for dim, size in enumerate(x.shape) if dim not in dims])


@lowers("Unsqueeze")
def unsqueeze(b: Builder, x: Value, axes: Any) -> Value:
    listed, sizes = read_numbers(axes), iter(x.shape)
    rank = x.rank + len(listed)
    dims = {wrap(axis, rank) for axis in listed}
    if len(dims) < len(listed):
        raise Unsupported(f"names an axis twice in {listed}; correct the model")
    return reshape(b, x, [1 if dim in dims else next(sizes) for dim in range(rank)])


@lowers("Transpose")
def _transpose(b: Builder, x: Value, *, perm: Sequence[int] | None = None) -> Value:
    order = list(range(x.rank))[::-1] if perm is None else [wrap(dim, x.rank) for dim in perm]
    if sorted(order) != list(range(x.rank)):
        raise Unsupported(f"has perm = {perm} for {x.rank} dimensions; correct the model")
    return permute(b, x, order)


def _clamp(b: Builder, bound: Size, size: Size, least: int, most: Size) -> Size:
    """Where a slice starts or ends. A bound that follows from sizes is likely within them."""
    if isinstance(bound, int) and abs(bound) >= _ENDLESS and is_symbolic(size):
        return most if bound > 0 else least
    likely = True if is_symbolic(bound) else None
    bound = bound + size if b.sizes.decide(bound < 0) else bound
    if not b.sizes.decide(bound >= least, likely):
        return least
    if is_symbolic(bound) and sympy.factor(bound - most).is_nonnegative:
        return most
    return bound if b.sizes.decide(bound <= most, likely) else most


@lowers("Slice")
def _slice(
    b: Builder, x: Value, starts: Any, ends: Any, axes: Any = None, steps: Any = None
) -> Value:
    starts, ends = read_sizes(starts), read_sizes(ends)
    axes = range(len(starts)) if axes is None else read_numbers(axes)
    steps = [1] * len(starts) if steps is None else read_numbers(steps)
    if 0 in steps:
        raise Unsupported("has a step of 0; correct the model")
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        dim = wrap(axis, x.rank)
        size, back = x.shape[dim], int(step < 0)
        start, end = (
            _clamp(b, start, size, 0, size - back),
            _clamp(b, end, size, -back, size - back),
        )
        span = tidy(start - end if back else end - start)
        count = divide_up(span, abs(step)) if size != 0 and b.sizes.decide(span > 0, True) else 0
        x = take(b, x, dim, start, count, step if count != 1 else 1)
    return x


def cut(b: Builder, x: Value, dim: int, sizes: Shape) -> list[Value]:
    require_equal(b, [sum(sizes)], [x.shape[dim]])
    if any(b.sizes.decide(size < 0, False) for size in sizes):
        raise Unsupported(f"has a negative size in {list(sizes)}; check the inputs' sizes")
    return [take(b, x, dim, sum(sizes[:index]), size) for index, size in enumerate(sizes)]


@lowers("Split")
def _split(
    b: Builder, x: Value, split: Any = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Value]:
    dim, count = wrap(axis, x.rank), num_outputs or b.results
    if split is not None:
        return cut(b, x, dim, read_sizes(split))
    each = b.sizes.divide_exactly(x.shape[dim], count) or divide_up(x.shape[dim], count)
    last = tidy(x.shape[dim] - each * (count - 1))
    if b.sizes.decide(last < 0, False):
        raise Unsupported(f"cannot cut {x.shape[dim]} into {count}; give the sizes of the parts")
    return cut(b, x, dim, [*[each] * (count - 1), last])


@lowers("Tile")
def _tile(b: Builder, x: Value, repeats: Value) -> Value:
    counts = read_shape(b, repeats)
    pairs = [[n for n in pair if n != 1] or [1] for pair in zip(counts, x.shape, strict=True)]
    own = [[1] * (len(pair) - 1) + [size] for pair, size in zip(pairs, x.shape, strict=True)]
    shape = list(map(math.prod, pairs))
    return reshape(b, expand(b, reshape(b, x, sum(own, [])), sum(pairs, [])), shape)


def _reflect(index: Scalar, size: Size) -> Scalar:
    period = index.like(size * 2 - 2).maximum(1)
    rest = abs(index).fmod(period)
    return rest.minimum(period - rest)


@lowers("Pad")
def _pad(
    b: Builder, x: Value, pads: Any, value: Any = 0, axes: Any = None, *, mode: str = "constant"
) -> Value:
    amounts, lows, highs = read_sizes(pads), [0] * x.rank, [0] * x.rank
    dims = range(x.rank) if axes is None else [wrap(axis, x.rank) for axis in read_numbers(axes)]
    for dim, low, high in zip(dims, amounts[: len(dims)], amounts[len(dims) :], strict=True):
        lows[dim], highs[dim] = low, high
    ways = {"constant": None, "reflect": _reflect, "wrap": Scalar.__mod__}
    find = choose("mode", mode, ways | {"edge": lambda i, size: i.maximum(0).minimum(size - 1)})
    if not find:
        filler = b.read(value, [0] * value.rank) if isinstance(value, Value) else value or 0
        return pad(b, x, lows, highs, filler)
    cuts = [[-cut for cut in _find_cuts(b, side)] for side in (lows, highs)]
    x = pad(b, x, cuts[0], cuts[1], 0)
    for dim, size in enumerate(x.shape):
        low, high = lows[dim] - cuts[0][dim], highs[dim] - cuts[1][dim]
        if low != 0 or high != 0:
            x = read_along(b, x, dim, size + low + high, lambda i, n=size, s=low: find(i - s, n))
    return x


@lowers("DepthToSpace")
def _depth_to_space(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, c, h, w), k = x.shape, blocksize
    c = divide_evenly(b, c, k * k)
    ways = {"DCR": ((k, k, c), (0, 3, 4, 1, 5, 2)), "CRD": ((c, k, k), (0, 1, 4, 2, 5, 3))}
    depth, order = choose("mode", mode, ways)
    return reshape(b, permute(b, reshape(b, x, [n, *depth, h, w]), order), [n, c, h * k, w * k])


@lowers("SpaceToDepth")
def _space_to_depth(b: Builder, x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    (n, c, h, w), k = x.shape, blocksize
    h, w = divide_evenly(b, h, k), divide_evenly(b, w, k)
    order = choose("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    return reshape(b, permute(b, reshape(b, x, [n, c, h, k, w, k]), order), [n, c * k * k, h, w])


@lowers("Trilu")
def _triangle(b: Builder, x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    def keep(at: Any, element: Scalar, shift: Scalar) -> Scalar:
        gap: Scalar = at(x.rank - 1) - at(x.rank - 2)
        return (gap >= shift if upper else gap <= shift).where(element, 0)

    return b.generate(x.dtype, x.shape, keep, x, reshape(b, k or b.literal(0), ()))


@lowers("EyeLike")
def _eye(b: Builder, x: Value, *, dtype: int = 0, k: int = 0) -> Value:
    kind = find_dtype(dtype) if dtype else x.dtype
    return b.generate(kind, x.shape, lambda at: (at(1) - at(0)).eq(k))
