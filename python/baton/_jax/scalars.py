"""Turns an op's region into a function of scalars, by upstream's lowering of `stablehlo.map`."""

from collections.abc import Callable
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import func, stablehlo

from .builder import Builder, Library, Tensor, drop_sign, join
from .ops import Op, Value, find_maker, get_element, get_kind, is_float, list_ops, refuse

Body = Callable[..., str]


def _copy(b: Builder, value: Value, copies: dict[Value, Value]) -> Value:
    if value not in copies:
        _, op = find_maker(value)
        if not op or value.type.shape or len(op.regions):
            raise refuse(
                b.op,
                "its function uses more than arithmetic on its own arguments",
                "pass what it needs as an operand",
            )
        operands = [_copy(b, operand, copies) for operand in op.operands]
        if get_kind(op) in ("broadcast_in_dim", "reshape"):
            copies[value] = operands[0]
        else:
            copy = op.clone(ir.InsertionPoint.current)
            for index, operand in enumerate(operands):
                copy.operands[index] = operand
            copies[value] = copy.result
    return copies[value]


def outline(b: Builder, region: Any, index: int = 0) -> Body:
    """Gives a way to compute one of the region's results."""
    arguments, result = list(region.blocks[0].arguments), list_ops(region)[-1].operands[index]
    name = f"baton_body{len(b.library.bodies)}"
    b.library.bodies.append(name)
    *inputs, output = (
        ir.RankedTensorType.get([1], value.type.element_type) for value in [*arguments, result]
    )
    with ir.InsertionPoint(entry := b.library.declare(name, inputs, [output]).add_entry_block()):
        mapped = stablehlo.MapOp(output, list(entry.arguments), ir.DenseI64ArrayAttr.get([0]))
        func.ReturnOp([mapped.result])
    block = mapped.computation.blocks.append(*(value.type for value in arguments))
    with ir.InsertionPoint(block):
        stablehlo.ReturnOp([_copy(b, result, dict(zip(arguments, block.arguments, strict=True)))])
    type = drop_sign(f"({join(map(get_element, arguments))}) -> {get_element(result)}")
    return lambda *names: b.emit(f"func.call @{name}({join(names)}) : {type}")


def outline_all(b: Builder, region: Any) -> Callable[..., list[str]]:
    bodies = [outline(b, region, index) for index in range(len(list_ops(region)[-1].operands))]
    return lambda *names: [body(*names) for body in bodies]


def find_body(b: Builder, op: Op) -> Any:
    """The op's region, or for a custom call that of the function that it names."""
    if len(op.regions):
        return op.regions[0]
    name = op.attributes["called_computations"][0].value
    return ir.SymbolTable(b.library.module.operation)[name].regions[0]


def unwrap(library: Library) -> None:
    """After the lowering, leaves of each outlined function only the body of its loop."""
    symbols = ir.SymbolTable(library.module.operation)
    for name in library.bodies:
        wrapper = symbols[name]
        loop = next(op for op in list_ops(wrapper.regions[0]) if op.name == "linalg.generic")
        block, end = loop.regions[0].blocks[0], list_ops(loop.regions[0])[-1]
        block.erase_argument(len(block.arguments) - 1)
        function = library.declare(name, block.arguments.types, [end.operands[0].type])
        func.ReturnOp(list(end.operands), ip=ir.InsertionPoint(end))
        end.erase()
        block.append_to(function.body)
        wrapper.erase()


def find_only_op(region: Any) -> str:
    """The kind of the op that is all that the region does with its two arguments, if one is."""
    kind, op = find_maker(list_ops(region)[-1].operands[0])
    return kind if op and set(op.operands) == set(region.blocks[0].arguments) else ""


def convert_float(b: Builder, x: Tensor, element: str) -> Tensor:
    if x.element == element:
        return x
    kind = "extf" if element == "f32" else "truncf"
    return b.map(x, element, lambda each: b.emit(f"arith.{kind} {each} : {x.element} to {element}"))


def outline_total(b: Builder, region: Any, element: str) -> tuple[Body, str]:
    """Also gives the type of the total. Sums and products of narrow floats are kept in f32."""
    kind = {"add": "addf", "multiply": "mulf"}.get(find_only_op(region))
    if not kind or not is_float(element) or element in ("f32", "f64"):
        return outline(b, region), element
    return lambda left, right: b.emit(f"arith.{kind} {left}, {right} : f32"), "f32"
