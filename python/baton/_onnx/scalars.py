"""Arithmetic on the elements of tensors, written as Python and emitted as MLIR.

What is known beforehand, as a number or in terms of the inputs' sizes, is computed here and now.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy

from .elements import BOOL, F32, I32, I64, DType, is_float, is_signed, spell, widen
from .sizes import divide_down, is_symbolic, tidy

if TYPE_CHECKING:
    from .builder import Builder

Operand = Any

_COMPARISONS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    **_COMPARISONS,
}
_ON_NUMBERS: dict[str, Callable[..., Any]] = _EXACT | {
    "rem": np.fmod,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "max": np.maximum,
    "min": np.minimum,
    "eq": operator.eq,
    "ne": operator.ne,
    "abs": abs,
    "floor": np.floor,
    "ceil": np.ceil,
    "roundeven": np.rint,
    "sqrt": np.sqrt,
    "pow": np.power,
}
_ON_SIZES: dict[str, Callable[..., Any]] = _EXACT | {
    "and": sympy.And,
    "or": sympy.Or,
    "xor": lambda a, b: sympy.Or(sympy.And(a, sympy.Not(b)), sympy.And(sympy.Not(a), b)),
    "max": sympy.Max,
    "min": sympy.Min,
    "eq": sympy.Eq,
    "ne": sympy.Ne,
    "abs": sympy.Abs,
    "floor": sympy.floor,
    "ceil": lambda a: -sympy.floor(-a),
}


def round_to(number: Any, dtype: DType) -> Any:
    with np.errstate(all="ignore"):
        return np.array(number).astype(dtype).item()


def _holds(b: Builder, size: Any, dtype: DType) -> bool:
    """Whether a formula, which is exact, is neither wrapped around nor rounded in this type."""
    limit = {I32: 2**31 - 1, F32: 2**24}.get(dtype)
    if not limit or not is_symbolic(size) or not size.free_symbols <= b.sizes.symbols:
        return True
    above, _ = sympy.together(size).as_numer_denom()
    return b.sizes.decide(above <= limit, True) and b.sizes.decide(above >= -limit, True)


def _fold(b: Builder, name: str, dtype: DType, operands: list[Any]) -> Any:
    """Gives None where only the program can compute it."""
    if name in ("div", "rem") and not is_float(dtype):
        x, y = operands
        if y == 0:
            return None
        if is_symbolic(x) or is_symbolic(y):
            is_plain = b.sizes.decide(x >= 0, True) and b.sizes.decide(y > 0, True)
            quotient = sympy.floor(sympy.cancel(x / y)) if is_plain else None
        else:
            quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
        return quotient if name == "div" or quotient is None else x - quotient * y
    if not any(map(is_symbolic, operands)):
        if name not in _ON_NUMBERS or (name == "pow" and not is_float(dtype)):
            return None
        with np.errstate(all="ignore"):
            return _ON_NUMBERS[name](*(np.array(x, dtype) for x in operands)).item()
    if name not in _ON_SIZES or (dtype == BOOL) != (name in ("and", "or", "xor")):
        return None
    if is_float(dtype):
        # Sizes are exact fractions, which a float's arithmetic matches only for short numbers.
        if not all(is_symbolic(x) or (0 < abs(x) < 4096 and x * 64 % 1 == 0) for x in operands):
            return None
        if not all((x * 64).is_integer for x in operands if is_symbolic(x) and len(operands) > 1):
            return None
        operands = [x if is_symbolic(x) else sympy.Rational(x) for x in operands]
        if name in ("max", "min", "abs") and not all(x.is_integer for x in operands):
            return None
        if name == "div" and b.sizes.decide(sympy.Eq(operands[1], 0), False):
            return None
    result = _ON_SIZES[name](*operands)
    return result if name not in ("add", "sub", "mul") or _holds(b, result, dtype) else None


def _binary(name: str, real: str, signed: str, unsigned: str = "") -> Callable[..., Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        op = real if is_float(self.dtype) else signed if is_signed(self.dtype) else unsigned
        return self.call(name, f"arith.{op or signed}", other)

    return apply


def _reflected(apply: Callable[..., Scalar]) -> Callable[..., Scalar]:
    return lambda self, other: apply(self.like(other), self)


def _compare(name: str) -> Callable[..., Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        if is_float(self.dtype):
            op = f"cmpf {'u' if name == 'ne' else 'o'}"
        else:
            op = "cmpi " + ("s" if is_signed(self.dtype) else "u") * (name in _COMPARISONS)
        return self.call(name, f"arith.{op}{name},", other, gives=BOOL)

    return apply


class Scalar:
    """The right operand of an operator is converted to the type of the left."""

    def __init__(self, builder: Builder, dtype: DType, name: str = "", known: Any = None) -> None:
        self.builder, self.dtype, self._name, self.known = builder, dtype, name, known

    @property
    def name(self) -> str:
        return self._name or self.builder.spell_known(self.known, self.dtype)

    def like(self, other: Operand) -> Scalar:
        return self.builder.scalar(other, self.dtype)

    def call(self, name: str, op: str, *others: Operand, gives: DType | None = None) -> Scalar:
        b, operands = self.builder, [self, *map(self.like, others)]
        gives = self.dtype if gives is None else gives
        if all(each.known is not None for each in operands):
            known = _fold(b, name, self.dtype, [each.known for each in operands])
            if known is not None:
                return b.scalar(known, gives)
        names = ", ".join(each.name for each in operands)
        return Scalar(b, gives, b.emit(f"{op} {names} : {spell(self.dtype)}"))

    def math(self, function: str, *others: Operand) -> Scalar:
        return self.call(function, f"math.{function}", *others)

    def convert(self, op: str, dtype: DType) -> Scalar:
        text = f"arith.{op} {self.name} : {spell(self.dtype)} to {spell(dtype)}"
        return Scalar(self.builder, dtype, self.builder.emit(text))

    def to(self, dtype: DType) -> Scalar:
        b, own, known = self.builder, self.dtype, tidy(self.known)
        if own == dtype:
            return self
        if known is not None and not is_symbolic(known):
            return b.scalar(known, dtype)
        if dtype == BOOL:
            return self.to(widen(own)).ne(0)
        if known is not None and own == BOOL:
            return b.scalar(b.sizes.decide(known), dtype)
        is_wide = dtype.itemsize >= 4 and is_signed(dtype)
        if known is not None and is_wide and _holds(b, known, dtype):
            if is_float(dtype) or not is_float(own):
                return b.scalar(known, dtype)
            if b.sizes.decide(known >= 0, True):
                return b.scalar(sympy.floor(known), dtype)
        if spell(own) == spell(dtype):
            return Scalar(b, dtype, self.name)
        if widen(own) != own:
            return self.convert("extf", F32).to(dtype)
        if widen(dtype) != dtype:
            return self.to(F32).convert("truncf", dtype)
        grows = dtype.itemsize > own.itemsize or own == BOOL
        if is_float(own) and is_float(dtype):
            return self.convert("extf" if grows else "truncf", dtype)
        if is_float(own) and dtype == np.uint64:
            return self.convert("fptoui", dtype)
        if is_float(own):
            return self.convert("fptosi", I64).to(dtype)
        if is_float(dtype):
            return self.convert("sitofp" if is_signed(own) else "uitofp", dtype)
        return self.convert(("extsi" if is_signed(own) else "extui") if grows else "trunci", dtype)

    def where(self, chosen: Operand, otherwise: Operand) -> Scalar:
        """This is the condition. One of the others is a scalar, and gives the type."""
        model = chosen if isinstance(chosen, Scalar) else otherwise
        first: Scalar = model.like(chosen)
        second = first.like(otherwise)
        is_size = first.known is not None and second.known is not None and first.dtype.kind == "i"
        if self.known is not None and (is_size or not is_symbolic(self.known)):
            return first if self.builder.sizes.decide(self.known) else second
        return first.call("", f"arith.select {self.name},", second)

    def is_nan(self) -> Scalar:
        return self.ne(self)

    def __neg__(self) -> Scalar:
        return self * -1 if is_float(self.dtype) else self.like(0) - self

    def __abs__(self) -> Scalar:
        if not is_signed(self.dtype):
            return self
        return self.call("abs", "math.absf" if is_float(self.dtype) else "math.absi")

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a scalar has its value only when the program runs")

    __add__ = _binary("add", "addf", "addi")
    __sub__ = _binary("sub", "subf", "subi")
    __mul__ = _binary("mul", "mulf", "muli")
    #: Integers are rounded towards zero, and a remainder has the sign of the dividend.
    __truediv__ = _binary("div", "divf", "divsi", "divui")
    fmod = _binary("rem", "remf", "remsi", "remui")
    __and__ = _binary("and", "", "andi")
    __or__ = _binary("or", "", "ori")
    __xor__ = _binary("xor", "", "xori")
    __lshift__ = _binary("", "", "shli")
    __rshift__ = _binary("", "", "shrsi", "shrui")
    maximum = _binary("max", "maximumf", "maxsi", "maxui")
    minimum = _binary("min", "minimumf", "minsi", "minui")
    __radd__ = _reflected(__add__)
    __rsub__ = _reflected(__sub__)
    __rmul__ = _reflected(__mul__)
    __rtruediv__ = _reflected(__truediv__)
    eq = _compare("eq")
    ne = _compare("ne")
    __lt__ = _compare("lt")
    __le__ = _compare("le")
    __gt__ = _compare("gt")
    __ge__ = _compare("ge")

    def __mod__(self, other: Operand) -> Scalar:
        """It has the sign of the divisor."""
        divisor = self.like(other)
        x, y = self.known, divisor.known
        is_size = x is not None and y is not None and (is_symbolic(x) or is_symbolic(y))
        if is_size and not is_float(self.dtype) and self.builder.sizes.decide(y > 0, True):
            return self.like(x - y * divide_down(x, y))
        rest = self.fmod(divisor)
        rest = (rest.ne(0) & ((rest < 0) ^ (divisor < 0))).where(rest + divisor, rest)
        return rest.math("copysign", divisor) if is_float(self.dtype) else rest
