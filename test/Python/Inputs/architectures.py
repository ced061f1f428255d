"""Runs the share of the zoo that its two arguments name, such as the 0th of 2."""

import sys
from functools import partial

import zoo

import baton
from harness import run_cases
from torch_models import check

# PyTorch unrolls it over the length.
COMPILES_AGAIN = {"lstm"}


def run(name):
    model, args, kwargs = zoo.MODELS[name]()
    microbatches = 1 if name in zoo.ROWS_MIX else 2
    fast = baton.compile(model, stages=2, microbatches=microbatches)
    check(fast, model, *args, **kwargs)
    assert (fast.report["ranks"], fast.report["microbatches"]) == (2, microbatches)
    for batch, length in [(3, 9), (1, 20)][: 1 if name in COMPILES_AGAIN else 2]:
        _, args, kwargs = zoo.MODELS[name](batch, length)
        check(fast, model, *args, **kwargs)
        assert fast.report["compiles"] == 1 + (name in COMPILES_AGAIN)


share, shares = map(int, sys.argv[1:3])
run_cases({name: partial(run, name) for name in list(zoo.MODELS)[share::shares]}, sys.argv[3:])
