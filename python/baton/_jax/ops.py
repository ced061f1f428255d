"""Reads StableHLO ops: their types, their attributes and the lines that they came from."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jax.extend.mlir import ir

from .._errors import Error

Op = Any
Value = Any


def walk(op: Op) -> Iterator[Op]:
    """Those inside `op`, each before its own. The caller may erase one that has no regions."""
    for region in op.regions:
        for block in region.blocks:
            for inner in [each.operation for each in block.operations]:
                has_regions = len(inner.regions) > 0
                yield inner
                if has_regions:
                    yield from walk(inner)


def list_ops(region: Any) -> list[Op]:
    return [op.operation for op in region.blocks[0].operations]


def replace(op: Op, values: list[Value]) -> None:
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def splice(region: Any, arguments: Sequence[Value], before: Op) -> list[Value]:
    """Moves the region's ops out of it, and gives what it returned."""
    for old, new in zip(region.blocks[0].arguments, arguments, strict=True):
        old.replace_all_uses_with(new)
    *ops, end = list_ops(region)
    for op in ops:
        op.move_before(before)
    return list(end.operands)


def get_kind(op: Op) -> str:
    """Its name without the dialect's, or what a custom call or a composite stands for."""
    name: str = op.name
    if name == "stablehlo.custom_call":
        name = op.attributes["call_target_name"].value
    elif name == "stablehlo.composite":
        name = op.attributes["name"].value
    return name.removeprefix("stablehlo.")


def find_maker(value: Value) -> tuple[str, Op]:
    """The kind of the op that gives `value`, and that op. An argument has neither."""
    if isinstance(value.owner, ir.Block):
        return "", None
    return get_kind(value.owner.operation), value.owner.operation


def get_shape(value: Value) -> list[int | None]:
    return [size if size >= 0 else None for size in value.type.shape]


def get_element(value: Value) -> str:
    return str(value.type.element_type)


def is_float(element: str) -> bool:
    return element.startswith(("f", "bf"))


def read_int(op: Op, name: str) -> int:
    return int(op.attributes[name].value)


def read_ints(op: Op, name: str, default: list[int] | None = None) -> list[int]:
    if name not in op.attributes:
        return default or []
    attribute = op.attributes[name]
    is_table = isinstance(attribute, ir.DenseElementsAttr)
    return [int(each) for each in (np.array(attribute).flat if is_table else attribute)]


def find_number(value: Value) -> float | None:
    """What every element of `value` is, if it is a constant of that kind."""
    kind, op = find_maker(value)
    if kind in ("broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape"):
        return find_number(op.operands[0])
    if kind != "constant" or get_element(value).startswith("complex"):
        return None
    table = op.attributes["value"]
    is_splat = isinstance(table, ir.DenseElementsAttr) and table.is_splat
    return table.get_splat_value().value if is_splat else None


def find_line(location: Any) -> Any:
    """The innermost place in a file, which for JAX is in the user's own Python."""
    if isinstance(location, ir.FileLineColLoc):
        return ir.Location.file(location.filename, location.start_line, location.start_col)
    inner = []
    if isinstance(location, ir.NameLoc):
        inner = [location.child_loc]
    elif isinstance(location, ir.CallSiteLoc):
        inner = [location.callee, location.caller]
    elif isinstance(location, ir.FusedLoc):
        inner = location.locations
    return next((line for line in map(find_line, inner) if line is not None), None)


def refuse(op: Op, cause: str, remedy: str) -> Error:
    line = find_line(op.location)
    place = "" if line is None else f"{line.filename}:{line.start_line}: "
    name = get_kind(op) if op.name == "stablehlo.custom_call" else op.name
    return Error(f"{place}cannot compile {name}: {cause}; {remedy}")
