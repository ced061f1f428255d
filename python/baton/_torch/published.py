"""Loads a language model and its tokenizer from a folder, or by its name on the hub."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from .._errors import Error
from .._options import PathLike
from .._weights import find_checkpoint


@dataclass
class Published:
    model: torch.nn.Module
    checkpoint: Path | None = None
    #: The 16-bit values of parameters that the model has in f32 on the meta device.
    narrow: dict[int, torch.Tensor] = field(default_factory=dict)


def _widen(model: torch.nn.Module) -> dict[int, torch.Tensor]:
    """Makes the model compute in f32, without a wide copy of any matrix."""
    twins: dict[int, torch.nn.Parameter] = {}
    narrow = {}
    for module in model.modules():
        for name, old in module._parameters.items():
            if old is None or old.dim() < 2 or old.dtype not in (torch.float16, torch.bfloat16):
                continue
            if id(old) not in twins:
                twins[id(old)] = torch.nn.Parameter(torch.empty(old.shape, device="meta"), False)
                narrow[id(twins[id(old)])] = old
            module._parameters[name] = twins[id(old)]
    model.float()
    return narrow


def load_model(name: PathLike, dtype: torch.dtype | None, widens: bool) -> Published:
    """Without a `dtype`, it is the checkpoint's, or f32 if it `widens`."""
    name, kind = os.fspath(name), transformers.AutoModelForCausalLM
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        if getattr(config, "quantization_config", None):
            wanted = dtype or (torch.float32 if widens else config.dtype)
            with torch.device("meta"):
                return Published(
                    kind.from_config(config, dtype=wanted).eval(), find_checkpoint(name)
                )
        model, notes = kind.from_pretrained(
            name, dtype=dtype or "auto", trust_remote_code=False, output_loading_info=True
        )
    except Error:
        raise
    except Exception as error:
        cause = " ".join(str(error).split("\n\n")[0].split())[:400]
        raise Error(
            f"{name}: cannot load a causal language model from it: {cause}; name a folder with "
            "config.json and the weights, or a model on the hub"
        ) from None
    if missing := sorted(notes["missing_keys"]):
        raise Error(f"{name}: the checkpoint has no {missing[0]}; name a whole language model")
    return Published(model.eval(), narrow=_widen(model) if widens and not dtype else {})


def load_tokenizer(name: str) -> Any:
    advice = "pass tokenizer=, or give the prompts as lists of tokens"
    if not name:
        raise Error(f"text needs a tokenizer, and the model names none; {advice}")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    except Exception as error:
        cause = " ".join(str(error).split())[:400]
        raise Error(f"{name}: cannot load its tokenizer: {cause}; {advice}") from None
    # Without its files, the library makes one that has only the special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise Error(f"{name} has no tokenizer; {advice}")
    return tokenizer
