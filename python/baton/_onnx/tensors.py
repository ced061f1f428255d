"""The tensors of a program that is being written."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray

from .._errors import Error
from .elements import DType, Unsupported, spell
from .sizes import Size

#: A tensor of at most this many elements may be shape arithmetic, and is worked out beforehand.
SMALL = 64


@functools.cache
def position(dim: int) -> sympy.Symbol:
    """Stands for an element's index along `dim` in a formula."""
    return sympy.Dummy(f"i{dim}", integer=True, nonnegative=True)


def spell_tensor(shape: Sequence[Size], element: str) -> str:
    if any(isinstance(size, int) and size < 0 for size in shape):
        raise Unsupported(f"has a negative size in {list(shape)}; check the inputs' sizes")
    sizes = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return f"tensor<{sizes}{element}>"


def is_small(shape: Sequence[Size]) -> bool:
    return all(isinstance(size, int) for size in shape) and np.prod(shape, dtype=float) <= SMALL


@dataclass(eq=False)
class Value:
    dtype: DType
    shape: tuple[Size, ...]
    #: Its name in MLIR, or what writes it once an op needs it.
    source: str | Callable[[], str]
    #: The elements, as numbers or sizes, if they are few and do not depend on data.
    known: NDArray[Any] | None = None
    #: Each element in terms of its `position`s, if it is made of ranges and sizes alone.
    formula: Any = None
    #: The tensor of which it is a reshape.
    origin: Value | None = None
    #: The operator and the inputs of the node that first gave it.
    node: tuple[str, Sequence[Any]] | None = None
    #: The tensor of which it is a sum, and along which dimensions.
    terms: tuple[Value, Collection[int]] | None = None

    @property
    def name(self) -> str:
        if not isinstance(self.source, str):
            self.source = self.source()
        return self.source

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return spell_tensor(self.shape, spell(self.dtype))


class NeedsValue(Exception):
    """A shape depends on the elements of this tensor, which are not known."""

    def __init__(self, tensor: Value, refusal: Error | None = None) -> None:
        #: `refusal` is what to report if no call can supply them.
        self.tensor, self.refusal = tensor, refusal


class DependsOnInputs(Exception):
    """A shape depends on the elements of these inputs, or if there are none, on their sizes."""

    def __init__(self, names: frozenset[str], refusal: Error) -> None:
        self.names, self.refusal = names, refusal


def read_sizes(given: Value | Sequence[Any]) -> list[Any]:
    """The numbers or sizes in an input, or in the attribute that it was in an older opset."""
    if not isinstance(given, Value):
        return list(given)
    if 0 in given.shape:
        return []
    if given.known is None:
        raise NeedsValue(given)
    return list(given.known.flat)


def read_numbers(given: Value | Sequence[Any]) -> list[Any]:
    numbers = read_sizes(given)
    if isinstance(given, Value) and any(isinstance(each, sympy.Basic) for each in numbers):
        raise NeedsValue(given)
    return numbers
