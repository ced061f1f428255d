"""Finds the indices that only count along a dimension, as `jnp.arange` makes them."""

import numpy as np

from .ops import Value, find_maker, find_number, get_element, get_shape, read_int, read_ints
from .sizes import evaluate


def _find_in_table(table: np.ndarray) -> int | None:
    for dim, size in enumerate(table.shape):
        if size > 1 and (np.moveaxis(table, dim, -1) == np.arange(size)).all():
            return dim
    return None


def _find_dim(value: Value) -> int | None:
    kind, op = find_maker(value)
    if get_element(value) not in ("i32", "i64", "ui32", "ui64"):
        return None
    if kind == "constant":
        return _find_in_table(np.array(op.attributes["value"]))
    if kind == "iota":
        return read_int(op, "iota_dimension")
    if kind == "dynamic_iota":
        dim = read_int(op, "iota_dimension")
        size = evaluate(op.operands[0])[dim]
        # An arange of b - 1, or of b // 2, is meant not to span b.
        is_plain = not size.constant and all(a[0] in ("dim", "multiply") for a, _ in size.terms)
        return dim if is_plain or not size.terms else None
    if kind == "convert":
        return _find_dim(op.operands[0])
    if kind in ("add", "multiply"):
        others = [each for each in op.operands if find_number(each) != int(kind == "multiply")]
        return _find_dim(others[0]) if len(others) == 1 else None
    if kind == "select" and find_number(op.operands[0]) == 0:
        return _find_dim(op.operands[2])
    if kind == "select":
        # JAX wraps negative indices around, and a counter has none.
        test, compare = find_maker(op.operands[0])
        is_less = test == "compare" and " LT>" in str(compare.attributes["comparison_direction"])
        if is_less and find_number(compare.operands[1]) == 0:
            return _find_dim(op.operands[2]) if compare.operands[0] == op.operands[2] else None
    if not kind.endswith(("broadcast_in_dim", "reshape")):
        return None
    old, new, inner = get_shape(op.operands[0]), get_shape(value), _find_dim(op.operands[0])
    if inner is None or old[inner] == 1:
        return None
    if kind.endswith("broadcast_in_dim"):
        return read_ints(op, "broadcast_dimensions")[inner]
    before, after = ([dim for dim, size in enumerate(shape) if size != 1] for shape in (old, new))
    is_same = [old[dim] for dim in before] == [new[dim] for dim in after] and old.count(None) < 2
    return after[before.index(inner)] if is_same else None


def find_counter(indices: Value, vector_dim: int, part: int) -> int | None:
    """The dimension of `indices` along which that part of each index is its position."""
    shape, (kind, op) = get_shape(indices), find_maker(indices)
    if vector_dim == len(shape) or shape[vector_dim] == 1:
        return _find_dim(indices)
    if kind == "constant":
        table = np.array(op.attributes["value"])
        return _find_in_table(np.take(table, [part], vector_dim))
    if kind == "convert" and get_element(indices) in ("i32", "i64"):
        return find_counter(op.operands[0], vector_dim, part)
    if kind == "concatenate" and read_int(op, "dimension") == vector_dim:
        for piece in op.operands:
            if part < piece.type.shape[vector_dim]:
                return find_counter(piece, vector_dim, part)
            part -= piece.type.shape[vector_dim]
    return None
