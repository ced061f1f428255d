"""Runs programs for CUDA on the doubles of the driver, cuBLASLt and NCCL."""

import os
from contextlib import contextmanager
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
