"""Works out the small integer tensors with which StableHLO computes sizes and offsets.

Baton follows the batch only through sizes that are scalar arithmetic on dimensions.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .ops import Value, find_maker, get_element, get_shape, read_int, read_ints

#: ("dim", tensor, dimension), ("element", tensor, position), or an op's kind and its operands.
Atom = tuple[Any, ...]


@dataclass(frozen=True)
class Size:
    """A constant, plus multiples of atoms."""

    constant: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    @staticmethod
    def of(*atom: Any) -> Size:
        return Size(0, ((atom, 1),))

    @property
    def is_data(self) -> bool:
        """Whether it depends on the elements of a tensor, and not only on shapes."""
        return any(
            atom[0] == "element" or any(isinstance(part, Size) and part.is_data for part in atom)
            for atom, _ in self.terms
        )

    def __add__(self, other: Size) -> Size:
        terms = dict(self.terms)
        for atom, count in other.terms:
            terms[atom] = terms.get(atom, 0) + count
        return Size(self.constant + other.constant, tuple(t for t in terms.items() if t[1]))

    def __sub__(self, other: Size) -> Size:
        return self + other * Size(-1)

    def __mul__(self, other: Size) -> Size:
        if self.terms and other.terms:
            return Size.of("multiply", self, other)
        whole, factor = (other, self.constant) if other.terms else (self, other.constant)
        terms = tuple((atom, count * factor) for atom, count in whole.terms if factor)
        return Size(whole.constant * factor, terms)


ZERO, ONE = Size(0), Size(1)


def _divide(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1) if right else -1


_FOLDS: dict[str, Callable[..., int]] = {
    "divide": _divide,
    "remainder": lambda left, right: left - _divide(left, right) * right,
    "maximum": max,
    "minimum": min,
    "and": operator.and_,
    "or": operator.or_,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
_LINEAR: dict[str, Callable[..., Size]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": lambda size: ZERO - size,
}


def apply(kind: str, *parts: Size) -> Size:
    if kind in _LINEAR:
        return _LINEAR[kind](*parts)
    if kind == "clamp":
        return apply("minimum", apply("maximum", parts[0], parts[1]), parts[2])
    if kind == "sign":
        return apply("clamp", Size(-1), parts[0], ONE)
    if kind == "select":
        return Size.of(kind, *parts) if parts[0].terms else parts[1 if parts[0].constant else 2]
    if kind == "divide" and parts[1] == ONE:
        return parts[0]
    if any(part.terms for part in parts):
        return Size.of(kind, *parts)
    return Size(int(_FOLDS[kind](*(part.constant for part in parts))))


def get_size(value: Value, dim: int) -> Size:
    size = get_shape(value)[dim]
    return Size.of("dim", value, dim) if size is None else Size(size)


def _trace(value: Value, count: int, known: dict[Value, list[Size]]) -> list[Size] | None:
    kind, op = find_maker(value)
    element = get_element(value)
    if kind == "constant":
        return list(map(Size, read_ints(op, "value")))
    if kind == "get_dimension_size":
        return [get_size(op.operands[0], read_int(op, "dimension"))]
    if not op or any(get_element(each) not in ("i1", "i32", "i64") for each in op.operands):
        return None
    if any(None in get_shape(each) for each in op.operands):
        return None
    if kind == "concatenate" and read_int(op, "dimension") == 0:
        return [size for operand in op.operands for size in _evaluate(operand, known)]
    if kind == "reshape" or (kind == "convert" and element in ("i32", "i64")):
        return _evaluate(op.operands[0], known)
    if kind == "broadcast_in_dim" and math.prod(op.operands[0].type.shape) == 1:
        return _evaluate(op.operands[0], known) * count
    if kind == "compare":
        kind = str(op.attributes["comparison_direction"]).split()[-1].rstrip(">").lower()
    if kind not in (*_FOLDS, *_LINEAR, "clamp", "sign", "select"):
        return None
    operands = [_evaluate(each, known) * (1 if get_shape(each) else count) for each in op.operands]
    return [apply(kind, *parts) for parts in zip(*operands, strict=True)]


def _overflows(size: Size, element: str) -> bool:
    half = {"i32": 2**31, "i64": 2**63}.get(element)
    return half is not None and not -half <= size.constant < half


def _evaluate(value: Value, known: dict[Value, list[Size]]) -> list[Size]:
    if value not in known:
        count = math.prod(value.type.shape)
        sizes = _trace(value, count, known)
        # The program's own scalars keep their own arithmetic, which wraps around.
        is_own = sizes and not get_shape(value) and sizes[0].is_data
        if sizes is None or is_own or any(_overflows(s, get_element(value)) for s in sizes):
            sizes = [Size.of("element", value, position) for position in range(count)]
        known[value] = sizes
    return known[value]


def evaluate(value: Value) -> list[Size]:
    """Each element, in order."""
    return _evaluate(value, {})
