"""Operators that compute each element from the same element of their operands, or from none."""

import math
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch

from ..builder import Builder, Value
from ..scalars import Scalar, Unsupported, is_integer, widen
from ..sizes import TensorType
from .table import lowers


def _find_common_type(*operands: Any) -> torch.dtype:
    def imitate(operand: Any) -> Any:
        if isinstance(operand, Value):
            return torch.empty([1] * operand.rank, dtype=operand.dtype, device="meta")
        return (1 if operand.is_integer else 1.0) if isinstance(operand, sympy.Basic) else operand

    return torch.result_type(*map(imitate, operands))


def _arithmetic(names: str, function: Callable[..., Any], count: int) -> None:
    """The first `count` arguments become scalars of the type that the result is computed in."""

    @lowers(names)
    def lower(b: Builder, out: TensorType, *args: Any) -> Value:
        def compute(*given: Any) -> Any:
            scalars = [x if x is None else b.scalar(x, widen(out.dtype)) for x in given[:count]]
            return function(*scalars, *given[count:])

        return b.map(out, args, compute)


def _test(names: str, function: Callable[..., Any]) -> None:
    @lowers(names)
    def lower(b: Builder, out: TensorType, *args: Any) -> Value:
        common = _find_common_type(args[0], args[-1])

        def compute(*given: Any) -> Any:
            return function(*(b.scalar(x, common).to(widen(common)) for x in given))

        return b.map(out, args, compute)


def _logic(name: str, function: Callable[..., Any]) -> None:
    @lowers(name)
    def lower(b: Builder, out: TensorType, *args: Value) -> Value:
        return b.map(out, args, lambda *xs: function(*(x.to(torch.bool) for x in xs)))


def _divide(x: Scalar, y: Scalar, mode: str | None = None) -> Scalar:
    if mode == "floor":
        return x // y
    return (x / y).math("trunc") if mode and not is_integer(x.dtype) else x / y


def _scale(x: Scalar, factor: Any) -> Scalar:
    return x if factor == 1 else x * factor


def _clamp(x: Scalar, least: Scalar | None, most: Scalar | None) -> Scalar:
    x = x if least is None else x.maximum(least)
    return x if most is None else x.minimum(most)


def _power(x: Scalar, exponent: Any) -> Any:
    """PyTorch takes a root where it can, which differs at -0 and at minus infinity."""
    if exponent in (0.5, -0.5):
        return x.math("sqrt") if exponent > 0 else x.like(1) / x.math("sqrt")
    return x**exponent


def _sigmoid(x: Scalar) -> Scalar:
    return 1 / (1 + (-x).math("exp"))


def _gelu(x: Scalar, approximate: str) -> Any:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).math("tanh"))
    return 0.5 * x * (1 + (x * math.sqrt(0.5)).math("erf"))


def _elu(x: Scalar, alpha: float, scale: float, input_scale: float) -> Scalar:
    return (x > 0).where(x * scale, (x * input_scale).math("expm1") * (alpha * scale))


def _sign(x: Scalar) -> Scalar:
    return x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0)


def _shift(x: Scalar, amount: Scalar, *, left: bool) -> Any:
    """MLIR leaves a shift by the whole width undefined."""
    bits = 8 * x.dtype.itemsize
    fits = (amount >= 0) & (amount < bits)
    amount = fits.where(amount, bits - 1)
    if left or not x.dtype.is_signed:
        return fits.where(x << amount if left else x >> amount, 0)
    return x >> amount


def _round_with(function: str) -> Callable[[Scalar], Scalar]:
    return lambda x: x if is_integer(x.dtype) else x.math(function)


def _ignore_nan(choose: Callable[[Scalar, Scalar], Scalar]) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda x, y: x.is_nan().where(y, y.is_nan().where(x, choose(x, y)))


for _name in "acos acosh asin asinh atan atanh cos cosh erf erfc exp exp2 expm1".split():
    _arithmetic(f"{_name} prims::{_name}", operator.methodcaller("math", _name), 1)
for _name in "log log10 log1p log2 rsqrt sin sinh sqrt tan tanh".split():
    _arithmetic(f"{_name} prims::{_name}", operator.methodcaller("math", _name), 1)

_UNARY: dict[str, Callable[..., Any]] = {
    "bitwise_not": operator.invert,
    "ceil": _round_with("ceil"),
    "elu": _elu,
    "floor": _round_with("floor"),
    "gelu": _gelu,
    "hardtanh": lambda x, least, most: _clamp(x, x.like(least), x.like(most)),
    "leaky_relu": lambda x, slope: (x > 0).where(x, x * slope),
    "neg": operator.neg,
    "pow.Tensor_Scalar": _power,
    "reciprocal": lambda x: 1 / x,
    "relu": lambda x: x.maximum(0),
    "round": _round_with("roundeven"),
    "sigmoid": _sigmoid,
    "sign": _sign,
    "silu": lambda x: x / (1 + (-x).math("exp")),
    "trunc": _round_with("trunc"),
    "_conj _conj_physical": lambda x: x.part("re").pair(-x.part("im")) if x.dtype.is_complex else x,
}
_BINARY: dict[str, Callable[..., Any]] = {
    "add.Tensor add.Scalar": lambda x, y, alpha: x + _scale(y, alpha),
    "atan2": lambda x, y: x.math("atan2", y),
    "bitwise_and.Tensor bitwise_and.Scalar": operator.and_,
    "bitwise_or.Tensor bitwise_or.Scalar": operator.or_,
    "bitwise_xor.Tensor bitwise_xor.Scalar": operator.xor,
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor "
    "__lshift__.Scalar": lambda x, y: _shift(x, y, left=True),
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor "
    "__rshift__.Scalar": lambda x, y: _shift(x, y, left=False),
    "copysign.Tensor copysign.Scalar": lambda x, y: x.math("copysign", y),
    "div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode prims::div": _divide,
    "fmax": _ignore_nan(Scalar.maximum),
    "fmin": _ignore_nan(Scalar.minimum),
    "fmod.Tensor fmod.Scalar": Scalar.fmod,
    "hypot": lambda x, y: abs(x.pair(y)),
    "maximum": Scalar.maximum,
    "minimum": Scalar.minimum,
    "mul.Tensor mul.Scalar prims::mul": operator.mul,
    "pow.Tensor_Tensor pow.Scalar": operator.pow,
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor": operator.mod,
    "sub.Tensor sub.Scalar": lambda x, y, alpha: x - _scale(y, alpha),
}
_arithmetic("clamp clamp.Tensor", _clamp, 3)
for _count, _table in enumerate([_UNARY, _BINARY], 1):
    for _names, _function in _table.items():
        _arithmetic(_names, _function, _count)

for _name, _function in {"eq": Scalar.eq, "ne": Scalar.ne}.items():
    _test(f"{_name}.Tensor {_name}.Scalar", _function)
for _name in ("ge", "gt", "le", "lt"):
    _test(f"{_name}.Tensor {_name}.Scalar", getattr(operator, _name))
_test("isnan", Scalar.is_nan)
_test("isinf", lambda x: False if is_integer(x.dtype) else abs(x).eq(math.inf))
_test("signbit", lambda x: (x if is_integer(x.dtype) else x.like(1).math("copysign", x)) < 0)
for _name, _function in {"and": operator.and_, "or": operator.or_, "xor": operator.xor}.items():
    _logic(f"logical_{_name}", _function)
_logic("logical_not", operator.invert)


@lowers("abs")
def _abs(b: Builder, out: TensorType, x: Value) -> Value:
    return b.map(out, [x], lambda e: abs(e.to(widen(e.dtype))))


@lowers("where.self")
def _where(b: Builder, out: TensorType, *args: Value) -> Value:
    return b.map(out, args, lambda c, x, y: c.to(torch.bool).where(b.scalar(x, out.dtype), y))


@lowers("complex")
def _complex(b: Builder, out: TensorType, real: Value, imaginary: Value) -> Value:
    return b.map(out, [real, imaginary], Scalar.pair)


@lowers("polar")
def _polar(b: Builder, out: TensorType, size: Value, angle: Value) -> Value:
    return b.map(out, [size, angle], lambda r, a: (r * a.math("cos")).pair(r * a.math("sin")))


@lowers("view_as_real")
def _view_as_real(b: Builder, out: TensorType, x: Value) -> Value:
    def choose(element: Scalar, _: Scalar) -> Scalar:
        return b.counter(x.rank).eq(0).where(element.part("re"), element.part("im"))

    return b.loop([(x, range(x.rank))], (b.empty(out.dtype, out.shape), range(x.rank + 1)), choose)


@lowers("view_as_complex")
def _view_as_complex(b: Builder, out: TensorType, x: Value) -> Value:
    loops = range(x.rank - 1)
    parts = [(x, [*loops, part]) for part in "01"]
    return b.loop(parts, (b.empty(out.dtype, out.shape), loops), lambda re, im, _: re.pair(im))


@lowers("view.dtype")
def _reinterpret(b: Builder, out: TensorType, x: Value, _: torch.dtype) -> Value:
    if x.dtype.itemsize != out.dtype.itemsize or torch.bool in (x.dtype, out.dtype):
        raise Unsupported("changes the width of the elements; use shifts and masks")
    return b.make(f"tensor.bitcast {x.name} : {x.type} to {{type}}", out.dtype, out.shape)


@lowers("empty.memory_format empty_strided empty_permuted empty_like")
def _empty(b: Builder, out: TensorType, *_: Any) -> Value:
    """Zeros, so that no run shows another's memory."""
    return b.full(out.dtype, out.shape, 0)


@lowers("full full_like fill.Scalar")
def _full(b: Builder, out: TensorType, _: Any, value: Any, *__: Any) -> Value:
    return b.full(out.dtype, out.shape, value)


@lowers("scalar_tensor")
def _scalar_tensor(b: Builder, out: TensorType, value: Any, *_: Any) -> Value:
    return b.full(out.dtype, (), value)


@lowers("arange.start_step")
def _arange(b: Builder, out: TensorType, start: Any, _: Any, step: Any, *__: Any) -> Value:
    wide = torch.int64 if is_integer(out.dtype) else torch.float64
    return b.generate(out, lambda at: _scale(at[0].to(wide), step) + start)


@lowers("prims::iota")
def _iota(b: Builder, out: TensorType, length: Any, start: Any, step: Any, *_: Any) -> Value:
    return _arange(b, out, start, length, step)
