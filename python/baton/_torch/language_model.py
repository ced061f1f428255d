"""What a generator needs of a model: its step's program, its weights and its tokenizer."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

from .._errors import Error
from .._options import PathLike
from .._weights import find_checkpoint
from .decoder import export_decoder
from .files import save_beside_artefact
from .gptq import adapt_to_checkpoint
from .paging import Limits, find_longest
from .places import locate_model
from .published import Published, load_model, load_tokenizer
from .weights import Weights, require_eval

_FLOATS = (torch.float32, torch.bfloat16, torch.float16)
_USUAL_LENGTH = 4096
_USUAL_CACHE = 32768
#: Longer steps are no faster, and hold up the sequences that decode.
_STEP_TOKENS = {"host": 256, "cuda": 2048}
_MICROBATCHES = 8


def _open(model: Any, weights: PathLike | None, dtype: Any, device: str | None) -> Published:
    if isinstance(model, str | os.PathLike):
        if weights is not None:
            raise Error("weights= is for a model that is an object; a folder has its own")
        return load_model(model, dtype, widens=device != "cuda")
    if not isinstance(model, transformers.PreTrainedModel) or not model.can_generate():
        raise Error(
            f"the model is a {type(model).__name__}; pass a causal language model of "
            "transformers, a folder, or a name on the hub"
        )
    if dtype is not None:
        raise Error("dtype= is for a folder or a name; convert a model with model.to(dtype)")
    return Published(model, None if weights is None else find_checkpoint(weights))


class LanguageModel:
    def __init__(
        self, model: Any, weights: PathLike | None, dtype: Any, device: str | None
    ) -> None:
        if dtype not in (None, *_FLOATS):
            raise Error(f"dtype= takes torch.float32, bfloat16 or float16, not {dtype!r}")
        opened = _open(model, weights, dtype, device)
        self._model: Any = opened.model
        self._checkpoint = opened.checkpoint
        require_eval(self._model)
        if self._checkpoint:
            self._model = adapt_to_checkpoint(self._model, self._checkpoint)
        self._weights = Weights(self._model, opened.narrow)
        if not self._checkpoint and self._weights.lacks_values():
            raise locate_model(self._model).error(
                "the model is on the meta device, so it has no weights; pass weights="
            )
        is_on_gpu = self._weights.device and self._weights.device.type == "cuda"
        self._device = device or ("cuda" if is_on_gpu else "host")
        ends = getattr(self._model.generation_config, "eos_token_id", None)
        self.end_tokens: list[int] = [ends] if isinstance(ends, int) else list(ends or ())

    def export(
        self,
        max_length: int | None,
        max_sequences: int,
        cache_tokens: int | None,
        cache_dtype: Any,
        has_peers: bool,
        options: Mapping[str, Any],
    ) -> tuple[str, dict[str, Any]]:
        """Gives the program, and the options to compile it with unless the user has others."""
        if cache_dtype not in (None, *_FLOATS):
            raise Error(
                f"cache_dtype= takes torch.float32, bfloat16 or float16, not {cache_dtype!r}"
            )
        if self._model.dtype not in _FLOATS:
            raise Error(f"a generator cannot compute in {self._model.dtype}; use model.float()")
        if options.get("quantize") and self._model.dtype == torch.float32:
            cache_dtype = cache_dtype or torch.float16
        # The compiler finds a tied table to quantise only if it is read as it is stored.
        self._weights.stay_narrow = not options.get("quantize")
        longest, is_firm = find_longest(self._model)
        length = max_length or min(longest or _USUAL_LENGTH, _USUAL_LENGTH)
        length = min(length, longest) if longest and is_firm else length
        microbatches = options.get("microbatches", _MICROBATCHES if has_peers else 1)
        step = _STEP_TOKENS.get(self._device, 1) * (2 if has_peers else 1)
        whole = max_sequences * -(-length // 16) * 16
        limits = Limits(
            length,
            max_sequences,
            max(step, max_sequences),
            cache_tokens or min(whole, max(_USUAL_CACHE, length)),
            cache_dtype,
        )
        decoder = export_decoder(self._weights, limits, microbatches != 1, self.end_tokens)
        if not decoder.is_batched and options.get("microbatches", 1) != 1:
            raise Error(
                f"{type(self._model).__name__} computes its attention itself, so its steps have no "
                "micro-batches; remove microbatches="
            )
        defaults = {
            "device": self._device,
            "microbatches": microbatches if decoder.is_batched else 1,
        }
        return decoder.text, defaults

    def has_changed(self) -> bool:
        return not self._checkpoint and self._weights.have_changed()

    def read_weights_again(self) -> None:
        require_eval(self._model)
        self._weights = Weights(self._model)

    def get_weights(self) -> Path | Mapping[str, Any]:
        return self._checkpoint or self._weights.gather()

    def save_weights(self, folder: Path) -> None:
        save_beside_artefact(self.get_weights(), folder)

    def load_tokenizer(self) -> Any:
        return load_tokenizer(self._model.config.name_or_path)
