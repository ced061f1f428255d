# RUN: %python %s
"""Chains give the unsplit answer, on every transport and device."""

import itertools
import os
from pathlib import Path

import numpy as np

import gpu
import harness
from harness import Model, assert_close, normal

INPUTS = Path(__file__).with_name("Inputs")
_seeds = itertools.count()


def check(name, inputs, expected, *flags, stages=None, weights=None):
    """No batch divides into these micro-batches, and some waves are not full."""
    for chain, microbatches in ((1, 4), (2, 5), (3, 5), (4, 5)):
        common = [*flags, f"--chain={chain}"]
        model = Model(INPUTS / name, stages, microbatches, weights=weights, flags=common)
        assert_close(model.run(inputs, "--repeat=1"), expected)
        assert_close(model.run(inputs, mpi=True), expected)
        if not Path(os.environ["BATON_TEST_DOUBLES"], "libnccl.so").exists():
            continue
        common += [*gpu.CUDA, f"--chain-streams={'shared' if chain == 3 else 'member'}"]
        model = Model(INPUTS / name, stages, microbatches, weights=weights, flags=common)
        for gpus, serial, mpi in ((8, 0, 0), (8, 1, 0), (1, 0, 0), (1 + chain % 2 * 7, 1, 1)):
            with gpu.doubles(seed=next(_seeds), gpus=gpus, serial=serial):
                assert_close(model.run(inputs, "--repeat=1", mpi=mpi), expected)
    flags = [*flags, "--no-overlap"]
    assert_close(
        Model(INPUTS / name, stages, 3, weights=weights, flags=flags).run(inputs), expected
    )


def test_collectives():
    x = normal(6, 4, 8)
    check("collectives.mlir", [x], [x, x, 2 * x], "--width=2")


def test_named_schedules():
    x = normal(7, 16)
    y = np.tanh(np.tanh(np.tanh(np.exp(x))))
    check("named_schedules.mlir", [x], [y], "--schedule=moe", stages=2)


def test_round_trip():
    x = normal(8, 16)
    check("round_trip.mlir", [x], [np.exp(np.tanh(x)) * x])


def test_tensor_parallel():
    x, weights = normal(8, 16), {"up": normal(16, 64), "down": normal(64, 16)}
    y = np.tanh(x @ weights["up"]) @ weights["down"] + x
    check("tensor_parallel.mlir", [x], [y], "--width=2", stages=2, weights=weights)


def test_unequal_yields():
    x = normal(7, 4) * np.float32([[900], [30], [0.001], [0], [5], [0.1], [1e4]])
    y = x.copy()
    while (large := np.abs(y) > np.float32(0.01)).any():
        y[large] /= 2
    check("unequal_yields.mlir", [x], [y])


harness.main()
