# RUN: %python %s
"""A run that fails or is cancelled leaves the state whole, or lost until a reset."""

import ctypes
import threading

import numpy as np

import harness
from capi import Program, call, refusal
from harness import Model, assert_close, assert_mentions

SOURCE = """!t = tensor<?x2xf32>
!s = tensor<2xf32>
ml_program.global private mutable @runs(dense<[1.0, 10.0]> : !s) : !s
func.func private @watch(!t) -> !t attributes {baton.rowwise}
func.func @main(%x: !t) -> (!t, !s) {
  %runs = ml_program.global_load @runs : !s
  %next = arith.addf %runs, %runs : !s
  ml_program.global_store @runs = %next : !s
  %a = arith.negf %x : !t
  %b = baton.cut %a : !t
  %y = call @watch(%b) : (!t) -> !t
  return %y, %runs : !t, !s
}"""
MODEL = Model(SOURCE, flags=["--specialize=1"])
COMPLAINT = ctypes.create_string_buffer(b"the kernel refuses")
GOOD, FAILS, WAITS = (np.full((2, 2), value, np.float32) for value in (1, 2, 3))
reached, released = threading.Event(), threading.Event()


def watch(call):
    kind = -call[0].inputs[0].view()[0, 0]
    if kind == WAITS[0, 0]:
        reached.set()
        released.wait(60)
    return ctypes.addressof(COMPLAINT) if kind == FAILS[0, 0] else None


def assert_runs_before(program, count, rows=GOOD):
    program.run(rows)
    assert_close([program.get(1).view()], [np.float32([1, 10]) * 2**count])


def test_it_lasts_until_a_reset():
    with Program(MODEL, {"watch": watch}) as program, Program(MODEL, {"watch": watch}) as other:
        for count in range(3):
            assert_runs_before(program, count)
        assert_runs_before(other, 0)
        call("Reset", program.handle)
        assert_runs_before(program, 0)


def test_variants_share_it():
    with Program(MODEL, {"watch": watch}) as program, program.load_entry(MODEL, batch=1) as variant:
        assert_runs_before(program, 0)
        assert_runs_before(variant, 1, GOOD[:1])
        assert_runs_before(program, 2)


def test_a_refusal_leaves_it_whole():
    with Program(MODEL, {"watch": watch}) as program:
        assert_runs_before(program, 0)
        assert_mentions(refusal(program.run, np.ones((2, 3), np.float32)), "input 0")
        assert_runs_before(program, 1)


def test_a_failure_loses_it_for_the_runs_behind():
    with Program(MODEL, {"watch": watch}) as program:
        reached.clear(), released.clear()
        with program.submit(WAITS) as first, program.submit(FAILS) as second:
            with program.submit(GOOD) as third:
                released.set()
                first.wait()
                assert_mentions(refusal(second.wait), "the kernel refuses")
                assert_mentions(refusal(third.wait), "the state was lost", "reset")
            assert_mentions(refusal(program.run, GOOD), "the state was lost")
        call("Reset", program.handle)
        assert_runs_before(program, 0)


def test_a_cancelled_run_loses_it():
    with Program(MODEL, {"watch": watch}) as program:
        reached.clear(), released.clear()
        with program.submit(WAITS) as ticket:
            assert reached.wait(60)
            ticket.cancel()
            released.set()
            assert_mentions(refusal(ticket.wait), "cancelled")
        assert_mentions(refusal(program.run, GOOD), "the state was lost")
        call("Reset", program.handle)
        assert_runs_before(program, 0)


harness.main()
