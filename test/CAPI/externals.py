# RUN: %python %s
"""Calls of external functions are scheduled like any other compute."""

import os
import shutil
from pathlib import Path

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, check, invoke, normal, refuse
from programs import dense

PLACE = harness.new_directory()
HEADERS = [f"-I{harness.ROOT}/runtime/include", f"-I{os.environ['BATON_TEST_DLPACK']}"]
KERNELS = Path(__file__).parent / "Inputs/kernels.c"
invoke("cc", "-c", "-fPIC", *HEADERS, KERNELS, "-o", PLACE / "k.o")
invoke("cc", "-shared", PLACE / "k.o", "-lm", "-o", PLACE / "k.so")
invoke("ar", "rcs", PLACE / "k.a", PLACE / "k.o")
LINK = ["--link", PLACE / "k.so"]

DECLARATIONS = """
!m = tensor<?x8xf32>
func.func private @squash(!m, f32) -> !m attributes {baton.rowwise}
func.func private @largest(!m) -> (tensor<?xf32>, tensor<?xi64>) attributes {baton.rowwise}
"""
LAYERS = f"""{DECLARATIONS}
func.func @main(%x: !m, %s: f32, %w: tensor<8x8xf32> {{baton.param = "w"}})
    -> (!m, tensor<?xf32>, tensor<?xi64>) {{
  %a = call @squash(%x, %s) : (!m, f32) -> !m
  {dense("b", "%a", "%w", "?", 8, 8)}
  %c = call @squash(%b, %s) : (!m, f32) -> !m
  %d = arith.addf %c, %a : !m
  %v, %i = call @largest(%d) : (!m) -> (tensor<?xf32>, tensor<?xi64>)
  return %d, %v, %i : !m, tensor<?xf32>, tensor<?xi64>
}}"""
X, S, W = normal(7, 8), np.float32(0.5), normal(8, 8)
D = np.tanh(np.tanh(np.tanh(X * S) @ W) * S) + np.tanh(X * S)
ANSWER = [D, D.max(1), D.argmax(1)]


def test_stages_and_microbatches():
    check(LAYERS, [X, S], ANSWER, mpi=True, weights={"w": W}, flags=LINK)


def test_variants_and_budgets():
    for flag in ("--specialize=7", "--memory-budget=1M", "--microbatches=auto"):
        check(LAYERS, [X, S], ANSWER, [(2, 2)], weights={"w": W}, flags=[*LINK, flag])


def test_each_kind_of_library_travels_in_the_artefact():
    for name in ("k.so", "k.o", "k.a"):
        library = Path(shutil.copy(PLACE / name, harness.new_directory() / f"é {name}"))
        model = Model(LAYERS, 2, 2, weights={"w": W}, flags=["--link", library])
        library.unlink()
        model.path = model.path.rename(harness.new_directory() / "moved")
        assert_close(model.run([X, S]), ANSWER)


def test_a_static_batch_a_slice_and_a_loop():
    source = f"""{DECLARATIONS}
    func.func @main(%x: tensor<6x16xf32>) -> tensor<6x16xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %s = arith.constant 2.0 : f32
      %odd = tensor.extract_slice %x[0, 1] [6, 8] [1, 2] : tensor<6x16xf32> to tensor<6x8xf32>
      %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %odd) -> tensor<6x8xf32> {{
        %in = tensor.cast %h : tensor<6x8xf32> to !m
        %out = func.call @squash(%in, %s) : (!m, f32) -> !m
        %next = tensor.cast %out : !m to tensor<6x8xf32>
        scf.yield %next : tensor<6x8xf32>
      }}
      %y = tensor.insert_slice %last into %x[0, 0] [6, 8] [1, 2]
          : tensor<6x8xf32> into tensor<6x16xf32>
      return %y : tensor<6x16xf32>
    }}"""
    x = normal(6, 16)
    y = x.copy()
    y[:, ::2] = np.tanh(2 * np.tanh(2 * np.tanh(2 * x[:, 1::2])))
    check(source, [x], [y], [(1, 1), (1, 2), (2, 4)], flags=LINK)


def test_a_function_that_is_not_rowwise_sees_the_whole_batch():
    source = """func.func private @size(tensor<?x8xf32>) -> i32
    func.func @main(%x: tensor<?x8xf32>) -> i32 {
      %n = call @size(%x) : (tensor<?x8xf32>) -> i32
      return %n : i32
    }"""
    check(source, [X], [np.int32(56)], [(1, 1)], flags=LINK)
    assert_mentions(refuse(source, 1, 2), "model.mlir:3:", "not marked baton.rowwise")


def test_a_failure_names_its_call():
    model = Model(LAYERS, 2, 2, weights={"w": W}, flags=LINK)
    message = model.fail([X, -S], status=3)
    assert_mentions(message, "model.mlir:8:", "@squash failed: the scale is negative")


def test_a_function_that_no_library_has():
    # The C library's tanhf is one that k.so needs, and has another signature.
    for name, flags in [("squash", []), ("tanhf", LINK)]:
        model = Model(LAYERS.replace("squash", name), weights={"w": W}, flags=flags)
        assert_mentions(model.fail([X, S], status=1), "model.mlir:8:", f"@{name}", "--link")


def test_bad_libraries():
    assert_mentions(refuse(LAYERS, flags=["--link=absent.so"]), "absent.so", "No such file")
    assert_mentions(refuse(LAYERS, flags=["--link", KERNELS]), KERNELS, "cc -shared")
    model = Model(LAYERS, weights={"w": W}, flags=LINK)
    os.truncate(model.path / "libraries/0.so", 1000)
    assert_mentions(model.fail([X, S], status=1), "libraries/0.so", "1000 bytes")


def test_baton_run_links():
    model = Model(LAYERS, weights={"w": W})
    model.path = harness.save_source(LAYERS)
    assert_close(model.run([X, S], *LINK), ANSWER)


harness.main()
