# RUN: %python %s
"""Each way to write a weight gives the same numbers."""

import json

import numpy as np
from safetensors.numpy import save_file

import harness
from harness import check, invoke, normal
from programs import Mlp, dense

X, W = normal(6, 12), normal(12, 10) / 3
EXPECTED = [np.tanh(X @ W)]
MATRIX = "tensor<12x10xf32>"


def build(definition, before="", after=""):
    return f"""{before}
    func.func @main(%x: tensor<6x12xf32>) -> tensor<6x10xf32> {{
      %w = {definition} : {MATRIX}
      {dense("y", "%x", "%w", 6, 12, 10)}
      return %y : tensor<6x10xf32>
    }}{after}"""


def build_resource():
    blob = f'{{-# dialect_resources: {{builtin: {{w: "0x04000000{W.tobytes().hex()}"}}}} #-}}'
    return build("arith.constant dense_resource<w>", after=blob)


def test_dense():
    check(
        build(f'arith.constant dense<"0x{W.tobytes().hex()}">'), [X], EXPECTED, [(2, 2)], mpi=True
    )


def test_dense_resource():
    check(build_resource(), [X], EXPECTED, [(2, 2)])


def test_bytecode():
    bytecode = harness.new_directory() / "model.mlirbc"
    invoke("mlir-opt", "--emit-bytecode", "-o", bytecode, input=build_resource())
    check(bytecode, [X], EXPECTED, [(2, 2)])


def test_global():
    value = f'dense<"0x{W.tobytes().hex()}"> : {MATRIX}'
    for mutable, load in [("", "global_load_const"), ("mutable", "global_load")]:
        declaration = f"ml_program.global private {mutable} @w({value}) : {MATRIX}"
        check(build(f"ml_program.{load} @w", declaration), [X], EXPECTED, [(2, 2)])


def test_sharded_checkpoint():
    mlp, x, directory = Mlp(), normal(6, 8), harness.new_directory()
    shards = {name: f"part-{name}.safetensors" for name in mlp.weights}
    for name, shard in shards.items():
        save_file({name: mlp.weights[name], "unused": x}, directory / shard, {"format": "pt"})
    index = directory / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    check(mlp.source, [x], mlp(x), [(3, 2)], weights=index, mpi=True)


def test_checkpoint_in_another_precision():
    mlp, x = Mlp(), normal(6, 8)
    stored = {name: weight.astype(np.float16) for name, weight in mlp.weights.items()}
    mlp.weights = {name: weight.astype(np.float32) for name, weight in stored.items()}
    check(mlp.source, [x], mlp(x), [(1, 1)], weights=stored)


harness.main()
