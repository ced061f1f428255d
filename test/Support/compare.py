"""Compares Baton with upstream's naive lowering, on each program in a file.

Usage: compare.py FILE [CASE...]. A program starts at a line `// CASE name`, after what all of
them share, and its entry is @main. Each `?` of an input is 5 and its integers are from 0 to 3.
It runs whole, and in stages and micro-batches. If an op's line ends in `// mixes rows`,
micro-batches must instead be refused there.
"""

import re
import sys
from functools import partial
from pathlib import Path

import numpy as np

import harness
from upstream import Reference


def make_array(port, size):
    shape = [size if s is None else s for s in port.shape]
    if port.dtype.kind == "f":
        return harness.normal(*shape, dtype=port.dtype)
    return harness.integers(0, 2 if port.dtype == np.bool_ else 4, *shape).astype(port.dtype)


def compare(source, layouts=((1, 1), (2, 3)), size=5, **options):
    reference = Reference(source)
    arrays = [make_array(port, size) for port in reference.arguments]
    named = list(zip([port.param for port in reference.arguments], arrays, strict=True))
    inputs = [array for name, array in named if not name]
    weights = {name: array for name, array in named if name}
    for number, line in enumerate(source.splitlines(), 1):
        if line.endswith("// mixes rows"):
            message = harness.refuse(source, 1, 2).splitlines()[0]
            harness.assert_mentions(message, f"model.mlir:{number}:", "mixes rows")
            layouts = [(stages, 1) for stages, _ in layouts]
    harness.check(source, inputs, reference.run(arrays), layouts, weights=weights, **options)


def read_cases(path):
    """Blank lines stand in for the other cases, so that messages give the file's line numbers."""
    shared, *parts = re.split(r"^(?=// CASE )", path.read_text(), flags=re.M)
    cases = {}
    for part in parts:
        cases[part.split()[2]] = shared + part
        shared += "\n" * part.count("\n")
    return cases


if __name__ == "__main__":
    cases = read_cases(Path(sys.argv[1]))
    harness.run_cases({name: partial(compare, text) for name, text in cases.items()}, sys.argv[2:])
