# RUN: %python %s
"""Attention in tiles, from the op and from plain linalg, against NumPy in f64."""

import numpy as np

import harness
from harness import ON_HOST, integers, normal
from linalg import Program, round_to_bf16, softmax, typed

LOWEST = float(np.finfo(np.float32).min)
POSITIONS = """
%i = linalg.index 0 : index
%j = linalg.index 1 : index
%ago = arith.subi %i, %j : index
"""


def attend(q, k, v, change=lambda scores: scores):
    k, v = (np.repeat(each, q.shape[1] // k.shape[1], 1) for each in (k, v))
    return softmax(change(q.astype(np.float64) @ k.swapaxes(-1, -2))) @ v


def find_distances(queries, keys):
    return np.arange(queries)[:, None] - np.arange(keys)


def add_op(p, q, k, v, mask=None, attributes=""):
    out = p.empty((*q.sizes[:-1], v.sizes[-1]), q.element)
    masked = f"mask({typed(mask)})" if mask else ""
    text = f"baton_ext.attention {{{attributes}}} ins({typed(q, k, v)}) {masked} outs({typed(out)})"
    return p.add(text, out.sizes, out.element)


def add_window(p, queries, keys, width):
    body = f"{POSITIONS}%w = arith.constant {width} : index\n%r = arith.cmpi ult, %ago, %w : index"
    return p.loop("->ij", [], "i1", body, i=queries, j=keys)


def hide(p, scores, seen, hidden):
    body = f"%h = arith.constant {hidden} : f32\n%r = arith.select %b, %a, %h : f32"
    return p.loop("bhij,ij->bhij", [scores, seen], "f32", body)


def test_sizes_around_the_tiles():
    for queries, keys, depth, features in [(8, 1, 1, 2), (25, 97, 7, 13), (200, 193, 16, 8)]:
        p = Program()
        q, k, v = (
            normal(2, 4, queries, depth),
            normal(2, 2, keys, depth),
            normal(2, 2, keys, features),
        )
        y = add_op(p, *map(p.input, (q, k, v)), attributes="causal")
        seen = find_distances(queries, keys) >= 0
        expected = attend(
            q, k, v, lambda s, seen=seen, d=depth: np.where(seen, s / d**0.5, -np.inf)
        )
        assert p.check([y], [expected])["launches"] == 1


def test_lengths_that_only_the_run_knows():
    p = Program()
    tensors = [p.input(normal(1, 2, 1, 8), 0, 2) for _ in range(3)]
    model = harness.Model(p.finish(add_op(p, *tensors, attributes="scale = 0.5")))
    for batch, queries, keys in [(1, 1, 1), (3, 1, 300), (2, 201, 5), (1, 0, 3), (0, 2, 2)]:
        q, k, v = normal(batch, 2, queries, 8), normal(batch, 2, keys, 8), normal(batch, 2, keys, 8)
        expected = attend(q, k, v, lambda scores: scores / 2).astype(np.float32)
        harness.assert_close(model.run([q, k, v]), [expected])
    none = normal(1, 2, 0, 8)
    harness.assert_close(model.run([q := normal(1, 2, 9, 8), none, none]), [q * 0])


def test_padding_and_a_query_that_sees_nothing():
    p = Program()
    q, k, v = (normal(3, 2, 210, 8) for _ in range(3))
    seen = np.arange(210) >= np.array([0, 130, 210])[:, None, None, None]
    y = add_op(p, *map(p.input, (q, k, v, seen)), "causal, scale = 1.0")
    seen = seen & (find_distances(210, 210) >= 0)
    expected = np.nan_to_num(attend(q, k, v, lambda s: np.where(seen, s, -np.inf)))
    p.check([y], [expected], layout=(1, 2))


def test_a_finite_mask_leaves_a_blind_query_the_mean():
    p = Program()
    q, k, v = (normal(2, 1, 300, 8) for _ in range(3))
    seen = (np.arange(300) >= np.array([0, 150])[:, None, None, None]) & np.tri(300, dtype=bool)
    y = add_op(p, *map(p.input, (q, k, v, np.where(seen, 0, LOWEST).astype(np.float32))))
    p.check([y], [attend(q, k, v, lambda s: np.where(seen, s / 8**0.5, LOWEST))])


def test_plain_linalg_with_a_window_a_bias_and_a_cap():
    p = Program()
    q, k, v, bias = normal(2, 220, 6, 8), normal(2, 220, 2, 8), normal(2, 220, 2, 8), normal(6)
    repeated = [
        p.collapse(p.loop("bjgd->bgrjd", [p.input(each)], "f32", r=3), [[0], [1, 2], [3], [4]])
        for each in (k, v)
    ]
    scores = p.map("math.tanh", p.contract("bihd,bhjd->bhij", p.input(q), repeated[0]))
    body = (
        f"{POSITIONS}%n = arith.index_cast %ago : index to i32\n%r = arith.sitofp %n : i32 to f32"
    )
    slope = "%s = arith.mulf %b, %c : f32\n%r = arith.addf %a, %s : f32"
    ago = p.loop("->ij", [], "f32", body, i=220, j=220)
    scores = p.loop("bhij,ij,h->bhij", [scores, ago, p.weight(bias / 50)], "f32", slope)
    weights = p.softmax(hide(p, scores, add_window(p, 220, 220, 40), "0xFF800000"))
    y = p.loop("bhif->bihf", [p.contract("bhij,bhjf->bhif", weights, repeated[1])], "f32")

    def change(scores):
        ago = find_distances(220, 220)
        biased = np.tanh(scores) + ago * bias[:, None, None] / 50
        return np.where((ago >= 0) & (ago < 40), biased, -np.inf)

    expected = attend(*(each.swapaxes(1, 2) for each in (q, k, v)), change).swapaxes(1, 2)
    assert p.check([y], [expected])["launches"] == 1


def add_plain(p, q, k, v, change=lambda scores: scores):
    weights = p.softmax(change(p.contract("bhid,bhjd->bhij", q, k)))
    return p.contract("bhij,bhjf->bhif", weights, v), weights


def test_plain_linalg_keeps_its_nans():
    p = Program()
    q, k, v = (normal(1, 1, 16, 4) for _ in range(3))
    q[0, 0, 3, 1] = np.nan
    seen = integers(0, 2, 16, 16).astype(bool) & (np.arange(16) != 7)[:, None]
    y, _ = add_plain(p, *map(p.input, (q, k, v)), lambda s: hide(p, s, p.input(seen), "0xFF800000"))
    p.check([y], [attend(q, k, v, lambda s: np.where(seen, s, -np.inf))])


def test_weights_that_are_wanted_too():
    p = Program()
    q, k, v = (normal(1, 2, 16, 16) for _ in range(3))
    expected = softmax(q.astype(np.float64) @ k.swapaxes(2, 3))
    p.check(add_plain(p, *map(p.input, (q, k, v))), [expected @ v, expected])


def test_a_softmax_along_the_queries_is_no_attention():
    p = Program()
    q, k, v = (normal(1, 1, 16, 16) for _ in range(3))
    weights = p.softmax(p.contract("bhid,bhjd->bhji", p.input(q), p.input(k)))
    y = p.contract("bhji,bhjf->bhif", weights, p.input(v))
    p.check([y], [softmax(k.astype(np.float64) @ q.swapaxes(2, 3)).swapaxes(2, 3) @ v])


def test_narrow_floats_round_once():
    p = Program()
    q, k, v = (round_to_bf16(normal(1, 2, 130, 16)) for _ in range(3))
    y = add_op(p, *(p.map("arith.truncf", p.input(each), element="bf16") for each in (q, k, v)))
    expected = attend(q, k, v, lambda scores: scores / 4)
    p.check([p.map("arith.extf", y, element="f32")], [expected], tolerance=2**-8)


def test_a_slice_of_the_mask_is_still_checked():
    p = Program()
    q, k, v = (p.input(normal(1, 1, 9, 4), 2) for _ in range(3))
    sizes = (1, 1, q.sizes[2], k.sizes[2])
    whole = p.weight(normal(1, 1, 12, 12))
    text = f"{whole.name}[0, 0, 0, 0] [1, 1, {sizes[2]}, {sizes[3]}] [1, 1, 1, 1]"
    mask = p.add(f"tensor.extract_slice {text} : {whole.type} to TYPE", sizes, "f32")
    model = harness.Model(p.finish(add_op(p, q, k, v, mask)), weights=p.weights)
    expected = attend(*p.inputs, lambda s: s / 2 + p.weights["w0"][..., :9, :9])
    harness.assert_close(model.run(p.inputs), [expected.astype(np.float32)])
    message = model.fail([normal(1, 1, 13, 4)] * 3, status=3)
    harness.assert_mentions(message, "a slice reaches outside its tensor")


def test_no_cut_falls_inside_the_square():
    p = Program()
    x, w = normal(1, 1, 600, 4), normal(4, 4)
    q = p.contract("bhid,df->bhif", p.input(x, 2), p.weight(w))
    y = p.contract("bhid,df->bhif", add_plain(p, q, q, q)[0], p.weight(w))
    report = p.check([y], [attend(x @ w, x @ w, x @ w) @ w], layout=(2, 1))
    assert max(report["peak_device_bytes"]) < 8 * x.nbytes


def test_memory_grows_with_the_length():
    length = 2000 if ON_HOST else 400
    p = Program()
    q, k, v = (normal(1, 1, length, 8) for _ in range(3))
    window = add_window(p, length, length, length)
    y, _ = add_plain(p, *map(p.input, (q, k, v)), lambda s: hide(p, s, window, f"{LOWEST:.8e}"))
    report = p.check([y], [attend(q, k, v, lambda s: np.where(np.tri(length), s, -np.inf))])
    assert report["peak_device_bytes"][0] < 8 * q.nbytes


harness.main()
