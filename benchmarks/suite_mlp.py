"""MLPs as pipelines: a small one, where handing over costs more than computing, and a wide one."""

from functools import partial
from pathlib import Path

import torch

from export import export
from models import Example
from torch_peers import race_pipelines


def mlp(width: int, batch: int) -> Example:
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.ReLU()) for _ in range(8)]
    return torch.nn.Sequential(*layers), (torch.randn(batch, width),)


def run(directory: Path, rounds: int) -> None:
    for width, batch, counts, runs in [(256, 64, (2, 16), 30), (1536, 512, (4, 8), 3)]:
        factory = partial(mlp, width, batch)
        export(*factory(), directory / str(width))
        race_pipelines(
            f"MLP of 8 x {width}, batch {batch}",
            factory,
            directory / str(width),
            layouts=[("4", count) for count in counts],
            rounds=rounds,
            runs=runs,
        )
