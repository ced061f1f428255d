"""Inlines every call, and leaves each op the line of Python that it came from.

jaxlib's build of MLIR's own inliner does not know the func dialect.
"""

from typing import Any

from jax.extend.mlir import ir

from .ops import Op, find_line, get_kind, refuse, replace, splice, walk


def inline(function: Op, symbols: Any, kept: Any, active: tuple[str, ...] = ()) -> None:
    """A composite is a call too, unless its kind is one of `kept`."""
    for op in list(walk(function)):
        # JAX's own functions have no lines, so they take their caller's.
        op.location = find_line(op.location) or op.parent.location
        if "called_computations" in op.attributes:
            for body in op.attributes["called_computations"]:
                inline(symbols[body.value].operation, symbols, kept, active)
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
        replace(op, splice(copy.regions[0], list(op.operands), op))
        copy.erase()
