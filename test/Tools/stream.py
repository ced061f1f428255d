# RUN: %python %s
"""Successive batches give their own answers, and the first stage does not wait between them."""

import json
import os
from pathlib import Path

import gpu
import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory, normal
from programs import Mlp

MLP = Mlp("?", 8, 3)


def check(model, sizes, mpi=False):
    batches, output = [normal(rows, 8) for rows in sizes], new_directory()
    invoke(*model.command(batches, "--stream", "--output", output, mpi=mpi))
    for index, x in enumerate(batches):
        assert_close(harness.read_outputs(output / str(index)), MLP(x))


def test_batches_of_any_size():
    model = Model(MLP.source, 3, 2, weights=MLP.weights)
    for mpi in (False, True):
        check(model, [5, 1, 8, 0, 5], mpi)


def test_on_a_gpu():
    if not Path(os.environ["BATON_TEST_DOUBLES"], "libnccl.so").exists():
        return print("skipped: there are no CUDA doubles")
    model = Model(MLP.source, 2, 2, weights=MLP.weights, flags=gpu.CUDA)
    with gpu.doubles(gpus=2, seed=3):
        check(model, [5, 5, 5])
        message = model.fail([normal(5, 8), normal(4, 8)], "--stream", status=1)
    assert_mentions(message, "same shapes")


def test_batches_overlap():
    """With one micro-batch, only successive batches can keep two stages busy at once."""
    mlp, trace = Mlp(256, 256, 8), new_directory() / "trace.json"
    model = Model(mlp.source, 2, 1, weights=mlp.weights)
    invoke(*model.command([normal(256, 256)], "--stream", "--repeat=40", "--trace", trace))
    spans = [e for e in json.loads(trace.read_text())["traceEvents"] if e.get("cat") == "compute"]
    first, second = ([s["ts"] for s in spans if s["pid"] == rank] for rank in (0, 1))
    each = len(first) // 40, len(second) // 40
    starts, ends = sorted(first)[:: each[0]], sorted(second)[each[1] - 1 :: each[1]]
    assert any(start < end for start, end in zip(starts[1:], ends, strict=False))


def test_inputs_that_make_no_whole_batches():
    source = "func.func @main(%a: f32, %b: f32) -> f32 { return %a : f32 }"
    message = Model(source).fail([normal()] * 3, "--stream", status=1)
    assert_mentions(message, "takes 2 inputs", "given 3")


harness.main()
