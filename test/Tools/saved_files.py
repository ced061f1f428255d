# RUN: %python %s
"""Files give the same answer however an editor or a library saved them."""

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
