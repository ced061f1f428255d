# RUN: %python %s
"""The layers that a GPU's libraries take, in bf16, with what follows them in the same call."""

import numpy as np

import harness
from harness import ON_HOST, integers
from linalg import Program, round_to_bf16, softmax, typed

# A few roundings to bf16, of the largest result.
TOLERANCE = 2**-6
GELU = """
%half = arith.constant 0.5 : bf16
%one = arith.constant 1.0 : bf16
%linear = arith.constant 0.7978845608 : bf16
%cubic = arith.constant CUBIC : bf16
%square = arith.mulf %a, %a : bf16
%cube = arith.mulf %square, %a : bf16
%small = arith.mulf %cube, %cubic : bf16
%sum = arith.addf %a, %small : bf16
%inner = arith.mulf %sum, %linear : bf16
%tanh = math.tanh %inner : bf16
%gate = arith.addf %tanh, %one : bf16
%halved = arith.mulf %a, %half : bf16
%r = arith.mulf %halved, %gate : bf16"""
RELU = "%z = arith.constant 0.0 : bf16\n%r = arith.maximumf %a, %z : bf16"


def normal(*shape, scale=1.0):
    return round_to_bf16(harness.normal(*shape) * scale)


def give(p, array, *unknown):
    return p.map("arith.truncf", p.input(array, *unknown), element="bf16")


def multiply(p, x, w, spec="mk,nk->mn", **sizes):
    sums = p.contract(spec, x, p.weight(w, "bf16"), **sizes)
    return p.map("arith.truncf", sums, element="bf16")


def check(p, results, expected, launches=None, **options):
    """`launches` are a GPU's, and include those that convert the inputs and the results."""
    results = [p.map("arith.extf", result, element="f32") for result in results]
    report = p.check(results, expected, tolerance=TOLERANCE, **options)
    if launches and not ON_HOST:
        assert report["launches"] == launches, report["launches"]


def gelu(x, cubic=0.044715):
    return x / 2 * (1 + np.tanh(0.7978845608 * (x + cubic * x**3)))


def test_what_follows_a_product():
    x, w, bias, skip = normal(9, 24), normal(16, 24, scale=0.3), normal(16), normal(9, 16)
    last = normal(8, 16)
    for body, function, launches in [
        (RELU, lambda y: np.maximum(y, 0), 6),
        (GELU.replace("CUBIC", "0.044715"), gelu, 6),
        (GELU.replace("CUBIC", "0.4"), lambda y: gelu(y, 0.4), 7),
    ]:
        p = Program()
        other = give(p, skip, 0)
        y = p.map("arith.addf", multiply(p, give(p, x, 0), w), p.weight(bias, "bf16"))
        y = p.loop("mn->mn", [p.map("arith.addf", other, y)], "bf16", body)
        expected = function(x @ w.T + bias + skip) @ last.T
        check(p, [multiply(p, y, last), other], [expected, skip], launches)


def test_a_sum_that_is_needed_before_its_activation():
    p = Program()
    x, w, bias = normal(9, 24), normal(16, 24), normal(9)
    y = multiply(p, give(p, x), w)
    y = p.loop("mn,m->mn", [y, p.weight(bias, "bf16")], "bf16", "%r = arith.addf %a, %b : bf16")
    both = p.loop(
        "mn->mn", [y], "bf16", RELU.replace("%r =", "%m =") + "\n%r = arith.subf %m, %a : bf16"
    )
    sums = x @ w.T + bias[:, None]
    check(p, [both], [np.maximum(sums, 0) - sums])


def test_transposed_factors():
    for spec in ["km,kn->mn", "km,nk->mn", "mk,nk->nm"]:
        p = Program()
        x, y = normal(16, 16), normal(16, 16)
        sums = p.contract(spec, give(p, x), give(p, y))
        check(p, [p.map("arith.truncf", sums, element="bf16")], [np.einsum(spec, x, y)], 4)


def test_products_of_one_input_are_joined():
    x, widths = normal(40, 64), (32, 64, 32)
    for flags in ([], ["--quantize=int8"]):
        p = Program()
        left, weights = give(p, x, 0), [normal(n, 64) for n in widths]
        biases = [normal(n) for n in widths]
        results = [
            p.map("arith.addf", multiply(p, left, w), p.weight(bias, "bf16"))
            for w, bias in zip(weights, biases, strict=True)
        ]
        expected = [x @ w.T + bias for w, bias in zip(weights, biases, strict=True)]
        check(p, results, expected, None if flags else 5, flags=flags)


def test_rows_that_are_not_aligned():
    for rows, depth, columns, unknown in [(2051, 8, 515, [0]), (2048, 8, 519, []), (5, 261, 9, [])]:
        p = Program()
        x, w = normal(rows, depth), normal(depth, columns)
        check(p, [multiply(p, give(p, x, *unknown), w, "mk,kn->mn")], [x @ w])


def test_narrow_weights_at_any_number_of_rows():
    w, bias = normal(45, 96, scale=0.1), normal(45)
    for rows in (1, 5, 9, 32, 33):
        p = Program()
        x = normal(rows, 96)
        y = p.map("arith.addf", multiply(p, give(p, x, 0), w), p.weight(bias, "bf16"))
        y = p.loop("mn->mn", [y], "bf16", GELU.replace("CUBIC", "0.044715"))
        check(p, [y], [gelu(x @ w.T + bias)], flags=["--quantize=int8"])


def test_a_rotary_embedding():
    p = Program()
    x, cos, sin = normal(2, 5, 3, 32), normal(5, 32), normal(5, 32)
    heads = p.loop("bihd->bhid", [give(p, x)], "bf16")
    halves = [
        p.add(
            f"tensor.extract_slice {heads.name}[0, 0, 0, {start}] [2, 3, 5, 16] [1, 1, 1, 1] "
            f": {heads.type} to TYPE",
            (2, 3, 5, 16),
            "bf16",
        )
        for start in (0, 16)
    ]
    parts = p.map("arith.negf", halves[1]), halves[0]
    turned = p.add(
        f"tensor.concat dim(3) {typed(*parts).replace(': ', ': (')}) -> TYPE", heads.sizes, "bf16"
    )
    terms = [p.map("arith.mulf", y, p.weight(w, "bf16")) for y, w in [(heads, cos), (turned, sin)]]
    x = x.swapaxes(1, 2)
    expected = x * cos + np.concatenate([-x[..., 16:], x[..., :16]], 3) * sin
    check(p, [p.map("arith.addf", *terms)], [expected], 2)


def test_attention():
    for heads, depth, causal, mask in [
        (2, 16, True, None),
        (4, 8, True, integers(0, 3, 2, 1, 1, 70) > 0),
        (1, 136, False, normal(1, 4, 9, 70)),
        (2, 12, False, integers(0, 3, 1, 1, 9, 70) > 0),
    ]:
        p = Program()
        q, k, v = normal(2, 4, 9, depth), normal(2, heads, 70, depth), normal(2, heads, 70, depth)
        operands = [give(p, each, 0, 2) for each in (q, k, v)]
        scores = q @ np.repeat(k, 4 // heads, 1).swapaxes(2, 3) / depth**0.5
        text = f"baton_ext.attention {{{'causal' * causal}}} ins({typed(*operands)})"
        if mask is not None:
            is_added = mask.dtype != bool
            unknown = [dim for dim in (0, 2, 3) if mask.shape[dim] > 1]
            text += (
                f" mask({typed(give(p, mask, *unknown) if is_added else p.input(mask, *unknown))})"
            )
            scores = scores + mask if is_added else np.where(mask, scores, -np.inf)
        if causal:
            scores = np.where(np.tri(9, 70), scores, -np.inf)
        out = p.empty(operands[0].sizes, "bf16")
        y = p.add(f"{text} outs({typed(out)})", out.sizes, "bf16")
        check(p, [y], [np.nan_to_num(softmax(scores)) @ np.repeat(v, 4 // heads, 1)])


def test_a_scalar_is_passed_to_a_kernel():
    p = Program()
    y = give(p, x := normal(3, 8), 0)
    p.lines.append("%rows = arith.index_cast %in0d0 : index to i32")
    p.lines.append("%factor = arith.sitofp %rows : i32 to bf16")
    check(p, [p.loop("ij->ij", [y], "bf16", "%r = arith.mulf %a, %factor : bf16")], [x * 3])


def add_padding(p, x, amounts):
    sizes = [n if pad == 0 else n + 2 * pad for n, pad in zip(x.sizes, amounts, strict=True)]
    indices = ", ".join(f"%i{dim}: index" for dim in range(len(sizes)))
    zero = p.add("arith.constant 0.0 : bf16", (), "bf16").name
    body = f"^bb0({indices}):\ntensor.yield {zero} : bf16\n"
    text = f"tensor.pad {x.name} low{amounts} high{amounts} {{\n{body}}} : {x.type} to TYPE"
    return p.add(text, sizes, "bf16")


def test_a_convolution_takes_its_padding_and_groups():
    p = Program()
    x, w = normal(2, 2, 3, 7, 8), normal(2, 4, 3, 3, 2)
    padded = add_padding(p, give(p, x, 0), [0, 0, 0, 2, 1])
    y = multiply(p, padded, w, "bgc[i * 2 + r][j + s * 3],gfcrs->bgfij", i=5, j=7)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x, [(0, 0)] * 3 + [(2, 2), (1, 1)]), (3, 4), (3, 4)
    )
    expected = np.einsum("bgcijrs,gfcrs->bgfij", windows[:, :, :, ::2, :, :, ::3], w)
    check(p, [y], [expected], 3)


def test_padding_that_is_spread_out():
    """So a transposed convolution starts."""
    p = Program()
    padded, zeros = add_padding(p, give(p, x := normal(3)), [1]), p.fill([9], "bf16", "0.0")
    text = (
        f"tensor.insert_slice {padded.name} into {zeros.name}[0] [5] [2] : {padded.type} into TYPE"
    )
    check(p, [p.add(text, [9], "bf16")], [np.float32([0, 0, x[0], 0, x[1], 0, x[2], 0, 0])])


def test_a_convolution_that_leaves_some_of_its_input():
    p = Program()
    x, w = normal(1, 12, 5), normal(3, 5)
    y = multiply(p, give(p, x), w, "b[i + r]c,rc->bic", i=7)
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, 1)[:, :7]
    check(p, [y], [np.einsum("bicr,rc->bic", windows, w)], 3)


harness.main()
