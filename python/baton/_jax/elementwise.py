"""Lowers the elementwise ops that upstream gets wrong, or lacks for some operands."""

from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo

from .builder import Builder, Index, drop_sign
from .ops import Op, Value, get_element, is_float, read_int


def convert(b: Builder, op: Op) -> list[Value] | None:
    """In JAX a float saturates as it becomes an integer, and NaN gives 0. Upstream gives poison."""
    source, target = get_element(op.operands[0]), get_element(op.result)
    if not is_float(source) or not target.startswith(("i", "ui")) or target == "i1":
        return None
    element, is_unsigned = drop_sign(target), target.startswith("u")
    bits = int(element[1:])
    low, high = (0, 2**bits) if is_unsigned else (-(2 ** (bits - 1)), 2 ** (bits - 1))
    wide = "f64" if source == "f64" else "f32"

    def saturate(x: str) -> str:
        x = x if source == wide else b.emit(f"arith.extf {x} : {source} to {wide}")
        result = b.emit(f"arith.{'fptoui' if is_unsigned else 'fptosi'} {x} : {wide} to {element}")
        for test, edge, limit in (("ole", low, low), ("oge", high, high - 1), ("uno", 0, 0)):
            bound = b.emit(f"arith.constant {edge}.0 : {wide}")
            is_beyond = b.emit(f"arith.cmpf {test}, {x}, {bound} : {wide}")
            stand_in = b.emit(f"arith.constant {limit} : {element}")
            result = b.emit(f"arith.select {is_beyond}, {stand_in}, {result} : {element}")
        return result

    return b.finish(b.map(b.take(op.operands[0]), element, saturate))


def erf(b: Builder, op: Op) -> list[Value]:
    """Baton finds a GELU by this op, which upstream would expand to a polynomial."""
    x = b.take(op.operands[0])
    return b.finish(b.map(x, x.element, lambda each: b.emit(f"math.erf {each} : {x.element}")))


def is_finite(b: Builder, op: Op) -> list[Value] | None:
    """Upstream compares with an infinity, which this type lacks."""
    if get_element(op.operands[0]) != "f8E4M3FN":
        return None
    x = b.take(op.operands[0])
    return b.finish(b.map(x, "i1", lambda e: b.emit(f"arith.cmpf ord, {e}, {e} : {x.element}")))


def reduce_precision(_: Builder, op: Op) -> list[Value]:
    """Upstream can lower it on scalars, whatever the sizes."""
    dims = ir.DenseI64ArrayAttr.get(list(range(op.result.type.rank)))
    mapped = stablehlo.MapOp(op.result.type, list(op.operands), dims)
    scalar = ir.RankedTensorType.get([], op.result.type.element_type)
    with ir.InsertionPoint(block := mapped.computation.blocks.append(scalar)):
        bits = op.attributes["exponent_bits"], op.attributes["mantissa_bits"]
        stablehlo.ReturnOp([stablehlo.reduce_precision(block.arguments[0], *bits)])
    return [mapped.result]


def bit_cast(b: Builder, op: Op) -> list[Value] | None:
    """Between widths, the last dimension holds the parts of the wider, lowest first."""
    if op.result.type.rank == op.operands[0].type.rank:
        return None
    x, element = b.take(op.operands[0]), drop_sign(get_element(op.result))
    old, new = (value.type.element_type.width for value in (op.operands[0], op.result))

    def read(place: list[Index]) -> str:
        return b.emit(f"arith.bitcast {b.extract(x, place)} : {x.element} to i{old}")

    def shift(kind: str, bits: str, count: Index) -> str:
        amount = b.emit(f"arith.index_cast {b.index(count)} : index to i{max(old, new)}")
        return b.emit(f"arith.{kind} {bits}, {amount} : i{max(old, new)}")

    def make(place: list[str]) -> str:
        if new < old:
            bits = shift("shrui", read([*place[:-1]]), b.multiply(place[-1], new))
            bits = b.emit(f"arith.trunci {bits} : i{old} to i{new}")
        else:
            bits = b.zero(f"i{new}")
            for part in range(new // old):
                wide = b.emit(f"arith.extui {read([*place, part])} : i{old} to i{new}")
                bits = b.emit(f"arith.ori {bits}, {shift('shli', wide, part * old)} : i{new}")
        return b.emit(f"arith.bitcast {bits} : i{new} to {element}")

    shape = [*x.shape, old // new] if new < old else x.shape[:-1]
    return b.finish(b.generate(shape, element, make))


def batch_norm(b: Builder, op: Op) -> list[Value]:
    x, *statistics = map(b.take, op.operands)
    feature, type = read_int(op, "feature_index"), x.element

    def normalise(each: str, scale: str, offset: str, mean: str, variance: str, _: str) -> str:
        epsilon = b.emit(f"arith.constant {op.attributes['epsilon'].value:.9e} : {type}")
        square = b.emit(f"arith.addf {variance}, {epsilon} : {type}")
        factor = b.emit(f"math.rsqrt {square} : {type}")
        for kind, other in (("subf", mean), ("mulf", factor), ("mulf", scale), ("addf", offset)):
            each = b.emit(f"arith.{kind} {each}, {other} : {type}")
        return each

    inputs = [(x, [*x.dims]), *((each, [feature]) for each in statistics)]
    return b.finish(b.generic(inputs, b.empty(x.shape, type), normalise))
