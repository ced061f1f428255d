# RUN: %python %s
"""Ops that upstream's naive lowering cannot run, or gets wrong, against NumPy."""

import numpy as np

import harness
from harness import assert_mentions, integers, normal


def check(source, inputs, expected, **options):
    """Each `Bx` in `source` is the batch of 5, first static and then `?`."""
    for rows, layout in [("5x", (1, 1)), ("5x", (1, 5)), ("?x", (2, 3))]:
        harness.check(source.replace("Bx", rows), inputs, expected, [layout], **options)


def test_softmax():
    source = """
    !t = tensor<Bx4x6xf32>
    func.func @main(%x: !t) -> !t {
      %y = linalg.softmax dimension(1) ins(%x : !t) outs(%x : !t) -> !t
      return %y : !t
    }"""
    x = normal(5, 4, 6) * 30 - 200
    e = np.exp(x - x.max(1, keepdims=True))
    check(source, [x], [e / e.sum(1, keepdims=True)])


def test_pack_and_unpack():
    source = """
    !t = tensor<Bx7xf32>
    !packed = tensor<2xBx4xf32>
    func.func @main(%x: !t, %room: !packed) -> (!packed, !t) {
      %one = arith.constant 1.0 : f32
      %p = linalg.pack %x padding_value(%one : f32) outer_dims_perm = [1, 0]
          inner_dims_pos = [1] inner_tiles = [4] into %room : !t -> !packed
      %e = math.exp %p : !packed
      %u = linalg.unpack %e outer_dims_perm = [1, 0]
          inner_dims_pos = [1] inner_tiles = [4] into %x : !packed -> !t
      return %p, %u : !packed, !t
    }"""
    x = normal(5, 7)
    packed = np.pad(x, [(0, 0), (0, 1)], constant_values=1).reshape(5, 2, 4).transpose(1, 0, 2)
    check(source, [x, normal(2, 5, 4)], [packed, np.exp(x)])


def test_gather():
    source = """
    !table = tensor<4x3x6xf32>
    func.func @main(%at: tensor<Bx2xi32>, %x: tensor<Bx6xf32>, %table: !table, %k: tensor<3x1xindex>)
        -> (tensor<Bx3xf32>, tensor<Bx1x3x1xf32>, tensor<3xBxf32>) {
      %a = tensor.gather %table[%at] gather_dims([0, 2]) : (!table, tensor<Bx2xi32>) -> tensor<Bx3xf32>
      %b = tensor.gather %table[%at] gather_dims([0, 2]) : (!table, tensor<Bx2xi32>) -> tensor<Bx1x3x1xf32>
      %c = tensor.gather %x[%k] gather_dims([1]) : (tensor<Bx6xf32>, tensor<3x1xindex>) -> tensor<3xBxf32>
      return %a, %b, %c : tensor<Bx3xf32>, tensor<Bx1x3x1xf32>, tensor<3xBxf32>
    }"""
    at, x, table = integers(0, 4, 5, 2, dtype=np.int32), normal(5, 6), normal(4, 3, 6)
    k, picked = np.int64([[5], [0], [5]]), table[at[:, 0], :, at[:, 1]]
    check(source, [at, x, table, k], [picked, picked.reshape(5, 1, 3, 1), x[:, k[:, 0]].T])
    model = harness.Model(source.replace("Bx", "5x"))
    assert_mentions(model.fail([at, x, table, k + 1], status=3), "model.mlir:7:", "out of range")


def test_scatter():
    source = """
    !t = tensor<Bx4x6xf32>
    !at = tensor<3x2xi64>
    func.func @main(%x: !t, %new: tensor<3xBxf32>, %kept: tensor<3xBx1x1xf32>, %at: !at) -> (!t, !t) {
      %a = tensor.scatter %new into %x[%at] scatter_dims([1, 2]) unique : (tensor<3xBxf32>, !t, !at) -> !t
      %b = tensor.scatter %kept into %x[%at] scatter_dims([1, 2]) unique : (tensor<3xBx1x1xf32>, !t, !at) -> !t
      return %a, %b : !t, !t
    }"""
    x, new, at = normal(5, 4, 6), normal(3, 5), np.int64([[3, 5], [0, 1], [3, 0]])
    y = x.copy()
    y[:, at[:, 0], at[:, 1]] = new.T
    check(source, [x, new, new[..., None, None], at], [y, y])
    model = harness.Model(source.replace("Bx", "5x"))
    message = model.fail([x, new, new[..., None, None], at + 1], status=3)
    assert_mentions(message, "model.mlir:5:", "outside")


def test_tensor_that_grows_in_a_loop():
    source = """
    !x = tensor<Bx6xf32>
    !all = tensor<Bx?xf32>
    func.func @main(%x: !x) -> !all {
      %start = tensor.cast %x : !x to !all
      %r:2 = affine.for %i = 0 to 3 iter_args(%h = %x, %all = %start) -> (!x, !all) {
        %next = math.sin %h : !x
        %longer = tensor.concat dim(1) %all, %next : (!all, !x) -> !all
        affine.yield %next, %longer : !x, !all
      }
      return %r#1 : !all
    }"""
    steps = [normal(5, 6)]
    for _ in range(3):
        steps.append(np.sin(steps[-1]))
    check(source, steps[:1], [np.concatenate(steps, 1)])


def test_reshape_by_narrow_integers():
    source = """
    !x = tensor<Bx6xf32>
    func.func @main(%x: !x) -> (tensor<?x3xf32>, tensor<?x?x?xf32>) {
      %c0 = arith.constant 0 : index
      %c2 = arith.constant 2 : i32
      %c3 = arith.constant 3 : i32
      %rows = tensor.dim %x, %c0 : !x
      %n = arith.index_cast %rows : index to i32
      %twice = arith.muli %n, %c2 : i32
      %flat = tensor.from_elements %twice, %c3 : tensor<2xi32>
      %a = tensor.reshape %x(%flat) : (!x, tensor<2xi32>) -> tensor<?x3xf32>
      %deep = tensor.from_elements %n, %c2, %c3 : tensor<3xi32>
      %b = tensor.reshape %a(%deep) : (tensor<?x3xf32>, tensor<3xi32>) -> tensor<?x?x?xf32>
      return %a, %b : tensor<?x3xf32>, tensor<?x?x?xf32>
    }"""
    x = normal(5, 6)
    check(source, [x], [x.reshape(10, 3), x.reshape(5, 2, 3)])


def test_reshape_by_an_input():
    model = harness.Model("""
    func.func @main(%x: tensor<4x6xf32>, %shape: tensor<3xi64>) -> tensor<?x?x?xf32> {
      %odd = tensor.extract_slice %x[0, 1] [4, 3] [1, 2] : tensor<4x6xf32> to tensor<4x3xf32>
      %y = tensor.reshape %odd(%shape) : (tensor<4x3xf32>, tensor<3xi64>) -> tensor<?x?x?xf32>
      return %y : tensor<?x?x?xf32>
    }""")
    x = normal(4, 6)
    harness.assert_close(model.run([x, np.int64([2, 3, 2])]), [x[:, 1::2].reshape(2, 3, 2)])
    for wrong in ([2, 3, 3], [-2, 3, -2]):
        assert_mentions(model.fail([x, np.int64(wrong)], status=3), "model.mlir:4:")


def test_global_that_is_written():
    source = """
    ml_program.global private mutable @sum(dense<1.0> : tensor<4xf32>) : tensor<4xf32>
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %before = ml_program.global_load @sum : tensor<4xf32>
      %after = arith.addf %before, %x : tensor<4xf32>
      ml_program.global_store @sum = %after : tensor<4xf32>
      %y = ml_program.global_load @sum : tensor<4xf32>
      return %y : tensor<4xf32>
    }"""
    x = normal(4)
    harness.assert_close(harness.Model(source, 1, 2).run([x], "--repeat=2"), [x + 1])


def build_requantisation(unsigned, signed):
    rescale = "scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false"
    return f"""
    !u = tensor<Bx6x{unsigned}>
    !s = tensor<Bx6x{signed}>
    !w = tensor<1x6x{signed}>
    !byte = tensor<1xi8>
    !word = tensor<1xi32>
    func.func @main(%x: !u) -> !u {{
      %one = "tosa.const"() {{values = dense<1073741824> : !word}} : () -> !word
      %shift = "tosa.const"() {{values = dense<30> : !byte}} : () -> !byte
      %middle = "tosa.const"() {{values = dense<-128> : !byte}} : () -> !byte
      %zero = "tosa.const"() {{values = dense<0> : !byte}} : () -> !byte
      %floor = "tosa.const"() {{values = dense<[[-90, -1, 0, 1, 2, 90]]> : tensor<1x6xi8>}} : () -> !w
      %s = tosa.rescale %x, %one, %shift, %middle, %zero
          {{{rescale}, input_unsigned = true, output_unsigned = false}}
          : (!u, !word, !byte, !byte, !byte) -> !s
      %m = tosa.maximum %s, %floor : (!s, !w) -> !s
      %y = tosa.rescale %m, %one, %shift, %zero, %middle
          {{{rescale}, input_unsigned = false, output_unsigned = true}}
          : (!s, !word, !byte, !byte, !byte) -> !u
      return %y : !u
    }}"""


def test_tosa_unsigned_and_quantised_types():
    x = integers(0, 256, 5, 6, dtype=np.uint8)
    y = np.maximum(x, np.uint8([38, 127, 128, 129, 130, 218]))
    check(build_requantisation("ui8", "i8"), [x], [y])
    quantised = "!quant.uniform<u8:f32, 0.5:128>", "!quant.uniform<i8:f32, 0.5>"
    check(build_requantisation(*quantised), [x], [y])


def test_tosa_unsigned_casts():
    source = """
    func.func @main(%x: tensor<Bx6xui8>) -> (tensor<Bx6xf32>, tensor<Bx6xi32>) {
      %f = tosa.cast %x : (tensor<Bx6xui8>) -> tensor<Bx6xf32>
      %i = tosa.cast %x : (tensor<Bx6xui8>) -> tensor<Bx6xi32>
      return %f, %i : tensor<Bx6xf32>, tensor<Bx6xi32>
    }"""
    x = integers(0, 256, 5, 6, dtype=np.uint8)
    check(source, [x], [x.astype(np.float32), x.astype(np.int32)])


def test_tosa_transposed_convolution_of_any_batch():
    source = """
    !x = tensor<Bx3x4x3xf32>
    !w = tensor<2x3x2x3xf32>
    !y = tensor<Bx7x11x2xf32>
    !one = tensor<1xf32>
    func.func @main(%x: !x, %w: !w {baton.param = "w"}, %bias: tensor<2xf32>) -> !y {
      %zero = "tosa.const"() {values = dense<0.0> : !one} : () -> !one
      %y = tosa.transpose_conv2d %x, %w, %bias, %zero, %zero
          {acc_type = f32, out_pad = array<i64: -1, 1, 1, -1>, stride = array<i64: 2, 3>}
          : (!x, !w, tensor<2xf32>, !one, !one) -> !y
      return %y : !y
    }"""
    x, w, bias = normal(5, 3, 4, 3), normal(2, 3, 2, 3), normal(2)
    y = np.zeros((5, 8, 12, 2), np.float32)
    for i, j in np.ndindex(3, 2):
        y[:, i : i + 5 : 2, 1 + j : 11 + j : 3] += x @ w[:, i, j].T
    check(source, [x, bias], [y[:, 1:, :-1] + bias], weights={"w": w})


harness.main()
