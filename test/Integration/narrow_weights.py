# RUN: %python %s
"""Weights with scales stay narrow, whether the program or --quantize made them."""

import numpy as np

import harness
from harness import integers, normal
from linalg import Program, round_to_bf16

# The doubles interpret each instruction, and the sizes matter only to the host.
WIDE = 1000 if harness.ON_HOST else 16
# The width of every target's panels divides this, so one column fewer is padded to it.
PANELS = 192
# Bytes a weight. A group of 16 has a bf16 scale, and one of 32 also a bf16 offset.
STORED = {8: 1 + 2 / 16, 4: 1 / 2 + 4 / 32}
# While a weight is rounded, a group of 16 also has its largest in f32, four errors in i16 and the
# chosen scale. One of 32 has its range and four sums, in f32.
STATISTICS = {8: (4 + 4 * 2 + 2) / 16, 4: 6 * 4 / 32}
SCALE = "%l = arith.sitofp %a : i8 to f32\n%r = arith.mulf %l, %b : f32"
NIBBLE = """
%k = linalg.index 0 : index
%k32 = arith.index_cast %k : index to i32
%c4 = arith.constant 4 : i32
%c7 = arith.constant 7 : i32
%c15 = arith.constant 15 : i32
%place = arith.andi %k32, %c7 : i32
%bits = arith.muli %place, %c4 : i32
%shifted = arith.shrsi %a, %bits : i32
%r = arith.andi %shifted, %c15 : i32
"""


def check_products(p, w, wanted, most=None):
    """Multiplies by `w`, which is depth x columns, at the row counts that have their own code."""
    inputs = [normal(rows, len(wanted)) for rows in (1, 3, 8, 21)]
    results = [p.contract("mk,kn->mn", p.input(x, *[0] * (len(x) > 3)), w) for x in inputs]
    report = p.check(results, [x.astype(np.float64) @ wanted for x in inputs])
    if most:
        assert_narrow(report, wanted.size, most, 33 * 4 * sum(wanted.shape))


def assert_narrow(report, weights, most, others=0):
    """For a program with one weight."""
    if not harness.ON_HOST:
        return print("skipped the weight's size: a GPU also holds it decoded, which hides that")
    held = (report["peak_device_bytes"][0] - others) / weights
    assert held <= most, f"{held:.3f} bytes for each weight, not {most:.3f}"


def add_nibbles(p, depth, columns):
    words = integers(-(2**31), 2**31, depth // 8, columns, dtype=np.int32)
    levels = (words[:, None] >> 4 * np.arange(8)[:, None] & 15).reshape(depth, columns)
    return p.loop("[k floordiv 8]n->kn", [p.weight(words)], "i32", NIBBLE, k=depth), levels


def test_int8_with_a_scale_for_each_column():
    for depth, columns, most in [(1021, WIDE, 1.3), (7, 5, None), (9 * WIDE, 25, None)]:
        p = Program()
        q, scales = integers(-128, 128, depth, columns, dtype=np.int8), normal(columns)
        w = p.loop("kn,n->kn", [p.weight(q), p.weight(scales)], "f32", SCALE)
        check_products(p, p.map("arith.negf", w), q * -scales, most)


def test_unsigned_levels_with_offsets_in_groups():
    body = """
    %l = arith.uitofp %a : i8 to f32
    %z = arith.subf %c, %l : f32
    %r = arith.divf %z, %b : f32"""
    for group in (8, 24, 5):
        p = Program()
        q = integers(0, 256, 7, group, 30, dtype=np.uint8)
        scales, zeros = normal(7, 30) ** 2 + 1, normal(7, 30) + 128
        w = p.loop("grn,gn,gn->grn", list(map(p.weight, (q, scales, zeros))), "f32", body)
        wanted = (zeros[:, None] - q) / scales[:, None]
        check_products(p, p.collapse(w, [[0, 1], [2]]), wanted.reshape(-1, 30))


def test_scales_along_the_depth():
    p = Program()
    q, scales = integers(-128, 128, 64, 20, dtype=np.int8), normal(64)
    w = p.loop("kn,k->kn", [p.weight(q), p.weight(scales)], "f32", SCALE)
    check_products(p, w, q * scales[:, None])


def test_int4_with_zero_points():
    p = Program()
    q, levels = add_nibbles(p, 2048, WIDE)
    scales, zeros = normal(16, WIDE, dtype=np.float16), integers(0, 17, 16, WIDE, dtype=np.int32)
    body = """
    %d = arith.subi %a, %c : i32
    %l = arith.sitofp %d : i32 to f32
    %s = arith.extf %b : f16 to f32
    %r = arith.mulf %s, %l : f32"""
    spec = "kn,[k floordiv 128]n,[k floordiv 128]n->kn"
    w = p.loop(spec, [q, p.weight(scales), p.weight(zeros)], "f32", body)
    check_products(p, w, (levels - zeros.repeat(128, 0)) * scales.repeat(128, 0).astype("f"), 0.8)


def build_looked_up(p, order):
    q, levels = add_nibbles(p, len(order), WIDE)
    table = p.weight(scales := normal(8, WIDE))
    body = f"""
    %g = arith.index_cast %b : i32 to index
    %n = linalg.index 1 : index
    %s = tensor.extract {table.name}[%g, %n] : {table.type}
    %l = arith.uitofp %a : i32 to f32
    %r = arith.mulf %l, %s : f32"""
    return p.loop("kn,k->kn", [q, p.weight(order)], "f32", body), levels * scales[order % 8]


def test_scales_that_are_looked_up():
    p = Program()
    check_products(p, *build_looked_up(p, integers(0, 8, 2048, dtype=np.int32)), 0.8)
    p = Program()
    w, _ = build_looked_up(p, np.arange(72, dtype=np.int32) // 8)
    model = harness.Model(
        p.finish(p.contract("mk,kn->mn", p.input(normal(1, 72)), w)), weights=p.weights
    )
    harness.assert_mentions(model.fail(p.inputs, status=3), "an index is out of range")


def test_a_rounding_of_the_weight_is_kept():
    p = Program()
    q, scales = integers(-128, 128, 96, 40, dtype=np.int8), normal(40)
    w = p.loop("kn,n->kn", [p.weight(q), p.weight(scales)], "f32", SCALE)
    check_products(p, p.map("arith.truncf", w, element="bf16"), round_to_bf16(q * scales))


def test_a_weight_on_the_left():
    p = Program()
    q, scales, x = integers(-128, 128, 30, 64, dtype=np.int8), normal(30), normal(64, 9)
    w = p.loop("mk,m->mk", [p.weight(q), p.weight(scales)], "f32", SCALE)
    p.check([p.contract("mk,kn->mn", w, p.input(x))], [(q * scales[:, None]) @ x])


def add_lookup(p, table, ids):
    body = f"""
    %row = arith.index_cast %a : i64 to index
    %d = linalg.index 1 : index
    %r = tensor.extract {table.name}[%row, %d] : {table.type}"""
    return p.loop("m->md", [p.input(ids)], table.element, body, d=table.sizes[1])


def test_a_tied_table_is_stored_once():
    p = Program()
    w, ids = normal(3 * WIDE + 1, 128), np.array([0, 3 * WIDE, 7])
    table = p.weight(w)
    y = p.contract("mk,nk->mn", add_lookup(p, table, ids), table)
    assert_narrow(p.check([y], [w[ids].astype(np.float64) @ w.T]), w.size, 4.3)
    model = harness.Model(p.finish(y), weights=p.weights)
    for outside in (len(w), -1):
        message = model.fail([np.array([0, outside, 0])], status=3)
        harness.assert_mentions(message, "an index is out of range")


def read_quantised(w, bits, spec="mk,nk->mn"):
    """What is left of `w`, which is columns x depth."""
    p = Program()
    stored = p.weight(w if spec == "mk,nk->mn" else w.T)
    y = p.contract(spec, p.input(np.eye(w.shape[1], dtype=np.float32)), stored)
    model = harness.Model(p.finish(y), weights=p.weights, flags=[f"--quantize=int{bits}"])
    return model.run(p.inputs)[0].T


def test_quantize_rounds_each_group_to_its_levels():
    w = normal(40, 100) * 10.0 ** integers(-6, 6, 40, 1).astype(np.float32)
    w[3, :32], w[4, 32:64] = 0, 0.5
    groups = np.pad(w, ((0, 0), (0, 28))).reshape(40, 4, 32)
    largest = np.abs(groups).reshape(40, 8, 16).max(2)
    for bits, steps in [(8, largest / 123), (4, np.ptp(groups, axis=2) / 15)]:
        left = read_quantised(w, bits)
        np.testing.assert_array_equal(left, read_quantised(w, bits, "mk,kn->mn"))
        errors = np.abs(left - w) / (steps.repeat(128 // steps.shape[1], 1)[:, :100] + 1e-30)
        assert errors.max() <= (0.501 if bits == 8 else 0.9), errors.max()
        assert 0.15 < errors.mean() < 0.27, errors.mean()
        assert len(np.unique(left[0, :32])) <= 2**bits


def test_few_rows_agree_with_many():
    w = normal(20, 704)
    for bits in (8, 4):
        left = read_quantised(w, bits).astype(np.float64)
        p = Program()
        y = p.contract("mk,nk->mn", p.input(normal(1, 704), 0), p.weight(w))
        model = harness.Model(p.finish(y), weights=p.weights, flags=[f"--quantize=int{bits}"])
        for rows in (1, 2, 7, 8, 9):
            x = normal(rows, 704)
            x[0, :32], x[1:2, 70] = 0, np.nan
            harness.assert_close(model.run([x]), [(x @ left.T).astype(np.float32)], 5e-5)


def test_quantize_keeps_a_nan():
    w = normal(16, 64)
    w[5, 40] = np.nan
    for bits in (8, 4):
        assert np.isnan(read_quantised(w, bits)).any(1).tolist() == [row == 5 for row in range(16)]


def test_quantize_with_stages_budgets_and_a_tied_table():
    wide = PANELS * (16 if harness.ON_HOST else 1)
    w, inner, ids = normal(wide - 1, PANELS), normal(PANELS, wide) / 11, np.array([5, 47, 0, 7])
    last = normal(wide, PANELS) / 64
    for bits, tolerance in [(8, 0.02), (4, 0.2)]:
        p = Program()
        table = p.weight(w)
        y = p.contract("mk,kn->mn", add_lookup(p, table, ids), p.weight(inner))
        y = p.contract("mk,nk->mn", p.contract("mk,kn->mn", y, p.weight(last)), table)
        flags = [f"--quantize=int{bits}"]
        report = p.check([y], [w[ids] @ inner @ last @ w.T], flags=flags, tolerance=tolerance)
        # Padded, the three are equally large, and the table always has 8 bits. The last to be
        # loaded has its statistics beside it, and a GPU also has room for one decoded.
        decoded = 0 if harness.ON_HOST else 4
        most = (STORED[8] + 2 * STORED[bits] + STATISTICS[bits] + decoded) * inner.size
        assert report["peak_device_bytes"][0] <= most, (report["peak_device_bytes"], most)
        source = p.finish(y)
        whole = harness.Model(source, weights=p.weights, flags=flags).run([ids])
        budget = f"--memory-budget={harness.find_least_budget(source, flags=flags)}"
        for layout, more in [((3, 2), []), ((1, 1), [budget])]:
            model = harness.Model(source, *layout, weights=p.weights, flags=[*flags, *more])
            harness.assert_close(model.run([ids]), whole, 1e-4)


def test_quantize_routed_weights():
    p = Program()
    x, w, routes = normal(20, 256), normal(8, PANELS - 1, 256), integers(0, 8, 20)
    y = p.route(p.input(x), p.weight(w), routes)
    expected = np.einsum("mk,mnk->mn", x, w[routes])
    for bits, tolerance in [(8, 0.02), (4, 0.15)]:
        report = p.check([y], [expected], flags=[f"--quantize=int{bits}"], tolerance=tolerance)
        # The peak is at load, when the padded weight has its statistics beside it.
        assert_narrow(report, w.size, STORED[bits] * PANELS / (PANELS - 1) + STATISTICS[bits])


def test_every_tool_takes_the_flag():
    p = Program()
    x, w = normal(2, 64), normal(64, 64)
    source = p.finish(p.contract("mk,kn->mn", p.input(x), p.weight(w)))
    model = harness.Model(source, weights=p.weights, flags=["--quantize=int8"])
    at_once = harness.Model.at(harness.save_source(source), model.weights)
    harness.assert_close(at_once.run([x], "--quantize=int8"), model.run([x]))


def test_quantize_says_when_it_finds_nothing():
    p = Program()
    source = harness.save_source(p.finish(p.map("math.exp", p.input(normal(4)))))
    command = ["baton-compile", source, "-o", source.with_suffix(".baton"), "--quantize"]
    harness.assert_mentions(harness.invoke(*command, "int4").stderr, "nothing was quantised")
    message = harness.invoke(*command, "int3", status=2).stderr
    harness.assert_mentions(message, "--quantize takes int8 or int4, not 'int3'")


harness.main()
