"""What a memory budget and captures cost."""

from pathlib import Path

import torch

import capture
import models
from export import export
from harness import Baton, measure_resident, print_speedup, race


def _race_budget(directory: Path, rounds: int) -> None:
    torch.manual_seed(0)
    layers = [torch.nn.Sequential(torch.nn.Linear(2048, 2048), torch.nn.ReLU()) for _ in range(24)]
    export(torch.nn.Sequential(*layers), [torch.randn(512, 2048)], directory)
    whole, bounded = Baton(directory), Baton(directory, flags=["--memory-budget=100M"])
    contenders = {
        f"{name}, {threads} threads": model.contender(threads=threads)
        for threads in (1, 2)
        for name, model in [("No budget", whole), ("100M", bounded)]
    }
    medians = race("403 MB of weights, batch 512", contenders, rounds=rounds, runs=2)
    for threads in (1, 2):
        print_speedup(medians, f"100M, {threads} threads", f"No budget, {threads} threads")
    resident = measure_resident(bounded.command(["--output=out"]), directory)
    reported = bounded.run(["--output=out"])["peak_device_bytes"][0]
    print(f"- Reported peak {reported / 1e6:.0f} MB, peak resident {resident / 1e6:.0f} MB")


def _race_captures(directory: Path, rounds: int) -> None:
    model, inputs = models.gpt2()
    export(model, inputs, directory)
    plain = Baton(directory)
    export(model, inputs, directory, captures=capture.find_layers(model))
    capturing = Baton(directory, name="capturing")
    contenders = {
        "Without captures": plain.contender(),
        "Every layer captured": capturing.contender(flags=["--captures=captures.safetensors"]),
    }
    medians = race("GPT-2, batch 8 x 64, 1 compute thread", contenders, rounds=rounds, runs=2)
    print_speedup(medians, "Every layer captured", "Without captures")


def run(directory: Path, rounds: int) -> None:
    _race_budget(directory / "budget", rounds)
    _race_captures(directory / "captures", rounds)
