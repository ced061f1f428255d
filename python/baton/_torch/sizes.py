"""Symbolic sizes: as arithmetic in the program, and as numbers once the inputs are known."""

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sympy
import torch

from .scalars import Scalar, Unsupported

#: An `int`, or an expression of SymPy in the sizes of the inputs.
Size = Any


@dataclass(frozen=True)
class TensorType:
    dtype: torch.dtype
    shape: tuple[Size, ...]


def tidy(value: Any) -> Any:
    """PyTorch's symbolic numbers as SymPy's, and those that are constant as Python's."""
    if isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        value = value.node.expr
    if not isinstance(value, sympy.Basic) or value.free_symbols:
        return value
    if isinstance(value, sympy.logic.boolalg.BooleanAtom):
        return bool(value)
    return int(value) if value.is_integer else float(value)


def are_equal(a: Size, b: Size) -> bool:
    """Whether they are, whatever the inputs."""
    return bool(
        a == b or (not (isinstance(a, int) and isinstance(b, int)) and sympy.expand(a - b) == 0)
    )


def _fold(combine: Callable[[Scalar, Scalar], Scalar]) -> Callable[..., Scalar]:
    return lambda *operands: functools.reduce(combine, operands)


def _round(function: str, dtype: torch.dtype) -> Callable[[Scalar], Scalar]:
    return lambda x: x.to(torch.float64).math(function).to(dtype)


def _divide(x: Scalar, y: Scalar) -> Scalar:
    return x.to(torch.float64) / y


_FUNCTIONS: dict[str, Callable[..., Scalar]] = {
    "Add": _fold(operator.add),
    "Mul": _fold(operator.mul),
    "Max": _fold(Scalar.maximum),
    "Min": _fold(Scalar.minimum),
    "And": _fold(operator.and_),
    "Or": _fold(operator.or_),
    "Not": operator.invert,
    "Abs": abs,
    "Identity": lambda x: x,
    "Equality": Scalar.eq,
    "Unequality": Scalar.ne,
    "LessThan": operator.le,
    "StrictLessThan": operator.lt,
    "GreaterThan": operator.ge,
    "StrictGreaterThan": operator.gt,
    "IntTrueDiv": _divide,
    "FloatTrueDiv": _divide,
    "ToFloat": lambda x: x.to(torch.float64),
    "TruncToFloat": _round("trunc", torch.float64),
    "TruncToInt": _round("trunc", torch.int64),
    "RoundToInt": _round("roundeven", torch.int64),
    **dict.fromkeys(["FloorToInt", "floor"], _round("floor", torch.int64)),
    **dict.fromkeys(["CeilToInt", "ceiling"], _round("ceil", torch.int64)),
    **dict.fromkeys(["FloorDiv", "CleanDiv"], operator.floordiv),
    **dict.fromkeys(["Mod", "PythonMod"], operator.mod),
    **dict.fromkeys(["Pow", "PowByNatural", "FloatPow"], operator.pow),
    **{
        f"OpaqueUnaryFn_{name}": _round(name, torch.float64)
        for name in ("cos", "exp", "log", "log2", "sin", "sqrt", "tanh")
    },
}


def compute(expression: sympy.Basic, emit: Callable[[Any], Scalar]) -> Scalar:
    """Emits the outermost function of `expression`; `emit` does so for its operands."""
    name = type(expression).__name__
    if name == "Pow" and expression.exp.is_Integer and expression.exp > 0:
        return _fold(operator.mul)(*[emit(expression.base)] * int(expression.exp))
    if name == "Piecewise":
        *cases, (result, _) = [(emit(value), test) for value, test in expression.args]
        for value, test in reversed(cases):
            result = emit(test).where(value, result)
        return result
    if name not in _FUNCTIONS:
        raise Unsupported(f"needs {expression}, which Baton cannot compute; pass dynamic=False")
    operands = [emit(operand) for operand in expression.args]
    if name == "Pow" or any(operand.dtype.is_floating_point for operand in operands):
        operands = [operand.to(torch.float64) for operand in operands]
    return _FUNCTIONS[name](*operands)


@dataclass
class Sizes:
    """The shapes that a trace holds for, and what it then gives."""

    inputs: Sequence[TensorType]
    outputs: Sequence[TensorType]
    conditions: Sequence[sympy.Basic]

    def find_outputs(self, inputs: Sequence[TensorType]) -> list[TensorType] | None:
        pairs = [
            pair
            for own, given in zip(self.inputs, inputs, strict=True)
            for pair in zip(own.shape, given.shape, strict=True)
        ]
        known = {own: sympy.Integer(size) for own, size in pairs if isinstance(own, sympy.Symbol)}

        def evaluate(size: Size) -> Any:
            return size if isinstance(size, int) else tidy(sympy.sympify(size.xreplace(known)))

        try:
            if any(evaluate(own) != size for own, size in pairs):
                return None
            if not all(evaluate(condition) is True for condition in self.conditions):
                return None
        except (ZeroDivisionError, AssertionError):
            return None
        return [TensorType(kind.dtype, tuple(map(evaluate, kind.shape))) for kind in self.outputs]
