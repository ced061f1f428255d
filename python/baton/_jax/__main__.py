"""Lowers the StableHLO on its input. It is a process of its own, which may crash or be ended."""

import sys

from jax.extend.mlir import ir
from jax.interpreters.mlir import make_ir_context

from .._errors import Error
from .converter import REFUSED
from .lowering import lower


def main() -> None:
    # An index may come from a long chain of ops.
    sys.setrecursionlimit(100_000)
    with make_ir_context(), ir.Location.unknown():
        try:
            sys.stdout.buffer.write(lower(ir.Module.parse(sys.stdin.buffer.read())).encode())
        except (Error, ir.MLIRError) as error:
            sys.stdout.buffer.write(str(error).encode())
            sys.exit(REFUSED)


main()
