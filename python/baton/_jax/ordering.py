"""Lowers sort and top-k to Baton's own ops, which are stable."""

from . import layout
from .builder import Builder
from .ops import Op, Value, is_float, read_int, refuse
from .scalars import find_body, outline
from .sizes import evaluate


def sort(b: Builder, op: Op) -> list[Value]:
    operands = list(map(b.take, op.operands))
    if any(x.element.startswith("complex") for x in operands):
        raise refuse(op, "it sorts complex numbers", "sort their two parts with lax.sort")
    dim = read_int(op, "dimension") % len(operands[0].shape)
    elements = [x.element for x in operands for _ in range(2)]
    return b.finish(*b.extension("sort", dim, ([], operands), elements, outline(b, op.regions[0])))


def approximate_top_k(b: Builder, op: Op) -> list[Value]:
    """It is exact, as it is in JAX on a CPU."""
    operands = list(map(b.take, op.operands[: len(op.results)]))
    dim = op.attributes["mhlo.backend_config"]["reduction_dim"].value
    shape = list(operands[0].shape)
    shape[dim] = op.results[0].type.shape[dim]
    elements = [x.element for x in operands for _ in range(2)]
    ordered = b.extension("sort", dim, ([], operands), elements, outline(b, find_body(b, op)))
    return b.finish(*(layout.slice_(b, x, [0] * len(shape), shape) for x in ordered))


def top_k(b: Builder, op: Op) -> list[Value]:
    x = b.take(op.operands[0])
    count = b.size(*evaluate(op.operands[1])) if op.operands[1:] else op.results[0].type.shape[-1]
    bits = x.element
    if is_float(x.element):
        bits = f"i{op.operands[0].type.element_type.width}"

    def make_key(number: str) -> str:
        """An integer that orders all floats, NaNs and both zeros among them."""
        if bits == x.element:
            return number
        raw = b.emit(f"arith.bitcast {number} : {x.element} to {bits}")
        most = b.emit(f"arith.constant {2 ** (int(bits[1:]) - 1) - 1} : {bits}")
        is_negative = b.emit(f"arith.cmpi slt, {raw}, {b.zero(bits)} : {bits}")
        flipped = b.emit(f"arith.xori {raw}, {most} : {bits}")
        return b.emit(f"arith.select {is_negative}, {flipped}, {raw} : {bits}")

    def is_greater(left: str, right: str) -> str:
        test = "ugt" if x.is_unsigned or bits == "i1" else "sgt"
        return b.emit(f"arith.cmpi {test}, {make_key(left)}, {make_key(right)} : {bits}")

    outputs = [b.empty([*x.shape[:-1], count], element) for element in (x.element, "i32")]
    return b.finish(*b.extension("topk", x.dims[-1], ([x], outputs), [x.element] * 2, is_greater))
