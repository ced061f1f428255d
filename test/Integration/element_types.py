# RUN: %python %s
"""Each element type survives files, weights, messages and arithmetic."""

import numpy as np

import harness
from harness import check, integers, normal

# Computes x * w + x, and gives x back, across a cut.
SOURCE = """
!t = tensor<5x19x{element}>
func.func @main(%x: !t, %w: !t {{baton.param = "w"}}) -> (!t, !t) {{
  %product = arith.mul{kind} %x, %w : !t
  %cut = baton.cut %product : !t
  %y = arith.add{kind} %cut, %x : !t
  return %y, %x : !t, !t
}}"""
LAYOUTS = [(2, 2)]


def spell(element):
    return SOURCE.format(element=element, kind="f" if "f" in element else "i")


def to_bf16(array):
    bits = np.asarray(array, np.float32).view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def test_floats():
    for element, dtype in [("f16", np.float16), ("f32", np.float32), ("f64", np.float64)]:
        x, w = normal(5, 19, dtype=dtype), normal(5, 19, dtype=dtype)
        check(spell(element), [x], [x * w + x, x], LAYOUTS, weights={"w": w})


def test_bf16_is_f32_in_files():
    x, w = normal(5, 19), to_bf16(normal(5, 19))
    rounded = to_bf16(x)
    expected = [to_bf16(to_bf16(rounded * w) + rounded), rounded]
    check(spell("bf16"), [x], expected, LAYOUTS, weights={"w": w}, tolerance=0)


def test_integers_wrap_around():
    types = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64}
    for element, dtype in types.items():
        limits = np.iinfo(dtype)
        x, w = (integers(limits.min, limits.max, 5, 19, dtype=dtype) for _ in range(2))
        check(spell(element), [x], [x * w + x, x], LAYOUTS, weights={"w": w})


def test_booleans():
    x, w = integers(0, 2, 5, 19).astype(bool), integers(0, 2, 5, 19).astype(bool)
    source = """
    !t = tensor<5x19xi1>
    func.func @main(%x: !t, %w: !t {baton.param = "w"}) -> !t {
      %both = arith.andi %x, %w : !t
      %cut = baton.cut %both : !t
      %y = arith.xori %cut, %x : !t
      return %y : !t
    }"""
    check(source, [x], [x & w ^ x], LAYOUTS, weights={"w": w}, mpi=True)


def test_unsigned():
    source = """
    !t = tensor<5x19xui8>
    func.func @main(%x: !t) -> (!t, tensor<5x19xf32>) {
      %bits = tensor.bitcast %x : !t to tensor<5x19xi8>
      %y = arith.uitofp %bits : tensor<5x19xi8> to tensor<5x19xf32>
      return %x, %y : !t, tensor<5x19xf32>
    }"""
    x = integers(0, 256, 5, 19, dtype=np.uint8)
    check(source, [x], [x, x.astype(np.float32)], LAYOUTS)


harness.main()
