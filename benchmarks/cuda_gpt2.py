"""GPT-2 on one GPU in f32, beside PyTorch eager.

`compile` runs where Baton's compiler is, and `race` on the GPU machine. That machine may have
PyTorch and nothing else, so the network is defined here and its weights are seeded.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

from harness import Contender, check, print_speedup, race, timed

SHAPES = ((8, 64), (1, 16))
SIZES = {"layers": 12, "width": 768, "heads": 12, "words": 50257}


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        up, down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), up, nn.GELU("tanh"), down)

    def forward(self, x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(self.norm(x)).chunk(3, -1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        scores = (q @ k.transpose(2, 3) * q.shape[-1] ** -0.5 + mask).softmax(-1)
        x = x + self.out((scores @ v).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class Gpt2(nn.Module):
    def __init__(self, layers: int, width: int, heads: int, words: int) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.words = nn.Parameter(0.02 * torch.randn(words, width))
        self.places = nn.Parameter(0.02 * torch.randn(1024, width))
        self.blocks = nn.ModuleList(Block(width, heads) for _ in range(layers))
        self.norm = nn.LayerNorm(width)

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        place = torch.arange(ids.shape[1], device=ids.device)
        mask = torch.where(place[None, :] > place[:, None], -1e30, 0.0)
        x = nn.functional.embedding(ids, self.words) + self.places[: ids.shape[1]]
        for block in self.blocks:
            x = block(x, mask)
        return self.norm(x) @ self.words.T


def compile_models(directory: Path, sizes: dict[str, int]) -> None:
    from export import export

    directory.mkdir(parents=True, exist_ok=True)
    (directory / "sizes.json").write_text(json.dumps(sizes))
    for rows, tokens in SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            export(Gpt2(**sizes), [torch.zeros(rows, tokens, dtype=torch.long)], Path(scratch))
            artefact = directory / f"{rows}x{tokens}.baton"
            command = ["baton-compile", f"{scratch}/model.mlir", "--device=cuda"]
            subprocess.run([*command, "-o", str(artefact)], check=True)


def save_weights(model: nn.Module, path: Path) -> None:
    header, end = {}, 0
    for name, weight in model.named_parameters():
        start, end = end, end + 4 * weight.numel()
        header[name] = {"dtype": "F32", "shape": list(weight.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(weight.detach().numpy().tobytes() for weight in model.parameters())


def race_shape(model: nn.Module, ids: torch.Tensor, directory: Path, device: str) -> None:
    """Both are timed from tokens in the host's memory to logits in the host's memory."""
    name = "x".join(map(str, ids.shape))
    logits = model(ids.to(device)).cpu()
    np.save(directory / "input0.npy", ids.numpy())
    np.save(directory / "expected0.npy", logits.numpy())
    if device == "cuda":
        logits = logits.pin_memory()

    def baton(runs: int) -> list[float]:
        command = ["baton-run", f"{name}.baton", "--input=input0.npy", f"--repeat={runs}"]
        command += ["--weights=weights.safetensors", "--report=report.json", "--output=out"]
        subprocess.run(command, cwd=directory, check=True)
        check(np.load(directory / "out" / "0.npy"), directory, "Baton")
        return list(json.loads((directory / "report.json").read_text())["run_seconds"])

    contenders: dict[str, Contender] = {
        "Baton": baton,
        "PyTorch eager": timed(lambda: logits.copy_(model(ids.to(device)))),
    }
    medians = race(f"GPT-2, batch {name}", contenders, rounds=3, runs=20 if device == "cuda" else 1)
    print_speedup(medians, "Baton", "PyTorch eager")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["compile", "race"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--sizes", type=json.loads, default=SIZES, help="as JSON, to compile")
    parser.add_argument("--torch-device", default="cuda", help="cpu, to try it on the doubles")
    options = parser.parse_args()
    if options.step == "compile":
        return compile_models(options.directory, options.sizes)
    sizes = json.loads((options.directory / "sizes.json").read_text())
    model = Gpt2(**sizes).eval()
    save_weights(model, options.directory / "weights.safetensors")
    model.to(options.torch_device)
    with torch.inference_mode():
        for shape in SHAPES:
            ids = torch.randint(sizes["words"], shape)
            race_shape(model, ids, options.directory, options.torch_device)


if __name__ == "__main__":
    main()
