"""Predicts next words with GPT-2 as a Baton pipeline, and checks the logits against PyTorch."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

import models
from export import export

TOLERANCE = 1e-3
PROMPTS = [
    "The Eiffel Tower is in the city of",
    "One, two, three, four,",
    "The conductor raised her baton and the orchestra began to",
    "Water is made of hydrogen and",
    "To be or not to",
    "The days of the week are Monday, Tuesday,",
    "A compiler turns source code into machine",
    "The President of the United",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", nargs="*", default=PROMPTS, help="up to 64 tokens each")
    parser.add_argument("--mpi", action="store_true", help="run the ranks under mpirun")
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--directory", type=Path, required=True, help="where the files go")
    options = parser.parse_args()
    directory: Path = options.directory

    tokenizer = AutoTokenizer.from_pretrained(models.NAME)
    # Attention is causal, so padding on the right changes no earlier logit.
    tokenizer.pad_token = tokenizer.eos_token
    if not all(0 < len(tokenizer.encode(prompt)) <= 64 for prompt in options.prompts):
        parser.error("each prompt must have from 1 to 64 tokens")
    batch = tokenizer(options.prompts, padding="max_length", max_length=64, return_tensors="pt")
    print(f"Exporting {models.NAME} to {directory}", flush=True)
    export(models.gpt2()[0], [batch.input_ids], directory)

    print("Compiling and running it as 2 stages and 4 micro-batches", flush=True)
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
    command = [*(launcher if options.mpi else []), str(options.tools.resolve() / "baton-run")]
    command += ["model.mlir", "--stages=2", "--microbatches=4", "--input=input0.npy"]
    command += ["--weights=weights.safetensors", "--output=out", "--repeat=1"]
    command += ["--report=report.json", "--trace=trace.json"]
    if status := subprocess.run(command, cwd=directory, check=False).returncode:
        sys.exit(status)

    logits = np.load(directory / "out" / "0.npy")
    for prompt, row, mask in zip(options.prompts, logits, batch.attention_mask, strict=True):
        print(f"  {prompt} ->{tokenizer.decode(int(row[int(mask.sum()) - 1].argmax()))}")
    report = json.loads((directory / "report.json").read_text())
    print(f"Compiled in {report['compile_seconds']:.1f} s; ran in {report['run_seconds'][0]:.2f} s")
    expected = np.load(directory / "expected0.npy")
    error = np.abs(logits - expected).max() / np.abs(expected).max()
    print(f"Largest difference from PyTorch, relative to the largest logit: {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit(f"FAILED: that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
