"""What the front ends share in writing MLIR as text."""

import itertools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

#: For each dimension of a tensor, a loop's number or an affine expression such as "d0 * 2 + d3".
Indices = Sequence[int | str]
Groups = list[list[int]]


class Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> str: ...


def quote(text: str) -> str:
    plain = [
        chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in os.fsencode(text)
    ]
    return '"' + "".join(plain) + '"'


def list_typed(values: Sequence[Named]) -> str:
    return ", ".join(v.name for v in values) + " : " + ", ".join(v.type for v in values)


def broadcast(own: Sequence[Any], whole: Sequence[Any], first: int) -> Indices:
    """How loops over `whole` index a tensor whose dimensions start at loop `first`."""
    return ["0" if size == 1 != whole[loop] else loop for loop, size in enumerate(own, first)]


def spell_generic(accesses: Sequence[tuple[Named, Indices]], region: str) -> str:
    """The last of the `accesses` is the output."""
    *inputs, (result, written) = accesses
    count = 1 + max((i for _, at in accesses for i in at if isinstance(i, int)), default=-1)
    loops = ", ".join(f"d{loop}" for loop in range(count))
    maps = [", ".join(f"d{i}" if isinstance(i, int) else i for i in at) for _, at in accesses]
    kinds = ['"parallel"' if loop in written else '"reduction"' for loop in range(count)]
    return (
        "linalg.generic {indexing_maps = ["
        + ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
        + f"], iterator_types = [{', '.join(kinds)}]}} "
        + (f"ins({list_typed([tensor for tensor, _ in inputs])}) " if inputs else "")
        + f"outs({list_typed([result])}) {region} -> {result.type}"
    )


def group_dimensions(
    source: Sequence[Any], target: Sequence[Any], are_equal: Callable[[Any, Any], bool]
) -> tuple[Groups, Groups]:
    """The smallest groups that hold the same elements, through which an axis can be followed."""
    if not source or not target:
        return [], []
    merged: Groups = [[]]
    split: Groups = []
    start = 0
    for dim in range(len(source) - 1):
        merged[-1].append(dim)
        size = math.prod(source[each] for each in merged[-1])
        ends = range(start + 1, len(target))
        if end := next((e for e in ends if are_equal(math.prod(target[start:e]), size)), None):
            split.append(list(range(start, end)))
            merged.append([])
            start = end
    merged[-1].append(len(source) - 1)
    return merged, [*split, list(range(start, len(target)))]


class Writer(ABC):
    """The lines of one function."""

    def __init__(self) -> None:
        #: Constants and sizes, which come first so that every op can use them.
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self._numbers = itertools.count()

    @abstractmethod
    def state(self, text: str) -> None:
        """Adds an op, with its location."""

    def make_name(self) -> str:
        return f"%v{next(self._numbers)}"

    def emit(self, text: str, results: int = 1) -> str:
        name = self.make_name()
        self.state(f"{name}{f':{results}' * (results > 1)} = {text}")
        return name

    @contextmanager
    def writing_to(self, lines: list[str]) -> Iterator[list[str]]:
        outer, self.lines = self.lines, lines
        try:
            yield lines
        finally:
            self.lines = outer
