# RUN: %python %s
"""Runs are submitted, overlap in the pipeline, and end one by one."""

import ctypes
import threading
from contextlib import ExitStack

import numpy as np

import harness
from capi import Program, refusal
from harness import Model, assert_close, assert_mentions, normal
from programs import SHARDED, Mlp

PATIENCE = 60
# Each stage calls a function of the test's, which so sees where every run is.
WATCHED = Model("""!t = tensor<?x8xf32>
func.func private @first(!t) -> !t attributes {baton.rowwise}
func.func private @second(!t) -> !t attributes {baton.rowwise}
func.func @main(%x: !t) -> !t {
  %a = call @first(%x) : (!t) -> !t
  %b = baton.cut %a : !t
  %y = call @second(%b) : (!t) -> !t
  return %y : !t
}""")
COMPLAINT = ctypes.create_string_buffer(b"the kernel refuses")


class Stage:
    """Adds 1. A run is known by the value that its input is filled with."""

    def __init__(self, offset, holds=None, fails=None):
        self.offset, self.holds, self.fails = offset, holds, fails
        self.reached = {run: threading.Event() for run in range(8)}
        self.released = threading.Event()

    def __call__(self, call):
        rows = call[0].inputs[0].view()
        run = int(rows[0, 0]) - self.offset
        self.reached[run].set()
        if run == self.holds:
            self.released.wait(PATIENCE)
        call[0].outputs[0].view()[:] = rows + 1
        return ctypes.addressof(COMPLAINT) if run == self.fails else None


def filled(value):
    return np.full((2, 8), value, np.float32)


def submit_all(stack, first, second, count):
    program = stack.enter_context(Program(WATCHED, {"first": first, "second": second}))
    return program, [stack.enter_context(program.submit(filled(run))) for run in range(count)]


def assert_succeeds(ticket, run):
    ticket.wait()
    assert ticket.poll()
    assert_close([ticket.get().view()], [filled(run + 2)])


def test_the_next_run_enters_before_the_last_has_left():
    first, second = Stage(0), Stage(1, holds=0)
    with ExitStack() as stack:
        _, tickets = submit_all(stack, first, second, 3)
        assert first.reached[1].wait(PATIENCE) and second.reached[0].wait(PATIENCE)
        assert not any(ticket.poll() for ticket in tickets)
        second.released.set()
        for run in (2, 0, 1):
            assert_succeeds(tickets[run], run)


def test_a_failure_spares_the_runs_around_it():
    for first, second in [
        (Stage(0, fails=1), Stage(1, holds=0)),
        (Stage(0), Stage(1, holds=0, fails=1)),
    ]:
        with ExitStack() as stack:
            program, tickets = submit_all(stack, first, second, 4)
            assert first.reached[1].wait(PATIENCE)
            second.released.set()
            for ask in (tickets[1].wait, tickets[1].wait, tickets[1].poll, tickets[1].get):
                assert_mentions(refusal(ask), "the kernel refuses", "model.mlir")
            for run in (0, 2, 3):
                assert_succeeds(tickets[run], run)
            program.run(filled(5))
            assert_close([program.get().view()], [filled(7)])


def test_cancelling_a_run_wherever_it_is():
    for cancelled in range(4):
        first, second = Stage(0), Stage(1, holds=0)
        with ExitStack() as stack:
            _, tickets = submit_all(stack, first, second, 4)
            assert first.reached[1].wait(PATIENCE) and second.reached[0].wait(PATIENCE)
            tickets[cancelled].cancel()
            second.released.set()
            assert_mentions(refusal(tickets[cancelled].wait), "cancelled")
            for run in set(range(4)) - {cancelled}:
                assert_succeeds(tickets[run], run)
                tickets[run].cancel()
                assert_succeeds(tickets[run], run)
            assert cancelled < 2 or not first.reached[cancelled].is_set()


def test_runs_of_different_shapes_keep_their_outputs():
    mlp = Mlp("?")
    batches = [normal(rows, 8) for rows in (7, 1, 12, 7, 0, 3)]
    with ExitStack() as stack:
        with Program(Model(mlp.source, 3, 4, weights=mlp.weights)) as program:
            tickets = [stack.enter_context(program.submit(x)) for x in batches]
            program.run(x := normal(5, 8))
            assert_close([program.get().view()], mlp(x))
        # The tickets outlive their program.
        for ticket, x in zip(tickets, batches, strict=True):
            assert ticket.get().shape[0] == len(x)
            if len(x):
                assert_close([ticket.get().view()], mlp(x))


def test_shards():
    batches = normal(3, 4, 6)
    with ExitStack() as stack:
        program = stack.enter_context(Program(Model(SHARDED, 1, 2, flags=["--width=2"])))
        for x, ticket in [(x, stack.enter_context(program.submit(x))) for x in batches]:
            assert_close([ticket.get().view()], [x + np.tile(x[:, :3] + x[:, 3:], 2)])


def test_runs_in_flight_may_not_write_each_others_tensors():
    y, z = filled(0), filled(0)
    with Program(WATCHED, {"first": Stage(0), "second": Stage(1)}) as program:
        program.bind("Output", 0, y)
        with program.submit(filled(1)) as ticket:
            assert_mentions(refusal(program.submit, filled(1)), "wait for that run first")
            program.bind("Output", 0, z)
            assert_mentions(refusal(program.submit, y), "wait for that run first")
            ticket.wait()
            program.run(y)
    assert_close([y, z], [filled(3), filled(5)])


harness.main()
