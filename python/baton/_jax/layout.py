"""Moves a tensor's elements about, in the forms through which Baton can follow an axis."""

from collections.abc import Sequence

from .builder import Builder, Index, Tensor, join


def transpose(b: Builder, x: Tensor, order: Sequence[int]) -> Tensor:
    if list(order) == list(x.dims):
        return x
    output = b.empty([x.shape[dim] for dim in order], x.element)
    return b.generic([(x, [order.index(dim) for dim in x.dims])], output, lambda each, _: each)


def reverse(b: Builder, x: Tensor, dims: Sequence[int]) -> Tensor:
    def read(place: list[str]) -> str:
        mirrored = (
            b.subtract(b.add(x.shape[dim], -1), at) if dim in dims else at
            for dim, at in enumerate(place)
        )
        return b.extract(x, list(mirrored))

    return b.generate(x.shape, x.element, read) if dims else x


def _group(count: int, start: int, length: int) -> list[list[int]]:
    """Each of `count` dimensions alone, but for `length` together from `start`."""
    alone = [[dim] for dim in range(count)]
    return [*alone[:start], list(range(start, start + length)), *alone[start + length :]]


def _collapse(b: Builder, x: Tensor, groups: list[list[int]]) -> Tensor:
    if len(groups) == len(x.shape):
        return x
    shape = [b.product(x.shape[dim] for dim in group) for group in groups]
    return b.tensor(f"tensor.collapse_shape {x.name} {groups} : {x.type} into", x, shape=shape)


def _expand(b: Builder, x: Tensor, groups: list[list[int]], shape: Sequence[Index]) -> Tensor:
    if len(groups) == len(shape):
        return x
    text = f"tensor.expand_shape {x.name} {groups} output_shape [{join(shape)}] : {x.type} into"
    return b.tensor(text, x, shape=shape)


def regroup(b: Builder, x: Tensor, start: int, count: int, sizes: Sequence[Index]) -> Tensor:
    """Reshapes `count` dimensions from `start` to `sizes`. Either may be none, for a size of 1."""
    rank = len(x.shape)
    if not count and not sizes:
        return x
    if 0 in x.shape:
        return b.empty([*x.shape[:start], *sizes, *x.shape[start + count :]], x.element)
    if not count or not sizes:
        if rank == count:
            return _expand(b, x, [], sizes) if sizes else _collapse(b, x, [])
        if start:
            return regroup(b, x, start - 1, count + 1, [x.shape[start - 1], *sizes])
        return regroup(b, x, 0, count + 1, [*sizes, x.shape[count]])
    flat = _collapse(b, x, _group(rank, start, count))
    if len(sizes) == 1:
        return flat
    shape = [*x.shape[:start], *sizes, *x.shape[start + count :]]
    return _expand(b, flat, _group(len(shape), start, len(sizes)), shape)


def _match_ends(old: Sequence[Index], new: Sequence[Index]) -> tuple[int, int] | None:
    """The fewest last dimensions of each that have the same, constant, number of elements."""
    counts, products = [0, 0], [1, 1]
    while 0 in counts or products[0] != products[1]:
        side = counts.index(0) if 0 in counts else int(products[1] < products[0])
        shape = (old, new)[side]
        counts[side] += 1
        if counts[side] > len(shape) or isinstance(size := shape[-counts[side]], str):
            return None
        products[side] *= size
    return counts[0], counts[1]


def reshape(b: Builder, x: Tensor, shape: Sequence[Index]) -> Tensor:
    """Merges as few dimensions as it can."""
    if 0 in (*x.shape, *shape):
        return b.empty(shape, x.element)
    start, old, new = 0, list(x.shape), list(shape)
    while counts := _match_ends(old, new):
        x = regroup(b, x, len(old) - counts[0], counts[0], new[-counts[1] :])
        del old[-counts[0] :], new[-counts[1] :]
    while counts := _match_ends(old[::-1], new[::-1]):
        x = regroup(b, x, start, counts[0], new[: counts[1]])
        start += counts[1]
        del old[: counts[0]], new[: counts[1]]
    return regroup(b, x, start, len(old), new)


def slice_(
    b: Builder,
    x: Tensor,
    offsets: Sequence[Index],
    shape: Sequence[Index],
    strides: Sequence[Index] = (),
) -> Tensor:
    if 0 in shape:
        return b.empty(shape, x.element)
    place = f"[{join(offsets)}] [{join(shape)}] [{join(strides or [1] * len(shape))}]"
    return b.tensor(f"tensor.extract_slice {x.name}{place} : {x.type} to", x, shape=shape)


def insert(
    b: Builder, part: Tensor, x: Tensor, offsets: Sequence[Index], strides: Sequence[Index] = ()
) -> Tensor:
    if 0 in part.shape:
        return x
    place = f"[{join(offsets)}] [{join(part.shape)}] [{join(strides or [1] * len(offsets))}]"
    return b.tensor(f"tensor.insert_slice {part.name} into {x.name}{place} : {part.type} into", x)


def pad(
    b: Builder,
    x: Tensor,
    scalar: str,
    low: Sequence[Index],
    high: Sequence[Index],
    strides: Sequence[Index] = (),
) -> Tensor:
    """First spaces the elements out by `strides`."""
    if any(stride != 1 for stride in strides):
        shape = [
            size if stride == 1 or size == 0 else b.add(b.multiply(b.add(size, -1), stride), 1)
            for size, stride in zip(x.shape, strides, strict=True)
        ]
        x = insert(b, x, b.fill(shape, x.element, scalar), [0] * len(shape), strides)
    if all(amount == 0 for amount in [*low, *high]):
        return x
    shape = list(map(b.add, x.shape, map(b.add, low, high)))
    # A negative amount may cut off all of the elements, and some of the other side's padding.
    sides = zip([*x.shape] * 2, [*low, *high], strict=True)
    is_cut_off = any(isinstance(s, int) and isinstance(n, int) and s + n <= 0 for s, n in sides)
    if is_cut_off or 0 in (*x.shape, *shape):
        return b.fill(shape, x.element, scalar)
    region = b.region(
        ["index"] * len(shape), lambda *_: b.write(f"tensor.yield {scalar} : {x.element}")
    )
    text = f"tensor.pad {x.name} low[{join(low)}] high[{join(high)}] {region} : {x.type} to"
    return b.tensor(text, x, shape=shape)
