"""Runs programs for CUDA on the doubles of the driver, cuBLASLt and NCCL."""

import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

import harness

CUDA = ["--device=cuda"]
BREACH = 70

TOKENS = [harness.TINY_TRANSFORMER / "input0.npy"]
LOGITS = [np.load(harness.TINY_TRANSFORMER / "expected0.npy")]


def transformer(stages, microbatches, flags=CUDA):
    folder = harness.TINY_TRANSFORMER
    weights = folder / "weights.safetensors"
    return harness.Model(folder / "model.mlir", stages, microbatches, weights=weights, flags=flags)


def check_ptxas(ptx_path):
    """`ptxas` accepts the file without spills, for those of sm_80 and sm_90 that can run it."""
    text = Path(ptx_path).read_text()
    oldest = int(re.search(r"^\.target sm_(\d+)", text, re.MULTILINE)[1])
    kernels = re.findall(r"\.entry (\S+)\(", text)
    assert kernels, f"{ptx_path} has no kernel"
    cubin = harness.new_directory() / "kernels.cubin"
    for arch in sorted({max(oldest, 80), max(oldest, 90)}):
        report = harness.invoke("ptxas", "-v", f"-arch=sm_{arch}", ptx_path, "-o", cubin).stderr
        found = re.findall(
            r"properties for (\S+)\n.* (\d+) bytes spill stores, (\d+) bytes spill loads", report
        )
        assert {name for name, _, _ in found} >= set(kernels), f"ptxas skips a kernel:\n{report}"
        spills = [
            f"{name} stores {stores} bytes and loads {loads}"
            for name, stores, loads in found
            if int(stores) or int(loads)
        ]
        assert not spills, f"registers spill on sm_{arch}: {'; '.join(spills)}"


@contextmanager
def logged():
    """Gives a list that ends up holding what this process's doubles have done meanwhile."""
    log, lines = harness.new_directory() / "log", []
    log.touch()
    with mock.patch.dict(os.environ, BATON_DOUBLE_LOG=str(log)):
        yield lines
    lines += log.read_text().splitlines()


def command_in_python(model, **options):
    """Runs the transformer with the Python package, and ends with status 3 at a baton.Error."""
    script = f"""
import sys; sys.path.append("{os.environ["BATON_TEST_BUILD"]}/python")
import baton, numpy as np
try:
    program = baton.load("{model.path}", weights="{model.weights}", **{options})
    (logits,) = program(np.load("{TOKENS[0]}"))
except baton.Error as error:
    print(error, file=sys.stderr)
    sys.exit(3)
assert np.abs(logits - np.load("{harness.TINY_TRANSFORMER}/expected0.npy")).max() < 1e-4
"""
    return [sys.executable, "-c", script]


def refuse_in_python(model, prefix=(), **options):
    return harness.invoke(*prefix, *command_in_python(model, **options), status=3).stderr


@contextmanager
def doubles(*, serial=False, **settings):
    """Takes the BATON_DOUBLE_ settings, and gives a list that ends up holding the doubles' log."""
    log = harness.new_directory() / "log"
    log.touch()
    variables = {f"BATON_DOUBLE_{name.upper()}": str(value) for name, value in settings.items()}
    variables["BATON_DOUBLE_LOG"] = str(log)
    variables["LD_LIBRARY_PATH"] = os.environ["BATON_TEST_DOUBLES"]
    variables["CUDA_DEVICE_MAX_CONNECTIONS"] = "1" if serial else "8"
    lines = []
    with mock.patch.dict(os.environ, variables):
        yield lines
    lines += log.read_text().splitlines()
