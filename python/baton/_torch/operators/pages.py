"""The operators through which a traced decoder reaches its pages, which are the program's state."""

from typing import Any

import torch

from ..._text import list_typed
from ..builder import Builder, Value, spell_tensor
from ..scalars import Scalar, spell
from ..sizes import TensorType
from .table import lowers

#: The positions that one page holds.
SLOTS = 16

_PLACE = "Tensor positions, Tensor starts, Tensor table, int pages, ScalarType stored"
_library = torch.library.Library("baton", "FRAGMENT")
_library.define(
    f"attend_pages(Tensor query, Tensor key, Tensor value, {_PLACE}, float scale, int window, "
    "float cap, Tensor? sinks) -> Tensor"
)
_library.define(f"extend_pages(Tensor key, Tensor value, {_PLACE}, SymInt length) -> Tensor[]")


def _fake_attention(query: Any, key: Any, value: Any, *_: Any) -> Any:
    return query.new_empty(*query.shape[:3], value.shape[3])


def _fake_extension(key: Any, value: Any, *rest: Any) -> Any:
    return [new.new_empty(1, new.shape[2], rest[-1], new.shape[3]) for new in (key, value)]


torch.library.register_fake("baton::attend_pages", _fake_attention, lib=_library)
torch.library.register_fake("baton::extend_pages", _fake_extension, lib=_library)

#: Takes and gives rows x tokens x heads x features.
attend_pages = torch.ops.baton.attend_pages.default
#: Takes one row of those, and gives all its keys and values, as 1 x heads x positions x features.
extend_pages = torch.ops.baton.extend_pages.default


def _update(
    b: Builder, factors: list[Value], place: list[Any], settings: str, sinks: Value | None = None
) -> list[Value]:
    """Gives the new pages and the attention."""
    query, key, value = factors
    *indices, count, stored = place
    shape = (count, key.shape[2], key.shape[3] + value.shape[3], SLOTS)
    name, kind = f"@pages{len(b.globals)}", spell_tensor(shape, spell(stored))
    b.globals.append(f"ml_program.global private mutable {name}(#ub.poison) : {kind} {b.locate()}")
    pages = b.make(f"ml_program.global_load {name} : {kind}", stored, shape)
    places = [pages, b.empty(query.dtype, (*query.shape[:3], value.shape[3]))]
    results = b.make_like(
        f"baton_ext.paged_attention {{{settings}}} ins({list_typed(factors)}) "
        f"at({list_typed(indices)}) {f'sinks({list_typed([sinks])}) ' if sinks else ''}"
        f"outs({list_typed(places)}) -> {', '.join(each.type for each in places)}",
        places,
    )
    b.state(f"ml_program.global_store {name} = {list_typed(results[:1])}")
    return results


@lowers("baton::attend_pages")
def _attend(b: Builder, _: Any, query: Value, key: Value, value: Value, *rest: Any) -> Value:
    *place, scale, window, cap, sinks = rest
    settings = f"scale = {scale:.17e}"
    settings += f", window = {window}" * bool(window) + f", cap = {cap:.17e}" * bool(cap)
    return _update(b, [query, key, value], place, settings, sinks)[1]


@lowers("baton::extend_pages")
def _extend(b: Builder, outs: list[TensorType], key: Value, value: Value, *rest: Any) -> Any:
    # With a window of one, the op does next to nothing but store.
    pages = _update(b, [key, key, value], list(rest[:-1]), "scale = 1.0, window = 1")[0]
    table, depth, features = rest[2], key.shape[3], value.shape[3]

    def read(at: list[Scalar], is_key: bool) -> Scalar:
        _, head, position, feature = at
        page, slot = b.read(table, [position // SLOTS]), position % SLOTS
        within = feature * SLOTS + slot if is_key else slot * features + feature + depth * SLOTS
        return b.read(pages, [page, head, within // SLOTS, within % SLOTS])

    return [
        b.generate(outs[0], lambda at: read(at, True)),
        b.generate(outs[1], lambda at: read(at, False)),
    ]
