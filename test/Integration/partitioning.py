# RUN: %python %s
"""Values reach the stages that need them, wherever the program is cut."""

import numpy as np

import harness
from harness import Model, assert_close, check, normal
from programs import Mlp, dense


def test_cuts_set_the_stages():
    mlp, x = Mlp(layers=4, cuts=(0, 2)), normal(6, 8)
    for asked, ranks in [(None, 3), (1, 1), (2, 2), (4, 4)]:
        model = Model(mlp.source, asked, 2, weights=mlp.weights)
        assert model.ranks == ranks
        assert_close(model.run([x]), mlp(x))


def test_more_stages_than_ops():
    source = """
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = math.exp %x : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    x = normal(4)
    check(source, [x], [np.exp(x)], [(3, 2)], mpi=True)


def test_skips_shared_inputs_early_results_and_tied_weights():
    source = f"""
    !t = tensor<6x8xf32>
    func.func @main(%x: !t, %w: tensor<8x8xf32> {{baton.param = "w"}}, %gate: !t)
        -> (!t, !t, !t, !t, !t) {{
      {dense("a", "%x", "%w", 6, 8, 8)}
      %gated = arith.mulf %a, %gate : !t
      %cut0 = baton.cut %gated : !t
      {dense("b", "%cut0", "%w", 6, 8, 8)}
      %cut1 = baton.cut %b : !t
      {dense("c", "%cut1", "%w", 6, 8, 8)}
      %skipped = arith.addf %c, %a : !t
      %y = arith.subf %skipped, %gate : !t
      return %y, %a, %b, %x, %y : !t, !t, !t, !t, !t
    }}"""
    x, gate, w = normal(6, 8), normal(6, 8), normal(8, 8) / 3
    a = np.tanh(x @ w)
    b = np.tanh(a * gate @ w)
    y = np.tanh(b @ w) + a - gate
    check(source, [x, gate], [y, a, b, x, y], weights={"w": w}, mpi=True)


def test_results_without_the_batch():
    source = """
    !t = tensor<6x4xf32>
    func.func @main(%x: !t, %w: tensor<6xf32> {baton.param = "w"}, %other: tensor<6xf32>)
        -> (tensor<6xf32>, !t, tensor<6xf32>, tensor<2xi32>) {
      %a = math.exp %x : !t
      %cut = baton.cut %a : !t
      %y = math.sqrt %cut : !t
      %v = arith.addf %w, %other : tensor<6xf32>
      %constant = arith.constant dense<[3, 4]> : tensor<2xi32>
      return %w, %y, %v, %constant : tensor<6xf32>, !t, tensor<6xf32>, tensor<2xi32>
    }"""
    x, w, other = normal(6, 4), normal(6), normal(6)
    expected = [w, np.exp(x / 2), w + other, np.int32([3, 4])]
    check(source, [x, other], expected, weights={"w": w})


def test_scalars_cross_stages():
    source = """
    !t = tensor<4xf32>
    func.func @main(%x: !t, %factor: f32, %at: index) -> (!t, f32) {
      %a = math.exp %x : !t
      %picked = tensor.extract %a[%at] : !t
      %scale = arith.mulf %picked, %factor : f32
      %cut = baton.cut %a : !t
      %spread = tensor.splat %scale : !t
      %y = arith.divf %cut, %spread : !t
      return %y, %scale : !t, f32
    }"""
    x = normal(4)
    scale = np.exp(x[2]) * np.float32(3)
    expected = [np.exp(x) / scale, scale]
    check(source, [x, np.float32(3), np.int64(2)], expected, [(1, 1), (2, 1)], mpi=True)


def test_large_messages():
    mlp, x = Mlp(rows="?", width=16), normal(100_000, 16)
    check(mlp.source, [x], mlp(x), [(3, 3)], weights=mlp.weights, mpi=True)


harness.main()
