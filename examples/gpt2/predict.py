"""Predicts next words with GPT-2 as a Baton pipeline, and checks the logits against PyTorch."""

import argparse
import os
import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import baton
from models import NAME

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
    parser.add_argument("prompts", nargs="*", default=PROMPTS)
    parser.add_argument("--mpi", action="store_true", help="run the ranks under mpirun")
    options = parser.parse_args()
    if not all(options.prompts):
        parser.error("a prompt must not be empty")
    if options.mpi:
        launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"]
        os.execvp("mpirun", [*launcher, sys.executable, __file__, "--", *options.prompts])

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    tokenizer.pad_token = tokenizer.eos_token
    batch = tokenizer(options.prompts, padding=True, truncation=True, return_tensors="pt")
    model = AutoModelForCausalLM.from_pretrained(NAME)
    fast = baton.compile(model, stages=2, microbatches=4)
    logits = fast(**batch).logits
    if os.environ.get("OMPI_COMM_WORLD_RANK", "0") != "0":
        return

    for prompt, row, mask in zip(options.prompts, logits, batch.attention_mask, strict=True):
        print(f"  {prompt} ->{tokenizer.decode(int(row[int(mask.sum()) - 1].argmax()))}")
    report = fast.report
    print(f"Compiled in {report['compile_seconds']:.1f} s; ran in {report['run_seconds'][0]:.2f} s")
    with torch.no_grad():
        expected = model(**batch).logits
    error = (logits - expected).abs().max() / expected.abs().max()
    print(f"Largest difference from PyTorch, relative to the largest logit: {error:.1e}")
    if not error <= TOLERANCE:
        sys.exit(f"FAILED: that is more than {TOLERANCE}")


if __name__ == "__main__":
    main()
