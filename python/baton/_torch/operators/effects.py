"""Operators that check, read one number, or mark the schedule."""

from typing import Any

import sympy
import torch

from ..._text import list_typed, quote
from ..builder import Builder, Value
from .table import lowers


@lowers("_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size")
def _nothing(*_: Any) -> None:
    """The trace has checked these."""


@lowers("_assert_scalar")
def _assert_scalar(b: Builder, _: None, condition: Any, message: str) -> None:
    # The conditions on sizes are checked before anything runs.
    if isinstance(condition, sympy.Basic) and not condition.free_symbols <= b.sizes.keys():
        b.require(b.scalar(condition), message)


@lowers("_assert_async _assert_async.msg")
def _assert_tensor(b: Builder, _: None, x: Value, message: str = "an assertion failed") -> None:
    b.require(b.read(x, [0] * x.rank).to(torch.bool), message)


@lowers("_local_scalar_dense")
def _item(b: Builder, symbol: Any, x: Value) -> Any:
    if isinstance(symbol, sympy.Basic):
        element = b.read(x, [0] * x.rank)
        # A truth value is a comparison of an integer with 1.
        for own in symbol.free_symbols - b.sizes.keys() - b.data.keys():
            b.data[own] = element.to(torch.int64 if own.is_integer else torch.float64)
    return symbol


@lowers("baton::cut")
def _cut(b: Builder, _: None, x: Value) -> Value:
    return b.make_like(f"baton.cut {list_typed([x])}", [x])[0]


@lowers("baton::yield_to")
def _yield(b: Builder, _: None, x: Value, schedule: str) -> Value:
    text = f"baton.yield({x.name}) {{schedule = {quote(schedule)}}} : {x.type}"
    return b.make_like(text, [x])[0]


@lowers("baton::offload")
def _offload(b: Builder, _: None, key: str, x: Value) -> None:
    b.emit(f"baton.offload [{quote(key)}] {list_typed([x])}")
