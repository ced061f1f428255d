"""What each encoding costs SmolLM2 in bytes and in accuracy, beside llama.cpp's formats."""

import copy
import inspect
import pydoc_data.topics
from pathlib import Path
from typing import Any

import gguf
import torch
from transformers import AutoTokenizer

import baton
import subjects

ROWS, LENGTH = 8, 512


def _read_text() -> torch.Tensor:
    """Evenly spaced passages of the language reference that comes with Python."""
    text = inspect.cleandoc("\n".join(pydoc_data.topics.topics.values()))
    ids = torch.tensor(AutoTokenizer.from_pretrained(subjects.SMOLLM2)(text).input_ids)
    return torch.stack([part[:LENGTH] for part in ids.chunk(ROWS)])


def _round_as_llama_cpp(model: Any, kind: Any) -> tuple[Any, int]:
    """With its reference quantiser, and 8 bits for the tied table, as it has at this width.

    llama.cpp also rounds activations to 8 bits. Leaving that out is in its favour.
    """
    model, size = copy.deepcopy(model), 0
    for name, weight in model.named_parameters():
        own = gguf.GGMLQuantizationType.Q8_0 if "embed_tokens" in name else kind
        stored = weight.detach().numpy()
        if weight.dim() == 2:
            stored = gguf.quantize(stored, own)
            weight.data = torch.from_numpy(gguf.dequantize(stored, own))
        size += stored.nbytes
    return model, size


def run(directory: Path, rounds: int) -> None:
    model, _ = subjects.decoder(subjects.SMOLLM2, 1, 1)
    model.requires_grad_(False)
    rows = _read_text().split(1)
    expected = [model(row).log_softmax(-1) for row in rows]
    count = sum(weight.numel() for weight in model.parameters())

    def report(name: str, other: Any, size: float) -> None:
        divergence = sum(
            torch.kl_div(other(row).float().log_softmax(-1), wanted, log_target=True).sum()
            for row, wanted in zip(rows, expected, strict=True)
        )
        print(f"| {name} | {size / count:.3f} | {divergence / ROWS / LENGTH:.2g} |", flush=True)

    print("\n### SmolLM2's encodings\n\n| | Bytes a parameter | KL divergence |\n|---|---|---|")
    cases: list[tuple[str, torch.nn.Module, Any]] = [
        ("bf16", subjects.decoder(subjects.SMOLLM2, 1, 1, dtype=torch.bfloat16)[0], None),
        ("f16", subjects.decoder(subjects.SMOLLM2, 1, 1, dtype=torch.float16)[0], None),
        ("int8", model, "int8"),
        ("int4", model, "int4"),
    ]
    for name, subject, quantize in cases:
        fast = baton.compile(subject, threads=2, cache_dir=directory, quantize=quantize)
        fast(rows[0][:, :2])
        report(f"Baton, {name}", fast, fast.report["peak_device_bytes"][0])
        fast.close()
    for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.Q4_0):
        report(f"llama.cpp, {kind.name}", *_round_as_llama_cpp(model, kind))
