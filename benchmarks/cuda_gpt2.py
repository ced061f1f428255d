"""GPT-2 in f32 on this machine's GPUs: its logits against PyTorch's, and its speed beside them.

`compile` runs where Baton's compiler is, and `check` and `race` on the GPU machine. If that cannot
get the published weights, the same network runs on seeded ones.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

# Each one's batch, tokens, stages and micro-batches.
PIPELINE = (8, 64, 2, 4)
RACES = ((8, 64, 1, 1), (1, 16, 1, 1))
SKIPPED = 77

Layout = tuple[int, int, int, int]


def get_name(layout: Layout) -> str:
    return "{}x{}-s{}m{}.baton".format(*layout)


def build_model(attention: str) -> "torch.nn.Module":
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    import models

    try:
        model = GPT2LMHeadModel.from_pretrained(models.NAME, attn_implementation=attention)
        print(f"The weights are those of {models.NAME}.")
    except Exception as error:
        print(f"The weights are seeded, since {models.NAME} is out of reach: {error!r:.100}")
        torch.manual_seed(0)
        model = GPT2LMHeadModel(GPT2Config(attn_implementation=attention))
        # Biases start at zero and norms at one, which would hide a mix-up between them.
        for vector in (p for p in model.parameters() if p.dim() == 1):
            vector.data += 0.1 * torch.randn_like(vector)
    return models.Logits(model).eval()


def compile_models(directory: Path) -> None:
    import torch

    from export import export

    directory.mkdir(parents=True, exist_ok=True)
    model = build_model("eager")
    for shape in {layout[:2] for layout in (PIPELINE, *RACES)}:
        with tempfile.TemporaryDirectory() as scratch:
            export(model, [torch.zeros(shape, dtype=torch.long)], Path(scratch))
            for layout in (each for each in (PIPELINE, *RACES) if each[:2] == shape):
                command = ["baton-compile", "model.mlir", "--device=cuda", "--target-cpu=x86-64"]
                command += [f"--stages={layout[2]}", f"--microbatches={layout[3]}"]
                command += ["-o", str(directory.resolve() / get_name(layout))]
                subprocess.run(command, cwd=scratch, check=True)


def run_baton(directory: Path, layout: Layout, runs: int) -> list[float]:
    import numpy as np

    from harness import check

    command = ["baton-run", get_name(layout), "--input=input0.npy", f"--repeat={runs}"]
    command += ["--weights=weights.safetensors", "--report=report.json", "--output=out"]
    subprocess.run(command, cwd=directory, check=True)
    check(np.load(directory / "out" / "0.npy"), directory, "Baton")
    return list(json.loads((directory / "report.json").read_text())["run_seconds"])


def save_answer(model: "torch.nn.Module", layout: Layout, directory: Path) -> "torch.Tensor":
    """Returns the tokens."""
    import numpy as np
    import torch

    ids = torch.randint(50257, layout[:2], generator=torch.Generator().manual_seed(0))
    np.save(directory / "input0.npy", ids.numpy())
    np.save(directory / "expected0.npy", model(ids.cuda(), use_cache=False).logits.cpu().numpy())
    return ids


def check_pipeline(model: "torch.nn.Module", directory: Path) -> None:
    import numpy as np

    save_answer(model, PIPELINE, directory)
    run_baton(directory, PIPELINE, 1)
    actual, expected = np.load(directory / "out/0.npy"), np.load(directory / "expected0.npy")
    error = np.abs(actual - expected).max() / np.abs(expected).max()
    print(f"2 stages, 4 micro-batches: {error:.1e} of the largest logit from PyTorch")


def race_layout(model: "torch.nn.Module", layout: Layout, directory: Path) -> None:
    """All are timed from tokens in the host's memory to logits in the host's memory."""
    import torch

    from harness import Contender, print_speedup, race, timed

    ids = save_answer(model, layout, directory)
    logits = torch.empty(*ids.shape, 50257, pin_memory=True)

    def forward(tokens: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = model(tokens, use_cache=False).logits
        return result

    compiled = torch.compile(forward, mode="reduce-overhead", dynamic=False)
    contenders: dict[str, Contender] = {
        "Baton": lambda runs: run_baton(directory, layout, runs),
        "PyTorch eager": timed(lambda: logits.copy_(forward(ids.cuda()))),
        "torch.compile": timed(lambda: logits.copy_(compiled(ids.cuda()))),
    }
    medians = race(f"GPT-2, batch {layout[0]} x {layout[1]}", contenders, rounds=3, runs=50)
    for peer in list(contenders)[1:]:
        print_speedup(medians, "Baton", peer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["compile", "check", "race"])
    parser.add_argument("directory", type=Path)
    options = parser.parse_args()
    if options.step == "compile":
        return compile_models(options.directory)
    if not all(map(importlib.util.find_spec, ["torch", "transformers"])):
        print("skipped, since PyTorch or transformers is not installed")
        sys.exit(SKIPPED)

    import torch
    from safetensors.torch import save_file

    wrapped = build_model("sdpa")
    named = [*wrapped.named_parameters(), *wrapped.named_buffers()]
    save_file({k: v.detach() for k, v in named}, options.directory / "weights.safetensors")
    with torch.no_grad():
        model = wrapped.model.cuda()
        if options.step == "check":
            return check_pipeline(model, options.directory)
        for layout in RACES:
            race_layout(model, layout, options.directory)


if __name__ == "__main__":
    main()
