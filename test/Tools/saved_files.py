# RUN: %python %s
"""Files give the same answer however an editor or a library saved them."""

import copy
import json
import os
import shutil

import numpy as np

import harness
from harness import Model, assert_close, invoke, new_directory, normal
from programs import Mlp

MLP = Mlp()
MODEL = Model(MLP.source, 2, 2, weights=MLP.weights)
X = normal(6, 8)


def test_program_encodings():
    text = "// Größe, 模型\n" + MLP.source.replace("  ", "\t").rstrip()
    for encoding, newline in [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n")]:
        path = new_directory() / "model.txt"
        path.write_text(text, encoding, newline=newline)
        assert_close(Model(path, weights=MLP.weights).run([X]), MLP(X))


def test_program_forms():
    source = harness.save_source(MLP.source)
    for flag in ("--mlir-print-op-generic", "--emit-bytecode", "--mlir-print-debuginfo"):
        path = new_directory() / "model.mlir"
        invoke("mlir-opt", source, flag, "-o", path)
        assert_close(Model(path, weights=MLP.weights).run([X]), MLP(X))
        output = new_directory()
        files = [*harness.input_flags([X]), "--weights", MODEL.weights, "--output", output]
        with path.open("rb") as piped:
            invoke("baton-run", "-", *files, stdin=piped)
        assert_close(harness.read_outputs(output), MLP(X))


def test_programs_that_need_another_export():
    header = "func.func @main(%x: tensor<4xf32>) -> tensor<2x2xf32> {\n%y = "
    types = "(tensor<4xf32>) -> tensor<2x2xf32>"
    for op, advice in [
        ("torch.aten.relu %x : tensor<4xf32>", 'output_type="linalg-on-tensors"'),
        (f'"torch.aten.view"(%x) : {types}', 'output_type="linalg-on-tensors"'),
        (f"stablehlo.reshape %x : {types}", "stablehlo-legalize-to-linalg"),
        (f'"stablehlo.reshape"(%x) : {types}', "stablehlo-legalize-to-linalg"),
        ("tensor.expand_shape %x [[0, 1]] : tensor<4xf32> into tensor<2x2xf32>", "older MLIR"),
        ("linalg.init_tensor [2, 2] : tensor<2x2xf32>", "older MLIR"),
        ("arith.constant dense_resource<__elided__> : tensor<2x2xf32>", "without eliding"),
    ]:
        message = harness.refuse(f"{header}{op}\nreturn %y : tensor<2x2xf32>\n}}")
        harness.assert_mentions(message, "model.mlir:2:", advice)


def test_checkpoints():
    """Written by hand, backwards, unaligned, and with what the program does not need."""
    encoders = {
        "F32": lambda w: (w, w),
        "F16": lambda w: (w.astype(np.float16), w.astype(np.float16).astype(np.float32)),
        "BF16": lambda w: (
            (w.view(np.uint32) >> 16).astype(np.uint16),
            (w.view(np.uint32) & 0xFFFF0000).view(np.float32),
        ),
    }
    for dtype, encode in encoders.items():
        rounded, data = copy.deepcopy(MLP), b"\1"
        header = {"extra": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]}}
        for name in reversed(MLP.weights):
            stored, rounded.weights[name] = encode(MLP.weights[name])
            offsets = [len(data), len(data) + stored.nbytes]
            header = {name: {"data_offsets": offsets, "shape": [8, 8], "dtype": dtype}} | header
            data += stored.tobytes()
        text = json.dumps(header | {"__metadata__": {"format": "pt"}}, indent=1).encode()
        path = new_directory() / "model.safetensors"
        path.write_bytes(len(text).to_bytes(8, "little") + text + data)
        assert_close(Model(MLP.source, 2, 2, weights=path).run([X]), rounded(X))


def test_array_layouts():
    for array in (np.asfortranarray(X), X.astype(">f4"), X.astype(np.float64)):
        assert_close(MODEL.run([array]), MLP(X))


def test_npy_versions():
    for version in (2, 3):
        path = new_directory() / "x.npy"
        with path.open("wb") as file:
            np.lib.format.write_array(file, X, (version, 0))
        assert_close(MODEL.run([path]), MLP(X))


def test_integers_of_another_width():
    model = Model("func.func @main(%x: tensor<2xi32>) -> tensor<2xi32> {return %x : tensor<2xi32>}")
    assert_close(model.run([np.int64([-5, 7])]), [np.int32([-5, 7])])
    message = model.fail([np.int64([1, 2**40])], status=1)
    harness.assert_mentions(message, "input0.npy", "element 1", "i32")


def test_awkward_paths():
    place = new_directory() / "mes modèles (100%) 模型"
    place.mkdir()
    (place / "a model.mlir").write_text(MLP.source)
    np.save(place / "données.npy", X)
    shutil.copy(MODEL.weights, place / "poids=1")
    files = ["--input", "données.npy", "--weights=poids=1", "--output"]
    options = {"cwd": place, "env": os.environ | {"TMPDIR": str(place)}}
    invoke("baton-compile", "a model.mlir", "-o", "déjà vu.baton/", **options)
    invoke("baton-run", "déjà vu.baton", *files, "résultats/1", **options)
    invoke("baton-run", "a model.mlir", *files, "résultats/2", **options)
    for name in ("résultats/1", "résultats/2"):
        assert_close(harness.read_outputs(place / name), MLP(X))


harness.main()
