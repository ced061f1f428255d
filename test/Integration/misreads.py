# RUN: %python %s
"""What cannot be read as the program means it is an error, and never an answer."""

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, check, normal

PADDED = """func.func @main(%x: tensor<4xf32>, %given: index) -> tensor<4xf32> {
  %nine = arith.constant 9.0 : f32
  %c0 = arith.constant 0 : index
  %rest = arith.subi %c0, %given : index
  %y = tensor.pad %x AMOUNTS { ^bb0(%i: index): tensor.yield %nine : f32 }
       : tensor<4xf32> to tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def test_negative_padding():
    inputs = [np.float32([1, 2, 3, 4]), np.array(1)]
    for amounts, wanted in [("low[-1] high[1]", [2, 3, 4, 9]), ("low[2] high[-2]", [9, 9, 1, 2])]:
        check(PADDED.replace("AMOUNTS", amounts), inputs, [np.float32(wanted)], [(1, 1)])
    model = Model(PADDED.replace("AMOUNTS", "low[%given] high[%rest]"))
    assert_mentions(model.fail(inputs, status=3), "padding is negative")


def mapped(index, takes):
    return Model(f"""!y = tensor<4x4xf32>
    func.func @main(%x: tensor<{takes}xf32>, %like: !y) -> !y {{
      %y = linalg.generic {{iterator_types = ["parallel", "parallel"],
          indexing_maps = [affine_map<(i, j) -> ({index})>, affine_map<(i, j) -> (i, j)>]}}
          ins(%x : tensor<{takes}xf32>) outs(%like : !y) {{
      ^bb0(%a: f32, %unused: f32):
        linalg.yield %a : f32
      }} -> !y
      return %y : !y
    }}""")


def test_maps_that_run_past_an_operand():
    i, j = np.indices((4, 4))
    for index, places in [
        ("7 - i", 7 - i),
        ("i - j + 3", i - j + 3),
        ("(i * 4 + j) mod 7", (i * 4 + j) % 7),
        ("(i * 2) mod 4", i * 2 % 4),
        ("(9 - i) floordiv 2", (9 - i) // 2),
    ]:
        model, x = mapped(index, "?"), normal(places.max() + 1)
        assert_close(model.run([x, normal(4, 4)]), [x[places]])
        assert_mentions(model.fail([x[:-1], normal(4, 4)], status=3), "reaches outside")
    message = mapped("i - j + 1", 4).fail([normal(4), normal(4, 4)], status=3)
    assert_mentions(message, "reaches outside")


def converted(op, mark=""):
    return f"""func.func @main(%x: tensor<1x3xi8> {mark}) -> tensor<3xf32> {{
      %flat = tensor.collapse_shape %x [[0, 1]] : tensor<1x3xi8> into tensor<3xi8>
      %y = arith.{op} %flat : tensor<3xi8> to tensor<3xf32>
      return %y : tensor<3xf32>
    }}"""


def test_unsigned_files():
    small, large = np.uint8([[1, 2, 127]]), np.uint8([[1, 2, 200]])
    check(converted("uitofp"), [large], [np.float32(large[0])], [(1, 1)])
    model = Model(converted("sitofp"))
    assert_close(model.run([small]), [np.float32(small[0])])
    assert_mentions(model.fail([large], status=1), "input0.npy", "holds 200 at element 2")
    model = Model(converted("sitofp", '{baton.param = "w"}'), weights={"w": large})
    assert_mentions(model.fail([], status=1), "the weight 'w' holds 200")


def test_work_in_a_branch_that_is_not_taken():
    for work, cause in [
        ("%v = arith.remsi %w, %w : !t", "division by zero"),
        ("%m = arith.constant dense<-1> : !t\n%v = math.ipowi %w, %m : !t", "division by zero"),
        (
            """%v = linalg.map ins(%w : !t) outs(%w : !t) (%a: i32, %out: i32) {
              %i = arith.index_cast %a : i32 to index
              %e = tensor.extract %w[%i] : !t
              linalg.yield %e : i32 }""",
            "out of range",
        ),
    ]:
        source = f"""!t = tensor<2xi32>
        func.func @main(%x: !t, %taken: i1, %w: !t {{baton.param = "w"}}) -> !t {{
          %y = scf.if %taken -> !t {{
            {work}
            %sum = arith.addi %x, %v : !t
            scf.yield %sum : !t
          }} else {{ scf.yield %x : !t }}
          return %y : !t
        }}"""
        model, x = Model(source, weights={"w": np.int32([0, 5])}), np.int32([1, 2])
        assert_close(model.run([x, np.array(False)]), [x])
        assert_mentions(model.fail([x, np.array(True)], status=3), cause)


def test_an_affine_divisor_of_zero():
    source = """func.func @main(%a: index, %b: index) -> index {
      %y = affine.apply affine_map<()[a, b] -> (a mod b)>()[%a, %b]
      return %y : index
    }"""
    assert_mentions(Model(source).fail([np.array(3), np.array(0)], status=3), "not positive")


def test_tiles_that_do_not_fit():
    model = Model("""func.func @main(%x: tensor<?xf32>, %room: tensor<1x?xf32>) -> tensor<1x?xf32> {
      %one = arith.constant 1 : index
      %tile = tensor.dim %room, %one : tensor<1x?xf32>
      %y = linalg.pack %x inner_dims_pos = [0] inner_tiles = [%tile] into %room
           : tensor<?xf32> -> tensor<1x?xf32>
      return %y : tensor<1x?xf32> }""")
    assert_mentions(model.fail([normal(4), normal(1, 2)], status=3), "the tiles do not agree")


harness.main()
