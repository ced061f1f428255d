"""Matrix products."""

import functools
import operator
import re
from typing import Any

from ..._text import Indices, broadcast
from ..builder import Builder, Shape
from ..elements import F64, Unsupported, is_float, widen
from ..scalars import Scalar
from ..tensors import Value
from .table import lowers, require_equal


def contract(b: Builder, shape: Shape, *factors: tuple[Value, Indices]) -> Value:
    """Sums the products over the loops that `shape` lacks, without rounding to a narrow type."""
    dtype = widen(factors[0][0].dtype)

    def add(*elements: Scalar) -> Scalar:
        return elements[-1] + functools.reduce(operator.mul, [e.to(dtype) for e in elements[:-1]])

    return b.loop(factors, (b.full(dtype, shape, 0), range(len(shape))), add)


@lowers("MatMul")
def multiply(b: Builder, x: Value, y: Value) -> Value:
    rows, columns = x.shape[-2:-1], y.shape[-1:] if y.rank > 1 else ()
    require_equal(b, x.shape[-1:], y.shape[-2:][:1])
    leading = b.join_shapes(x.shape[:-2], y.shape[:-2])
    shape, batch = (*leading, *rows, *columns), len(leading)
    depth = len(shape)

    def index(tensor: Value, own: list[int]) -> tuple[Value, Indices]:
        tensor = b.fit(tensor, (*leading, *tensor.shape[-2:]))
        sizes = tensor.shape[:-2]
        return tensor, [*broadcast(sizes, shape, batch - len(sizes)), *own]

    left, right = [*[batch] * len(rows), depth], [depth, *[depth - 1] * len(columns)]
    return b.convert(contract(b, shape, index(x, left), index(y, right)), x.dtype)


@lowers("Gemm")
def _gemm(
    b: Builder,
    x: Value,
    y: Value,
    start: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    kept, across = list(range(x.rank - 1)), -1 if transB else 1
    inner = x.rank - 2 if transA and kept else x.rank - 1
    depth, columns = y.shape[::across]
    require_equal(b, [x.shape[inner]], [depth])
    shape = (*x.shape[:inner], *x.shape[inner + 1 :], columns)
    left, right = [*kept[:inner], x.rank, *kept[inner:]], [x.rank, x.rank - 1][::across]
    product = contract(b, shape, (x, left), (y, right))

    def scale(element: Scalar, factor: float) -> Scalar:
        if factor == 1:
            return element
        return element * factor if is_float(element.dtype) else element.to(F64) * factor

    def finish(total: Scalar, *more: Scalar) -> Scalar:
        terms = [scale(total, alpha), *(scale(total.like(each), beta) for each in more)]
        return functools.reduce(operator.add, sorted(terms, key=lambda t: t.dtype != F64))

    return b.map(x.dtype, finish, product, *([start] if start and beta else []))


def _read_term(term: str, rank: int) -> list[Any]:
    """The dimensions that an ellipsis stands for are numbered from its end."""
    before, dots, after = term.partition("...")
    count = rank - len(before) - len(after)
    if count < 0 or (count and not dots):
        raise Unsupported(f"has the term {term!r} for {rank} dimensions; correct the equation")
    return [*before, *range(-count, 0), *after]


@lowers("Einsum")
def _einsum(b: Builder, *operands: Value, equation: str) -> Value:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = [_read_term(t, x.rank) for t, x in zip(left.split(","), operands, strict=True)]
    sizes: dict[Any, Any] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, size in zip(term, x.shape, strict=True):
            (sizes[label],) = b.join_shapes([sizes.get(label, 1)], [size])
    if not arrow:
        right = "..." + "".join(sorted(c for c in re.findall(r"\w", left) if left.count(c) == 1))
    hidden = sum(isinstance(label, int) for label in sizes) * ("..." in right)
    kept = _read_term(right, len(right.replace("...", "")) + hidden)
    loops = [*kept, *(label for label in sizes if label not in kept)]
    factors = []
    for term, x in zip(terms, operands, strict=True):
        x = b.fit(x, [sizes[label] for label in term])
        pairs = zip(term, x.shape, strict=True)
        factors.append((x, ["0" if n == 1 != sizes[c] else loops.index(c) for c, n in pairs]))
    return b.convert(contract(b, [sizes[label] for label in kept], *factors), operands[0].dtype)
