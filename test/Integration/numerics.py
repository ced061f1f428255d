# RUN: %python %s
"""What docs/numerics.md promises, against answers in a wider type."""

import itertools

import numpy as np

import harness
from formats import FLOATS, round_to, stored
from harness import Model, check, normal

INF, NAN = np.inf, np.nan


def elementwise(ops, takes, gives):
    """`ops` make %y of %x, whose types are !a and !b."""
    return f"""!a = tensor<?x{takes}>
    !b = tensor<?x{gives}>
    func.func @main(%x: !a) -> !b {{ {ops} return %y : !b }}"""


def reduction(shape, dims, element, op="addf", start=0.0):
    kept = [n for d, n in enumerate(shape) if d not in dims]
    whole, rest = (f"tensor<{''.join(f'{n}x' for n in s)}{element}>" for s in (shape, kept))
    return f"""func.func @main(%x: {whole}) -> {rest} {{
      %start = arith.constant dense<{start}> : {rest}
      %y = linalg.reduce {{ arith.{op} }} ins(%x : {whole}) outs(%start : {rest})
           dimensions = {dims}
      return %y : {rest}
    }}"""


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)
    numbers = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]))


def test_narrow_sums_round_once():
    for element in ("bf16", "f16"):
        for shape, dim in [((2, 4096), 1), ((4096, 2), 0)]:
            ones, wanted = stored(element, np.ones(shape)), stored(element, [4096, 4096])
            check(reduction(shape, [dim], element), [ones], [wanted], [(1, 1)], tolerance=0)


def test_a_narrow_product_has_no_narrow_steps():
    x = np.float16([[256, 256, 256, 2**-12, 2**-12]])
    check(reduction(x.shape, [1], "f16", "mulf", 1.0), [x], [np.float16([1])], [(1, 1)])


def test_a_masked_narrow_sum():
    source = """func.func @main(%x: tensor<2x3000xbf16>, %y: tensor<2xbf16>) -> tensor<2xbf16> {
      %zero = arith.constant 0.0 : bf16
      %r = linalg.reduce ins(%x : tensor<2x3000xbf16>) outs(%y : tensor<2xbf16>) dimensions = [1]
        (%a: bf16, %total: bf16) {
          %counts = arith.cmpf ogt, %a, %zero : bf16
          %less = arith.subf %total, %a : bf16
          %next = arith.select %counts, %less, %total : bf16
          linalg.yield %next : bf16
        }
      return %r : tensor<2xbf16>
    }"""
    x = np.tile(np.float32([1, 1, -5]), (2, 1000))
    check(source, [x, np.float32([0, 976])], [np.float32([-2000, -1024])], [(1, 2)], tolerance=0)


def test_narrow_products_do_not_depend_on_their_layout():
    for element, columns in [("bf16", 1), ("f16", 8)]:
        x, w, y = (f"tensor<{s}x{element}>" for s in ("4x4096", f"4096x{columns}", f"4x{columns}"))
        source = f"""func.func @main(%x: {x}, %w: {w}) -> {y} {{
          %zero = arith.constant dense<0.0> : {y}
          %y = linalg.matmul ins(%x, %w : {x}, {w}) outs(%zero : {y}) -> {y}
          return %y : {y}
        }}"""
        inputs = [stored(element, np.ones(shape)) for shape in ((4, 4096), (4096, columns))]
        check(source, inputs, [inputs[0] @ inputs[1]], [(1, 1), (1, 4)], tolerance=0)


def test_narrow_collectives():
    source = """!t = tensor<2x1xbf16>
    func.func @main(%x: !t {baton.shard = 1}) -> (!t, !t) {
      %a = baton.all_reduce sum %x : !t
      %b = baton.all_reduce max %x : !t
      %sum = baton.wait %a : !baton.ticket<!t>
      %max = baton.wait %b : !baton.ticket<!t>
      return %sum, %max : !t, !t
    }"""
    x = np.float32([[256, 1, 1], [1, NAN, 2]])
    wanted = [np.float32([[258], [NAN]]), np.float32([[256], [NAN]])]
    check(source, [x], wanted, [(1, 1)], flags=["--width=3"], tolerance=0)


def test_long_sums_do_not_drift():
    for element, error in [("f32", 3e-6), ("f64", 1e-14)]:
        for shape, dims in [((600_000,), [0]), ((200_000, 3), [0]), ((700, 2, 400), [0, 2])]:
            x = stored(element, np.full(shape, 0.1))
            wanted = x.sum(tuple(dims), dtype=np.longdouble).astype(x.dtype)
            for spelt in (shape, ["?" if d in dims else n for d, n in enumerate(shape)]):
                check(reduction(spelt, dims, element), [x], [wanted], [(1, 1)], tolerance=error)


def test_every_narrow_float_and_every_tie():
    for element in ("f8E4M3FN", "f8E5M2", "bf16"):
        fraction, least, _ = FLOATS[element]
        halves = np.arange(2 ** (fraction + 2)) / 2 ** (fraction + 1)
        points = np.outer(2.0 ** np.array([least, least + 1, 0, 8, 15, 16]), halves).ravel()
        points = np.concatenate([points, [INF, NAN, 1e39], points * (1 + 2**-40), -points])
        for wide in ("f32", "f64"):
            narrow = f"tensor<?x{element}>"
            ops = f"%n = arith.truncf %x : !a to {narrow}\n%c = baton.cut %n : {narrow}\n"
            ops += f"%y = arith.extf %c : {narrow} to !b"
            x = stored(wide, points)
            (got,) = Model(elementwise(ops, wide, wide), 2).run([x])
            assert_same_bits(got, round_to(element, x).astype(x.dtype))


def test_fusion_keeps_each_rounding():
    ops = "%a = arith.mulf %x, %x : !a\n%b = arith.addf %a, %x : !a\n%y = arith.subf %b, %a : !a"
    x = stored("bf16", 100 * normal(64))
    a = stored("bf16", x * x)
    wanted = stored("bf16", stored("bf16", a + x) - a)
    check(elementwise(ops, "bf16", "bf16"), [x], [wanted], [(1, 1), (3, 1)], tolerance=0)


def test_bf16_that_a_loop_carries_needs_no_library():
    source = reduction((4, 37), [1], "bf16").replace("{ arith.addf }", "")
    body = """(%a: bf16, %b: bf16) {
      %wins = arith.cmpf ogt, %a, %b : bf16
      %square = math.fma %a, %a, %a : bf16
      %next = arith.select %wins, %a, %b : bf16
      linalg.yield %next : bf16 }"""
    x = stored("bf16", normal(4, 37))
    source = source.replace("dimensions = [1]", f"dimensions = [1] {body}")
    check(source, [x], [x.max(1)], [(1, 1)], flags=["--target-cpu=x86-64-v2"])


def test_powers_at_the_edges():
    x = np.float32([-INF, -4, -0.0, 0, 4, INF, NAN])
    for exponent in (0.5, -0.5, 0.75, 2, -1, 3):
        ops = f"""%c = arith.constant {float(exponent)} : f32
        %y = linalg.map ins(%x : !a) outs(%x : !a) (%a: f32, %out: f32) {{
          %p = math.powf %a, %c : f32
          linalg.yield %p : f32 }}"""
        (got,) = Model(elementwise(ops, "f32", "f32")).run([x])
        with np.errstate(all="ignore"):
            wanted = np.power(x, np.full_like(x, exponent))
        np.testing.assert_allclose(got, wanted, rtol=1e-6)
        assert np.signbit(got[2]) == np.signbit(wanted[2])


def test_a_large_odd_power_keeps_the_sign():
    ops = """%c = arith.constant 16777217 : i32
    %y = linalg.map ins(%x : !a) outs(%x : !a) (%a: f32, %out: f32) {
      %p = math.fpowi %a, %c : f32, i32
      linalg.yield %p : f32 }"""
    x = np.float32([-1, 1, -2])
    check(elementwise(ops, "f32", "f32"), [x], [np.float32([-1, 1, -INF])], [(1, 1)])


def test_sums_however_they_are_spelt():
    ordered = "%c = arith.cmpf ord, %a, %a : T "
    bodies = {
        "%r = arith.subf %s, %a : T": lambda x: -x,
        "%r = math.fma %a, %a, %s : T": lambda x: x * x,
        "%q = arith.addf %s, %a : T %r = arith.addf %a, %q : T": lambda x: 2 * x,
        ordered + "%q = arith.addf %s, %a : T %r = arith.select %c, %q, %s : T": lambda x: x,
        ordered + "%r = scf.if %c -> T { %q = arith.addf %s, %a : T scf.yield %q : T } "
        "else { scf.yield %s : T }": lambda x: x,
    }
    for (body, term), (element, dtype) in itertools.product(
        bodies.items(), [("f32", np.float32), ("f16", np.float16)]
    ):
        source = f"""func.func @main(%x: tensor<?xT>) -> tensor<T> {{
          %zero = arith.constant dense<0.0> : tensor<T>
          %y = linalg.reduce ins(%x : tensor<?xT>) outs(%zero : tensor<T>) dimensions = [0]
               (%a: T, %s: T) {{ {body} linalg.yield %r : T }}
          return %y : tensor<T> }}""".replace("T", element)
        x = np.full(100_000, 0.1, dtype)
        check(source, [x], [term(x.astype(np.float64)).sum().astype(dtype)], [(1, 1)])


def test_a_recurrence_is_not_taken_for_a_sum():
    source = """func.func @main(%x: tensor<?xf32>) -> tensor<f32> {
      %zero = arith.constant dense<0.0> : tensor<f32>
      %y = linalg.reduce ins(%x : tensor<?xf32>) outs(%zero : tensor<f32>) dimensions = [0]
           (%a: f32, %s: f32) { %c = arith.cmpf olt, %s, %a : f32  %q = arith.addf %s, %a : f32
             %r = arith.select %c, %q, %s : f32  linalg.yield %r : f32 }
      return %y : tensor<f32> }"""
    check(source, [np.float32([1, 1, 2, 2])], [np.float32(3)], [(1, 1)])


def test_the_maximum_in_a_type_without_infinities():
    x = np.float32([[-3, -2, -448], [1, 448, 2]])
    source = """func.func @main(%x: tensor<2x?xf32>) -> tensor<2xf32> {
      %n = arith.truncf %x : tensor<2x?xf32> to tensor<2x?xf8E4M3FN>
      %s = arith.constant dense<-448.0> : tensor<2xf8E4M3FN>
      %m = linalg.reduce { arith.maximumf } ins(%n : tensor<2x?xf8E4M3FN>)
           outs(%s : tensor<2xf8E4M3FN>) dimensions = [1]
      %y = arith.extf %m : tensor<2xf8E4M3FN> to tensor<2xf32>
      return %y : tensor<2xf32> }"""
    check(source, [x], [x.max(1)], [(1, 1)])


def test_ops_that_fold_over_sizes_that_are_not_known():
    x = np.int32([4, 5, 6])
    for op in ("subi", "xori"):
        check(elementwise(f"%y = arith.{op} %x, %x : !a", "i32", "i32"), [x], [0 * x], [(1, 2)])


def test_other_rounding_modes_are_refused():
    source = elementwise("%y = arith.truncf %x toward_zero : !a to !b", "f32", "f16")
    harness.assert_mentions(harness.refuse(source), "rounded only to the nearest")


harness.main()
