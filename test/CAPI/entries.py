# RUN: %python %s
"""Several artefacts run on one set of ranks, over one copy of their weights."""

import ctypes
import os
from contextlib import ExitStack

import numpy as np

import capi
import harness
from capi import Program, refusal
from harness import Model, assert_close, assert_mentions, normal
from programs import Mlp

WIDTH = 256
MLP = Mlp("?", WIDTH, 4, cuts=[1])
WEIGHT_BYTES = 4 * WIDTH * WIDTH * 4
MODEL = Model(MLP.source, 2, 3, weights=MLP.weights)
ONE_ROW = Model(Mlp(1, WIDTH, 4, cuts=[1]).source)


class Allocator:
    def __init__(self):
        self.blocks = {}
        self.options = {
            "allocate": capi.Allocate(self.allocate),
            "deallocate": capi.Deallocate(lambda _, device, data: self.blocks.pop(data)),
        }

    def allocate(self, _, device, size):
        block = ctypes.create_string_buffer(size + 64)
        self.blocks[address := ctypes.addressof(block) // 64 * 64 + 64] = block
        return address

    def count_bytes(self):
        return sum(map(len, self.blocks.values()))


def count_threads():
    return len(os.listdir("/proc/self/task"))


def test_weights_and_threads_are_shared():
    allocator = Allocator()
    with ExitStack() as stack:
        with Program(MODEL, **allocator.options) as program:
            held, threads = allocator.count_bytes(), count_threads()
            entry = stack.enter_context(program.load_entry(ONE_ROW))
            assert held >= WEIGHT_BYTES and allocator.count_bytes() - held < WEIGHT_BYTES / 100
            assert count_threads() == threads
            batches = [(program, normal(7, WIDTH)), (entry, normal(1, WIDTH))] * 3
            for x, ticket in [(x, stack.enter_context(p.submit(x))) for p, x in batches]:
                assert_close([ticket.get().view()], MLP(x))
        entry.run(x := normal(1, WIDTH))
        assert_close([entry.get().view()], MLP(x))
    assert not allocator.blocks


def test_a_destroyed_entry_is_freed_by_the_next_load():
    allocator, held = Allocator(), []
    other = Model(
        Mlp(1, WIDTH, 4, cuts=[1]).source.replace('"w3"', '"w0"'), flags=["--target-cpu=x86-64"]
    )
    with Program(MODEL, **allocator.options) as program:
        older = program.load_entry(other)
        for _ in range(6):
            newer = program.load_entry(other)
            older.__exit__()
            newer.run(normal(1, WIDTH))
            held.append(allocator.count_bytes())
            older = newer
        older.__exit__()
        program.run(x := normal(4, WIDTH))
        assert_close([program.get().view()], MLP(x))
    assert len(set(held[1:])) == 1 and not allocator.blocks, held


def test_a_weight_in_another_form_is_not_shared():
    text = """!t = tensor<8x8xf32>
    func.func @main(%x: !t, %w: !t {{baton.param = "w"}}) -> !t {{
      %c = arith.constant dense<{}> : !t
      %scaled = arith.mulf %w, %c : !t
      %y = arith.addf %x, %scaled : !t
      return %y : !t
    }}"""
    x, w = normal(2, 8, 8)
    with (
        Program(Model(text.format(2.0), weights={"w": w})) as twice,
        twice.load_entry(Model(text.format(3.0))) as thrice,
    ):
        for program, factor in [(thrice, 3), (twice, 2)]:
            program.run(x)
            assert_close([program.get().view()], [x + np.float32(factor) * w])


def test_an_entry_that_is_refused_leaves_the_others_as_they_were():
    with Program(MODEL) as program:
        for model, cause in [
            (Model(MLP.source, 3), "compile it with --stages 2"),
            (Model(MLP.source, flags=["--memory-budget=1G"]), "has a memory budget"),
            (Model(MLP.source.replace('"w3"', '"absent"')), "'absent'"),
            (Model.at("nowhere"), "nowhere/manifest.json"),
        ]:
            assert_mentions(refusal(program.load_entry, model), cause)
            program.run(x := normal(4, WIDTH))
            assert_close([program.get().view()], MLP(x))
        with program.load_entry(ONE_ROW) as entry:
            entry.run(x := normal(1, WIDTH))
            assert_close([entry.get().view()], MLP(x))


harness.main()
