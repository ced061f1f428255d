"""Inlines every call, and leaves each op the line of Python that it came from.

jaxlib's build of MLIR's own inliner does not know the func dialect.
"""

from typing import Any

from jax.extend.mlir import ir

from .ops import Op, find_line, get_kind, list_ops, refuse, replace, walk


def inline(function: Op, symbols: Any, kept: Any, active: tuple[str, ...] = ()) -> None:
    """A composite is a call too, unless its kind is one of `kept`."""
    for op in list(walk(function)):
        # JAX's own functions have no lines, so they take their caller's.
        op.location = find_line(op.location) or op.parent.location
        if op.name == "func.call":
            name = op.attributes["callee"].value
        elif op.name == "stablehlo.composite" and get_kind(op) not in kept:
            name = op.attributes["decomposition"].value
        else:
            continue
        if name in active or symbols[name].is_external:
            raise refuse(op, f"@{name} is recursive or only declared", "write it out, with a loop")
        copy = symbols[name].operation.clone(ir.InsertionPoint(op)).operation
        copy.location = op.location
        inline(copy, symbols, kept, (*active, name))
        for argument, operand in zip(copy.regions[0].blocks[0].arguments, op.operands, strict=True):
            argument.replace_all_uses_with(operand)
        *body, end = list_ops(copy.regions[0])
        for inner in body:
            inner.move_before(op)
        replace(op, list(end.operands))
        copy.erase()
