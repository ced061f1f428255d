"""What decoders in bf16 compile to for CUDA, beside the memory that PyTorch takes. Nothing runs."""

import json
import subprocess
import weakref
from pathlib import Path
from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoConfig, AutoModelForCausalLM

import baton
import subjects

SHAPE = (8, 1024)


class _Tally(TorchDispatchMode):
    """The most bytes that the results of operators hold at once."""

    def __init__(self, known: list[torch.Tensor]) -> None:
        super().__init__()
        self.seen: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()
        self.peak = 0
        self._add(known)

    def _add(self, tensors: Any) -> None:
        leaves = pytree.tree_leaves(tensors)
        self.seen.update(x.untyped_storage() for x in leaves if isinstance(x, torch.Tensor))
        self.peak = max(self.peak, sum(storage.nbytes() for storage in self.seen))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        results = func(*args, **(kwargs or {}))
        self._add(results)
        return results


def _build(name: str) -> Any:
    config = AutoConfig.from_pretrained(name)
    return AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


def _count_pytorch_bytes(name: str, *, use_cache: bool) -> int:
    """On tensors without data, and without what its allocator and libraries add."""
    with FakeTensorMode(), torch.no_grad():
        model = _build(name)
        with _Tally(list(model.parameters())) as tally:
            model(torch.zeros(SHAPE, dtype=torch.long), use_cache=use_cache)
        return int(tally.peak)


def run(directory: Path, rounds: int) -> None:
    print("\n### Compiled for CUDA\n")
    print("| | Layers | Launches | MB moved | Planned MB | PyTorch's MB | Without its cache |")
    print("|---|---|---|---|---|---|---|")
    for name in ("openai-community/gpt2", subjects.SMOLLM2):
        model = _build(name)
        baton.export(model, [torch.zeros(SHAPE, dtype=torch.long)], {}, directory, dynamic=False)
        for arch in ("sm_80", "sm_90"):
            command = f"baton-compile model.mlir -o model.baton --device cuda --cuda-arch {arch}"
            subprocess.run([*command.split(), "--report=report.json"], cwd=directory, check=True)
            command = f"ptxas -arch={arch} --warn-on-spills -Werror model.baton/kernels.ptx"
            subprocess.run(command.split(), cwd=directory, check=True)
        report = json.loads((directory / "report.json").read_text())
        amounts = [report["bytes_moved"], report["planned_bytes"]]
        amounts += [_count_pytorch_bytes(name, use_cache=choice) for choice in (True, False)]
        cells = [name, model.config.num_hidden_layers, report["launches"]]
        cells += [f"{amount / 1e6:,.0f}" for amount in amounts]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
