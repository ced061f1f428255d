"""Lowers loops and branches to scf, which upstream's converter leaves to its user."""

from collections.abc import Sequence
from typing import Any

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, scf

from .builder import Builder, Library
from .ops import Op, Value, find_maker, find_number, get_element, list_ops


def _read_scalar(library: Library, op: Op, value: Value) -> Value:
    b = Builder(library, op)
    return b.call([b.extract(b.take(value))], [value.type.element_type])[0]


def _move(region: Any, block: Any, arguments: Sequence[Value]) -> list[Value]:
    """Moves the region's ops to the end of `block`, and gives what it returned."""
    for old, new in zip(region.blocks[0].arguments, arguments, strict=True):
        old.replace_all_uses_with(new)
    *ops, end = list_ops(region)
    for op in ops:
        block.append(op)
    return list(end.operands)


def find_count(op: Op) -> tuple[int, Value] | None:
    """Which operand of a loop counts up by one, and the bound, which is from outside."""
    test, body = op.regions
    kind, compare = find_maker(list_ops(test)[-1].operands[0])
    if kind != "compare" or " LT>" not in str(compare.attributes["comparison_direction"]):
        return None
    arguments, (counter, bound) = list(test.blocks[0].arguments), compare.operands
    if counter not in arguments or get_element(counter) not in ("i32", "i64"):
        return None
    returned, carried = list_ops(body)[-1].operands, body.blocks[0].arguments
    if bound in arguments:
        if returned[arguments.index(bound)] != carried[arguments.index(bound)]:
            return None
        bound = op.operands[arguments.index(bound)]
    elif len(list_ops(test)) > 2:
        return None
    index = arguments.index(counter)
    kind, add = find_maker(returned[index])
    if kind != "add" or add.operands[0] != carried[index] or find_number(add.operands[1]) != 1:
        return None
    return index, bound


def _lower_for(library: Library, op: Op, index: int, bound: Value) -> list[Value]:
    first, last = (_read_scalar(library, op, value) for value in (op.operands[index], bound))
    returned, carried = list_ops(op.regions[1])[-1].operands, op.regions[1].blocks[0].arguments
    # What a loop passes on unchanged, such as a stack of weights, need not be carried.
    changing = [i for i in range(len(carried)) if i != index and returned[i] != carried[i]]
    step = arith.constant(first.type, 1)
    loop = scf.ForOp(first, last, step, [op.operands[i] for i in changing])

    def gather(count: Value, values: Sequence[Value]) -> list[Value]:
        b, type = Builder(library, op), op.operands[index].type
        (counter,) = b.call([b.emit(f"tensor.from_elements %s0 : {type}")], [type], count)
        known = {index: counter, **dict(zip(changing, values, strict=True))}
        return [known.get(i, operand) for i, operand in enumerate(op.operands)]

    with ir.InsertionPoint(loop.body):
        arguments = gather(loop.induction_variable, loop.inner_iter_args)
        results = _move(op.regions[1], loop.body, arguments)
        scf.YieldOp([results[i] for i in changing])
    return gather(arith.maxsi(first, last), loop.results)


def loop(b: Builder, op: Op) -> list[Value]:
    if counter := find_count(op):
        return _lower_for(b.library, op, *counter)
    types = [value.type for value in op.operands]
    lowered = scf.WhileOp(types, list(op.operands))
    with ir.InsertionPoint(before := lowered.before.blocks.append(*types)):
        (goes_on,) = _move(op.regions[0], before, before.arguments)
        scf.ConditionOp(_read_scalar(b.library, op, goes_on), before.arguments)
    with ir.InsertionPoint(after := lowered.after.blocks.append(*types)):
        scf.YieldOp(_move(op.regions[1], after, after.arguments))
    return list(lowered.results)


def branch(b: Builder, op: Op) -> list[Value]:
    """An index that names no branch takes the last. The first of an `if` is for true."""
    selector = _read_scalar(b.library, op, op.operands[0])
    types, regions = [result.type for result in op.results], list(op.regions)

    def choose(index: int) -> list[Value]:
        test = selector
        if op.name == "stablehlo.case":
            test = arith.cmpi(arith.CmpIPredicate.eq, test, arith.constant(test.type, index))
        choice = scf.IfOp(test, types, has_else=True)
        with ir.InsertionPoint(choice.then_block):
            scf.YieldOp(_move(regions[index], choice.then_block, []))
        with ir.InsertionPoint(choice.else_block):
            is_last = index + 2 >= len(regions)
            scf.YieldOp(_move(regions[-1], choice.else_block, []) if is_last else choose(index + 1))
        return list(choice.results)

    return choose(0)
