# RUN: %{cc} -shared -fPIC %S/Inputs/count_calls.c -o %t.so -L%{build}/lib -lbaton-runtime \
# RUN:   -Wl,-rpath,%{build}/lib
# RUN: env COUNTER=%t.so LD_PRELOAD=%t.so %python %s
"""A warm run starts no thread and allocates nothing."""

import ctypes
import os

import capi
import harness
from harness import Model, normal
from programs import SHARDED, Mlp

counter = ctypes.CDLL(os.environ["COUNTER"])
del os.environ["LD_PRELOAD"]

RELOADED = """!t = tensor<4x8xf32>
func.func @main(%x: !t) -> !t {
  %done = baton.offload ["k"] %x : !t
  %ticket = baton.reload "k" : !t
  %y = baton.wait %ticket : !baton.ticket<!t>
  return %y : !t
}"""


def assert_warm_runs_are_free(model, x, **options):
    with capi.Program(model, **options) as program:
        arguments = [program.handle, ctypes.byref(tensor := capi.export(x))]
        for submits in (False, True):
            assert counter.countCalls(*arguments, 1, submits) > 0, "the first run is not seen"
            # How far one rank gets ahead of another varies, and so what is ever held at once.
            counter.countCalls(*arguments, 200, submits)
            calls = counter.countCalls(*arguments, 200, submits)
            assert calls == 0, f"{calls} calls, with {submits=} and {tensor.shape[0]} rows"


def test_one_rank():
    mlp = Mlp(64, 64)
    assert_warm_runs_are_free(Model(mlp.source, weights=mlp.weights), normal(64, 64), threads=2)


def test_a_pipeline():
    mlp = Mlp("?")
    assert_warm_runs_are_free(Model(mlp.source, 3, 4, weights=mlp.weights), normal(7, 8))


def test_a_chain_of_collectives():
    source = SHARDED.replace("%sum = ", "baton.yield()\n%sum = ")
    for chain in (2, 3):
        model = Model(source, 1, 4, flags=["--width=2", f"--chain={chain}"])
        assert_warm_runs_are_free(model, normal(4, 6))


def test_offloads():
    assert_warm_runs_are_free(Model(RELOADED, 1, 2), normal(4, 8))


harness.main()
