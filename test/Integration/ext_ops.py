# RUN: %python %s
"""The baton_ext ops, and torch-mlir's spelling of them, agree with NumPy."""

import numpy as np

import harness
from harness import UNSPLIT, assert_mentions, check, integers, normal, refuse

ADD = """{
^bb0(%a: f32, %b: f32):
  %sum = arith.addf %a, %b : f32
  DIALECT.yield %sum : f32
}"""


def order_by(test, element, more=""):
    return f"""{{
    ^bb0(%a: {element}, %b: {element}{more}):
      %first = arith.{test}, %a, %b : {element}
      DIALECT.yield %first : i1
    }}"""


def spell(array, *unknown):
    element = {"float32": "f32", "float16": "f16", "int64": "i64", "bool": "i1"}[array.dtype.name]
    sizes = ["?" if dim in unknown else str(size) for dim, size in enumerate(array.shape)]
    return f"tensor<{'x'.join([*sizes, element])}>"


def program(inputs, outputs, body, unknown=(), dialect="baton_ext"):
    """%i0, %i1, ... are the inputs, of types !i0, !i1, ...; `body` makes %o0, %o1, ..."""
    ports = {f"i{n}": a for n, a in enumerate(inputs)} | {f"o{n}": a for n, a in enumerate(outputs)}
    aliases = "".join(f"!{name} = {spell(array, *unknown)}\n" for name, array in ports.items())
    arguments = ", ".join(f"%i{n}: !i{n}" for n in range(len(inputs)))
    values, types = (", ".join(f"{sign}o{n}" for n in range(len(outputs))) for sign in "%!")
    text = f"{aliases}func.func @main({arguments}) -> ({types}) {{\n{body}\n"
    text += f"return {values} : {types}\n}}"
    return text.replace("DIALECT", dialect)


def attend(q, k, v, bias, scale):
    q, k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3).astype(np.float64) for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) * scale + bias)
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def test_attention():
    for dtype, unknown in [(np.float32, (0, 2)), (np.float16, ())]:
        q, k, v = (normal(5, heads, n, 8, dtype=dtype) for heads, n in [(6, 3), (2, 7), (2, 7)])
        seen = integers(0, 2, 5, 1, 3, 7).astype(bool)
        seen[1, 0, 2] = False
        masked = attend(q, k, v, np.where(seen, 0, -np.inf), 8**-0.5)
        causal = attend(q, k, v, np.where(np.tri(3, 7), 0, -np.inf), 0.25)
        body = """
        %o0 = baton_ext.attention ins(%i0, %i1, %i2 : !i0, !i1, !i2) mask(%i3 : !i3) outs(%i0 : !i0)
        %o1 = baton_ext.attention {causal, scale = 0.25 : f64}
            ins(%i0, %i1, %i2 : !i0, !i1, !i2) outs(%i0 : !i0)"""
        inputs, outputs = [q, k, v, seen], [masked.astype(dtype), causal.astype(dtype)]
        check(program(inputs, outputs, body, unknown), inputs, outputs)


def test_scan():
    x = normal(5, 9, 3)
    body = "%o0 = baton_ext.scan dimension(N) ins(%i0 : !i0) outs(%i0 : !i0) " + ADD
    check(program([x], [x], body.replace("(N)", "(1)"), (0, 1)), [x], [x.cumsum(1)])
    across = program([x], [x], body.replace("(N)", "(0)"))
    check(across, [x], [x.cumsum(0)], UNSPLIT[:1])
    assert_mentions(refuse(across, 1, 2), "it accumulates along the batch")


def test_sort_is_stable_at_every_length():
    for test in ("cmpi slt", "cmpi sle"):
        keys, payload = integers(0, 4, 3, 2), normal(3, 2)
        body = "%o0, %o1 = baton_ext.sort dimension(1) outs(%i0, %i1 : !i0, !i1) "
        body += order_by(test, "i64", ", %c: f32, %d: f32")
        source = program([keys, payload], [keys, payload], body, (0, 1))
        model = harness.Model(source, 1, 2)
        for length in (0, 1, 2, 3, 8, 13, 100):
            keys, payload = integers(-3, 4, 3, length), normal(3, length)
            order = keys.argsort(kind="stable")
            expected = [np.take_along_axis(each, order, 1) for each in (keys, payload)]
            harness.assert_close(model.run([keys, payload]), expected)
    check(source, [keys, payload], expected, [(1, 2)])


def test_topk():
    x = integers(0, 9, 5, 11)
    order = (-x).argsort(kind="stable")[:, :3]
    outputs = [np.take_along_axis(x, order, 1), order]
    body = """%room = tensor.empty() : !o0
    %o0, %o1 = baton_ext.topk dimension(1) ins(%i0 : !i0) outs(%room, %room : !o0, !o1) """
    check(program([x], outputs, body + order_by("cmpi sgt", "i64")), [x], outputs, [(1, 1), (1, 2)])


def test_scatter():
    x, updates, indices = normal(4, 6, 3), normal(4, 9, 3), integers(0, 6, 4, 9, 1)
    added, replaced = x.copy(), x.copy()
    for row, place in np.ndindex(4, 9):
        added[row, indices[row, place, 0]] += updates[row, place]
        replaced[row, indices[row, place, 0]] = updates[row, place]
    scatter = "baton_ext.scatter dimension(1) ins(%i1, %i2 : !i1, !i2) outs(%i0 : !i0)"
    body = f"%o0 = {scatter} {ADD}\n%o1 = {scatter} {ADD.replace('yield %sum', 'yield %a')}"
    source = program([x, updates, indices], [x, x], body, (0, 1))
    check(source, [x, updates, indices], [added, replaced], [(1, 1), (2, 3)])
    for wrong in (-1, 6):
        indices[3, 8] = wrong
        assert_mentions(harness.Model(source).fail([x, updates, indices], status=3), "out of range")


def test_routed_matmul():
    for dtype in (np.float32, np.float16):
        x, weights = normal(7, 40, dtype=dtype), normal(3, 5, 40, dtype=dtype)
        routes = np.array([2, 0, 2, -1, 1, 3, 0])
        products = np.einsum("rk,rnk->rn", x, weights[routes % 3], dtype=np.float64)
        expected = np.where((routes % 3 == routes)[:, None], products, 0).astype(dtype)
        body = """%room = tensor.empty() : !o0
        %o0 = baton_ext.routed_matmul ins(%i0, %i1, %i2 : !i0, !i1, !i2) outs(%room : !o0)"""
        inputs = [x, weights, routes]
        check(program(inputs, [expected], body), inputs, [expected], [(1, 1), (1, 3)])


def test_tm_tensor():
    x, places, updates = normal(4, 6), integers(0, 4, 5, 1), normal(5, 1, 6)
    q, keys = normal(2, 3, 4), normal(4, 6)
    keys[1, 2] = np.nan
    scattered = x.copy()
    np.add.at(scattered, places[:, 0], updates[:, 0])
    descending = np.sort(keys)[:, ::-1]
    top = (-x).argsort()[:, :2]
    attended = attend(q, q, q, 0, 0.5).astype(np.float32)
    outputs = [x.cumsum(1), descending, scattered, attended, np.take_along_axis(x, top, 1), top]
    body = f"""%last = tensor.empty() : tensor<4xf32>
    %o0, %unused = tm_tensor.scan dimension(1) inclusive(true) ins(%i0 : !i0)
        outs(%i0, %last : !i0, tensor<4xf32>) {ADD} -> !o0, tensor<4xf32>
    %o1 = tm_tensor.sort dimension(1) outs(%i4 : !i4) {order_by("cmpf oge", "f32")} -> !o1
    %o2 = tm_tensor.scatter {{dimension_map = array<i64: 0>}} unique_indices(false)
        ins(%i2, %i1 : !i2, !i1) outs(%i0 : !i0) {ADD} -> !o2
    %o3 = "tm_tensor.attention"(%i3, %i3, %i3, %i3) <{{operandSegmentSizes = array<i32: 3, 1>}}>
        : (!i3, !i3, !i3, !i3) -> !o3
    %values = tensor.empty() : !o4
    %indices = tensor.empty() : !o5
    %o4, %o5 = tm_tensor.topk dimension(1) ins(%i0 : !i0) outs(%values, %indices : !o4, !o5)
        {order_by("cmpf ogt", "f32")} -> !o4, !o5"""
    inputs = [x, places, updates, q, keys]
    source = program(inputs, outputs, body, dialect="tm_tensor")
    check(source, inputs, outputs, UNSPLIT)
    assert_mentions(refuse(source.replace("inclusive(true)", "inclusive(false)")), "baton_ext")


harness.main()
