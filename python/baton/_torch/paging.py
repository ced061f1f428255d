"""Gives a decoder of transformers a paged cache, through that library's own interfaces."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn
from unittest import mock

import torch
import transformers

from .._errors import Error
from .operators.pages import SLOTS, attend_pages, extend_pages
from .places import ROOT

_IMPLEMENTATION = "baton_pages"
#: The tensors that a model may hand to its attention and that say nothing new.
_HARMLESS = {"position_ids", "cache_position"}


class Unfit(Error):
    """No form of step can run the model."""


class TooFewTables(Exception):
    """The layers have more different windows than the step has tables."""


@dataclass
class Limits:
    max_length: int
    max_sequences: int
    step_tokens: int
    cache_tokens: int
    #: That of the pages, if it is not that of the keys.
    dtype: torch.dtype | None

    def count_pages(self, window: int) -> int:
        whole = -(-self.cache_tokens // SLOTS)
        each = -(-(window + self.step_tokens) // SLOTS) + 1
        return min(whole, each * self.max_sequences) if window else whole


def refuse_state(model: torch.nn.Module) -> NoReturn:
    raise Unfit(
        f"{type(model).__name__} keeps state that is not a KV cache, which a generator cannot "
        "hold; use baton.compile for whole passes"
    )


class _NoLayers(list[Any]):
    """Every other kind of state is reached through a cache's layers."""

    def __init__(self, model: torch.nn.Module) -> None:
        self._model = model

    def __getitem__(self, _: Any) -> Any:
        refuse_state(self._model)


class _Cache(transformers.Cache):
    """If the step is batched, the attention stores the keys and values, and this passes them on."""

    def __init__(self, step: "Step", indices: Sequence[Any], past: Any, tables: Any) -> None:
        super().__init__(layers=_NoLayers(step.get_submodule(ROOT)))
        self._step, self._indices, self._past, self._tables = step, indices, past, tables
        self.updates = 0
        self.awaits_attention = False

    def locate(self, window: int, dtype: torch.dtype) -> list[Any]:
        windows, limits = self._step.windows, self._step.limits
        if window not in windows:
            windows.append(window)
        if len(windows) > len(self._tables):
            raise TooFewTables
        table = self._tables[windows.index(window)]
        return [*self._indices, table, limits.count_pages(window), limits.dtype or dtype]

    def update(self, key: Any, value: Any, *_: Any, **__: Any) -> tuple[Any, Any]:
        self.updates += 1
        if self._step.is_batched:
            if self.awaits_attention:
                raise ValueError("a layer computes its attention itself")
            self.awaits_attention = True
            return key, value
        new = key.transpose(1, 2), value.transpose(1, 2)
        keys, values = extend_pages(*new, *self.locate(0, key.dtype), self._past + key.shape[2])
        return keys, values

    def get_seq_length(self, layer_idx: int = 0) -> Any:
        return self._past

    def get_query_offset(self, layer_idx: int = 0) -> Any:
        return self._past

    def get_mask_sizes(self, query_length: Any, layer_idx: int) -> tuple[Any, int]:
        return self._past + query_length, 0


@dataclass
class _Mask:
    """Stands where a model passes its mask from layer to layer."""

    window: int
    #: Whether the model's rule is the causal one with this window.
    is_plain: bool


def _make_mask(
    model: Any, length: int, *_: Any, mask_function: Any, local_size: int | None = None, **__: Any
) -> _Mask:
    window = local_size or 0

    def compare() -> tuple[bool, bool]:
        near = [max(window * times + step, 0) for times in (0, 1, 2) for step in (-1, 0, 1)]
        queries = torch.tensor([*near, length // 2, length]).clamp(max=length - 1)[:, None]
        keys, zero = torch.arange(length)[None], torch.zeros(1, 1, dtype=torch.int64)
        seen = mask_function(zero, zero, queries, keys)
        plain = (keys <= queries) & (keys > queries - (window or length))
        return bool((seen == plain).all()), bool((seen & (keys > queries)).any())

    # On another thread, tensors are real and nothing is traced.
    with ThreadPoolExecutor(1) as thread:
        is_plain, sees_later = thread.submit(compare).result()
    if sees_later:
        raise Unfit(
            f"{type(model).__name__} lets a token attend to later ones, so its keys cannot be "
            "cached; use a causal model, or baton.compile for whole passes"
        )
    return _Mask(window, is_plain)


def _list_configs(model: torch.nn.Module) -> list[Any]:
    configs = (getattr(module, "config", None) for module in model.modules())
    return list({id(c): c for c in configs if hasattr(c, "_attn_implementation")}.values())


@contextmanager
def _with_fixed_rotations(model: torch.nn.Module) -> Iterator[None]:
    """Up to the length that `find_longest` gives, these embeddings never change."""

    def fix(kind: Any) -> Any:
        if isinstance(kind, dict):
            return {layer: fix(own) for layer, own in kind.items()}
        return "default" if kind in ("dynamic", "longrope") else kind

    with ExitStack() as patches:
        for module in model.modules():
            if (kind := getattr(module, "rope_type", None)) != fix(kind):
                patches.enter_context(mock.patch.object(module, "rope_type", fix(kind)))
        yield


def find_longest(model: Any) -> tuple[int | None, bool]:
    """The positions that the model was made for, and whether it cannot go beyond them."""
    config = model.config.get_text_config()
    longest = getattr(config, "max_position_embeddings", getattr(config, "max_seq_len", None))
    rotation = getattr(config, "rope_parameters", None) or {}
    for own in (rotation, *(each for each in rotation.values() if isinstance(each, dict))):
        if own.get("rope_type") == "longrope":
            return own["original_max_position_embeddings"], True
        if own.get("rope_type") == "dynamic":
            return longest, True
    return longest, not rotation


class Step(torch.nn.Module):
    """One step of a generator, whose inputs `runtime/generate/StepInputs.h` describes.

    If it is not batched, it has one sequence, and the model computes its attention its own way.
    """

    def __init__(self, model: torch.nn.Module, limits: Limits, is_batched: bool) -> None:
        super().__init__()
        self.add_module(ROOT, model)
        self.limits, self.is_batched = limits, is_batched
        # In a closure, since a tracer restores a module's attributes.
        windows: list[int] = []
        self._get_windows: Callable[[], list[int]] = lambda: windows

    @property
    def windows(self) -> list[int]:
        """Those of the tables, after a trace."""
        return self._get_windows()

    def _attend(
        self, cache: _Cache, _: Any, query: Any, key: Any, value: Any, *rest: Any, **more: Any
    ) -> tuple[Any, None]:
        mask = rest[0] if len(rest) == 1 else more.pop("attention_mask", None)
        sinks, scale = more.pop("s_aux", None), more.get("scaling")
        tensors = {name for name, given in more.items() if isinstance(given, torch.Tensor)}
        if not isinstance(mask, _Mask) or not mask.is_plain or tensors - _HARMLESS:
            raise ValueError("the attention takes more than a causal mask")
        cache.awaits_attention = False
        window = mask.window if mask.window < self.limits.max_length else 0
        factors = [factor.transpose(1, 2) for factor in (query, key, value)]
        scale = query.shape[3] ** -0.5 if scale is None else scale
        place, cap = cache.locate(window, key.dtype), more.get("softcap") or 0
        return attend_pages(*factors, *place, float(scale), window, float(cap), sinks), None

    @contextmanager
    def _attending(self, model: torch.nn.Module, cache: _Cache) -> Iterator[None]:
        attend = functools.partial(self._attend, cache)
        transformers.AttentionInterface.register(_IMPLEMENTATION, attend)
        make_mask = functools.partial(_make_mask, model, self.limits.max_length)
        transformers.AttentionMaskInterface.register(_IMPLEMENTATION, make_mask)
        before = [(config, config._attn_implementation) for config in _list_configs(model)]
        try:
            for config, _ in before:
                config._attn_implementation = _IMPLEMENTATION if self.is_batched else "eager"
            yield
        finally:
            for config, implementation in before:
                config._attn_implementation = implementation
            # The library would otherwise keep the model alive.
            transformers.AttentionInterface.register(_IMPLEMENTATION, None)
            transformers.AttentionMaskInterface.register(_IMPLEMENTATION, None)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor]:
        tokens, positions, starts, columns, past, *tables = tensors
        for other in (positions, starts):
            torch._check(other.shape[1] == tokens.shape[1])
        for other in (positions, starts, columns):
            torch._check(other.shape[0] == tokens.shape[0])
        model: Any = self.get_submodule(ROOT)
        cache = _Cache(self, (positions, starts), past.shape[0] - 1, tables)
        taken = inspect.signature(model.forward).parameters
        arguments = {"cache" if "cache" in taken else "past_key_values": cache, "use_cache": True}
        if "position_ids" in taken:
            arguments["position_ids"] = positions.clamp(min=0).long()
        picked = []

        def pick(states: torch.Tensor) -> torch.Tensor:
            picked.append(True)
            return states.gather(1, columns.long()[:, :, None].expand(-1, -1, states.shape[2]))

        with ExitStack() as changes:
            changes.enter_context(self._attending(model, cache))
            changes.enter_context(_with_fixed_rotations(model))
            if isinstance(head := model.get_output_embeddings(), torch.nn.Module):
                changes.enter_context(head.register_forward_pre_hook(lambda _, x: pick(*x)))
            logits = model(input_ids=tokens.long(), return_dict=True, **arguments).logits
        if not cache.updates:
            raise Unfit(
                f"{type(model).__name__} has no KV cache; use baton.compile for whole passes"
            )
        if cache.awaits_attention:
            raise ValueError("a layer computes its attention itself")
        return ((logits if picked else pick(logits)).float(),)
