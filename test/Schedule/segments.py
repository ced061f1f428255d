# RUN: %python %s
"""Upstream MLIR compiles the segments, and Baton runs the schedule around them."""

import re

import numpy as np

import harness
from harness import TINY_TRANSFORMER, Model, assert_close, assert_mentions, invoke, normal, refuse
from segments import compile_segments


def outline(source, stages, microbatches, width=1, options=""):
    passes = [
        f"--baton-shard=width={width}",
        f"--baton-partition=stages={stages}",
        f"--baton-split-batch=microbatches={microbatches}",
        f"--baton-outline-segments={options}",
    ]
    return invoke("baton-opt", "--allow-unregistered-dialect", *passes, input=source).stdout


def test_a_transformer():
    source = (TINY_TRANSFORMER / "model.mlir").read_text()
    for layout in ((2, 4), (3, 3), (2, 2, 2)):
        outlined = outline(source, *layout)
        assert "linalg." not in outlined.split("func.func private @stage")[0]
        flags = ["--link", compile_segments(outlined)]
        model = Model(outlined, weights=TINY_TRANSFORMER / "weights.safetensors", flags=flags)
        outputs = model.run([TINY_TRANSFORMER / "input0.npy"])
        assert_close(outputs, [np.load(TINY_TRANSFORMER / "expected0.npy")])


FOREIGN = """!t = tensor<?x6xf32>
ml_program.global private mutable @calls(dense<0.0> : tensor<f32>) : tensor<f32>
func.func @main(%x: !t, %w: tensor<6xf32> {baton.param = "w"}) -> (!t, tensor<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %rows = tensor.dim %x, %c0 : !t
  %empty = tensor.empty(%rows) : !t
  %bias = linalg.broadcast ins(%w : tensor<6xf32>) outs(%empty : !t) dimensions = [0]
  %a = "acme.mulf"(%x, %bias) {baton.axes = "bn,bn->bn"} : (!t, !t) -> !t
  %cut = baton.cut %a : !t
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %cut) -> !t {
    %b = "acme.subf"(%h, %x) {baton.axes = "bn,bn->bn"} : (!t, !t) -> !t
    %c = math.tanh %b : !t
    scf.yield %c : !t
  }
  %old = ml_program.global_load @calls : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %new = "acme.addf"(%old, %one) {baton.axes = ",->"} : (tensor<f32>, tensor<f32>) -> tensor<f32>
  ml_program.global_store @calls = %new : tensor<f32>
  return %y, %new : !t, tensor<f32>
}"""


def lower_acme(text):
    return re.sub(r" \{baton\.axes[^}]*}", "", text.replace('"acme.', '"arith.'))


def test_foreign_ops_among_upstream_ones_with_a_loop_and_state():
    w = normal(6)
    for options in ("", "only-foreign", "return-temporaries"):
        outlined = outline(FOREIGN, 2, 3, options=options)
        flags = ["--link", compile_segments(outlined, lower_acme), "--specialize=6"]
        model = Model(outlined, weights={"w": w}, flags=flags)
        batches = [[normal(rows, 6)] for rows in (7, 6, 1)]
        for calls, ([x], outputs) in enumerate(zip(batches, model.stream(batches), strict=True)):
            y = x * w
            for _ in range(3):
                y = np.tanh(y - x)
            assert_close(outputs, [y, np.float32(calls + 1)])


def test_what_is_refused():
    assert_mentions(refuse(FOREIGN), "'acme.mulf' is not supported", "baton-outline-segments")
    outlined = outline(FOREIGN, 2, 3)
    for flag in ("--stages=3", "--width=2", "--memory-budget=1G", "--no-overlap"):
        assert_mentions(refuse(outlined, flags=[flag]), "schedule is final", flag.split("=")[0])
    assert_mentions(refuse(outlined, 2, 4), "leave out --microbatches")
    model = Model(outlined, 2, 3, weights={"w": normal(6)})
    assert_mentions(model.fail([normal(3, 6)], status=2), "@stage0_segment0 is only declared")


harness.main()
