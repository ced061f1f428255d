# RUN: %python %s
"""Whatever order the GPUs choose, the models give the host path's answer.

Each seed runs one layout; BATON_TEST_EVERY_LAYOUT=1 runs every seed on all of them.
"""

import os
from pathlib import Path

import gpu
import harness
from harness import Model, assert_close, normal

SEEDS = 100
INPUTS = Path(__file__).with_name("Inputs")


def compare_over_seeds(compile_for, inputs, layouts):
    expected = compile_for(*layouts[0], []).run(inputs)
    models = [compile_for(*layout, gpu.CUDA) for layout in layouts]
    every = os.environ.get("BATON_TEST_EVERY_LAYOUT")
    for seed in range(SEEDS):
        for model in models if every else [models[seed % len(models)]]:
            # A GPU each, one for all, and two among three ranks.
            gpus = (8, 1, 8, 2)[seed % 4]
            with gpu.doubles(seed=seed, gpus=gpus, serial=seed % 5 == 4):
                actual = model.run(inputs, mpi=seed % 50 in (10, 29))
            try:
                assert_close(actual, expected)
            except AssertionError as error:
                raise AssertionError(f"seed {seed}, {model.ranks} stages: {error}") from None


def compare_file(name, inputs, layouts=harness.LAYOUTS, **weights):
    def compile_for(stages, microbatches, flags):
        return Model(INPUTS / name, stages, microbatches, weights=weights, flags=flags)

    compare_over_seeds(compile_for, inputs, layouts)


def test_transformer():
    compare_over_seeds(gpu.transformer, gpu.TOKENS, harness.LAYOUTS)


def test_dynamic_batch():
    weights = {"w0": normal(32, 32) / 4, "w1": normal(32, 32) / 4, "bias": normal(32)}
    compare_file("dynamic_batch.mlir", [normal(9, 32)], [(1, 3), (2, 9), (3, 4)], **weights)


def test_convolution():
    compare_file("tosa_cnn.mlir", [normal(5, 8, 8, 3)], kernel=normal(4, 3, 3, 3), bias=normal(4))


def test_hand_written_stages():
    compare_file("hand_written_stages.mlir", [normal(6, 16)], [(2, 1), (2, 2), (2, 5)])


harness.main()
