# RUN: %python %s
"""Offloads, reloads and captures give NumPy's answer, however the program is cut."""

from pathlib import Path

import numpy as np

import harness
from harness import Model, assert_mentions, check, integers, normal

CAPTURE_AND_RELOAD = Path(__file__).parents[1] / "Cuda/Inputs/capture_and_reload.mlir"
CONSTANTS = """%c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index"""


def program(body, rows=6, attributes=""):
    return f"""!t = tensor<{rows}x4xf32>
func.func @main(%x: !t) -> !t {attributes} {{
  {CONSTANTS}
  {body}
  return %y : !t
}}"""


def reload(name, key):
    return f"""%{name}_ticket = baton.reload "{key}" : !t
  %{name} = baton.wait %{name}_ticket : !baton.ticket<!t>"""


def test_the_latest_offload_wins():
    x = normal(6, 64)
    hidden = np.exp(np.tanh(x))
    expected, captures = [hidden**2 - hidden], {"input": x, "hidden": hidden}
    check(CAPTURE_AND_RELOAD, [x], expected, captures=captures, mpi=True)
    check(CAPTURE_AND_RELOAD, [x], expected, [(2, 3)], captures=captures, flags=["--no-overlap"])


def test_a_key_in_every_stage():
    body = "%h0 = math.sin %x : !t"
    for i in range(6):
        body += f'\n%t{i} = baton.offload ["k"] %h{i} : !t\n%h{i + 1} = math.sin %h{i} : !t'
    x = last = normal(6, 4)
    for _ in range(6):
        last = np.sin(last)
    check(
        program(body + "\n%y = math.cos %h6 : !t"),
        [x],
        [np.cos(np.sin(last))],
        captures={"k": last},
    )


def test_ranks_that_share_a_key():
    x = normal(6, 4)
    body = """%first = baton.offload ["k"] %x : !t
      %a = math.sin %x : !t
      %b = baton.cut %a : !t
      %second = baton.offload ["k", "own"] %b, %b : !t, !t
      %y = math.cos %b : !t"""
    captures = {"k.rank0": x, "k.rank1": np.sin(x), "own": np.sin(x)}
    check(program(body), [x], [np.cos(np.sin(x))], [(2, 4)], captures=captures, mpi=True)
    source = """func.func @main(%x: tensor<6x2xf32> {baton.shard = 1}) -> tensor<6x2xf32> {
      %t = baton.offload ["k"] %x : tensor<6x2xf32>
      return %x : tensor<6x2xf32>
    }"""
    halves = {"k.rank0": x[:, :2], "k.rank1": x[:, 2:]}
    check(source, [x], [x[:, :2]], [(1, 3)], captures=halves, flags=["--width=2"])


def test_loops_and_chains():
    body = f"""%start = baton.offload ["k"] %x : !t
      %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%h = %x) -> !t {{
        {reload("old", "k")}
        %t = baton.offload ["k"] %h : !t
        baton.yield()
        %new = arith.addf %h, %old : !t
        scf.yield %new : !t
      }}"""
    for rows, attributes in [(7, ""), ("?", ""), ("?", "attributes {baton.rowwise}")]:
        x = normal(7, 4)
        layouts = [(1, 1), (1, 7), (1, 3)]
        check(program(body, rows, attributes), [x], [13 * x], layouts, captures={"k": 8 * x})
    empty = normal(0, 4)
    check(program(body, "?"), [empty], [empty], [(1, 3)], captures={"k": empty})


def test_a_key_that_leaves_a_rowwise_function():
    source = program(
        f"%a = call @f(%x) : (!t) -> !t\n{reload('b', 'k')}\n%y = arith.mulf %a, %b : !t", "?"
    )
    source += """
    func.func private @f(%x: !t) -> !t attributes {baton.rowwise} {
      %a = math.sin %x : !t
      %t = baton.offload ["k"] %a : !t
      return %x : !t
    }"""
    x = normal(5, 4)
    check(source, [x], [x * np.sin(x)], captures={"k": np.sin(x)})


def test_types_layouts_and_names():
    source = """func.func @main(%x: tensor<6x3xi8>, %w: tensor<5xf64> {baton.param = "w"})
        -> tensor<6x3xi8> {
      %empty = tensor.empty() : tensor<3x6xi8>
      %turned = linalg.transpose ins(%x : tensor<6x3xi8>) outs(%empty : tensor<3x6xi8>)
          permutation = [1, 0]
      %flat = tensor.collapse_shape %turned [[0, 1]] : tensor<3x6xi8> into tensor<18xi8>
      %zero = arith.constant dense<0> : tensor<6x3xi8>
      %sign = arith.cmpi slt, %x, %zero : tensor<6x3xi8>
      %half = arith.sitofp %x : tensor<6x3xi8> to tensor<6x3xf16>
      %scalar = arith.constant dense<7> : tensor<i32>
      %nothing = tensor.empty() : tensor<0x2xf32>
      %a = baton.offload ["a \\"b\\" é", "flat", "sign"] %turned, %flat, %sign
          : tensor<3x6xi8>, tensor<18xi8>, tensor<6x3xi1>
      %b = baton.offload ["half", "w", "scalar", "nothing"] %half, %w, %scalar, %nothing
          : tensor<6x3xf16>, tensor<5xf64>, tensor<i32>, tensor<0x2xf32>
      %c = baton.offload []
      baton.wait %a : !baton.ticket<>
      baton.wait %c : !baton.ticket<>
      return %x : tensor<6x3xi8>
    }"""
    x, w = integers(-9, 9, 6, 3, dtype=np.int8), normal(5, dtype=np.float64)
    captures = {'a "b" é': x.T, "flat": x.T.ravel(), "sign": x < 0, "half": x.astype(np.float16)}
    captures |= {"w": w, "scalar": np.array(7, np.int32), "nothing": normal(0, 2)}
    check(source, [x], [x], captures=captures, weights={"w": w})


def test_no_keys():
    check(program("%y = math.sin %x : !t"), [x := normal(6, 4)], [np.sin(x)], [(1, 2)], captures={})


def test_the_pool_pushes_back():
    body = """%n = arith.constant 1000 : index
      %y = scf.for %i = %c0 to %n step %c1 iter_args(%h = %x) -> !t {
        %t = baton.offload ["k"] %h : !t
        %new = arith.negf %h : !t
        scf.yield %new : !t
      }"""
    model, x = Model(program(body, 65), 1, 1), normal(65, 4)
    for pool in (1040, 4096):
        outputs, report = model.report([x], f"--pinned-pool={pool}")
        harness.assert_close(outputs, [x])
        assert report["peak_offloaded_bytes"][0] <= pool
        assert report["peak_device_bytes"][0] <= 10 * x.nbytes
    harness.assert_captured(model.capture([x], "--pinned-pool=1040")[1], {"k": -x})
    assert_mentions(model.fail([x], "--pinned-pool=1K", status=3), ":8:", '1040 of "k"')


def test_a_pool_too_small_for_the_awaited_keys():
    body = f"""%a = math.sin %x : !t
      %t = baton.offload ["x", "a"] %x, %a : !t, !t
      {reload("b", "x")}
      {reload("c", "a")}
      %y = arith.addf %b, %c : !t"""
    model, x = Model(program(body, 128), 1, 2), normal(128, 4)
    harness.assert_close(model.run([x], "--pinned-pool=2K"), [x + np.sin(x)])
    message = model.fail([x], "--pinned-pool=1.5K", status=3)
    assert_mentions(message, ":7:", "1024 that await a reload", "raise --pinned-pool")


def test_a_reload_whose_offload_did_not_run():
    body = f"""%first = tensor.extract %x[%c0, %c0] : !t
      %zero = arith.constant 0.0 : f32
      %positive = arith.cmpf ogt, %first, %zero : f32
      scf.if %positive {{ %t = baton.offload ["k"] %x : !t }}
      {reload("y", "k")}"""
    model, x = Model(program(body)), np.abs(normal(6, 4))
    harness.assert_close(model.run([x]), [x])
    assert_mentions(model.fail([-x], status=3), ":10:", '"k" is reloaded, but has not been')


def test_captures_that_cannot_be_joined():
    body = """%first = tensor.extract %x[%c0, %c0] : !t
      %zero = arith.constant 0.0 : f32
      %positive = arith.cmpf ogt, %first, %zero : f32
      scf.if %positive { %t = baton.offload ["k"] %x : !t }
      %y = math.sin %x : !t"""
    model = Model(program(body, "?", "attributes {baton.rowwise}"), 1, 2)
    path = harness.new_directory() / "c.safetensors"
    x = np.float32([[1] * 4, [-1] * 4])
    assert_mentions(model.fail([x], "--captures", path, status=3), "cannot be joined")
    assert not list(path.parent.iterdir())


harness.main()
