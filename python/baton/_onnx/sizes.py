"""Symbolic sizes, and what a program takes for granted about them."""

from collections.abc import Mapping
from typing import Any

import sympy

#: An `int`, or an expression of SymPy in the sizes of the inputs.
Size = Any

#: What each size is supposed to be before a call has shown one. No model is likely to test for it.
_TYPICAL = 61


class NotKnown(Exception):
    """What was wanted has a value only when the program runs."""


def tidy(value: Any) -> Any:
    """An expression without symbols as a number of Python's."""
    if not isinstance(value, sympy.Basic) or value.free_symbols:
        return value
    if isinstance(value, sympy.logic.boolalg.BooleanAtom):
        return bool(value)
    return int(value) if value.is_integer else float(value)


def is_symbolic(value: Any) -> bool:
    return isinstance(value, sympy.Basic)


def are_equal(a: Size, b: Size) -> bool:
    """Whether they are, whatever the inputs."""
    return bool(a == b or ((is_symbolic(a) or is_symbolic(b)) and sympy.expand(a - b) == 0))


def divide_down(a: Size, b: Size) -> Size:
    if not is_symbolic(a) and not is_symbolic(b):
        return a // b
    return tidy(sympy.floor(sympy.cancel(a / b)))


def divide_up(a: Size, b: int) -> Size:
    return divide_down(a + b - 1, b)


class Assumptions:
    """Answers questions about sizes as the `examples` would, and keeps each as a condition."""

    def __init__(self, examples: Mapping[sympy.Symbol, int]) -> None:
        self._examples = {symbol: sympy.Integer(size) for symbol, size in examples.items()}
        self.symbols: set[sympy.Symbol] = set()
        #: Each condition, with the node that first needed it.
        self.conditions: dict[sympy.Basic, str] = {}
        #: Symbols that turned out to stand for other sizes.
        self.replacements: dict[sympy.Symbol, Size] = {}
        self.asker = ""

    def decide(self, condition: Any, likely: bool | None = None) -> bool:
        """`likely` is the answer for as long as there are no examples."""
        condition = tidy(condition)
        if not is_symbolic(condition):
            return bool(condition)
        if not condition.free_symbols <= self.symbols:
            raise NotKnown
        for answer, kept in ((True, condition), (False, ~condition)):
            if kept in self.conditions:
                return answer
        if self._examples or likely is None:
            typical = dict.fromkeys(self.symbols, sympy.Integer(_TYPICAL))
            likely = bool(condition.xreplace(self._examples or typical))
        self.conditions[condition if likely else ~condition] = self.asker
        return likely

    def equate(self, a: Size, b: Size) -> bool:
        """Whether they are equal, which they are taken to be unless the examples say otherwise."""
        if are_equal(a, b):
            return True
        if not (is_symbolic(a) or is_symbolic(b)) or not self.decide(sympy.Eq(a, b), True):
            return False
        self._replace_one(sympy.expand(sympy.sympify(a - b).xreplace(self.replacements)))
        return True

    def _replace_one(self, zero: sympy.Basic) -> None:
        """Finds a symbol that the others add up to, such as a total length."""
        for symbol in sorted(zero.free_symbols, key=str, reverse=True):
            factor = zero.coeff(symbol)
            other = sympy.expand(symbol - zero / factor) if factor != 0 else symbol
            if not other.has(symbol) and other.is_positive and other.is_integer:
                for earlier, size in self.replacements.items():
                    self.replacements[earlier] = size.xreplace({symbol: other})
                self.replacements[symbol] = other
                return

    def divide_exactly(self, a: Size, b: Size) -> Size | None:
        """A fraction such as `n / 2` stays one, so that it cancels later."""
        if b == 0:
            return None
        quotient = sympy.cancel(sympy.sympify(a) / b)
        if quotient.is_integer or self.decide(sympy.Eq(quotient, sympy.floor(quotient)), True):
            return tidy(quotient)
        return None
