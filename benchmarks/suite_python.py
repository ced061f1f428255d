"""The Python package: the time to a first result, what a call adds, and the published models."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
import transformers

import baton
from harness import Contender, print_speedup, race

# Prints the seconds from the compile call to the first result, with all that it imports.
_FIRST_RESULT = """
import sys, time, torch, transformers
model = transformers.AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
ids = torch.randint(50000, (8, 64))
start = time.perf_counter()
if sys.argv[1] == "baton":
    import baton
    fast = baton.compile(model, stages=2, microbatches=4)
else:
    fast = torch.compile(model)
with torch.no_grad():
    fast(ids)
print(time.perf_counter() - start)
"""
_PUBLISHED = {
    "openai-community/gpt2": "AutoModelForCausalLM",
    "google-bert/bert-base-uncased": "AutoModelForMaskedLM",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "AutoModelForCausalLM",
    "google/vit-base-patch16-224": "AutoModelForImageClassification",
    "microsoft/resnet-50": "AutoModelForImageClassification",
}
_LIMIT_MICROSECONDS = 100


def race_first_results(directory: Path, rounds: int) -> None:
    def contender(name: str, *, is_cold: bool) -> Contender:
        cache = directory / f"{name}-cache"
        caches = dict.fromkeys(["BATON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"], str(cache))

        def measure(_: int) -> list[float]:
            if is_cold:
                shutil.rmtree(cache, ignore_errors=True)
            command = [sys.executable, "-c", _FIRST_RESULT, name]
            return [float(subprocess.check_output(command, env=os.environ | caches))]

        return measure

    contenders = {
        f"{name}, {state}": contender(name, is_cold=state == "cold")
        for name in ("baton", "torch.compile")
        for state in ("cold", "warm")
    }
    medians = race("GPT-2's first result, in a new process", contenders, rounds=rounds, runs=1)
    for state in ("cold", "warm"):
        print_speedup(medians, f"baton, {state}", f"torch.compile, {state}")


def measure_calls() -> None:
    print("\n### What a warm call adds to its run, in microseconds\n")
    print("| Model | Run | Added | Limit |\n|---|---|---|---|")
    config = transformers.GPT2Config(
        n_embd=8, n_head=1, vocab_size=16, bos_token_id=0, eos_token_id=0
    )
    cases = {
        "One layer": (torch.nn.Linear(8, 8), torch.ones(1, 8)),
        "GPT-2's 148 weights, 8 wide": (transformers.GPT2Model(config), torch.ones(1, 2).long()),
    }
    for name, (model, x) in cases.items():
        fast = baton.compile(model.eval(), threads=1)
        fast(x)
        runs, added = [], []
        for _ in range(2000):
            start = time.perf_counter()
            fast(x)
            whole = time.perf_counter() - start
            runs.append(fast.report["run_seconds"][0])
            added.append(whole - runs[-1])
        ran, more = (1e6 * statistics.median(seconds) for seconds in (runs, added))
        print(f"| {name} | {ran:.0f} | {more:.0f} | {_LIMIT_MICROSECONDS} |", flush=True)


def compare_published_models() -> None:
    print("\n### Largest differences from PyTorch in f32, over the largest logit\n")
    print("| Model | Baton, f32 | Baton, bf16 | PyTorch, bf16 |\n|---|---|---|---|")
    for name, kind in _PUBLISHED.items():
        torch.manual_seed(0)
        x = torch.randn(2, 3, 224, 224) if "Image" in kind else torch.randint(1000, 9000, (4, 32))
        logits = []
        for dtype in (torch.float32, torch.bfloat16):
            model = getattr(transformers, kind).from_pretrained(name, dtype=dtype)
            given = x.to(dtype) if x.is_floating_point() else x
            with torch.no_grad():
                fast = baton.compile(model, stages=2, microbatches=2)
                logits += [model(given).logits, fast(given).logits]
        exact, ours, narrow, ours_narrow = logits
        errors = [(y - exact).abs().max() / exact.abs().max() for y in (ours, ours_narrow, narrow)]
        print(f"| {name} | " + " | ".join(f"{error:.1e}" for error in errors) + " |", flush=True)


def run(directory: Path, rounds: int) -> None:
    compare_published_models()
    measure_calls()
    race_first_results(directory, rounds)
