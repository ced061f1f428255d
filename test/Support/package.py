"""Builds outside projects against Baton."""

import shutil
import sys
from pathlib import Path

import numpy as np

from harness import ROOT, TINY_TRANSFORMER, assert_close, invoke, new_directory, read_outputs


def build(source, *flags, targets=("all",)):
    """Returns the build directory, and what the build printed."""
    directory = new_directory()
    invoke(
        "cmake",
        "-S",
        source,
        "-B",
        directory,
        "-GNinja" if shutil.which("ninja") else "-Wdev",
        "--no-warn-unused-cli",
        *flags,
    )
    done = invoke(
        "cmake", "--build", directory, "--parallel", 2, "--target", *targets, timeout=3000
    )
    return directory, done.stdout


def check_embedding_example(*flags):
    source = shutil.copytree(ROOT / "examples/embedding", new_directory() / "toy")
    lit = f"-DLIT={Path(sys.executable).with_name('lit')}"
    directory, log = build(source, lit, *flags, targets=["check-toy"])
    assert "Passed: 2 (100.00%)" in log, log
    return directory


def check_transformer(*command):
    output = new_directory()
    files = ["--input", TINY_TRANSFORMER / "input0.npy", "--output", output]
    invoke(*command, *files, "--weights", TINY_TRANSFORMER / "weights.safetensors")
    assert_close(read_outputs(output), [np.load(TINY_TRANSFORMER / "expected0.npy")])
