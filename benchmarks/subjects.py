"""Published models with their default attention, as every contender gets them."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageClassification, BertModel

from models import Classes, Encoding, Example

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Logits(torch.nn.Module):
    """Those of the last so many tokens, or of all."""

    def __init__(self, model: torch.nn.Module, last: int) -> None:
        super().__init__()
        self.model, self.last = model, last

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(ids, use_cache=False, logits_to_keep=self.last).logits
        return logits


def _draw_tokens(model: Any, batch: int, length: int) -> tuple[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    return (torch.randint(model.config.vocab_size, (batch, length), generator=generator),)


def decoder(name: str, batch: int, length: int, last: int = 0, **settings: Any) -> Example:
    model = AutoModelForCausalLM.from_pretrained(name, **{"dtype": torch.float32} | settings)
    return Logits(model, last).eval(), _draw_tokens(model, batch, length)


def bert(batch: int, length: int, **settings: Any) -> Example:
    name = "google-bert/bert-base-uncased"
    model = BertModel.from_pretrained(name, add_pooling_layer=False, **settings)
    return Encoding(model).eval(), _draw_tokens(model, batch, length)


def classifier(name: str, **settings: Any) -> Example:
    model = AutoModelForImageClassification.from_pretrained(name, **settings)
    images = torch.randn(4, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    return Classes(model).eval(), (images.to(model.dtype),)
