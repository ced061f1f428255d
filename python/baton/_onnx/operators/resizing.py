"""Resampling: to another size, one dimension after another, or at the points of a grid."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sympy

from ..builder import Builder
from ..elements import F32, I64, Unsupported, is_float, widen
from ..scalars import Scalar
from ..sizes import Size, is_symbolic, tidy
from ..tensors import NeedsValue, Value, read_numbers
from .layout import read_shape, select, unsqueeze
from .table import choose, lowers, replace, require_equal, wrap


@dataclass
class _Axis:
    old: Size
    new: Size
    scale: Scalar
    #: The size before it was rounded.
    exact: Scalar
    start: float
    end: float


def _crop(x: Scalar, a: _Axis) -> Scalar:
    last = x.like(a.old - 1)
    inside = last * a.start + x * (a.end - a.start) * last / (a.new - 1)
    return (x.like(a.new) > 1).where(inside, last * (0.5 * (a.start + a.end)))


def _centre(x: Scalar, a: _Axis) -> Scalar:
    return (x + 0.5) / a.scale - 0.5


#: From a position in the result to one in the input.
_COORDINATES: dict[str, Callable[[Scalar, _Axis], Scalar]] = {
    "half_pixel": _centre,
    "half_pixel_symmetric": lambda x, a: _centre(x, a) + (1 - x.like(a.new) / a.exact) * a.old / 2,
    "pytorch_half_pixel": lambda x, a: (x.like(a.new) > 1).where(_centre(x, a), 0),
    "align_corners": lambda x, a: x * (a.old - 1) / x.like(a.new - 1).maximum(1),
    "asymmetric": lambda x, a: x / a.scale,
    "tf_half_pixel_for_nn": lambda x, a: (x + 0.5) / a.scale,
    "tf_crop_and_resize": _crop,
}
_ROUNDINGS: dict[str, Callable[[Scalar], Scalar]] = {
    "round_prefer_floor": lambda x: (x - 0.5).math("ceil"),
    "round_prefer_ceil": lambda x: (x + 0.5).math("floor"),
    "floor": lambda x: x.math("floor"),
    "ceil": lambda x: x.math("ceil"),
}


def _weigh(gap: Scalar, radius: int, a: float) -> Scalar:
    """The linear filter, or with a radius of 2 the cubic one."""
    gap = abs(gap)
    if radius == 1:
        return (1 - gap).maximum(0)
    near, far = (gap * (a + 2) - (a + 3)) * gap * gap + 1, (((gap - 5) * gap + 8) * gap - 4) * a
    return (gap <= 1).where(near, (gap < 2).where(far, 0))


def _find_sizes(
    b: Builder, old: list[Size], scales: Any, sizes: Value | None, policy: str
) -> list[tuple[Size, Scalar, Scalar]]:
    """For each axis the new size, the scale, and the size before it was rounded."""
    if sizes and 0 not in sizes.shape:
        pick = choose(
            "keep_aspect_ratio_policy",
            policy,
            {"stretch": None, "not_larger": min, "not_smaller": max},
        )
        if not pick:
            pairs = zip(read_shape(b, sizes), old, strict=True)
            return [(n, b.scalar(n, F32) / size, b.scalar(n, F32)) for n, size in pairs]
        if any(map(is_symbolic, old)):
            raise NeedsValue(sizes)
        ratio = pick(new / size for new, size in zip(read_numbers(sizes), old, strict=True))
        return [(int(ratio * n + 0.5), b.scalar(ratio, F32), b.scalar(ratio * n, F32)) for n in old]
    found = []
    for size, scale in zip(old, read_numbers(scales), strict=True):
        if not 0 < scale < math.inf:
            raise Unsupported(f"has a scale of {scale}; make it a positive number")
        exact = b.scalar(size, F32) * scale
        if exact.known is None:
            raise NeedsValue(scales)
        found.append((tidy(sympy.floor(exact.known)), b.scalar(scale, F32), exact))
    return found


@lowers("Resize Upsample")
def _resize(
    b: Builder,
    x: Value,
    roi: Value | None = None,
    scales: Any = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    is_old = b.opset < 11
    if is_old:
        scales, coordinate_transformation_mode = roi or b.literal(scales, F32), "asymmetric"
    locate = choose("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    radius = choose("mode", mode, {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2})
    if radius and not is_float(x.dtype):
        raise Unsupported("interpolates integers; cast them to floats")
    dims = [wrap(axis, x.rank) for axis in axes or range(x.rank)]
    crops = locate is _crop
    box = read_numbers(roi) if roi and crops else [0] * len(dims) + [1] * len(dims)
    found = _find_sizes(b, [x.shape[dim] for dim in dims], scales, sizes, keep_aspect_ratio_policy)
    if is_old and tuple(new for new, _, _ in found) == x.shape:
        return x
    dtype, resized = x.dtype, {}

    def resample(x: Value, dim: int, axis: _Axis) -> Value:
        def read(at: Any, place: Scalar) -> Scalar:
            place = place.to(I64).maximum(0).minimum(axis.old - 1)
            return b.read(x, [place if d == dim else at(d) for d in range(x.rank)])

        def compute(at: Any) -> Scalar:
            centre = locate(at(dim).to(F32), axis)
            if not radius and is_old:
                return read(at, (axis.scale < 1).where(centre.math("ceil"), centre.math("floor")))
            if not radius:
                return read(at, choose("nearest_mode", nearest_mode, _ROUNDINGS)(centre))
            total = weights = b.scalar(0, widen(dtype))
            for tap in range(1 - reach, reach + 1):
                place = centre.math("floor") + tap
                weight = _weigh((place - centre) * narrowing, radius, cubic_coeff_a)
                if exclude_outside:
                    weight = ((place >= 0) & (place < axis.old)).where(weight, 0)
                total, weights = total + total.like(read(at, place)) * weight, weights + weight
            return total / weights if exclude_outside or antialias else total

        if antialias and not isinstance(axis.scale.known, float):
            raise NeedsValue(sizes or scales)
        narrowing = min(axis.scale.known, 1) if antialias else 1
        reach = math.ceil(radius / narrowing)
        return b.generate(widen(dtype), replace(x.shape, dim, axis.new), compute)

    for index, (dim, (new, scale, exact)) in enumerate(zip(dims, found, strict=True)):
        axis = _Axis(x.shape[dim], new, scale, exact, box[index], box[index + len(dims)])
        if scale.known != 1 or (axis.start, axis.end) != (0, 1):
            x, resized[dim] = resample(x, dim, axis), axis

    def extrapolate(at: Any, element: Scalar) -> Scalar:
        for dim, axis in resized.items():
            centre = _crop(at(dim).to(F32), axis)
            element = ((centre < 0) | (centre > axis.old - 1)).where(extrapolation_value, element)
        return element

    return b.generate(dtype, x.shape, extrapolate, x) if crops else b.convert(x, dtype)


def _mirror(x: Scalar, low: Scalar, high: Scalar) -> Scalar:
    span = high - low
    rest = abs(x - low).fmod(span * 2)
    return span.eq(0).where(low, low + rest.minimum(span * 2 - rest))


@lowers("GridSample")
def _sample(
    b: Builder,
    x: Value,
    grid: Value,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Value:
    radius = choose(
        "mode", mode, {"nearest": 0, "linear": 1, "bilinear": 1, "cubic": 2, "bicubic": 2}
    )
    choose("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    space, dtype = x.shape[2:], widen(grid.dtype)
    require_equal(b, [grid.shape[0], grid.shape[-1]], [x.shape[0], len(space)])
    if radius and not is_float(x.dtype):
        raise Unsupported("interpolates integers; cast them to floats")

    def list_taps(point: Scalar, size: Size) -> list[tuple[Scalar, Scalar]]:
        margin, last = point.like(0 if align_corners else 0.5), point.like(size - 1)
        centre = (point + 1) / 2 * (last + margin * 2) - margin
        if radius:
            places = [centre.math("floor") + tap for tap in range(1 - radius, radius + 1)]
        else:
            places = [centre.math("roundeven")]
        taps = []
        for place in places:
            weight = _weigh(place - centre, radius, -0.75) if radius else point.like(1)
            if padding_mode == "zeros":
                weight = ((place >= 0) & (place <= last)).where(weight, 0)
            elif padding_mode == "reflection":
                place = _mirror(place, -margin, last + margin)
            taps.append(
                (place.maximum(0).minimum(last).to(I64).maximum(0).minimum(size - 1), weight)
            )
        return taps

    def compute(at: Any, *points: Scalar) -> Scalar:
        total = b.scalar(0, widen(x.dtype))
        for taps in itertools.product(*map(list_taps, (p.to(dtype) for p in points), space)):
            weight: Any = math.prod(weight for _, weight in taps)
            element = total.like(b.read(x, [at(0), at(1), *(place for place, _ in taps)]))
            total += weight.eq(0).where(0, element * weight)
        return total

    points = [unsqueeze(b, select(b, grid, grid.rank - 1, i), [1]) for i in range(len(space))]
    return b.generate(x.dtype, (*x.shape[:2], *grid.shape[1:-1]), compute, *reversed(points))
