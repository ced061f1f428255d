# RUN: %torch %s
"""JAX's ops agree with JAX, with fixed sizes and with a symbolic batch."""

import jax
from jax_cases import INDEXING, MIXING, ROWWISE, make_inputs
from jax_checks import assert_agrees, export

import baton
import harness


def check(cases, fixed, **options):
    """All are one program, since each compile takes a while. The `fixed` ones are a second."""

    def join(names):
        return lambda inputs: {name: cases[name](inputs) for name in names}

    reference, batches = jax.jit(join(cases)), [make_inputs(7, seed) for seed in (0, 3, 4)]
    for names, is_symbolic in ((cases, True), (fixed, False)):
        program = baton.load(export(join(names), batches[0], is_symbolic=is_symbolic), **options)
        for inputs in batches:
            expected = reference(inputs)
            assert_agrees(program(inputs), {name: expected[name] for name in names})


def test_ops_that_keep_rows_apart():
    check(ROWWISE, [*INDEXING, "scan", "cumsum", "top k", "grouped"], stages=2, microbatches=4)


def test_ops_that_mix_rows():
    check(MIXING, ["along the batch", "picked rows", "segments of rows"], stages=2)


harness.main()
