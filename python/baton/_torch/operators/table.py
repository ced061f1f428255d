"""Where the lowerings are registered.

A lowering takes the builder, the type of the result, and then the arguments in the order of the
operator's schema. The importer converts what it gives to that type.
"""

from collections.abc import Callable
from typing import Any, TypeVar

LOWERINGS: dict[str, Callable[..., Any]] = {}

_Lowering = TypeVar("_Lowering", bound=Callable[..., Any])


def lowers(names: str) -> Callable[[_Lowering], _Lowering]:
    """Takes words such as `relu`, `add.Tensor` or `prims::iota`."""

    def register(lowering: _Lowering) -> _Lowering:
        for word in names.split():
            space, _, name = word.rpartition("::")
            LOWERINGS[f"{space or 'aten'}.{name if '.' in name else name + '.default'}"] = lowering
        return lowering

    return register


def wrap(dim: int, rank: int) -> int:
    """A tensor of rank 0 has the dimensions 0 and -1 all the same."""
    return dim % max(rank, 1)


def replace(items: Any, dim: int, item: Any) -> tuple[Any, ...]:
    return (*items[:dim], item, *items[dim + 1 :])
