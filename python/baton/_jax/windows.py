"""Lowers convolutions, pooling and running totals, which all slide a window."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from . import layout
from .builder import Builder, Index, Tensor
from .geometry import Window, read_convolution, read_pooling
from .ops import Op, Value, find_number, get_element, is_float, read_int, read_ints, refuse
from .scalars import convert_float, find_body, find_only_op, outline, outline_all, outline_total
from .sizes import ONE, ZERO


def _pad(b: Builder, x: Tensor, scalar: str, windows: Sequence[Window]) -> Tensor:
    low, high = [b.size(w.low) for w in windows], [b.size(w.high) for w in windows]
    return layout.pad(b, x, scalar, low, high, [b.size(w.spacing) for w in windows])


def _count_places(b: Builder, padded: Index, size: Index, window: Window) -> Index:
    if window.stride.terms or window.dilation.terms:
        raise refuse(b.op, "its stride or its dilation is symbolic", "make that a number")
    stride = window.stride.constant
    reach = b.add(b.multiply(b.add(size, -1), window.dilation.constant), 1)
    room = b.add(padded, b.subtract(stride, reach))
    if isinstance(room, int):
        return max(room // stride, 0)
    room = room if reach == 1 else b.arith("maxsi", room, 0)
    return room if stride == 1 else b.arith("divsi", room, stride)


def _slide(loop: int, inner: int, window: Window) -> str:
    return f"d{loop} * {window.stride.constant} + d{inner} * {window.dilation.constant}"


def _is_neutral(init: Value, region: Any) -> bool:
    number, kind, element = find_number(init), find_only_op(region), get_element(init)
    if kind in ("add", "multiply"):
        return number == int(kind == "multiply")
    if is_float(element):
        return number == (math.inf if kind == "minimum" else -math.inf)
    if number is None or kind not in ("minimum", "maximum"):
        return False
    count = 2**init.type.element_type.width
    least = 0 if element.startswith("u") or count == 2 else -count // 2
    return bool(number == (least if kind == "maximum" else least + count - 1))


def _find_scan(b: Builder, x: Value, windows: Sequence[Window]) -> int | None:
    """The dimension along which each window holds all that is before, or all that is after."""
    moving = [dim for dim, window in enumerate(windows) if window != Window()]
    if len(moving) != 1:
        return None
    window = windows[moving[0]]
    is_plain = window.stride == window.spacing == window.dilation == ONE
    is_one_sided = ZERO in (window.low, window.high)
    is_whole = b.may_span(window.size, x, moving[0])
    keeps_size = window.size - window.low - window.high == ONE
    return moving[0] if is_plain and is_one_sided and is_whole and keeps_size else None


def _scan(b: Builder, x: Tensor, dim: int, window: Window, region: Any) -> Tensor:
    b.require_equal(b.size(window.size), x.shape[dim], "a symbolic window must span its dimension")
    combine, element = outline_total(b, region, x.element)
    flipped = [dim] if window.low == ZERO else []
    wide = layout.reverse(b, convert_float(b, x, element), flipped)
    operands = [wide], [b.empty(x.shape, element)]
    (totals,) = b.extension("scan", dim, operands, [element] * 2, combine)
    return convert_float(b, layout.reverse(b, totals, flipped), x.element)


def _pool(b: Builder, op: Op, windows: Sequence[Window], region: Any) -> list[Tensor]:
    count, sizes = len(op.results), [b.size(window.size) for window in windows]
    inits = [b.extract(b.take(init)) for init in op.operands[count : 2 * count]]
    xs = [_pad(b, b.take(x), init, windows) for x, init in zip(op.operands, inits, strict=False)]
    dims = xs[0].dims
    shape = [_count_places(b, xs[0].shape[dim], sizes[dim], windows[dim]) for dim in dims]
    starts = [b.fill(shape, x.element, init) for x, init in zip(xs, inits, strict=True)]
    if 0 in (*shape, *sizes):
        return starts
    moving = [dim for dim in dims if sizes[dim] != 1 or windows[dim].stride != ONE]
    loops = {dim: len(shape) + index for index, dim in enumerate(moving)}
    reads = [_slide(dim, loops[dim], windows[dim]) if dim in loops else dim for dim in dims]
    extent = b.empty([sizes[dim] for dim in moving], xs[0].element)
    combine = outline_all(b, region)
    return b.generics(
        [*((x, reads) for x in xs), (extent, list(loops.values()))],
        starts,
        lambda *names: combine(*names[-count:], *names[:count]),
        len(moving),
    )


def reduce_window(b: Builder, op: Op) -> list[Value]:
    x, region, windows = op.operands[0], find_body(b, op), read_pooling(op)
    dim = _find_scan(b, x, windows)
    if dim is not None and len(op.results) == 1 and _is_neutral(op.operands[1], region):
        return b.finish(_scan(b, b.take(x), dim, windows[dim], region))
    return b.finish(*_pool(b, op, windows, region))


def _fold(
    b: Builder,
    start: Tensor,
    counts: dict[int, int],
    body: Callable[[list[str], dict[int, str], str], str],
) -> Tensor:
    """`body` gets an element's place, a step below each of `counts`, and the element so far."""
    rank = len(start.shape)
    extent = b.empty(list(counts.values()), start.element)

    def step(_: str, total: str) -> str:
        loops = [b.emit(f"linalg.index {loop} : index") for loop in range(rank + len(counts))]
        return body(loops[:rank], dict(zip(counts, loops[rank:], strict=True)), total)

    return b.generic([(extent, range(rank, rank + len(counts)))], start, step, len(counts))


def select_and_scatter(b: Builder, op: Op) -> list[Value]:
    """The gradient of max pooling. Upstream lacks overlaps, and picks the last of equals."""
    x, source, init = map(b.take, op.operands)
    sizes = read_ints(op, "window_dimensions", [1] * len(x.shape))
    strides = read_ints(op, "window_strides", [1] * len(x.shape))
    padding = read_ints(op, "padding", [0, 0] * len(x.shape))
    low, high = padding[::2], padding[1::2]
    moving = [d for d in x.dims if (sizes[d], strides[d], low[d], high[d]) != (1, 1, 0, 0)]
    keeps, combine = (outline(b, region) for region in op.regions)
    result = b.fill(x.shape, x.element, b.extract(init))
    if 0 in (*x.shape, *source.shape):
        return b.finish(result)

    def pick(test: str, yes: str, no: str, element: str) -> str:
        return b.emit(f"arith.select {test}, {yes}, {no} : {element}")

    def flatten(at: Sequence[Index]) -> str:
        flat: Index = 0
        for dim in moving:
            flat = b.add(b.multiply(flat, x.shape[dim]), at[dim])
        return b.emit(f"arith.index_cast {b.index(flat)} : index to i64")

    def choose(place: list[str], taps: dict[int, str], chosen: str) -> str:
        """Keeps the flattened place of the best so far, or -1. Padding takes no part."""
        new: list[Index] = [*place]
        old: list[Index] = [*place]
        rest = b.emit(f"arith.index_cast {chosen} : i64 to index")
        is_first, rest = b.arith("cmpi slt,", rest, 0), b.arith("maxsi", rest, 0)
        steps = []
        for dim in reversed(moving):
            at = b.add(b.multiply(place[dim], strides[dim]), b.add(taps[dim], -low[dim]))
            new[dim] = b.clamp(at, b.add(x.shape[dim], -1))
            steps.append(b.arith("cmpi eq,", at, new[dim]))
            old[dim], rest = (b.arith(kind, rest, x.shape[dim]) for kind in ("remsi", "divsi"))
        best = pick(keeps(b.extract(x, old), b.extract(x, new)), chosen, flatten(new), "i64")
        best = pick(is_first, flatten(new), best, "i64")
        for is_inside in steps:
            best = pick(is_inside, best, chosen, "i64")
        return best

    nowhere = b.fill(source.shape, "i64", b.emit("arith.constant -1 : i64"))
    places = _fold(b, nowhere, {dim: sizes[dim] for dim in moving}, choose)
    # How many windows may hold one element.
    overlaps = {dim: -(-sizes[dim] // strides[dim]) for dim in moving}

    def collect(place: list[str], steps: dict[int, str], total: str) -> str:
        window: list[Index] = [*place]
        tests = []
        for dim in moving:
            last = b.arith("divsi", b.add(place[dim], low[dim]), strides[dim])
            at = b.add(last, b.add(steps[dim], 1 - overlaps[dim]))
            window[dim] = b.clamp(at, b.add(source.shape[dim], -1))
            tests.append(b.arith("cmpi eq,", at, window[dim]))
        is_chosen = b.emit(f"arith.cmpi eq, {b.extract(places, window)}, {flatten(place)} : i64")
        for test in tests:
            is_chosen = b.emit(f"arith.andi {is_chosen}, {test} : i1")
        return pick(is_chosen, combine(total, b.extract(source, window)), total, x.element)

    return b.finish(_fold(b, result, overlaps, collect))


def reduce(b: Builder, op: Op) -> list[Value] | None:
    """Upstream declines a tensor without elements, and a reduction over no dimension."""
    x, dims = b.take(op.operands[0]), read_ints(op, "dimensions")
    if not dims:
        return b.finish(*_pool(b, op, [Window()] * len(x.shape), op.regions[0]))
    if 0 not in x.shape:
        return None
    shape = [x.shape[dim] for dim in x.dims if dim not in dims]
    inits = map(b.take, op.operands[len(op.results) :])
    return b.finish(*(b.fill(shape, init.element, b.extract(init)) for init in inits))


def _multiply_add(b: Builder, left: str, right: str, total: str, element: str) -> str:
    names = ("arith.mulf", "arith.addf") if is_float(element) else ("arith.muli", "arith.addi")
    names = {"com": ("complex.mul", "complex.add")}.get(element[:3], names)
    names = ("arith.andi", "arith.ori") if element == "i1" else names
    product = b.emit(f"{names[0]} {left}, {right} : {element}")
    return b.emit(f"{names[1]} {total}, {product} : {element}")


def _convert_like_result(op: Op, value: Value) -> Value:
    type = ir.RankedTensorType.get(value.type.shape, op.result.type.element_type)
    return value if value.type == type else stablehlo.convert(type, value)


def convolution(b: Builder, op: Op) -> list[Value]:
    dims = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
    x, kernel = (b.take(_convert_like_result(op, value)) for value in op.operands[:2])
    spatial, count = dims.input_spatial_dimensions, len(x.shape) - 2
    by_dim = dict(zip(spatial, read_convolution(op), strict=True))
    x = _pad(b, x, b.zero(x.element), [by_dim.get(dim, Window()) for dim in x.dims])
    flips = zip(dims.kernel_spatial_dimensions, read_ints(op, "window_reversal"), strict=False)
    kernel = layout.reverse(b, kernel, [dim for dim, is_flipped in flips if is_flipped])

    # With groups, the output's features have two loops: the group, and the feature within it.
    batch_groups = read_int(op, "batch_group_count")
    groups = batch_groups * read_int(op, "feature_group_count")
    group = dims.output_feature_dimension
    loops = [dim + (groups > 1 and dim >= group) for dim in x.dims]
    depth = len(x.shape) + (groups > 1)
    reads: list[Index] = [depth] * len(x.shape)
    taps: list[Index] = [depth] * len(x.shape)
    shape: list[Index] = [groups] * depth
    reads[dims.input_batch_dimension] = loops[dims.output_batch_dimension]
    taps[dims.kernel_output_feature_dimension] = loops[group]
    places = zip(
        spatial, dims.kernel_spatial_dimensions, dims.output_spatial_dimensions, strict=True
    )
    for inner, (source, tap, target) in enumerate(places, depth + 1):
        reads[source], taps[tap] = _slide(loops[target], inner, by_dim[source]), inner
        shape[loops[target]] = _count_places(b, x.shape[source], kernel.shape[tap], by_dim[source])

    def split(tensor: Tensor, indices: list[Index], dim: int) -> Tensor:
        size = tensor.shape[dim]
        part = size // groups if isinstance(size, int) else b.arith("divsi", size, groups)
        indices.insert(dim, group)
        return layout.regroup(b, tensor, dim, 1, [groups, part])

    if groups > 1:
        shared = dims.input_batch_dimension if batch_groups > 1 else dims.input_feature_dimension
        x = split(x, reads, shared)
        kernel = split(kernel, taps, dims.kernel_output_feature_dimension)
    batch = loops[dims.output_batch_dimension]
    shape[batch] = x.shape[reads.index(batch)]
    shape[loops[group]] = kernel.shape[taps.index(loops[group])]
    result = b.fill(shape, x.element, b.zero(x.element))
    if 0 not in (*shape, *kernel.shape):
        result = b.generic(
            [(x, reads), (kernel, taps)],
            result,
            lambda left, right, total: _multiply_add(b, left, right, total, x.element),
            count + 1,
        )
    if groups > 1:
        result = layout.regroup(b, result, group, 2, [b.multiply(groups, shape[group + 1])])
    return b.finish(result)


def product(_: Builder, op: Op) -> None:
    """Upstream would widen integers as if all had signs, and declines a named algorithm."""
    if "algorithm" in op.attributes:
        del op.attributes["algorithm"]
    for index, value in enumerate(op.operands):
        if not is_float(get_element(value)) or not is_float(get_element(op.result)):
            op.operands[index] = _convert_like_result(op, value)
