"""Takes the tensors out of a call's arguments or its result, and puts others back in."""

import dataclasses
import enum
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from .._errors import Error

_PLAIN = (numbers.Number, str, bytes, enum.Enum, torch.dtype, torch.device, type(None), type)
_SYMBOLIC = {torch.SymInt: torch.int64, torch.SymFloat: torch.float64, torch.SymBool: torch.bool}


@dataclasses.dataclass(frozen=True)
class Structure:
    """Two are equal if they differ at most in their tensors."""

    key: Any
    children: tuple["Structure", ...] = ()
    make: Callable[[list[Any]], Any] = dataclasses.field(default=list, compare=False)
    #: What follows the parent's name in each child's.
    labels: Sequence[str] = dataclasses.field(default=(), compare=False)

    def fill(self, tensors: Iterator[torch.Tensor]) -> Any:
        if self is _TENSOR:
            return next(tensors)
        return self.make([child.fill(tensors) for child in self.children])

    def name_tensors(self, name: str = "") -> Iterator[str]:
        if self is _TENSOR:
            yield name
        for label, child in zip(self.labels, self.children, strict=False):
            yield from child.name_tensors(name + label)

    def reads_data(self) -> bool:
        """Whether `fill` may need the values of some tensor, as a user's own class may."""
        kind = self.key[0] if isinstance(self.key, tuple) and self.children else self.key
        is_foreign = isinstance(kind, type) and not dataclasses.is_dataclass(kind)
        is_foreign = is_foreign and not issubclass(kind, tuple | list | dict)
        return is_foreign or any(child.reads_data() for child in self.children)

    def outline(self) -> Any:
        """Equal for two structures whose tensors have the same places."""
        return self is _TENSOR or tuple(
            zip(self.labels, map(Structure.outline, self.children), strict=False)
        )


_TENSOR = Structure("tensor")


def _make_object(kind: Any, names: Sequence[str], values: Sequence[Any]) -> Any:
    made = kind.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(made, name, value)
    return made


def take_apart(value: Any, tensors: list[torch.Tensor], name: str, *, is_result: bool) -> Structure:
    """Adds the tensors in `value` to the list. `name` is for messages."""
    if isinstance(value, torch.Tensor):
        tensors.append(value)
        return _TENSOR
    kind = type(value)
    if kind in _SYMBOLIC:
        tensors.append(torch.full((), value, dtype=_SYMBOLIC[kind]))
        return Structure(kind, (_TENSOR,), lambda parts: parts[0].item(), [""])
    if isinstance(value, _PLAIN):
        return Structure((kind, repr(value)), make=lambda _: value)
    # What serves only PyTorch's own decoding.
    if is_result and any(base.__name__.endswith("Cache") for base in kind.__mro__):
        return Structure(None, make=lambda _: None)
    make: Callable[[list[Any]], Any]
    key: Any = kind
    if kind in (tuple, list, torch.Size):
        parts, make, labels = value, kind, [f"[{index}]" for index in range(len(value))]
    elif node := pytree.SUPPORTED_NODES.get(pytree._get_node_type(value)):
        parts, context = node.flatten_fn(value)
        keys = list(value) if isinstance(value, dict) else []
        labels = [f"[{k!r}]" for k in (keys if len(keys) == len(parts) else range(len(parts)))]
        key, make = (kind, repr(context)), lambda parts: node.unflatten_fn(parts, context)
    elif dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value)]
        parts, labels = [getattr(value, name) for name in names], [f".{name}" for name in names]
        key, make = kind, lambda parts: _make_object(kind, names, parts)
    else:
        raise Error(
            f"{name} is a {kind.__name__}, which Baton cannot look into; use tensors, plain "
            "values, and tuples, lists, dicts or dataclasses of those"
        )
    children = [
        take_apart(part, tensors, name + label, is_result=is_result)
        for part, label in zip(parts, labels, strict=True)
    ]
    return Structure(key, tuple(children), make, labels)


def take_call_apart(args: Sequence[Any], kwargs: Any, tensors: list[torch.Tensor]) -> Structure:
    """The structure of the pair `(args, kwargs)`."""
    count, names = len(args), tuple(kwargs)
    labels = [*(f"argument {index}" for index in range(count)), *names]
    children = [
        take_apart(part, tensors, label, is_result=False)
        for part, label in zip([*args, *kwargs.values()], labels, strict=True)
    ]

    def make(parts: list[Any]) -> Any:
        return parts[:count], dict(zip(names, parts[count:], strict=True))

    return Structure(names, tuple(children), make, labels)
