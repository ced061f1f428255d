"""Where the lowerings are registered.

A lowering takes the builder, the node's inputs, with None for one that is left out, and its
attributes by name. An attribute that is not among its parameters is refused. It gives a
tensor, or a list of its outputs. A sequence is a tuple of tensors.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..builder import Builder
from ..elements import Unsupported
from ..sizes import Size

LOWERINGS: dict[str, Callable[..., Any]] = {}

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])


@dataclass
class Body:
    """An attribute that is a graph."""

    #: Emits it for these inputs, and gives its outputs.
    run: Callable[..., list[Any]]
    inputs: int


def lowers(names: str) -> Callable[[_Lowering], _Lowering]:
    def register(lowering: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(names.split(), lowering))
        return lowering

    return register


def has_attributes_of(model: Callable[..., Any]) -> Callable[[_Lowering], _Lowering]:
    """For a lowering that hands its attributes on."""

    def declare(lowering: _Lowering) -> _Lowering:
        vars(lowering)["__signature__"] = inspect.signature(model)
        return lowering

    return declare


def wrap(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Unsupported(f"names axis {axis} of {rank}; correct the model")
    return axis % rank


def replace(items: Sequence[Any], dim: int, item: Any) -> tuple[Any, ...]:
    return (*items[:dim], item, *items[dim + 1 :])


def choose(name: str, given: Any, ways: dict[Any, Any]) -> Any:
    """What an attribute selects."""
    if given not in ways:
        raise Unsupported(f"has {name} = {given!r}; use one of {', '.join(map(str, ways))}")
    return ways[given]


def divide_evenly(b: Builder, size: Size, parts: Size) -> Size:
    quotient = b.sizes.divide_exactly(size, parts)
    if quotient is None:
        raise Unsupported(f"needs the size {size} to be a multiple of {parts}; check the inputs")
    return quotient


def require_equal(b: Builder, first: Sequence[Size], second: Sequence[Size]) -> None:
    if len(first) != len(second) or not all(map(b.sizes.equate, first, second)):
        raise Unsupported(
            f"needs the sizes {list(first)} and {list(second)} to be equal; check the inputs"
        )
