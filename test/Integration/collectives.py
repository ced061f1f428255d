# RUN: %python %s
"""Collectives and shards, against NumPy."""

import numpy as np

import harness
from harness import Model, assert_mentions, integers, normal, refuse

NAMES = {"float16": "f16", "float32": "f32", "float64": "f64", "bool": "i1"}


def spell(array, rows=None):
    sizes = [rows or array.shape[0], *array.shape[1:]]
    element = NAMES.get(array.dtype.name, f"i{array.dtype.itemsize * 8}")
    return f"tensor<{'x'.join(map(str, sizes))}x{element}>"


def check(op, parts, results, layouts=((1, 1), (1, 3)), rows=None, **options):
    """Gives each rank its own of `parts`, and expects its own of `results`."""
    given, made = spell(parts[0], rows), spell(results[0], rows)
    types = given if op.startswith("all_reduce") else f"{given} -> {made}"
    source = f"""
    func.func @main(%x: {given} {{baton.shard = 1}}) -> ({made} {{baton.shard = 2}}) {{
      %t = baton.{op} : {types}
      %y = baton.wait %t : !baton.ticket<{made}>
      return %y : {made}
    }}"""
    whole, expected = np.concatenate(parts, 1), np.concatenate(results, 2)
    harness.check(source, [whole], [expected], layouts, flags=[f"--width={len(parts)}"], **options)


def test_every_collective_and_width():
    for width in (1, 2, 3):
        parts = [normal(5, 6, 12) for _ in range(width)]
        options = {"mpi": width == 3, "rows": "?" if width == 2 else None}
        check("all_reduce sum %x", parts, [sum(parts)] * width, **options)
        check("all_gather %x dim 2", parts, [np.concatenate(parts, 2)] * width, **options)
        largest = np.split(np.max(parts, 0), width, 1)
        check("reduce_scatter max %x dim 1", parts, largest, **options)
        for split, concat in ((1, 2), (2, 1), (2, 2)):
            pieces = [np.split(part, width, split) for part in parts]
            results = [np.concatenate(mine, concat) for mine in zip(*pieces, strict=True)]
            check(f"all_to_all %x split {split} concat {concat}", parts, results, [(1, 2)])


def test_along_the_first_dimension():
    parts = [normal(4, 2, 3) for _ in range(2)]
    check("all_gather %x dim 0", parts, [np.concatenate(parts)] * 2, [(1, 1)])
    check("reduce_scatter sum %x dim 0", parts, np.split(sum(parts), 2), [(1, 1)])


def test_element_types():
    for dtype in (np.int8, np.int16, np.int32, np.int64, np.float16, np.float64):
        parts = [integers(-100, 100, 3, 2, 5).astype(dtype) for _ in range(3)]
        check("all_reduce sum %x", parts, [np.sum(parts, 0, dtype)] * 3, [(1, 2)])
        check("all_reduce min %x", parts, [np.min(parts, 0)] * 3, [(1, 2)])
    flags = [integers(0, 2, 3, 2, 5).astype(bool) for _ in range(2)]
    check("all_reduce max %x", flags, [np.any(flags, 0)] * 2, [(1, 2)])


def test_a_large_sum_takes_two_steps():
    parts = [normal(4, 3, 3001) for _ in range(4)]
    check("all_reduce sum %x", parts, [sum(parts)] * 4, mpi=True)


LOOP = """!t = tensor<6x4xf32>
func.func @main(%x: !t {baton.shard = 1}, %n: index) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %a = math.tanh %x : !t
  %b = baton.cut %a : !t
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %b) -> !t {
    %own = arith.mulf %h, %b : !t
    %t = baton.all_reduce sum %own : !t
    baton.yield()
    %sum = baton.wait %t : !baton.ticket<!t>
    scf.yield %sum : !t
  }
  return %y : !t
}"""


def test_in_a_loop_and_with_stages():
    x = normal(6, 8)
    left, right = np.split(np.tanh(x), 2, 1)
    expected = (left**2 + right**2) * (left + right) ** 2
    harness.check(LOOP, [x, np.int64(3)], [expected], [(2, 4)], mpi=True, flags=["--width=2"])


def test_refusals():
    gather = """func.func @main(%x: tensor<4x2xf32>) -> tensor<8x2xf32> {
      %t = baton.all_gather %x dim 0 : tensor<4x2xf32> -> tensor<8x2xf32>
      %y = baton.wait %t : !baton.ticket<tensor<8x2xf32>>
      return %y : tensor<8x2xf32> }"""
    assert_mentions(refuse(gather), "model.mlir:2:", "--width")
    assert_mentions(refuse(gather, 1, 2, flags=["--width=2"]), "model.mlir:2:", "mixes rows")
    assert_mentions(
        refuse(LOOP.replace("shard = 1", "shard = 0"), 2, 2, flags=["--width=2"]), "mixes rows"
    )
    model = Model(LOOP.replace("6x4", "6x?"), flags=["--width=2"])
    message = model.fail([normal(6, 7), np.int64(1)], status=1)
    assert_mentions(message, "input0.npy", "does not split evenly among 2 ranks")


harness.main()
