# RUN: %python %s
"""A program gives the same answer within the least budget that the compiler states."""

import json

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, find_least_budget, normal, refuse
from programs import Hourglass, Mlp, dense


def check_least(source, inputs, expected, layout=(1, 1), flags=(), *, mpi=False, **options):
    least = find_least_budget(source, *layout, flags)
    message = refuse(source, *layout, flags=[*flags, f"--memory-budget={least - 1}"])
    assert_mentions(message, f"({least} bytes)")
    flags = [*flags, f"--memory-budget={least}"]
    harness.check(source, inputs, expected, [layout], flags=flags, mpi=mpi, **options)
    model = Model(source, *layout, flags=flags, **options)
    outputs, report = model.report(inputs, "--repeat=2")
    assert_close(outputs, expected)
    assert least / 2 < max(report["peak_device_bytes"]) <= least, (least, report)
    return least


def count_bytes(weights):
    return sum(weight.nbytes for weight in weights.values())


def test_weights_are_streamed():
    mlp, x = Mlp(rows=7, width=48, layers=24), normal(7, 48)
    for layout in [(1, 1), (1, 3), (2, 7), (3, 2)]:
        least = check_least(
            mlp.source, [x], mlp(x), layout, weights=mlp.weights, mpi=layout[0] == 2
        )
        assert least < count_bytes(mlp.weights) / 4
    check_least(mlp.source, [x], mlp(x), (2, 4), ["--no-overlap"], weights=mlp.weights)
    check_least(mlp.source, [x], mlp(x), (1, 7), ["--chain=3"], weights=mlp.weights)


def count_fetches(model, inputs):
    trace = harness.new_directory() / "trace.json"
    model.run(inputs, "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    return sum(event.get("cat") == "copy" for event in events)


def test_a_chain_fetches_once_and_what_fits_stays():
    mlp, x = Mlp(rows=4, width=64, layers=16), normal(4, 64)

    def fetches(budget, chain):
        flags = [f"--chain={chain}", f"--memory-budget={budget}"]
        return count_fetches(Model(mlp.source, 1, 4, weights=mlp.weights, flags=flags), [x])

    # A GPU also copies inputs and outputs.
    others = fetches("1G", 4)
    once = fetches("64K", 4) - others
    assert 14 <= once <= 17
    assert fetches("64K", 1) - others >= 4 * 14
    assert 0 < fetches("200K", 4) - others < once - 5


def test_activations_are_offloaded():
    net, x = Hourglass(rows=256, width=8, depth=24), normal(256, 8)
    unbounded = Model(net.source, weights=net.weights).report([x])[1]["peak_device_bytes"][0]
    assert check_least(net.source, [x], net(x), weights=net.weights) < unbounded / 2
    check_least(net.source, [x], net(x), (1, 3), weights=net.weights)
    flags = [f"--memory-budget={unbounded // 2}"]
    assert Model(net.source, weights=net.weights, flags=flags).capture([x])[1] == {}


def test_transformer():
    folder = harness.TINY_TRANSFORMER
    inputs, logits = [folder / "input0.npy"], [np.load(folder / "expected0.npy")]
    for layout in harness.LAYOUTS:
        weights = folder / "weights.safetensors"
        check_least(folder / "model.mlir", inputs, logits, layout, weights=weights)


def test_large_weights_are_cut_into_pieces():
    source = """!x = tensor<2x2100xf32>
    !w = tensor<2100x2100xf32>
    func.func @main(%x: !x, %w: !w {baton.param = "w"}) -> !x {
      %h = linalg.matmul ins(%x, %w : !x, !w) outs(%x : !x) -> !x
      %empty = tensor.empty() : !w
      %turned = linalg.transpose ins(%w : !w) outs(%empty : !w) permutation = [1, 0]
      %y = linalg.matmul ins(%h, %turned : !x, !w) outs(%h : !x) -> !x
      return %y : !x
    }"""
    x, w = normal(2, 2100), normal(2100, 2100) / 46
    h = x + x @ w
    model = Model(source, weights={"w": w}, flags=["--memory-budget=1G"])
    assert_close(model.run([x]), [h + h @ w.T])
    assert '"rows"' in (model.path / "manifest.json").read_text()


def test_a_loop_over_stacked_weights():
    source = f"""func.func @main(%x: tensor<4x32xf32>,
        %w: tensor<20x32x32xf32> {{baton.param = "w"}})
        -> tensor<4x32xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = arith.constant 20 : index
      %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %x) -> tensor<4x32xf32> {{
        %layer = tensor.extract_slice %w[%i, 0, 0] [1, 32, 32] [1, 1, 1]
            : tensor<20x32x32xf32> to tensor<32x32xf32>
        {dense("next", "%h", "%layer", 4, 32, 32)}
        scf.yield %next : tensor<4x32xf32>
      }}
      return %y : tensor<4x32xf32>
    }}"""
    x = y = normal(4, 32)
    stack = (normal(20, 32, 32) / 6).astype(np.float16)
    for layer in stack:
        y = np.tanh(y @ layer.astype(np.float32))
    for stored in (stack, stack.astype(np.float32)):
        assert check_least(source, [x], [y], (1, 2), weights={"w": stored}) < stack.nbytes


def test_sharded_inline_and_tied_weights():
    inline = normal(16, 16) / 4
    source = f"""!x = tensor<4x16xf32>
    !w = tensor<16x16xf32>
    func.func @main(%x: !x, %a: !w {{baton.param = "a", baton.shard = 0}},
        %b: !w {{baton.param = "b", baton.shard = 1}}) -> (!x {{baton.shard = 1}}) {{
      %c = arith.constant dense<{inline.tolist()}> : !w
      {dense("h0", "%x", "%a", 4, 16, 16)}
      {dense("h1", "%h0", "%b", 4, 16, 16)}
      {dense("h2", "%h1", "%c", 4, 16, 16)}
      {dense("h3", "%h2", "%a", 4, 16, 16)}
      %t = baton.all_reduce sum %h3 : !x
      %y = baton.wait %t : !baton.ticket<!x>
      return %y : !x
    }}"""
    x, a, b = normal(4, 16), normal(32, 16) / 4, normal(16, 32) / 4
    parts = [
        np.tanh(np.tanh(np.tanh(np.tanh(x @ rows) @ columns) @ inline) @ rows)
        for rows, columns in zip(np.split(a, 2), np.split(b, 2, 1), strict=True)
    ]
    expected = [np.tile(sum(parts), 2)]
    check_least(source, [x], expected, (1, 2), ["--width=2"], weights={"a": a, "b": b})


def test_a_batch_that_only_the_run_knows():
    mlp = Mlp(rows="?", width=32, layers=16)
    model = Model(mlp.source, 1, 2, weights=mlp.weights, flags=["--memory-budget=48K"])
    outputs, report = model.report([x := normal(9, 32)])
    assert_close(outputs, mlp(x))
    assert report["peak_device_bytes"][0] <= 48 << 10
    assert_mentions(model.fail([normal(900, 32)], status=3), "the memory budget is 49152")


def test_a_streamed_weight_is_checked_at_load():
    mlp = Mlp(width=32, layers=8)
    mlp.weights["w7"] = normal(32, 31)
    model = Model(mlp.source, weights=mlp.weights, flags=["--memory-budget=20K"])
    assert_mentions(model.fail([normal(6, 32)], status=1), "'w7' is 32x31xf32")


harness.main()
