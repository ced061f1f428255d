# RUN: %torch %s
"""JAX's ops agree with JAX, with fixed sizes and with a symbolic batch."""

import jax
from jax_cases import MIXING, ROWWISE, make_inputs
from jax_checks import assert_agrees, export

import baton
import harness


def check(cases, **options):
    """All are one program, since each compile takes a while."""

    def function(inputs):
        return {name: case(inputs) for name, case in cases.items()}

    reference, batches = jax.jit(function), [make_inputs(7, seed) for seed in range(5)]
    for is_symbolic in (False, True):
        program = baton.load(export(function, batches[0], is_symbolic=is_symbolic), **options)
        for inputs in batches:
            assert_agrees(program(inputs), reference(inputs))


def test_ops_that_keep_rows_apart():
    check(ROWWISE, stages=2, microbatches=4)


def test_ops_that_mix_rows():
    check(MIXING, stages=2)


harness.main()
