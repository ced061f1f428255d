"""Gives a module the entry that Baton expects, with its weights as named arguments."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo

from .ops import Value, get_element, replace, walk

#: The custom call that stands for a weight until the functions have been inlined.
WEIGHT = "baton.weight"
#: The fewest elements of a constant that is not written into the program's text.
LARGE = 1024
#: The types for which MLIR has no buffer to give.
_PRINTED = {"bf16": jnp.bfloat16, "f8E4M3FN": jnp.float8_e4m3fn, "f8E5M2": jnp.float8_e5m2}
_BUFFERED = {"f16", "f32", "f64", *(f"{u}i{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}


def _mark(name: str | None) -> Any:
    return ir.DictAttr.get({} if name is None else {"baton.param": ir.StringAttr.get(name)})


def add_weight(function: Any, name: str, type: Any) -> Value:
    inputs, attributes = function.type.inputs, function.attributes
    marks = attributes["arg_attrs"] if "arg_attrs" in attributes else [_mark(None)] * len(inputs)
    added = ir.FunctionType.get([*inputs, type], function.type.results)
    attributes["function_type"] = ir.TypeAttr.get(added)
    attributes["arg_attrs"] = ir.ArrayAttr.get([*marks, _mark(name)])
    return function.entry_block.add_argument(type, ir.Location.unknown())


def take_constants(module: Any) -> dict[str, Any]:
    """Replaces each large constant by a weight, and gives their values."""
    names: dict[Any, str] = {}
    arrays = {}
    for op in walk(module.operation):
        element = get_element(op.result) if op.name == "stablehlo.constant" else ""
        if element not in _BUFFERED and element not in _PRINTED:
            continue
        table, type = op.attributes["value"], op.result.type
        if not isinstance(table, ir.DenseElementsAttr) or table.is_splat or len(table) < LARGE:
            continue
        name = names.setdefault(table, f"baton.constant.{len(names)}")
        if name not in arrays and element in _BUFFERED:
            arrays[name] = np.array(table)
        elif name not in arrays:
            data = bytes.fromhex(str(table).split('"')[1].removeprefix("0x"))
            arrays[name] = np.frombuffer(data, _PRINTED[element]).reshape(type.shape)
        with ir.InsertionPoint(op), op.location:
            config = ir.StringAttr.get(name)
            weight = stablehlo.CustomCallOp([type], [], WEIGHT, backend_config=config)
        replace(op, [weight.result])
    return arrays


def wrap_entry(
    module: Any, types: Sequence[Any], names: Sequence[str | None], kept: Sequence[int]
) -> None:
    """The new entry takes `types`, of which those with a name are weights.

    It passes those that are `kept` to the old one. JAX drops the arguments that it does not use.
    """
    old = ir.SymbolTable(module.operation)["main"]
    old.attributes["sym_name"] = ir.StringAttr.get("baton_main")
    old.attributes["sym_visibility"] = ir.StringAttr.get("private")
    taken = [index for index, name in enumerate(names) if name is None or index in kept]
    type = [types[index] for index in taken], old.type.results
    new = func.FuncOp("main", type, ip=ir.InsertionPoint(module.body))
    new.attributes["arg_attrs"] = ir.ArrayAttr.get([_mark(names[index]) for index in taken])
    with ir.InsertionPoint(block := new.add_entry_block()):
        passed = [block.arguments[taken.index(index)] for index in kept]
        func.ReturnOp(func.CallOp(old, passed).results)
