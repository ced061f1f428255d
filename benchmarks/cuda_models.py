"""GPT-2 and SmolLM2 in bf16 on this machine's GPUs: their logits and their speed beside PyTorch's.

`compile` runs where Baton's compiler is, and `check` and `race` on the GPU machine. The weights are
seeded, so neither needs a network.
"""

import argparse
import copy
import importlib.util
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import torch

SKIPPED = 77
NAMES = ("gpt2", "smollm2")


class Layout(NamedTuple):
    batch: int
    tokens: int
    stages: int = 1
    microbatches: int = 1
    #: The contender to beat, and by how much.
    peer: str = ""
    goal: float = 0


def list_layouts(is_small: bool) -> dict[str, Layout]:
    return {
        "pipeline": Layout(8, 8 if is_small else 64, 2, 4),
        "long": Layout(8, 32 if is_small else 1024, peer="torch.compile", goal=1),
        "short": Layout(1, 16, peer="PyTorch eager", goal=2),
    }


def build_model(name: str, is_small: bool) -> "torch.nn.Module":
    import torch
    from transformers import AutoModelForCausalLM, GPT2Config, LlamaConfig

    class Logits(torch.nn.Module):
        def __init__(self, model: torch.nn.Module) -> None:
            super().__init__()
            self.model = model

        def forward(self, ids: torch.Tensor) -> Any:
            return self.model(ids, use_cache=False).logits

    sizes: dict[str, Any] = {"bos_token_id": 0, "eos_token_id": 0}
    if name == "smollm2":
        sizes |= {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
        sizes |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
        sizes |= {"rms_norm_eps": 1e-5, "tie_word_embeddings": True}
    if is_small:
        sizes |= {"vocab_size": 99, "hidden_size": 48, "intermediate_size": 64}
        sizes |= {"num_hidden_layers": 2, "num_attention_heads": 3}
    torch.manual_seed(0)
    config = (GPT2Config if name == "gpt2" else LlamaConfig)(**sizes)
    model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    # Biases start at zero and norms at one, which would hide a mix-up between them.
    for vector in (p for p in model.parameters() if p.dim() == 1):
        vector.data += 0.1 * torch.randn_like(vector)
    return Logits(model).eval()


def compile_model(name: str, directory: Path, is_small: bool) -> None:
    import torch

    import baton

    directory.mkdir(parents=True, exist_ok=True)
    (directory / "size.json").write_text(json.dumps({"small": is_small}))
    model = build_model(name, is_small)
    for label, layout in list_layouts(is_small).items():
        with tempfile.TemporaryDirectory() as scratch:
            baton.export(model, (torch.zeros(layout[:2], dtype=torch.long),), {}, scratch)
            command = ["baton-compile", "model.mlir", "--device=cuda", "--target-cpu=x86-64"]
            command += [f"--stages={layout.stages}", f"--microbatches={layout.microbatches}"]
            command += ["-o", str(directory.resolve() / f"{label}.baton")]
            subprocess.run(command, cwd=scratch, check=True)


class Bench:
    """One model on the GPU. A small one also runs where PyTorch has none, to test this code."""

    def __init__(self, name: str, directory: Path, is_small: bool, scratch: Path) -> None:
        import torch
        from safetensors.torch import save_file

        self.name, self.directory = name, directory
        self.has_gpu = torch.cuda.is_available()
        self.device = "cuda" if self.has_gpu else "cpu"
        model = build_model(name, is_small)
        self.weights = scratch / "weights.safetensors"
        save_file({key: value.detach() for key, value in model.named_parameters()}, self.weights)
        self.model = model.to(self.device)
        self.vocabulary = model.get_submodule("model").config.vocab_size

    def load(self, label: str) -> Any:
        capi = importlib.import_module("capi")
        path = self.directory / f"{label}.baton"
        return capi.Program(SimpleNamespace(path=path, weights=self.weights))

    def bind(self, program: Any, layout: Layout) -> tuple["torch.Tensor", "torch.Tensor"]:
        """Returns the tokens and the logits. A pipeline's are on the host, as its GPUs may vary."""
        import torch

        device = self.device if layout.stages == 1 else "cpu"
        generator = torch.Generator().manual_seed(0)
        ids = torch.randint(self.vocabulary, layout[:2], generator=generator).to(device)
        logits = torch.zeros(*ids.shape, self.vocabulary, dtype=torch.bfloat16, device=device)
        program.bind("Input", 0, ids)
        program.bind("Output", 0, logits)
        return ids, logits

    def check(self, layout: Layout, ids: "torch.Tensor", logits: "torch.Tensor") -> None:
        """Baton may be twice as far from the same model in f32 as PyTorch's bf16 is."""
        ids = ids.to(self.device)
        exact = copy.deepcopy(self.model).float()(ids)
        ours, theirs = (
            float((each.to(exact) - exact).abs().max() / exact.abs().max())
            for each in (logits, self.model(ids))
        )
        shape = "{} x {}, {} stages, {} micro-batches".format(*layout)
        print(f"- {shape}: {ours:.1e} of the largest logit from f32; PyTorch is {theirs:.1e}")
        if not ours <= 2 * theirs:
            sys.exit("Baton's logits are wrong")

    def finishing(self, work: Callable[[], object]) -> Callable[[], object]:
        import torch

        return (lambda: (work(), torch.cuda.synchronize())) if self.has_gpu else work

    def race(self, layout: Layout, program: Any, ids: "torch.Tensor") -> None:
        """All are timed from tokens on the GPU until the host has seen the logits there end."""
        import torch

        from harness import print_speedup, race, timed

        contenders = {"Baton": program.run, "PyTorch eager": lambda: self.model(ids)}
        if layout.peer == "torch.compile":
            how: Any = {"mode": "reduce-overhead"} if self.has_gpu else {"backend": "eager"}
            compiled = torch.compile(self.model, dynamic=False, **how)
            contenders["torch.compile"] = lambda: compiled(ids)
        timers = {name: timed(self.finishing(work)) for name, work in contenders.items()}
        # torch.compile records its graphs only in its third call.
        for timer in timers.values():
            timer(3 if self.has_gpu else 0)
        title = f"{self.name} in bf16, batch {layout.batch} x {layout.tokens}"
        medians = race(title, timers, rounds=3, runs=50 if self.has_gpu else 1)
        for peer in list(contenders)[1:]:
            print_speedup(medians, "Baton", peer)
        print(f"- The goal is {layout.goal:g}x {layout.peer}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["compile", "check", "race"])
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--small", action="store_true", help="compile a model for the doubles")
    options = parser.parse_args()
    if options.step == "compile":
        return compile_model(options.name, options.directory, options.small)
    if not all(map(importlib.util.find_spec, ["torch", "transformers"])):
        print("skipped, since PyTorch or transformers is not installed")
        sys.exit(SKIPPED)

    import torch

    is_small = json.loads((options.directory / "size.json").read_text())["small"]
    if not torch.cuda.is_available():
        print("PyTorch finds no GPU, so no time here means anything.")
        if not is_small:
            sys.exit(1)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options.name, options.directory, is_small, Path(scratch))
        for label, layout in list_layouts(is_small).items():
            if (options.step == "race") != bool(layout.peer):
                continue
            with torch.no_grad(), bench.load(label) as program:
                ids, logits = bench.bind(program, layout)
                program.run()
                bench.check(layout, ids, logits)
                if layout.peer:
                    bench.race(layout, program, ids)


if __name__ == "__main__":
    main()
