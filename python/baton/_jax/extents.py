"""Tells symbolic sizes apart, which types show only as `?`.

It gives the inputs' sizes sample values, and follows them through the ops. Two sizes that then
differ are not the same expression. Two that agree, or that it cannot follow, may be.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from .geometry import Window, read_convolution, read_pooling
from .ops import Op, Value, find_maker, get_kind, get_shape, list_ops, read_int, read_ints
from .sizes import ONE, Atom, Size, apply, evaluate, get_size

#: Every number up to 16 divides it.
_STEP = 720_720


def _list_product_sizes(op: Op) -> list[Size]:
    dims = stablehlo.DotDimensionNumbers(op.attributes["dot_dimension_numbers"])
    left, right = op.operands
    sizes = [get_size(left, dim) for dim in dims.lhs_batching_dimensions]
    for value, used in (
        (left, dims.lhs_batching_dimensions + dims.lhs_contracting_dimensions),
        (right, dims.rhs_batching_dimensions + dims.rhs_contracting_dimensions),
    ):
        sizes += [get_size(value, dim) for dim in range(value.type.rank) if dim not in used]
    return sizes


def _count_places(size: Size, window: Window) -> Size:
    room = (size - ONE) * window.spacing - (window.size - ONE) * window.dilation
    return apply("divide", room + window.low + window.high, window.stride) + ONE


def _find_padded_size(op: Op, dim: int) -> Size:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    amounts = [evaluate(each)[dim] for each in op.operands[2:]]
    low, high, between = amounts or [Size(read_ints(op, name)[dim]) for name in names]
    return _count_places(
        get_size(op.operands[0], dim), Window(spacing=between + ONE, low=low, high=high)
    )


def _find_convolved_size(op: Op, dim: int) -> Size:
    dims = stablehlo.ConvDimensionNumbers(op.attributes["dimension_numbers"])
    x, kernel = op.operands[:2]
    if dim == dims.output_feature_dimension:
        return get_size(kernel, dims.kernel_output_feature_dimension)
    if dim == dims.output_batch_dimension:
        groups = Size(read_int(op, "batch_group_count"))
        return apply("divide", get_size(x, dims.input_batch_dimension), groups)
    index = dims.output_spatial_dimensions.index(dim)
    taps = get_size(kernel, dims.kernel_spatial_dimensions[index])
    window = replace(read_convolution(op)[index], size=taps)
    return _count_places(get_size(x, dims.input_spatial_dimensions[index]), window)


def _find_gathered_size(op: Op, dim: int) -> Size:
    dims = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    if dim not in dims.offset_dims:
        pick = dim - sum(offset < dim for offset in dims.offset_dims)
        return get_size(op.operands[1], pick + (pick >= dims.index_vector_dim))
    sizes = evaluate(op.operands[2]) if op.operands[2:] else map(Size, read_ints(op, "slice_sizes"))
    dropped = dims.collapsed_slice_dims + dims.operand_batching_dims
    return [s for d, s in enumerate(sizes) if d not in dropped][int(dims.offset_dims.index(dim))]


def _list_equals(value: Value, dim: int) -> list[Size]:
    """Ways to write a size in terms of earlier values."""
    kind, op = find_maker(value)
    if not op:
        owner = value.owner.owner.operation
        index = list(value.owner.arguments).index(value)
        return [get_size(owner.operands[index], dim)] if get_kind(owner) == "while" else []
    if kind in ("while", "sort", "optimization_barrier"):
        return [get_size(op.operands[list(op.results).index(value)], dim)]
    if kind in ("dynamic_broadcast_in_dim", "dynamic_reshape", "dynamic_iota"):
        return [evaluate(op.operands[-1])[dim]]
    if kind == "transpose":
        return [get_size(op.operands[0], read_ints(op, "permutation")[dim])]
    if kind == "dot_general":
        return [_list_product_sizes(op)[dim]]
    if kind == "reduce":
        x, dims = op.operands[0], read_ints(op, "dimensions")
        return [get_size(x, [each for each in range(x.type.rank) if each not in dims][dim])]
    if kind == "concatenate":
        parts = [get_size(each, dim) for each in op.operands]
        return [sum(parts, Size())] if dim == read_int(op, "dimension") else parts
    if kind == "real_dynamic_slice":
        start, limit, stride = (evaluate(each)[dim] for each in op.operands[1:])
        return [apply("divide", limit - start + stride - ONE, stride)]
    if kind in ("pad", "dynamic_pad"):
        return [_find_padded_size(op, dim)]
    if kind in ("reduce_window", "dynamic_reduce_window"):
        return [_count_places(get_size(op.operands[0], dim), read_pooling(op)[dim])]
    if kind in ("convolution", "dynamic_conv"):
        return [_find_convolved_size(op, dim)]
    if kind in ("gather", "dynamic_gather"):
        return [_find_gathered_size(op, dim)]
    if kind == "dynamic_top_k" and dim == value.type.rank - 1:
        return evaluate(op.operands[1])
    if kind in ("case", "if"):
        index = list(op.results).index(value)
        return [get_size(list_ops(region)[-1].operands[index], dim) for region in op.regions]
    # The rest keep each symbolic size in its place, or are refused.
    shaped = (each for each in op.operands if isinstance(each.type, ir.RankedTensorType))
    return [get_size(each, dim) for each in shaped if get_shape(each)[dim : dim + 1] == [None]]


class Extents:
    def __init__(self, main: Any) -> None:
        atoms = (
            ("dim", value, dim)
            for value in main.arguments
            if isinstance(value.type, ir.RankedTensorType)
            for dim, size in enumerate(get_shape(value))
            if size is None
        )
        self._samples: dict[Atom, int | None] = {a: _STEP * n for n, a in enumerate(atoms, 1)}
        # JAX asserts that each size of an input is what its symbols make it.
        for op in list_ops(main.body):
            if get_kind(op) == "shape_assertion":
                kind, test = find_maker(op.operands[0])
                if kind == "compare" and " EQ>" in str(test.attributes["comparison_direction"]):
                    self._equate(*(evaluate(each)[0] for each in test.operands))

    def _equate(self, left: Size, right: Size) -> None:
        if left.terms and left == Size.of(*(atom := left.terms[0][0])) and atom in self._samples:
            self._samples[atom] = self._sample(right, dict(self._samples))

    def _sample_atom(self, atom: Atom, known: dict[Atom, int | None]) -> int | None:
        kind, *parts = atom
        if kind == "dim":
            samples: Iterable[int | None] = (self._sample(s, known) for s in _list_equals(*parts))
            return next((sample for sample in samples if sample is not None), None)
        if kind == "element":
            return None
        numbers = [n for part in parts if (n := self._sample(part, known)) is not None]
        return apply(kind, *map(Size, numbers)).constant if len(numbers) == len(parts) else None

    def _sample(self, size: Size, known: dict[Atom, int | None]) -> int | None:
        total = size.constant
        for atom, count in size.terms:
            if atom not in known:
                known[atom] = self._sample_atom(atom, known)
            if (sample := known[atom]) is None:
                return None
            total += sample * count
        return total

    def may_be_equal(self, left: Size, right: Size) -> bool:
        """Whether they may be the same expression. A number and a symbolic size are not."""
        if not left.terms or not right.terms:
            return left == right
        return not self._sample(left - right, dict(self._samples))
