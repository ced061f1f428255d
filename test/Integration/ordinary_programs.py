# RUN: %python %s
"""Complex values, strided views, windows, rings and the like, against NumPy."""

import numpy as np

import harness
from harness import Model, assert_close, check, normal, refuse

ALL = "affine_map<(i, j) -> (i, j)>"


def complex_normal(*shape):
    return normal(*shape) + 1j * normal(*shape)


def test_complex_inputs_weights_constants_and_outputs():
    turns = complex_normal(70)
    source = f"""!c = tensor<?x70xcomplex<f32>>
    !row = tensor<70xcomplex<f32>>
    func.func @main(%x: !c, %w: !row {{baton.param = "w"}}) -> (!c, tensor<?xcomplex<f32>>) {{
      %turns = arith.constant dense<"0x{turns.tobytes().hex()}"> : !row
      %y = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (j)>, {ALL}]}}
          ins(%turns, %w : !row, !row) outs(%x : !c) {{
      ^bb0(%turn: complex<f32>, %weight: complex<f32>, %z: complex<f32>):
        %turned = complex.mul %z, %turn : complex<f32>
        %e = complex.exp %weight : complex<f32>
        %r = complex.div %turned, %e : complex<f32>
        linalg.yield %r : complex<f32>
      }} -> !c
      %cut = baton.cut %y : !c
      %twice = affine.for %i = 0 to 1 iter_args(%h = %cut) -> !c {{
        %sum = linalg.add ins(%h, %h : !c, !c) outs(%h : !c) -> !c
        affine.yield %sum : !c
      }}
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : !c
      %one = complex.constant [1.0 : f32, -1.0 : f32] : complex<f32>
      %start = tensor.splat %one[%rows] : tensor<?xcomplex<f32>>
      %total = linalg.reduce {{ complex.add }} ins(%cut : !c)
               outs(%start : tensor<?xcomplex<f32>>) dimensions = [1]
      return %twice, %total : !c, tensor<?xcomplex<f32>>
    }}"""
    x, w = np.asfortranarray(complex_normal(5, 70)), complex_normal(70)
    y = x * turns / np.exp(w)
    for layout in [(1, 1), (2, 2)]:
        outputs = Model(source, *layout, weights={"w": w}).run([x])
        for got, wanted in zip(outputs, [2 * y, y.sum(1) + (1 - 1j)], strict=True):
            np.testing.assert_allclose(got, wanted, rtol=1e-4, strict=True)


def test_a_complex_value_that_cannot_be_split():
    source = """!c = tensor<4xcomplex<f32>>
    func.func @main(%x: !c) { %done = baton.offload ["k"] %x : !c
      return }"""
    harness.assert_mentions(refuse(source), "baton.offload", "takes no complex values")


def test_f8_weights_as_a_checkpoint_has_them():
    source = """!w = tensor<16x8xf8E4M3FN>
    func.func @main(%x: tensor<4x16xf32>, %w: !w {baton.param = "w"}) -> tensor<4x8xf32> {
      %zero = arith.constant dense<0.0> : tensor<4x8xf32>
      %y = linalg.matmul ins(%x, %w : tensor<4x16xf32>, !w) outs(%zero : tensor<4x8xf32>)
           -> tensor<4x8xf32>
      return %y : tensor<4x8xf32>
    }"""
    bits = np.arange(0, 256, 2, np.uint8).reshape(16, 8)
    exponent = (bits >> 3 & 15).astype(int)
    w = ((bits & 7) / 8 + (exponent > 0)) * 2.0 ** (np.maximum(exponent, 1) - 7)
    header = b'{"w": {"dtype": "F8_E4M3", "shape": [16, 8], "data_offsets": [0, 128]}}'
    path = harness.new_directory() / "w.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bits.tobytes())
    x = normal(4, 16)
    check(source, [x], [np.float32(x @ np.where(bits >> 7, -w, w))], [(1, 2)], weights=path)


def test_a_strided_view_by_tables():
    for channels in (4, 64):
        table = f"tensor<6x{channels}xi64>"
        rows, columns = np.indices((6, channels))
        source = f"""!y = tensor<6x{channels}xf32>
        func.func @main(%x: tensor<6x2xf32>) -> !y {{
          %rows = arith.constant dense<{rows.tolist()}> : {table}
          %groups = arith.constant dense<{(columns % 2).tolist()}> : {table}
          %empty = tensor.empty() : !y
          %y = linalg.map ins(%rows, %groups : {table}, {table}) outs(%empty : !y)
              (%row: i64, %group: i64, %out: f32) {{
            %n = arith.index_cast %row : i64 to index
            %g = arith.index_cast %group : i64 to index
            %v = tensor.extract %x[%n, %g] : tensor<6x2xf32>
            linalg.yield %v : f32
          }}
          return %y : !y
        }}"""
        check(source, [x := normal(6, 2)], [x[rows, columns % 2]], [(1, 3), (1, 4)])


def test_windows_of_sizes_that_are_not_known():
    source = """!x = tensor<?x?x3xf32>
    !y = tensor<?x?x2x3xf32>
    func.func @main(%x: !x) -> !y {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %rows = tensor.dim %x, %c0 : !x
      %length = tensor.dim %x, %c1 : !x
      %count = arith.divui %length, %c2 : index
      %shape = tensor.from_elements %rows, %count, %c2, %c3 : tensor<4xindex>
      %y = tensor.reshape %x(%shape) : (!x, tensor<4xindex>) -> !y
      return %y : !y
    }"""
    check(source, [x := normal(5, 6, 3)], [x.reshape(5, 3, 2, 3)], [(1, 1), (1, 2)])
    harness.assert_mentions(Model(source, 1, 2).fail([normal(5, 7, 3)], status=3), "do not agree")


def test_a_loop_after_an_offload():
    source = """!t = tensor<4x8xf32>
    func.func @main(%x: !t) -> !t {
      %a = math.tanh %x : !t
      %done = baton.offload ["a"] %a : !t
      %b = affine.for %i = 0 to 3 iter_args(%h = %a) -> !t {
        %next = linalg.add ins(%h, %h : !t, !t) outs(%h : !t) -> !t
        affine.yield %next : !t
      }
      %ticket = baton.reload "a" : !t
      %back = baton.wait %ticket : !baton.ticket<!t>
      %y = arith.addf %b, %back : !t
      return %y : !t
    }"""
    check(source, [x := normal(4, 8)], [9 * np.tanh(x)], [(1, 1), (1, 2)])


RING = """!t = tensor<?x8xf32>
func.func @first(%x: !t) -> !t attributes {baton.stage = 0} {
  %y = affine.for %i = 0 to 3 iter_args(%h = %x) -> !t {
    %ticket = baton.recv from prev : !t
    %sent = baton.send %h to next : !t
    %next = baton.wait %ticket : !baton.ticket<!t>
    affine.yield %next : !t
  }
  return %y : !t
}
func.func @second() attributes {baton.stage = 1} {
  affine.for %i = 0 to 3 {
    %ticket = baton.recv from prev : !t
    %a = baton.wait %ticket : !baton.ticket<!t>
    %b = arith.addf %a, %a : !t
    %sent = baton.send %b to next : !t
  }
  return
}"""


def test_a_ring_of_sizes_that_are_not_known():
    # A receive that went first would hold up the send, where a GPU has one queue.
    scheduled = harness.invoke("baton-opt", "--baton-schedule", input=RING).stdout
    assert scheduled.index("baton.send") < scheduled.index("baton.recv")
    check(RING, [x := normal(5, 8)], [8 * x], [(2, 1), (2, 2)])
    growing = RING.replace("arith.addf %a, %a : !t", "tensor.concat dim(0) %a, %a : (!t, !t) -> !t")
    harness.assert_mentions(refuse(growing), "must follow from the input shapes")


def test_tiles_that_are_values():
    source = """!x = tensor<7x6xf32>
    !p = tensor<6x?x?xf32>
    func.func @main(%x: !x, %tile: tensor<?xf32>) -> (!p, !x) {
      %c0 = arith.constant 0 : index
      %c7 = arith.constant 7 : index
      %nine = arith.constant 9.0 : f32
      %size = tensor.dim %tile, %c0 : tensor<?xf32>
      %count = arith.ceildivui %c7, %size : index
      %empty = tensor.empty(%count, %size) : !p
      %p = linalg.pack %x padding_value(%nine : f32) outer_dims_perm = [1, 0]
           inner_dims_pos = [0] inner_tiles = [%size] into %empty : !x -> !p
      %cut = baton.cut %p : !p
      %y = linalg.unpack %cut outer_dims_perm = [1, 0]
           inner_dims_pos = [0] inner_tiles = [%size] into %x : !p -> !x
      return %p, %y : !p, !x
    }"""
    x = normal(7, 6)
    packed = np.pad(x, [(0, 2), (0, 0)], constant_values=9).T.reshape(6, 3, 3)
    check(source, [x, normal(3)], [packed, x], [(2, 1)])


def test_a_long_chain_of_updates():
    step = """%p{i} = tensor.extract_slice %h{i}[0, {i}] [3, 2] [1, 1] : !t to tensor<3x2xf32>
    %q{i} = arith.addf %p{i}, %p{i} : tensor<3x2xf32>
    %h{j} = tensor.insert_slice %q{i} into %h{i}[0, {j}] [3, 2] [1, 1] : tensor<3x2xf32> into !t
    """
    steps = "".join(step.format(i=i, j=i + 1) for i in range(30))
    source = f"""!t = tensor<3x32xf32>
    func.func @main(%h0: !t) -> (!t, !t) {{ {steps} return %h30, %h0 : !t, !t }}"""
    y = (x := normal(3, 32)).copy()
    for i in range(30):
        y[:, i + 1 : i + 3] = 2 * y[:, i : i + 2]
    check(source, [x], [y, x], [(1, 1), (2, 3)])


def test_memory_does_not_grow_with_collectives():
    layer = """%t{i} = baton.all_reduce max %h{i} : !t
    %s{i} = baton.wait %t{i} : !baton.ticket<!t>
    %h{j} = arith.negf %s{i} : !t
    """
    peaks, x = [], normal(16, 256)
    for count in (4, 32):
        layers = "".join(layer.format(i=i, j=i + 1) for i in range(count))
        source = f"""!t = tensor<16x256xf32>
        func.func @main(%h0: !t) -> !t {{ {layers} return %h{count} : !t }}"""
        outputs, report = Model(source, flags=["--width=2"]).report([x])
        assert_close(outputs, [x])
        peaks.append(report["peak_device_bytes"])
    assert peaks[0] == peaks[1], peaks


harness.main()
