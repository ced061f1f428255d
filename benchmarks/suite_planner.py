"""The planner's choice beside a sweep, its predictions beside runs, and its own cost."""

import json
import statistics
import time
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import models
from export import export
from harness import Baton, measure_resident, race
from suite_mlp import mlp

CLUSTER = {
    "flops_per_second": 5e13,
    "memory_bytes_per_second": 2e12,
    "ranks_per_host": 8,
    "local_bytes_per_second": 2e11,
    "network_bytes_per_second": 2.5e10,
}


def _sweep(title: str, directory: Path, counts: list[int], rounds: int, runs: int) -> None:
    planned = Baton(directory, stages=2, microbatches="auto")
    chosen = json.loads((directory / planned.artefact / "manifest.json").read_text())[
        "microbatches"
    ]
    swept = {
        str(count): Baton(directory, stages=2, microbatches=count)
        for count in counts
        if count != chosen
    }
    swept[f"auto ({chosen})"] = planned
    contenders = {name: model.contender() for name, model in swept.items()}
    medians = race(f"{title}, 2 stages, by micro-batches", contenders, rounds=rounds, runs=runs)
    seconds = {name: statistics.median(each) for name, each in medians.items()}
    loss = seconds[f"auto ({chosen})"] / min(seconds.values())
    print(f"- The planner's choice over the best: **{loss:.2f}**")
    for name, model in swept.items():
        model.run(["--threads=1"])
        predicted = json.loads((directory / "report.json").read_text())["predicted_seconds"]
        print(f"- {name}: predicted over measured {predicted / seconds[name]:.2f}")


def _time_planning(directory: Path, layers: int) -> None:
    config = GPT2Config(
        vocab_size=512,
        bos_token_id=0,
        eos_token_id=0,
        n_embd=128,
        n_head=2,
        n_layer=layers,
        attn_implementation="eager",
    )
    export(
        models.Logits(GPT2LMHeadModel(config)), [torch.zeros(64, 64, dtype=torch.long)], directory
    )
    (directory / "cluster.json").write_text(json.dumps(CLUSTER))
    command = ["baton-compile", "model.mlir", "-o=m.baton", "--no-cache", "--report=report.json"]
    command += [f"--stages={layers // 5}", "--microbatches=auto", "--profile=cluster.json"]
    start = time.perf_counter()
    resident = measure_resident(command, directory)
    seconds = time.perf_counter() - start
    report = json.loads((directory / "report.json").read_text())
    print(
        f"- {layers} layers in {layers // 5} stages: planned in {report['plan_seconds']:.2f} s, ",
        end="",
    )
    print(f"compiled in {seconds:.1f} s and {resident / 1e6:.0f} MB")


def run(directory: Path, rounds: int) -> None:
    cases = [
        ("MLP of 8 x 256", mlp(256, 64), [1, 2, 4, 8, 16, 32, 64], 100),
        ("MLP of 8 x 1536", mlp(1536, 512), [2, 4, 8, 16, 32, 64], 2),
        ("GPT-2", models.gpt2(), [2, 4, 8], 1),
    ]
    for index, (title, example, counts, runs) in enumerate(cases):
        export(*example, directory / str(index))
        _sweep(title, directory / str(index), counts, rounds, runs)
    print("\n### Planning a transformer for a cluster\n")
    for layers in (10, 80, 100):
        _time_planning(directory / "deep", layers)
