"""Unrolls each loop over a stack of layers, since no stage can end inside a loop."""

import math
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from .control import find_count
from .ops import Op, Value, find_number, get_kind, list_ops, replace, splice, walk
from .signature import LARGE

_MAX_LAYERS = 256


def _picks_weights(loop: Op, weights: set[Value]) -> bool:
    body = loop.regions[1]
    carried = zip(body.blocks[0].arguments, list_ops(body)[-1].operands, loop.operands, strict=True)
    stacks = weights | {old for old, new, first in carried if old == new and first in weights}
    return any(
        get_kind(op) == "dynamic_slice"
        and op.operands[0] in stacks
        and math.prod(op.result.type.shape) >= LARGE
        for op in walk(loop)
    )


def _unroll(loop: Op, index: int, steps: range) -> None:
    values = list(loop.operands)
    type = values[index].type
    for step in steps:
        with ir.InsertionPoint(loop), loop.location:
            number = ir.IntegerAttr.get(type.element_type, step)
            values[index] = stablehlo.constant(ir.DenseElementsAttr.get_splat(type, number))
        copy = loop.clone(ir.InsertionPoint(loop)).operation
        values = splice(copy.regions[1], values, loop)
        copy.erase()
    replace(loop, values)


def unroll_layers(main: Any) -> None:
    marks = zip(main.arguments, main.attributes["arg_attrs"], strict=True)
    weights = {argument for argument, mark in marks if "baton.param" in mark}
    for op in list_ops(main.body):
        if get_kind(op) != "while":
            if all(operand in weights for operand in op.operands):
                weights.update(op.results)
        elif (counter := find_count(op)) and _picks_weights(op, weights):
            first, last = find_number(op.operands[counter[0]]), find_number(counter[1])
            if first is not None and last is not None and last - first <= _MAX_LAYERS:
                _unroll(op, counter[0], range(int(first), int(last)))
