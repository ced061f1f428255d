"""Arithmetic on the elements of tensors, written as Python and emitted as MLIR."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from .builder import Builder

Operand = Any

_NAMES = {
    "bool": "i1",
    "float8_e4m3fn": "f8E4M3FN",
    "float8_e5m2": "f8E5M2",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"{sign}int{bits}": f"i{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}
ELEMENTS = {getattr(torch, name): element for name, element in _NAMES.items()}


class Unsupported(Exception):
    """The importer adds the place, and the operator."""


def spell(dtype: torch.dtype) -> str:
    if dtype not in ELEMENTS:
        raise Unsupported(f"has elements of {dtype}, which Baton lacks; convert them")
    return ELEMENTS[dtype]


def widen(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in."""
    return torch.float32 if dtype.is_floating_point and dtype.itemsize < 4 else dtype


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex)


def _binary(real: str, signed: str, unsigned: str = "", logical: str = "") -> Callable[..., Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        dtype = self.dtype
        if dtype.is_complex:
            name = f"complex.{real.removesuffix('f')}"
        elif dtype.is_floating_point:
            name = f"arith.{real}"
        elif dtype == torch.bool and logical:
            name = f"arith.{logical}"
        else:
            name = f"arith.{signed if dtype.is_signed else unsigned or signed}"
        return self.call(name, other)

    return apply


def _reflected(apply: Callable[..., Scalar]) -> Callable[..., Scalar]:
    return lambda self, other: apply(self.like(other), self)


def _compare(real: str, integer: str) -> Callable[..., Scalar]:
    def apply(self: Scalar, other: Operand) -> Scalar:
        if self.dtype.is_complex:
            name = {"eq": "complex.eq", "ne": "complex.neq"}[integer]
        elif self.dtype.is_floating_point:
            name = f"arith.cmpf {real},"
        else:
            sign = "" if integer in ("eq", "ne") else "s" if self.dtype.is_signed else "u"
            name = f"arith.cmpi {sign}{integer},"
        return self.call(name, other, gives=torch.bool)

    return apply


@dataclass(frozen=True, eq=False)
class Scalar:
    """The right operand of an operator is converted to the type of the left."""

    builder: Builder
    name: str
    dtype: torch.dtype

    def like(self, other: Operand) -> Scalar:
        return self.builder.scalar(other, self.dtype)

    def call(self, op: str, *others: Operand, gives: torch.dtype | None = None) -> Scalar:
        names = ", ".join([self.name, *(self.like(other).name for other in others)])
        text = f"{op} {names} : {spell(self.dtype)}"
        return Scalar(self.builder, self.builder.emit(text), gives or self.dtype)

    def math(self, function: str, *others: Operand) -> Scalar:
        if not self.dtype.is_complex:
            return self.call(f"math.{function}", *others)
        if function not in ("cos", "exp", "log", "sin", "sqrt", "tanh"):
            raise Unsupported("is not there for complex numbers; write it with their parts")
        return self.call(f"complex.{function}", *others)

    def part(self, which: str) -> Scalar:
        return self.call(f"complex.{which}", gives=self.dtype.to_real())

    def pair(self, imaginary: Operand) -> Scalar:
        dtype = self.dtype.to_complex()
        text = f"complex.create {self.name}, {self.like(imaginary).name} : {spell(dtype)}"
        return Scalar(self.builder, self.builder.emit(text), dtype)

    def _convert(self, op: str, dtype: torch.dtype) -> Scalar:
        text = f"arith.{op} {self.name} : {spell(self.dtype)} to {spell(dtype)}"
        return Scalar(self.builder, self.builder.emit(text), dtype)

    def to(self, dtype: torch.dtype) -> Scalar:
        own = self.dtype
        if spell(own) == spell(dtype):
            return Scalar(self.builder, self.name, dtype)
        if dtype == torch.bool:
            return self.to(widen(own)).ne(0)
        if dtype.is_complex:
            real = dtype.to_real()
            return self.to(real).pair(self.part("im") if own.is_complex else 0)
        if own.is_complex:
            return self.part("re").to(dtype)
        if widen(own) != own:
            return self._convert("extf", torch.float32).to(dtype)
        if widen(dtype) != dtype:
            return self.to(torch.float32)._convert("truncf", dtype)
        grows = dtype.itemsize > own.itemsize or own == torch.bool
        if own.is_floating_point and dtype.is_floating_point:
            return self._convert("extf" if grows else "truncf", dtype)
        if own.is_floating_point:
            return self._convert("fptosi", torch.int64).to(dtype)
        if dtype.is_floating_point:
            return self._convert("sitofp" if own.is_signed else "uitofp", dtype)
        return self._convert(("extsi" if own.is_signed else "extui") if grows else "trunci", dtype)

    def where(self, chosen: Operand, otherwise: Operand) -> Scalar:
        """This is the condition. One of the others is a scalar, and gives the type."""
        model = chosen if isinstance(chosen, Scalar) else otherwise
        return model.like(chosen).call(f"arith.select {self.name},", otherwise)

    def is_nan(self) -> Scalar:
        return self.ne(self)

    def __neg__(self) -> Scalar:
        if is_integer(self.dtype):
            return self.like(0) - self
        return self.call("complex.neg" if self.dtype.is_complex else "arith.negf")

    def __abs__(self) -> Scalar:
        if self.dtype.is_complex:
            return self.part("abs")
        if not self.dtype.is_signed:
            return self
        return self.math("absf" if self.dtype.is_floating_point else "absi")

    def __invert__(self) -> Scalar:
        return self ^ (True if self.dtype == torch.bool else -1)

    def __bool__(self) -> bool:
        raise TypeError("a scalar has its value only when the program runs")

    __add__ = _binary("addf", "addi", logical="ori")
    __sub__ = _binary("subf", "subi")
    __mul__ = _binary("mulf", "muli")
    #: Integers are rounded towards zero, and a remainder has the sign of the dividend.
    __truediv__ = _binary("divf", "divsi", "divui")
    fmod = _binary("remf", "remsi", "remui")
    __and__ = _binary("", "andi")
    __or__ = _binary("", "ori")
    __xor__ = _binary("", "xori")
    __lshift__ = _binary("", "shli")
    __rshift__ = _binary("", "shrsi", "shrui")
    maximum = _binary("maximumf", "maxsi", "maxui")
    minimum = _binary("minimumf", "minsi", "minui")
    __radd__ = _reflected(__add__)
    __rsub__ = _reflected(__sub__)
    __rmul__ = _reflected(__mul__)
    __rtruediv__ = _reflected(__truediv__)
    eq = _compare("oeq", "eq")
    ne = _compare("une", "ne")
    __lt__ = _compare("olt", "lt")
    __le__ = _compare("ole", "le")
    __gt__ = _compare("ogt", "gt")
    __ge__ = _compare("oge", "ge")

    def __mod__(self, other: Operand) -> Scalar:
        divisor = self.like(other)
        rest = self.fmod(divisor)
        return (rest.ne(0) & ((rest < 0) ^ (divisor < 0))).where(rest + divisor, rest)

    def __floordiv__(self, other: Operand) -> Scalar:
        if is_integer(self.dtype):
            return self.call("arith.floordivsi" if self.dtype.is_signed else "arith.divui", other)
        # A plain quotient may round up to an integer that the true one is below.
        divisor = self.like(other)
        plain = self / divisor
        rest = self.fmod(divisor)
        exact = (self - rest) / divisor
        exact = (rest.ne(0) & ((rest < 0) ^ (divisor < 0))).where(exact - 1, exact)
        floor = exact.math("floor")
        floor = (exact - floor > 0.5).where(floor + 1, floor)
        floor = exact.eq(0).where(self.like(0).math("copysign", plain), floor)
        return divisor.eq(0).where(plain, floor)

    def __pow__(self, exponent: Operand) -> Scalar:
        if isinstance(exponent, int | float) and exponent in (1, 2, 3):
            return self if exponent == 1 else self * self ** (exponent - 1)
        if self.dtype.is_complex:
            return self.call("complex.pow", exponent)
        if self.dtype.is_floating_point:
            return self.math("powf", exponent)
        power = self.like(exponent)
        # For a negative power of 0 PyTorch gives 0, and MLIR divides by it.
        vanishes = self.eq(0) & (power < 0)
        return vanishes.where(0, vanishes.where(1, self).math("ipowi", power))
