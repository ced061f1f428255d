# RUN: %python %s
"""Who runs when, and which messages meet."""

import itertools
import json
from pathlib import Path

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, invoke, normal

INPUTS = Path(__file__).with_name("Inputs")


def trace(model, inputs, category="compute", rank=0):
    path = harness.new_directory() / "trace.json"
    model.run(inputs, "--trace", path)
    events = json.loads(path.read_text())["traceEvents"]
    wanted = category.split()
    return sorted(
        (e for e in events if e.get("cat") in wanted and e["pid"] == rank), key=lambda e: e["ts"]
    )


def turns(*arguments, **options):
    order = [e["args"]["microbatch"] for e in trace(*arguments, **options)]
    return "".join(str(member) for member, _ in itertools.groupby(order))


def describe(model):
    return json.loads((model.path / "manifest.json").read_text())


def test_ring_order_of_each_schedule():
    source, x = INPUTS / "named_schedules.mlir", [normal(7, 16)]
    model = Model(source, 1, 5, flags=["--chain=3"])
    assert turns(model, x) == "012012" + "3434" and "wave" in describe(model)["stages"][0]
    assert turns(Model(source, 1, 4, flags=["--schedule=moe"]), x) == "01" * 3 + "23" * 3
    for flag in ("--chain=1", "--no-overlap", "--schedule=none"):
        assert turns(Model(source, 1, 4, flags=[flag]), x) == "0123"


def test_a_member_that_ends_leaves_the_ring():
    model = Model(INPUTS / "unequal_yields.mlir", 1, 3, flags=["--chain=3"])
    x = np.float32([[0.05] * 4, [0] * 4, [0.03] * 4])
    assert turns(model, [x]) == "012" + "02" + "02" + "0"
    assert "wave" not in describe(model)["stages"][0]


def test_a_long_chain():
    x = normal(40, 4)
    source = """func.func @main(%x: tensor<40x4xf32>) -> tensor<40x4xf32> {
      %a = math.exp %x : tensor<40x4xf32>
      %b = baton.yield(%a) : tensor<40x4xf32>
      %c = arith.addf %b, %x : tensor<40x4xf32>
      return %c : tensor<40x4xf32> }"""
    model = Model(source, 1, 40, flags=["--chain=33"])
    assert_close(model.run([x]), [np.exp(x) + x])
    order = [e["args"]["microbatch"] for e in trace(model, [x])]
    assert order == [*range(33)] * 2 + [*range(33, 40)] * 2


def pair(between_sends, between_receives, loop="", end=""):
    return f"""!t = tensor<6x4xf32>
    func.func @first(%x: !t, %n: index) attributes {{baton.stage = 0}} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %a = math.exp %x : !t
      {loop}
      %s = baton.send %x to next : !t
      baton.wait %s : !baton.ticket<>
      {between_sends}
      %u = baton.send %a to next : !t
      {end}
      return
    }}
    func.func @second() -> !t attributes {{baton.stage = 1}} {{
      %r = baton.recv from prev : !t
      %x = baton.wait %r : !baton.ticket<!t>
      {between_receives}
      %q = baton.recv from prev : !t
      %a = baton.wait %q : !baton.ticket<!t>
      %y = arith.subf %a, %x : !t
      return %y : !t
    }}"""


def test_only_one_end_yields():
    x, once = normal(6, 4), "baton.yield()"
    often = "scf.for %i = %c0 to %n step %c1 { baton.yield() }"
    for sender, receiver in ((once, ""), ("", once), (f"{once} {once}", once), (often, "")):
        for chain in (2, 3):
            model = Model(pair(sender, receiver), 2, 4, flags=[f"--chain={chain}"])
            assert describe(model)["pacing"]["chain"] == chain
            outputs = model.run([x, np.int64(chain - 2)], "--timeout=20", mpi=chain == 3)
            assert_close(outputs, [np.exp(x) - x])


def test_transfers_that_depend_on_data_run_without_a_chain():
    source = harness.save_source(
        pair("baton.yield()", "", "scf.for %i = %c0 to %n step %c1 {", "}")
    )
    artefact = source.with_suffix(".baton")
    done = invoke("baton-compile", source, "-o", artefact, "--microbatches=3")
    assert_mentions(done.stderr, "warning", "one at a time")
    x = normal(6, 4)
    assert_close(Model(source, 2, 3).run([x, np.int64(1)]), [np.exp(x) - x])


def test_sends_keep_their_order_after_unequal_yields():
    source = (INPUTS / "unequal_yields.mlir").read_text()
    source = source.replace("return %y", "%cut = baton.cut %y : !t\n  return %cut")
    x = np.float32([[64] * 4, [0.004] * 4, [0.012] * 4])
    assert_close(
        Model(source, 2, 3, flags=["--chain=3"]).run([x]), [x / np.float32([[8192], [1], [2]])]
    )


def test_a_failing_member_is_named():
    for wait in ("baton.yield()", "scf.for %i = %c0 to %n step %c1 { baton.yield() }"):
        source = f"""func.func @main(%x: tensor<?xi64>) -> tensor<?xi64>
            attributes {{baton.rowwise}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %first = tensor.extract %x[%c0] : tensor<?xi64>
          %n = arith.index_cast %first : i64 to index
          {wait}
          %fine = arith.cmpi ne, %n, %c1 : index
          cf.assert %fine, "a one"
          {wait}
          return %x : tensor<?xi64> }}"""
        message = Model(source, 1, 4).fail([np.int64([2, 2, 3, 1])], status=3)
        assert_mentions(message, "model.mlir:9:", "a one", "micro-batch 3")


def test_prefetch_depth():
    source = pair("", "").replace("baton.wait %s : !baton.ticket<>", "")
    for depth in (0, 1, 3):
        model = Model(source, 2, 6, flags=[f"--prefetch={depth}"])
        events = trace(model, [normal(6, 4), np.int64(0)], "compute recv", rank=1)
        before = itertools.takewhile(lambda e: e["cat"] == "recv", events)
        assert len(list(before)) == 2 * (depth + 1)


def test_yields_are_inserted_only_where_they_pay():
    def sums(columns):
        return f"""!t = tensor<8x{columns}xf32>
        func.func @main(%x: !t) -> !t {{
          %a = math.exp %x : !t
          %t = baton.all_reduce sum %a : !t
          %s = baton.wait %t : !baton.ticket<!t>
          %y = math.tanh %s : !t
          return %y : !t }}"""

    for columns, flags, order in (
        (4096, [], "0101"),
        (4096, ["--no-overlap"], "01"),
        (4, [], "01"),
    ):
        model, x = Model(sums(columns), 1, 2, flags=["--width=2", *flags]), normal(8, columns)
        assert turns(model, [x], rank=1) == order
        assert [e["name"] for e in trace(model, [x], "collective")] == ["all_reduce"] * 2
        assert_close(model.run([x]), [np.tanh(2 * np.exp(x))])


harness.main()
