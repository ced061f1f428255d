# RUN: %python %s
"""A transformer that PyTorch exported gives PyTorch's answer however it is laid out."""

import numpy as np

import harness
from harness import TINY_TRANSFORMER, Model, assert_close, check

SOURCE = TINY_TRANSFORMER / "model.mlir"
WEIGHTS = TINY_TRANSFORMER / "weights.safetensors"
INPUTS = [TINY_TRANSFORMER / "input0.npy"]
EXPECTED = [np.load(TINY_TRANSFORMER / "expected0.npy")]


def test_layouts():
    check(SOURCE, INPUTS, EXPECTED, [(1, 1), (2, 3), (3, 4)], weights=WEIGHTS, mpi=True)


def test_threads_and_repeats_change_nothing():
    model = Model(SOURCE, 2, 2, weights=WEIGHTS)
    alone = model.run(INPUTS, "--threads=1")
    assert_close(alone, EXPECTED)
    assert_close(model.run(INPUTS, "--threads=3", "--repeat=5"), alone, tolerance=0)
    assert_close(model.run(INPUTS, "--threads=2", "--repeat=2", mpi=True), alone, tolerance=0)


def test_token_outside_the_vocabulary():
    tokens = np.load(INPUTS[0])
    tokens[5, 3] = 10**9
    model = Model(SOURCE, 2, 3, weights=WEIGHTS)
    for mpi in (False, True):
        harness.assert_mentions(model.fail([tokens], status=3, mpi=mpi), "model.mlir:", "index")


harness.main()
