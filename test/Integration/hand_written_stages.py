# RUN: %python %s
"""Stages that a user wrote with send, recv and wait."""

import numpy as np

import harness
from harness import check, normal

LAYOUTS = ((None, 1), (None, 4))


def check_static_and_dynamic(body, inputs, expected, **options):
    for rows in (6, "?"):
        aliases = f"!t = tensor<{rows}x4xf32>\n!ticket = !baton.ticket<!t>\n"
        check(aliases + body, inputs, expected, LAYOUTS, mpi=rows == "?", **options)


def test_messages_match_in_order():
    source = """
    func.func @first(%x: !t) attributes {baton.stage = 0} {
      %a = math.tanh %x : !t
      %sent_a = baton.send %a to next : !t
      // This may not overwrite the message in flight.
      %b = linalg.exp ins(%a : !t) outs(%a : !t) -> !t
      %sent_b = baton.send %b to next : !t
      baton.wait %sent_a : !baton.ticket<>
      return
    }
    func.func @second() -> !t attributes {baton.stage = 1} {
      %ticket_a = baton.recv from prev : !t
      %ticket_b = baton.recv from prev : !t
      %b = baton.wait %ticket_b : !ticket
      %a = baton.wait %ticket_a : !ticket
      %again = baton.wait %ticket_a : !ticket
      %q = arith.divf %a, %b : !t
      %y = arith.addf %q, %again : !t
      return %y : !t
    }"""
    x = normal(6, 4)
    a = np.tanh(x)
    check_static_and_dynamic(source, [x], [a / np.exp(a) + a])


def test_ring_with_inputs_weights_and_results_in_every_stage():
    source = """
    func.func @last(%z: !t) -> !t attributes {baton.stage = 2} {
      %direct = baton.recv from stage 0 : !t
      %passed = baton.recv from prev : !t
      %a = baton.wait %direct : !ticket
      %b = baton.wait %passed : !ticket
      %sum = arith.addf %a, %b : !t
      %c = arith.mulf %sum, %z : !t
      %sent = baton.send %c to next : !t
      return %sum : !t
    }
    func.func @first(%x: !t) -> !t attributes {baton.stage = 0} {
      %to_next = baton.send %x to next : !t
      %to_last = baton.send %x to stage 2 : !t
      %back = baton.recv from prev : !t
      %c = baton.wait %back : !ticket
      return %c : !t
    }
    func.func @middle(%w: tensor<4xf32> {baton.param = "w"}) attributes {baton.stage = 1} {
      %ticket = baton.recv from prev : !t
      %a = baton.wait %ticket : !ticket
      %wide = linalg.broadcast ins(%w : tensor<4xf32>) outs(%a : !t) dimensions = [0]
      %b = arith.mulf %a, %wide : !t
      %sent = baton.send %b to next : !t
      return
    }"""
    x, z, w = normal(6, 4), normal(6, 4), normal(4)
    check_static_and_dynamic(source, [x, z], [(x + x * w) * z, x + x * w], weights={"w": w})


def test_loops_and_calls():
    source = """
    func.func private @ask(%x: !t) -> !ticket {
      %sent = baton.send %x to next : !t
      %answer = baton.recv from next : !t
      return %answer : !ticket
    }
    func.func @client(%x: !t) -> !t attributes {baton.stage = 0} {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x) -> !t {
        %ticket = func.call @ask(%h) : (!t) -> !ticket
        %answer = baton.wait %ticket : !ticket
        %next = arith.addf %h, %answer : !t
        scf.yield %next : !t
      }
      return %y : !t
    }
    func.func @server() attributes {baton.stage = 1} {
      affine.for %i = 0 to 3 {
        %ticket = baton.recv from prev : !t
        %h = baton.wait %ticket : !ticket
        %answer = math.tanh %h : !t
        %sent = baton.send %answer to prev : !t
      }
      return
    }"""
    y = x = normal(6, 4)
    for _ in range(3):
        y = y + np.tanh(y)
    check_static_and_dynamic(source, [x], [y])


def test_ticket_carried_by_a_loop():
    source = """
    func.func @source(%x: !t) attributes {baton.stage = 0} {
      %last = affine.for %i = 0 to 3 iter_args(%h = %x) -> !t {
        %sent = baton.send %h to next : !t
        %next = math.sin %h : !t
        affine.yield %next : !t
      }
      return
    }
    func.func @sink(%z: !t) -> !t attributes {baton.stage = 1} {
      %first = baton.recv from prev : !t
      %end:2 = affine.for %i = 0 to 2 iter_args(%ticket = %first, %sum = %z) -> (!ticket, !t) {
        %ahead = baton.recv from prev : !t
        %h = baton.wait %ticket : !ticket
        %more = arith.addf %sum, %h : !t
        affine.yield %ahead, %more : !ticket, !t
      }
      %h = baton.wait %end#0 : !ticket
      %y = arith.mulf %end#1, %h : !t
      return %y : !t
    }"""
    x, z = normal(6, 4), normal(6, 4)
    check_static_and_dynamic(source, [x, z], [(z + x + np.sin(x)) * np.sin(np.sin(x))])


def test_deadlock_that_depends_on_data_times_out():
    source = """
    !t = tensor<4xf32>
    func.func @first(%x: !t, %sends: i1) attributes {baton.stage = 0} {
      scf.if %sends {
        %sent = baton.send %x to next : !t
      }
      return
    }
    func.func @second() -> !t attributes {baton.stage = 1} {
      %ticket = baton.recv from prev : !t
      %y = baton.wait %ticket : !baton.ticket<!t>
      return %y : !t
    }"""
    model, x = harness.Model(source), normal(4)
    harness.assert_close(model.run([x, np.True_]), [x])
    for mpi in (False, True):
        message = model.fail([x, np.False_], "--timeout=0.5", status=3, mpi=mpi)
        harness.assert_mentions(message, "--timeout")


harness.main()
