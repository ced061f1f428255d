# RUN: %python %s
"""Mutable globals last from run to run, however the program is cut and split."""

import numpy as np

import harness
from harness import Model, assert_close, assert_mentions, normal
from programs import dense

LAYOUTS = ((1, 1), (2, 1), (2, 2), (3, 3), (1, 4))
T = "tensor<4x8xf32>"


def check(source, batches, step, state, layouts=LAYOUTS, flags=(), mpi=False, **options):
    """`step` takes the state and a batch's inputs, and gives the new state and the outputs."""
    expected = []
    for inputs in batches:
        state, outputs = step(state, *inputs)
        expected.append(outputs)
    for layout in layouts:
        model = Model(source, *layout, flags=flags, **options)
        for launched in {False, mpi and layout == layouts[-1]}:
            for got, wanted in zip(model.stream(batches, mpi=launched), expected, strict=True):
                assert_close(got, wanted)
    return model


def recurrence(start, between=""):
    return f"""ml_program.global private mutable @h({start} : {T}) : {T}
    func.func @main(%x: {T}, %w: tensor<8x8xf32> {{baton.param = "w"}}) -> {T} {{
      %h = ml_program.global_load @h : {T}
      %sum = arith.addf %h, %x : {T}
      {between or f"%a = arith.negf %sum : {T}"}
      {dense("b", "%a", "%w", 4, 8, 8)}
      {dense("next", "%b", "%w", 4, 8, 8)}
      ml_program.global_store @h = %next : {T}
      %y = arith.subf %next, %h : {T}
      return %y : {T}
    }}"""


def check_recurrence(between, sign, **options):
    w, start = normal(8, 8), normal(4, 8).round(2)

    def step(h, x):
        new = np.tanh(np.tanh(sign * (h + x) @ w) @ w)
        return new, [new - h]

    source = recurrence(f"dense<{start.tolist()}>", between)
    check(source, [[normal(4, 8)] for _ in range(3)], step, start, weights={"w": w}, **options)


def test_each_row_has_its_own():
    check_recurrence("", -1, mpi=True)


def test_a_value_that_comes_back_from_a_later_stage():
    check_recurrence(f"%a = baton.cut %sum : {T}", 1, layouts=((2, 1), (2, 2), (3, 4)), mpi=True)


def test_rows_in_a_chain_and_under_a_budget():
    between = f"%a = baton.yield(%sum) : {T}"
    check_recurrence(between, 1, layouts=((1, 4), (2, 2)))
    check_recurrence(between, 1, layouts=((1, 2),), flags=["--memory-budget=64K"])


COUNTER = f"""ml_program.global private mutable @count(3 : i32) : i32
func.func @main(%x: {T}, %turns: tensor<4xindex>) -> {T} {{
  %count = ml_program.global_load @count : i32
  %one = arith.constant 1 : i32
  %next = arith.addi %count, %one : i32
  ml_program.global_store @count = %next : i32
  YIELDS
  %real = arith.sitofp %count : i32 to f32
  %all = tensor.splat %real : {T}
  %y = arith.mulf %a, %all : {T}
  return %y : {T}
}}"""


def test_a_counter_counts_runs_and_not_microbatches():
    batches = [[normal(4, 8), np.int64([3, 2, 1, 0])] for _ in range(3)]
    for yields in (f"%a = baton.yield(%x) : {T}", f"%a = baton.cut %x : {T}"):
        check(COUNTER.replace("YIELDS", yields), batches, lambda n, x, _: (n + 1, [x * n]), 3)


def test_a_counter_that_chooses_between_rows():
    choice = f"""%odd = arith.trunci %count : i32 to i1
      %minus = arith.negf %x : {T}
      %a = scf.if %odd -> {T} {{ scf.yield %minus : {T} }} else {{ scf.yield %x : {T} }}"""
    batches = [[normal(4, 8), np.int64([0] * 4)] for _ in range(2)]
    source = COUNTER.replace("YIELDS", choice)
    check(source, batches, lambda n, x, _: (n + 1, [x * n * (-1) ** n]), 3, [(1, 2)])


def test_members_with_streams_of_their_own_cannot_share_it():
    source = COUNTER.replace("YIELDS", f"%a = baton.yield(%x) : {T}")
    message = harness.refuse(source, 1, 2, flags=["--chain-streams=member"])
    assert_mentions(message, "model.mlir:6:", "share state here", "--chain-streams shared")


def test_two_that_swap():
    source = f"""ml_program.global private mutable @a(dense<1.0> : {T}) : {T}
    ml_program.global private mutable @b : {T}
    func.func @main(%x: {T}) -> ({T}, {T}) {{
      %a = ml_program.global_load @a : {T}
      %b = ml_program.global_load @b : {T}
      ml_program.global_store @a = %b : {T}
      ml_program.global_store @b = %a : {T}
      %y = arith.mulf %a, %x : {T}
      return %y, %b : {T}, {T}
    }}"""
    start = np.ones((4, 8), np.float32), np.zeros((4, 8), np.float32)
    check(
        source, [[normal(4, 8)] for _ in range(3)], lambda s, x: (s[::-1], [s[0] * x, s[1]]), start
    )


def log(rows, returned="%last"):
    """Each run writes one place of every row, and gives what the run before it wrote."""
    kind = f"tensor<{rows}x4x8xf32>"
    return f"""ml_program.global private mutable @log(dense<0.5> : {kind}) : {kind}
    ml_program.global private mutable @at(0 : index) : index
    func.func @main(%x: {T}) -> {T} {{
      %log = ml_program.global_load @log : {kind}
      %at = ml_program.global_load @at : index
      %one = arith.constant 1 : index
      %next = arith.addi %at, %one : index
      %new = tensor.insert_slice %x into %log[%next, 0, 0] [1, 4, 8] [1, 1, 1] : {T} into {kind}
      %last = tensor.extract_slice %new[%at, 0, 0] [1, 4, 8] [1, 1, 1] : {kind} to {T}
      %old = tensor.extract_slice %log[%next, 0, 0] [1, 4, 8] [1, 1, 1] : {kind} to {T}
      ml_program.global_store @log = %new : {kind}
      ml_program.global_store @at = %next : index
      return {returned} : {T}
    }}"""


def test_a_slice_is_updated_in_place():
    half, batches = np.full((4, 8), 0.5, np.float32), [[normal(4, 8)] for _ in range(3)]
    rows = 20_000
    for layout in ((1, 1), (1, 2)):
        model = check(log(rows), batches, lambda last, x: (x, [last]), half, [layout])
        assert 1 <= model.report(batches[0])[1]["peak_device_bytes"][0] / (rows * 128) < 1.05


def test_the_old_value_is_read_after_the_update():
    half = np.full((4, 8), 0.5, np.float32)
    check(log(9, "%old"), [[normal(4, 8)] for _ in range(3)], lambda s, x: (s, [half]), None)


def test_each_rank_of_a_wide_stage_has_its_own():
    source = f"""ml_program.global private mutable @sum : {T}
    func.func @main(%x: {T} {{baton.shard = 0}}) -> ({T} {{baton.shard = 0}}) {{
      %sum = ml_program.global_load @sum : {T}
      %new = arith.addf %sum, %x : {T}
      ml_program.global_store @sum = %new : {T}
      return %new : {T}
    }}"""
    batches = [[normal(8, 8)] for _ in range(3)]
    check(source, batches, lambda s, x: (s + x, [s + x]), 0, [(1, 1)], ["--width=2"], mpi=True)


def test_an_old_value_that_only_dead_code_reads():
    source = f"""ml_program.global private mutable @s : {T}
    func.func @main(%x: {T}) -> {T} {{
      %old = ml_program.global_load @s : {T}
      %dead = arith.addf %old, %old : {T}
      ml_program.global_store @s = %x : {T}
      return %x : {T}
    }}"""
    check(source, [[normal(4, 8)]], lambda s, x: (s, [x]), None, [(1, 2)])


def test_a_repeat_starts_again():
    source = COUNTER.replace("YIELDS", f"%a = baton.cut %x : {T}")
    batches = [[normal(4, 8), np.int64([0] * 4)] for _ in range(2)]
    got = Model(source).stream(batches, "--repeat=3")
    assert_close([outputs[0] for outputs in got], [3 * batches[0][0], 4 * batches[1][0]])


harness.main()
