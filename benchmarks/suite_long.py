"""SmolLM2 over a long sequence, up to the last token's logits: its time, and its memory."""

from pathlib import Path

import torch

import subjects
from export import export
from harness import BF16_TOLERANCE, Baton, race
from suite_models import list_onnx_peers, print_ratios
from torch_peers import eager

LENGTHS = (1024, 2048, 4096)


def run(directory: Path, rounds: int) -> None:
    print("\n### SmolLM2's memory beside its weights\n")
    for length in LENGTHS:
        example = subjects.decoder(subjects.SMOLLM2, 1, length, last=1)
        export(*example, directory)
        whole = Baton(directory)
        weights = (directory / "weights.safetensors").stat().st_size
        print(f"- {length} tokens: {(whole.peak_bytes - weights) / 1e6:.0f} MB", flush=True)
    narrow = subjects.decoder(subjects.SMOLLM2, 1, length, last=1, dtype=torch.bfloat16)
    export(*narrow, directory / "bf16", answer=directory)
    contenders = {
        "Baton": whole.contender(threads=2),
        "Baton, bf16": Baton(directory / "bf16", tolerance=BF16_TOLERANCE).contender(threads=2),
        "PyTorch eager": eager(example, 2),
        **list_onnx_peers(example, directory),
    }
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        contenders["PyTorch eager, bf16"] = eager(narrow, 2)
    medians = race(f"SmolLM2, {length} tokens", contenders, rounds=rounds, runs=1)
    for ours in ("Baton", "Baton, bf16"):
        print_ratios(medians, ours)
