"""Operators that compute each element from the same element of their operands, or from none."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from ..builder import Builder
from ..elements import (
    BOOL,
    F64,
    I64,
    DType,
    Unsupported,
    find_dtype,
    find_largest_float,
    is_float,
    is_packed,
    is_signed,
    spell,
    widen,
)
from ..scalars import Scalar
from ..sizes import divide_down, is_symbolic
from ..tensors import Value, read_numbers, read_sizes
from .layout import reshape
from .table import choose, has_attributes_of, lowers


def _register(name: str, function: Callable[..., Any], gives: DType | None = None) -> None:
    """`function` takes elements of the type to compute in, and has the attributes as keywords."""

    @lowers(name)
    @has_attributes_of(function)
    def lower(b: Builder, *operands: Value, **attributes: Any) -> Value:
        def compute(*elements: Scalar) -> Any:
            return function(*(e.to(widen(e.dtype)) for e in elements), **attributes)

        return b.map(operands[0].dtype if gives is None else gives, compute, *operands)


def sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + (-x).math("exp"))


def _softplus(x: Scalar) -> Scalar:
    return x.maximum(0) + (-abs(x)).math("exp").math("log1p")


def _hard_sigmoid(x: Scalar, alpha: float = 0.2, beta: float = 0.5) -> Scalar:
    return (x * alpha + beta).minimum(1).maximum(0)


def _elu(x: Scalar, alpha: float = 1.0) -> Scalar:
    return (x < 0).where(x.math("expm1") * alpha, x)


def _leak(x: Scalar, alpha: float | Scalar = 0.01) -> Scalar:
    return (x < 0).where(x * alpha, x)


def _threshold(x: Scalar, alpha: float = 1.0) -> Scalar:
    return (x > alpha).where(x, 0)


def _gelu(x: Scalar, approximate: str = "none") -> Any:
    if choose("approximate", approximate, {"none": False, "tanh": True}):
        # One plus a tanh would lose its digits where x is negative.
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).math("erf"))


def _selu(x: Scalar, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Any:
    return (x > 0).where(x, x.math("expm1") * alpha) * gamma


def _shrink(x: Scalar, bias: float = 0.0, lambd: float = 0.5) -> Scalar:
    x = x if is_float(x.dtype) else x.to(F64)
    return (x < -lambd).where(x + bias, (x > lambd).where(x - bias, 0))


def _shift(x: Scalar, amount: Scalar, direction: str) -> Any:
    """MLIR leaves a shift by the whole width undefined."""
    is_left, bits = (
        choose("direction", direction, {"LEFT": True, "RIGHT": False}),
        8 * x.dtype.itemsize,
    )
    fits = (amount >= 0) & (amount < bits)
    amount = fits.where(amount, bits - 1)
    if is_left or not is_signed(x.dtype):
        return fits.where(x << amount if is_left else x >> amount, 0)
    return x >> amount


def _is_infinite(x: Scalar, detect_negative: int = 1, detect_positive: int = 1) -> Scalar:
    return (x.eq(-math.inf) & detect_negative) | (x.eq(math.inf) & detect_positive)


def _apply(function: str) -> Callable[[Scalar], Scalar]:
    return lambda x: (x if is_float(x.dtype) else x.to(F64)).math(function)


def _fold(combine: Callable[[Scalar, Scalar], Scalar]) -> Callable[..., Scalar]:
    return lambda *elements: functools.reduce(combine, elements)


#: Recurrent operators name these too.
ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "Elu": _elu,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": _leak,
    "Relu": lambda x: x.maximum(0),
    "Sigmoid": sigmoid,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tanh": _apply("tanh"),
    "ThresholdedRelu": _threshold,
}
_FUNCTIONS = "Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log1p Sin Sinh"
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    **{name: _apply(name.lower()) for name in f"{_FUNCTIONS} Sqrt Tan".split()},
    **ACTIVATIONS,
    **dict.fromkeys(["Add", "Sum"], _fold(operator.add)),
    **dict.fromkeys(["And", "BitwiseAnd"], operator.and_),
    **dict.fromkeys(["Not", "BitwiseNot"], operator.invert),
    **dict.fromkeys(["Or", "BitwiseOr"], operator.or_),
    **dict.fromkeys(["Xor", "BitwiseXor"], operator.xor),
    "Abs": operator.abs,
    "BitShift": _shift,
    "Celu": lambda x, alpha=1.0: x.maximum(0) + ((x / alpha).math("expm1") * alpha).minimum(0),
    "Div": operator.truediv,
    "Gelu": _gelu,
    "HardSwish": lambda x: x * _hard_sigmoid(x, 1 / 6),
    "Max": _fold(Scalar.maximum),
    "Mean": lambda *elements: _fold(operator.add)(*elements) / len(elements),
    "Min": _fold(Scalar.minimum),
    "Mish": lambda x: x * _softplus(x).math("tanh"),
    "Mod": lambda x, y, fmod=0: x.fmod(y) if fmod else x % y,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "PRelu": _leak,
    "Reciprocal": lambda x: 1 / x,
    "Round": _apply("roundeven"),
    "Selu": _selu,
    "Shrink": _shrink,
    "Sign": lambda x: x.is_nan().where(x, (x > 0).to(x.dtype) - (x < 0)),
    "Sub": operator.sub,
}
_TESTS: dict[str, Callable[..., Any]] = {
    "Equal": Scalar.eq,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "IsInf": _is_infinite,
    "IsNaN": Scalar.is_nan,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
}
for _name, _function in (_ARITHMETIC | _TESTS).items():
    _register(_name, _function, BOOL if _name in _TESTS else None)


def raise_to(x: Scalar, exponent: Scalar) -> Scalar:
    if exponent.known in (1, 2, 3):
        return functools.reduce(operator.mul, [x] * int(exponent.known))
    if is_float(x.dtype) or is_float(exponent.dtype):
        return (x if is_float(x.dtype) else x.to(F64)).call("pow", "math.powf", exponent)
    x = x.to(I64) if exponent.dtype.itemsize > x.dtype.itemsize else x
    # MLIR would divide by 0 for a negative power of it.
    vanishes = x.eq(0) & (exponent < 0)
    return vanishes.where(0, vanishes.where(1, x).math("ipowi", exponent))


@lowers("Pow")
def _power(b: Builder, x: Value, y: Value) -> Value:
    return b.map(x.dtype, lambda e, n: raise_to(e.to(widen(x.dtype)), n), x, y)


@lowers("Where")
def _where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return b.map(x.dtype, Scalar.where, condition, x, y)


@lowers("Clip")
def _clip(b: Builder, x: Value, min: Any = None, max: Any = None) -> Value:
    bounds = [(min, Scalar.maximum), (max, Scalar.minimum)]
    given = [(bound, limit) for bound, limit in bounds if bound is not None]

    def clip(element: Scalar, *ends: Scalar) -> Scalar:
        element = element.to(widen(x.dtype))
        for end, (_, limit) in zip(ends, given, strict=True):
            element = limit(element, end)
        return element

    ends = [reshape(b, e, ()) if isinstance(e, Value) else b.literal(e, F64) for e, _ in given]
    return b.map(x.dtype, clip, x, *ends)


def saturate_to(x: Scalar, dtype: DType) -> Scalar:
    largest = find_largest_float(dtype)
    return x.maximum(-largest).minimum(largest)


def _convert(b: Builder, x: Value, dtype: DType, saturates: int) -> Value:
    if is_packed(dtype):
        raise Unsupported(f"gives elements of {dtype}, which only weights may have; widen them")
    if not (saturates and is_float(dtype) and dtype.itemsize == 1):
        return b.convert(x, dtype)
    return b.map(dtype, lambda e: saturate_to(e.to(widen(dtype)), dtype), x)


@lowers("Cast")
def _cast(b: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    """`round_mode` is only for a type that Baton lacks."""
    return _convert(b, x, find_dtype(to), saturate)


@lowers("CastLike")
def _cast_like(
    b: Builder, x: Value, model: Value, *, saturate: int = 1, round_mode: str = ""
) -> Value:
    return _convert(b, x, model.dtype, saturate)


@lowers("BitCast")
def _reinterpret(b: Builder, x: Value, *, to: int) -> Value:
    dtype = find_dtype(to)
    if x.dtype.itemsize != dtype.itemsize or is_packed(dtype) or is_packed(x.dtype):
        raise Unsupported("changes the width of the elements; use shifts and masks")
    if BOOL in (x.dtype, dtype) or spell(dtype) == spell(x.dtype):
        return b.convert(x, dtype)
    return b.map(dtype, lambda e: e.convert("bitcast", dtype), x)


@lowers("Dropout")
def _dropout(
    b: Builder, x: Value, ratio: Any = None, training: Value | None = None, *, seed: int = 0
) -> list[Value]:
    if training and any(read_numbers(training)) and (not ratio or any(read_numbers(ratio))):
        raise Unsupported("drops elements at random; export the model for inference")
    return [x, b.full(BOOL if b.opset >= 10 else x.dtype, x.shape, 1)] if b.results > 1 else [x]


@lowers("Range")
def _range(b: Builder, start: Value, limit: Value, delta: Value, *, stash_type: int = 1) -> Value:
    (first,), (end,), (step,) = read_sizes(start), read_sizes(limit), read_numbers(delta)
    if step == 0 or not all(is_symbolic(n) or math.isfinite(n) for n in (first, end, step)):
        raise Unsupported(f"cannot count from {first} to {end} by {step}; check the inputs")
    if all(is_symbolic(each) or each % 1 == 0 for each in (first, end, step)):
        low, high = (each if is_symbolic(each) else int(each) for each in (first, end))
        count = -divide_down(low - high, int(step))
    else:
        count = math.ceil((read_numbers(limit)[0] - read_numbers(start)[0]) / step)
    count = count if b.sizes.decide(count > 0, True) else 0
    dtype = widen(start.dtype)
    return b.generate(start.dtype, [count], lambda at: at(0).to(dtype) * step + first)
