"""Lowers gather and scatter, leaving plain each dimension that they only pass through."""

from collections.abc import Sequence
from dataclasses import dataclass

from jax.extend.mlir.dialects import stablehlo

from . import layout
from .builder import Builder, Index, Tensor, drop_sign
from .counters import find_counter
from .ops import Op, Value, get_element, read_ints, refuse
from .scalars import convert_float, outline_total
from .sizes import evaluate, get_size


@dataclass
class Access:
    """How windows of an operand line up with a gather's result, or with a scatter's updates.

    The dictionaries are keyed by the operand's dimensions.
    """

    indices: Tensor
    #: The dimension of the indices that holds the parts of one index. It may be past the last.
    vector_dim: int
    #: Which part of an index is the start along each.
    parts: dict[int, int]
    #: The dimension of the windows that runs along each.
    windows: dict[int, int]
    #: The dimension of the windows whose position is the start along each.
    rows: dict[int, int]
    #: The dimensions of the windows that pick an index.
    picks: list[int]

    def read_start(self, b: Builder, dim: int, place: Sequence[Index]) -> Index:
        if dim not in self.parts:
            return 0
        where = [place[pick] for pick in self.picks]
        if self.vector_dim in self.indices.dims:
            where.insert(self.vector_dim, self.parts[dim])
        return b.extract_index(self.indices, where)


def _describe(
    b: Builder,
    op: Op,
    vector_dim: int,
    starts: list[int],
    window_dims: list[int],
    dropped: list[int],
    batching: dict[int, int],
) -> Access:
    x, indices = map(b.take, op.operands[:2])
    sources = [dim for dim in indices.dims if dim != vector_dim]
    picks = [dim for dim in range(len(sources) + len(window_dims)) if dim not in window_dims]
    kept = [dim for dim in x.dims if dim not in dropped and dim not in batching]
    parts = {dim: part for part, dim in enumerate(starts)}
    for dim in set(dropped) & set(parts):
        # In x[arange(n), i] each row keeps to itself.
        along = find_counter(op.operands[1], vector_dim, parts[dim])
        if along not in sources or along in batching.values():
            continue
        if b.may_span(get_size(op.operands[1], along), op.operands[0], dim):
            message = "a symbolic arange that is an index must span its dimension"
            b.require_equal(indices.shape[along], x.shape[dim], message)
            batching[dim] = along
            del parts[dim]
    rows = {dim: picks[sources.index(along)] for dim, along in batching.items()}
    return Access(
        indices, vector_dim, parts, dict(zip(kept, window_dims, strict=True)), rows, picks
    )


def gather(b: Builder, op: Op) -> list[Value]:
    dims = stablehlo.GatherDimensionNumbers(op.attributes["dimension_numbers"])
    batching = zip(dims.operand_batching_dims, dims.start_indices_batching_dims, strict=True)
    access = _describe(
        b,
        op,
        dims.index_vector_dim,
        dims.start_index_map,
        dims.offset_dims,
        dims.collapsed_slice_dims,
        dict(batching),
    )
    x = b.take(op.operands[0])
    sizes: Sequence[Index] = read_ints(op, "slice_sizes")
    if op.operands[2:]:
        sizes = list(map(b.size, evaluate(op.operands[2])))
    counts = [size for dim, size in enumerate(access.indices.shape) if dim != access.vector_dim]
    shape = dict(zip(access.picks, counts, strict=True))
    shape |= {along: sizes[dim] for dim, along in access.windows.items()}

    def locate(dim: int, place: list[str]) -> Index:
        if dim in access.rows:
            return place[access.rows[dim]]
        start = access.read_start(b, dim, place)
        start = b.clamp(start, b.subtract(x.shape[dim], sizes[dim]))
        return b.add(start, place[access.windows[dim]]) if dim in access.windows else start

    return b.finish(
        b.generate(
            [shape[dim] for dim in sorted(shape)],
            drop_sign(get_element(op.result)),
            lambda place: b.extract(x, [locate(dim, place) for dim in x.dims]),
        )
    )


def _find_targets(
    b: Builder, access: Access, x: Tensor, updates: Tensor, indexed: list[int], loops: list[int]
) -> Tensor:
    """For each place along the updates' `loops`, the place in the `indexed` dimensions, flattened.

    A window that is not all inside is dropped, by sending it to one place past the last.
    """
    count = b.product(x.shape[dim] for dim in indexed)

    def locate(positions: list[str]) -> str:
        at = dict(zip(loops, positions, strict=True))
        place: list[Index] = [at.get(dim, 0) for dim in updates.dims]
        target: Index = 0
        is_inside = b.emit("arith.constant true")
        for dim in indexed:
            start, along = access.read_start(b, dim, place), access.windows.get(dim)
            last = b.subtract(x.shape[dim], 1 if along is None else updates.shape[along])
            for test, bound in (("cmpi sge,", 0), ("cmpi sle,", last)):
                is_inside = b.emit(f"arith.andi {is_inside}, {b.arith(test, start, bound)} : i1")
            position = start if along is None else b.add(start, place[along])
            target = b.add(b.multiply(target, x.shape[dim]), position)
        chosen = b.emit(f"arith.select {is_inside}, {b.index(target)}, {b.index(count)} : index")
        return b.emit(f"arith.index_cast {chosen} : index to i64")

    return b.generate([updates.shape[dim] for dim in loops], "i64", locate)


def scatter(b: Builder, op: Op) -> list[Value]:
    """Baton scatters along one dimension, so those that are indexed are merged into one."""
    if len(op.results) > 1:
        raise refuse(op, "it updates several tensors at once", "scatter each by itself")
    if get_element(op.result).startswith("complex"):
        raise refuse(op, "it updates complex numbers", "scatter each of their two parts")
    dims = stablehlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
    batching = zip(dims.input_batching_dims, dims.scatter_indices_batching_dims, strict=True)
    access = _describe(
        b,
        op,
        dims.index_vector_dim,
        dims.scattered_dims_to_operand_dims,
        dims.update_window_dims,
        dims.inserted_window_dims,
        dict(batching),
    )
    x, updates = b.take(op.operands[0]), b.take(op.operands[2])
    whole = {
        dim: along
        for dim, along in access.windows.items()
        if dim not in access.parts
        and b.may_span(get_size(op.operands[2], along), op.operands[0], dim)
    }
    indexed = [dim for dim in x.dims if dim not in access.rows and dim not in whole]
    listed = [dim for dim in updates.dims if dim not in (*access.rows.values(), *whole.values())]
    loops, merged = [*access.rows.values(), *listed], len(access.rows)
    order = [*access.rows, *indexed, *whole]

    def flatten(tensor: Tensor, count: int) -> Tensor:
        size = b.product(tensor.shape[merged : merged + count])
        return layout.regroup(b, tensor, merged, count, [size])

    targets = flatten(_find_targets(b, access, x, updates, indexed, loops), len(listed))
    targets = layout.regroup(b, targets, merged + 1, 0, [1] * len(whole))
    combine, element = outline_total(b, op.regions[0], x.element)
    updates = flatten(layout.transpose(b, updates, [*loops, *whole.values()]), len(listed))
    flat = convert_float(b, flatten(layout.transpose(b, x, order), len(indexed)), element)
    zeros = [0] * len(flat.shape)
    padded = layout.pad(b, flat, b.zero(element), zeros, [int(d == merged) for d in flat.dims])
    (result,) = b.extension(
        "scatter",
        merged,
        ([convert_float(b, updates, element), targets], [padded]),
        [element] * 2,
        lambda update, total: combine(total, update),
    )
    result = convert_float(b, layout.slice_(b, result, zeros, flat.shape), x.element)
    result = layout.regroup(b, result, merged, 1, [x.shape[dim] for dim in indexed])
    return b.finish(layout.transpose(b, result, [order.index(dim) for dim in x.dims]))
