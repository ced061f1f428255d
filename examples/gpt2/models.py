"""The models that the examples, the demo, the tests and the benchmarks export."""

import torch
from transformers import (
    AutoModelForCausalLM,
    AutoModelForImageClassification,
    BertModel,
    GPT2Config,
    GPT2LMHeadModel,
)

NAME = "openai-community/gpt2"

Example = tuple[torch.nn.Module, tuple[torch.Tensor, ...]]


class Logits(torch.nn.Module):
    """Maps token ids to logits with an unchanged Hugging Face causal language model."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        # With a mask of its own the program is plain linalg, which other compilers read too.
        position = torch.arange(ids.shape[1])
        future = position[None, :] > position[:, None]
        mask = torch.where(future, torch.finfo(torch.float32).min, 0.0)[None, None]
        logits: torch.Tensor = self.model(ids, attention_mask=mask, use_cache=False).logits
        return logits


class Encoding(torch.nn.Module):
    """Maps token ids to hidden states with an unchanged Hugging Face encoder."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.model(ids).last_hidden_state
        return states


class Classes(torch.nn.Module):
    """Maps images to logits with an unchanged Hugging Face classifier."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.model(pixels).logits
        return logits


def _tokens(model: torch.nn.Module) -> tuple[torch.Tensor]:
    generator = torch.Generator().manual_seed(0)
    return (torch.randint(model.config.vocab_size, (8, 64), generator=generator),)


def _images() -> tuple[torch.Tensor]:
    return (torch.randn(4, 3, 224, 224, generator=torch.Generator().manual_seed(0)),)


def gpt2() -> Example:
    """The published GPT-2, with 8 x 64 seeded token ids."""
    model = GPT2LMHeadModel.from_pretrained(NAME, attn_implementation="eager")
    return Logits(model), _tokens(model)


def llama() -> Example:
    """SmolLM2-135M, which is built like Llama, in f32 with 8 x 64 seeded token ids."""
    model = AutoModelForCausalLM.from_pretrained(
        "HuggingFaceTB/SmolLM2-135M-Instruct", attn_implementation="eager", dtype=torch.float32
    )
    return Logits(model), _tokens(model)


def bert() -> Example:
    """BERT-base, with 8 x 64 seeded token ids."""
    model = BertModel.from_pretrained(
        "google-bert/bert-base-uncased", attn_implementation="eager", add_pooling_layer=False
    )
    return Encoding(model), _tokens(model)


def vit() -> Example:
    """ViT-base, with 4 seeded images."""
    name = "google/vit-base-patch16-224"
    model = AutoModelForImageClassification.from_pretrained(name, attn_implementation="eager")
    return Classes(model), _images()


def resnet() -> Example:
    """ResNet-50, with 4 seeded images."""
    return Classes(
        AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    ), _images()


def tiny() -> Example:
    """A two-layer GPT-2 with seeded random weights, small enough to check in."""
    torch.manual_seed(0)
    config = GPT2Config(
        vocab_size=96,
        n_positions=16,
        n_embd=32,
        n_layer=2,
        n_head=2,
        initializer_range=0.2,
        bos_token_id=0,
        eos_token_id=0,
        attn_implementation="eager",
    )
    model = GPT2LMHeadModel(config)
    # Biases start at zero and norms at one, which would hide a mix-up between them.
    for vector in (p for p in model.parameters() if p.dim() == 1):
        vector.data += 0.1 * torch.randn_like(vector)
    return Logits(model), (torch.randint(config.vocab_size, (6, 16)),)
