# RUN: %python %s
"""Epilogues, windows, routed rows and row kernels give NumPy's answers, in few launches."""

import numpy as np

import harness
from harness import ON_HOST, integers, normal
from linalg import Program, softmax, typed


def assert_launches(report, on_host, *, on_gpu):
    assert report["launches"] == (on_host if ON_HOST else on_gpu), report["launches"]


def test_bias_activation_and_residual():
    for rows, depth, columns, unknown in [(5, 16, 50, []), (203, 7000, 17, [0])]:
        p = Program()
        x, w, bias = normal(2, rows, depth), normal(depth, columns) / depth**0.5, normal(columns)
        y = p.contract("bmk,kn->bmn", p.input(x, *unknown), p.weight(w))
        y = p.map("math.tanh", p.map("arith.addf", y, p.weight(bias)))
        y = p.map("arith.addf", y, p.input(skip := normal(2, rows, columns), *unknown))
        report = p.check([y], [np.tanh(x.astype(np.float64) @ w + bias) + skip])
        assert_launches(report, 1, on_gpu=2)


def test_a_relu_keeps_a_nan():
    p = Program()
    x, w = normal(4, 8), normal(8, 8)
    x[1, 2] = np.nan
    y = p.contract("mk,kn->mn", p.input(x), p.weight(w))
    y = p.map("arith.maximumf", y, p.fill(y.sizes, "f32", "0.0"))
    p.check([y], [np.maximum(x @ w, 0)])


def test_a_prologue():
    body = "%s = arith.subf %a, %b : f32\n%r = arith.mulf %s, %c : f32"
    for rows, depth, unknown, launches in [(5, 16, [], 1), (203, 37, [0], 1), (3, 1100, [0], 2)]:
        p = Program()
        x, mean, gain = normal(2, rows, depth), normal(depth), normal(2, rows)
        operands = [p.input(x, *unknown), p.weight(mean), p.input(gain, *unknown)]
        y = p.loop("bmk,k,bm->bmk", operands, "f32", body)
        y = p.contract("bmk,kn->bmn", y, p.weight(w := normal(depth, 50)))
        y = p.map("arith.addf", y, p.weight(bias := normal(50)))
        report = p.check([y], [((x - mean) * gain[..., None]).astype(np.float64) @ w + bias])
        assert_launches(report, launches, on_gpu=2)


def test_a_prologue_of_routed_rows():
    p = Program()
    x, other, w, routes = normal(500, 9), normal(500, 9), normal(3, 27, 9), integers(0, 3, 500)
    y = p.route(p.map("arith.mulf", p.input(x, 0), p.input(other, 0)), p.weight(w), routes)
    assert_launches(p.check([y], [np.einsum("mk,mnk->mn", x * other, w[routes])]), 1, on_gpu=2)


def test_a_gate_joins_the_later_product():
    p = Program()
    x, gate, up = normal(9, 20), normal(20, 30), normal(20, 30)
    left = p.input(x)
    y = p.map("arith.mulf", *(p.contract("mk,kn->mn", left, p.weight(w)) for w in (gate, up)))
    report = p.check([y], [(x @ gate) * (x @ up)])
    assert_launches(report, 2, on_gpu=3)


def test_inputs_of_every_layout():
    x, w = normal(3, 4, 8), normal(8, 4)
    for spec in ["", "b", "m", "n", "bm", "mb", "bn", "mn", "nm", "bmn", "bnm"]:
        p = Program()
        other = normal(*({"b": 3}.get(loop, 4) for loop in spec))
        y = p.contract("bmk,kn->bmn", p.input(x), p.weight(w))
        y = p.loop(
            f"bmn,{spec}->bmn", [y, p.input(other)], "i1", "%r = arith.cmpf ogt, %a, %b : f32"
        )
        p.check([y], [x @ w > np.einsum(f"bmn,{spec}->bmn", np.ones((3, 4, 4)), other)])


def test_a_sum_that_is_also_read_transposed():
    p = Program()
    x, w = normal(6, 5), normal(5, 6)
    y = p.contract("mk,kn->mn", p.input(x), p.weight(w))
    y = p.loop("mn,nm->mn", [y, y], "f32", "%r = arith.subf %a, %b : f32")
    p.check([y], [x @ w - (x @ w).T])


def test_an_epilogue_can_fail():
    p = Program()
    x, w = (integers(1, 5, 4, 4, dtype=np.int32) for _ in range(2))
    y = p.map("arith.divsi", p.contract("mk,kn->mn", p.input(x), p.weight(w), "i32"), p.input(x))
    p.check([y], [x @ w // x])
    message = harness.Model(p.finish(y), weights=p.weights).fail([x, x * 0], status=3)
    harness.assert_mentions(message, "integer division by zero")


def test_a_convolution_with_its_batch_norm():
    body = """
    %centred = arith.subf %a, %b : f32
    %factor = math.rsqrt %c : f32
    %r = arith.mulf %centred, %factor : f32"""
    for stride, dilation, channels, unknown in [(1, 1, 5, []), (2, 1, 900, [0]), (2, 2, 4, [])]:
        p = Program()
        x, w = normal(3, 11, 12, channels), normal(3, 3, channels, 26)
        mean, variance = normal(26), normal(26) ** 2 + 1
        span = 2 * dilation + 1
        windows = np.lib.stride_tricks.sliding_window_view(x, (span, span), (1, 2))
        windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
        spec = f"b[i * {stride} + r * {dilation}][j * {stride} + s * {dilation}]c,rscf->bijf"
        y = p.contract(
            spec, p.input(x, *unknown), p.weight(w), i=windows.shape[1], j=windows.shape[2]
        )
        y = p.loop("bijf,f,f->bijf", [y, p.weight(mean), p.weight(variance)], "f32", body)
        expected = np.einsum("bijcrs,rscf->bijf", windows, w, dtype=np.float64)
        report = p.check([y], [(expected - mean) / np.sqrt(variance)])
        assert_launches(report, 1, on_gpu=2)


def test_transposes_need_no_copy():
    p = Program()
    heads, w, keys = normal(2, 3, 7, 8), normal(3, 8, 9), normal(2, 30, 9)
    y = p.contract("bhmd,hdn->bmn", p.input(heads), p.weight(w))
    y = p.contract("bmn,bjn->bmj", y, p.input(keys))
    report = p.check([y], [np.einsum("bhmd,hdn,bjn->bmj", heads, w, keys, dtype=np.float64)])
    assert_launches(report, 2, on_gpu=3)


def test_routed_rows():
    for rows, depth, packed in [(1, 9, True), (900, 5, True), (23, 7000, True), (23, 9, False)]:
        p = Program()
        x, w, routes = normal(rows, depth), normal(4, 27, depth), integers(-1, 6, rows)
        routes[: rows // 2 + 1] = 2
        routes[routes == 3] = 0
        # No row takes it, so it is not read.
        w[3] = np.nan
        y = p.route(p.input(x, 0), (p.weight if packed else p.input)(w), routes)
        sums = np.einsum("mk,mnk->mn", x, w[routes % 3], dtype=np.float64)
        y = p.map("arith.addf", y, p.weight(bias := normal(27)))
        report = p.check([y], [sums * ((routes >= 0) & (routes < 4))[:, None] + bias])
        assert_launches(report, 1, on_gpu=1)


def add_norm(p, x, loops, rows, count):
    mean = f"%n = arith.constant {count}.0 : f32\n%m = arith.divf %b, %n : f32\n"
    total = p.loop(f"{loops}->{rows}", [x], "f32", "%r = arith.addf %a, %out : f32", "0.0")
    body = mean + "%r = arith.subf %a, %m : f32"
    centred = p.loop(f"{loops},{rows}->{loops}", [x, total], "f32", body)
    body = "%s = arith.mulf %a, %a : f32\n%r = arith.addf %out, %s : f32"
    squares = p.loop(f"{loops}->{rows}", [centred], "f32", body, "1.0")
    body = mean + "%f = math.rsqrt %m : f32\n%r = arith.mulf %a, %f : f32"
    return p.loop(f"{loops},{rows}->{loops}", [centred, squares], "f32", body)


def normalise(x, axes):
    centred = x - x.mean(axes, np.float64, keepdims=True)
    count = x.size // x.sum(axes).size
    return centred / np.sqrt(((centred**2).sum(axes, keepdims=True) + 1) / count)


def test_a_norm_is_one_kernel():
    for shape, rows, axes in [
        ((3, 4, 5), "ij", (2,)),
        ((3, 1, 70), "ij", (2,)),
        ((2, 6, 900), "i", (1, 2)),
        ((2, 3, 4), "", (0, 1, 2)),
    ]:
        p = Program()
        x = normal(*shape) + 3
        y = add_norm(p, p.input(x), "ijk", rows, np.prod([shape[axis] for axis in axes]))
        assert p.check([y], [normalise(x, axes)])["launches"] == 1


def test_a_norm_down_the_columns():
    p = Program()
    p.check([add_norm(p, p.input(x := normal(8, 8)), "ij", "j", 8)], [normalise(x, (0,))])


def test_a_softmax_is_one_kernel_at_any_length():
    p = Program()
    y = p.softmax(p.input(x := normal(5, 33), 0, 1))
    assert p.check([y], [softmax(x)])["launches"] == 1
    model = harness.Model(p.finish(y))
    for x in [normal(1, 1), normal(3, 9001) * 9, normal(0, 4), np.full((2, 3), -np.inf, "f")]:
        harness.assert_close(model.run([x]), [softmax(x.astype(np.float64)).astype(np.float32)])


def add_running_sums(p, x, dim):
    operands = f"ins({typed(x)}) outs({typed(p.empty(x.sizes, 'f32'))})"
    body = "^bb0(%a: f32, %b: f32):\n%r = arith.addf %a, %b : f32\nbaton_ext.yield %r : f32"
    return p.add(f"baton_ext.scan dimension({dim}) {operands} {{\n{body}\n}}", x.sizes, "f32")


def test_a_scan_is_not_traced_as_an_elementwise_op():
    for dim in (0, 1):
        p = Program()
        given, w = p.input(x := normal(5, 12)), normal(7, 12)
        results = [
            add_running_sums(p, p.softmax(given), dim),
            p.softmax(add_running_sums(p, given, dim)),
            p.contract("mk,nk->mn", given, add_running_sums(p, p.weight(w), dim)),
        ]
        p.check(results, [softmax(x).cumsum(dim), softmax(x.cumsum(dim)), x @ w.cumsum(dim).T])


def test_a_total_of_another_length():
    p = Program()
    x, other = normal(3, 5), normal(3, 9)
    total = p.loop("ij->i", [p.input(other, 1)], "f32", "%r = arith.addf %a, %out : f32", "0.0")
    y = p.loop("ij,i->ij", [p.input(x, 1), total], "f32", "%r = arith.mulf %a, %b : f32")
    p.check([y], [x * other.sum(1, keepdims=True)])


def test_a_fused_product_beside_a_buffer_that_grows():
    p = Program()
    given, w = p.input(x := normal(3, 16), 0), normal(16, 16)
    grown = p.add(
        f"""scf.for %i = %in0c0 to %in0d0 step %one iter_args(%rows = %in0) -> TYPE {{
          %more = tensor.concat dim(0) %rows, %in0 : (TYPE, TYPE) -> TYPE
          scf.yield %more : TYPE
        }}
        %count = tensor.dim %t{len(p.lines)}, %in0c0 : TYPE""",
        ("%count", 16),
        given.element,
    )
    p.lines[0] += "\n%one = arith.constant 1 : index"
    y = p.contract("mk,kn->mn", p.map("arith.mulf", grown, grown), p.weight(w))
    p.check([p.map("math.tanh", y)], [np.tanh(np.tile(x * x, (4, 1)) @ w)])


harness.main()
