# RUN: %python %s
"""Upstream MLIR compiles the segments, and Baton runs the schedule around them."""

import os
import re

import numpy as np

import harness
from harness import (
    TINY_TRANSFORMER,
    Model,
    assert_close,
    assert_mentions,
    invoke,
    new_directory,
    normal,
    refuse,
)
from segment_compiler import compile_segments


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


def test_an_op_without_a_rule_is_never_dropped():
    library = new_directory() / "complaint.so"
    code = 'const char *stage0_segment0(void *call) { return "it ran"; }'
    invoke(os.environ["CXX"], "-shared", "-fPIC", "-xc", "-", "-o", library, input=code)
    for op in (
        '%y = "acme.log"(%x) : (!t) -> !t',
        '"acme.log"(%x) : (!t) -> ()',
        '"acme.log"() : () -> ()',
    ):
        source = f"!t = tensor<4xf32> func.func @main(%x: !t) -> !t {{ {op} return %x : !t }}"
        for options in ("", "only-foreign return-temporaries"):
            model = Model(outline(source, 1, 1, options=options), flags=["--link", library])
            assert_mentions(model.fail([normal(4)], status=3), "it ran")
    ruled = source.replace(op, '%y = "acme.abs"(%x) {baton.axes = "b->b"} : (!t) -> !t')
    assert "segment" not in outline(ruled, 1, 1)


def test_a_budget_streams_the_weights_of_one_stretch():
    weights = {f"w{n}": normal(64, 64) for n in range(1, 9)}
    arguments = ", ".join(f'%{name}: !t {{baton.param = "{name}"}}' for name in weights)
    ops = " ".join(
        f'%h{n + 1} = "acme.addf"(%h{n}, %w{n + 1}) {{baton.axes = "bn,bn->bn"}} : (!t, !t) -> !t'
        for n in range(8)
    )
    source = f"""!t = tensor<64x64xf32>
    func.func @main(%h0: !t, {arguments}) -> !t {{ {ops} return %h8 : !t }}"""
    passes = [
        "--baton-partition",
        "--baton-slice-weights=budget=120000",
        "--baton-outline-segments",
    ]
    outlined = invoke("baton-opt", "--allow-unregistered-dialect", *passes, input=source).stdout
    flags = ["--link", compile_segments(outlined, lower_acme)]
    outputs, report = Model(outlined, weights=weights, flags=flags).report([x := normal(64, 64)])
    assert_close(outputs, [x + sum(weights.values())])
    assert report["peak_device_bytes"][0] <= 120000


def test_a_variant_follows_the_batch_that_was_split():
    source = """!t = tensor<5x?xf32>
    func.func @main(%x: !t) -> !t { %y = math.exp %x : !t return %y : !t }"""
    passes = ["--baton-split-batch=microbatches=2 batch=0:1", "--baton-outline-segments"]
    outlined = invoke("baton-opt", *passes, input=source).stdout
    model = Model(outlined, flags=["--link", compile_segments(outlined), "--specialize=7"])
    outputs, report = model.report([x := normal(5, 7)])
    assert_close(outputs, [np.exp(x)])
    assert report["variant"] == 7


def test_what_is_refused():
    elided = "ml_program.global private @w(dense_resource<gone> : tensor<99xf32>) : tensor<99xf32>"
    outlined = outline(FOREIGN, 2, 3).replace("  func.func @", f"{elided} func.func @", 1)
    assert_mentions(refuse(outlined), "the data of dense_resource<gone> is not in the file")
    assert_mentions(refuse(FOREIGN), "'acme.mulf' is not supported", "baton-outline-segments")
    outlined = outline(FOREIGN, 2, 3)
    for flag in ("--stages=3", "--width=2", "--memory-budget=1G", "--no-overlap", "--ranks=4"):
        assert_mentions(refuse(outlined, flags=[flag]), "schedule is final", flag.split("=")[0])
    assert_mentions(refuse(outlined, 2, 4), "leave out --microbatches")
    model = Model(outlined, 2, 3, weights={"w": normal(6)})
    assert_mentions(model.fail([normal(3, 6)], status=1), "@stage0_segment0 is only declared")


harness.main()
