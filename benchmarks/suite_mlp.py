"""A small MLP in many micro-batches, where handing over costs more than computing."""

from pathlib import Path

import torch

from export import export
from models import Example
from torch_peers import compare


def mlp() -> Example:
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU()) for _ in range(8)]
    return torch.nn.Sequential(*layers), (torch.randn(64, 256),)


def run(directory: Path, rounds: int) -> None:
    export(*mlp(), directory)
    compare(
        "MLP of 8 x 256, batch 64, in 16 micro-batches when staged",
        mlp,
        directory,
        cuts=["4"],
        microbatches=16,
        rounds=rounds,
        runs=200,
    )
