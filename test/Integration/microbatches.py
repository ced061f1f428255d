# RUN: %python %s
"""Every split of the batch gives the whole batch's answer."""

import numpy as np

import harness
from harness import Model, assert_close, check, normal
from programs import Mlp


def test_dynamic_batch_of_any_size():
    mlp = Mlp(rows="?")
    for microbatches in range(1, 5):
        model = Model(mlp.source, 2, microbatches, weights=mlp.weights)
        for rows in range(10):
            x = normal(rows, 8)
            assert_close(model.run([x], mpi=microbatches == 4 and rows in (0, 3, 9)), mlp(x))


def test_static_batch_even_or_not():
    for rows, microbatches in [(0, 2), (1, 4), (3, 4), (7, 2), (8, 4), (9, 3), (9, 4)]:
        mlp, x = Mlp(rows), normal(rows, 8)
        check(mlp.source, [x], mlp(x), [(2, microbatches)], weights=mlp.weights)


def test_batch_in_another_input_and_dimension():
    source = """
    !w = tensor<3x4xf32>
    !x = tensor<4x7xf32>
    !y = tensor<3x7xf32>
    func.func @main(%w: !w, %x: !x, %bias: !y) -> (!y, tensor<7x3xf32>) {
      %y = linalg.matmul ins(%w, %x : !w, !x) outs(%bias : !y) -> !y
      %empty = tensor.empty() : tensor<7x3xf32>
      %t = linalg.transpose ins(%y : !y) outs(%empty : tensor<7x3xf32>) permutation = [1, 0]
      return %y, %t : !y, tensor<7x3xf32>
    }"""
    w, x, bias = normal(3, 4), normal(4, 7), normal(3, 7)
    y = w @ x + bias
    check(source, [w, x, bias], [y, y.T], flags=["--batch", "1:1"], mpi=True)
    harness.assert_mentions(harness.refuse(source, 1, 2, flags=["--batch=1:0"]), "mixes rows")


# Reads row (i + 0) of its input, which the compiler cannot tell from another row.
OPAQUE_ROWS = """
!t = tensor<?x4xf32>
func.func {head}(%x: !t) -> !t {attributes} {{
  %y = linalg.generic {{indexing_maps = [affine_map<(i, j) -> (i, j)>],
                        iterator_types = ["parallel", "parallel"]}} outs(%x : !t) {{
  ^bb0(%v: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %c4 = arith.constant 4 : index
    %zero = arith.divui %j, %c4 : index
    %row = arith.addi %i, %zero : index
    %first = tensor.extract %x[%row, %zero] : !t
    %d = arith.subf %v, %first : f32
    linalg.yield %d : f32
  }} -> !t
  return %y : !t
}}
"""


def test_rowwise_entry():
    x = normal(7, 4)
    source = OPAQUE_ROWS.format(head="@main", attributes="attributes {baton.rowwise}")
    check(source, [x], [x - x[:, :1]])
    unmarked = OPAQUE_ROWS.format(head="@main", attributes="")
    harness.assert_mentions(harness.refuse(unmarked, 1, 2), "mixes rows", "baton.rowwise")


def test_rowwise_callee():
    source = OPAQUE_ROWS.format(head="private @f", attributes="attributes {baton.rowwise}")
    source += """
    func.func @main(%x: !t) -> !t {
      %a = math.exp %x : !t
      %b = call @f(%a) : (!t) -> !t
      %y = arith.addf %b, %x : !t
      return %y : !t
    }"""
    x = normal(7, 4)
    check(source, [x], [np.exp(x) - np.exp(x[:, :1]) + x])


harness.main()
