"""The `baton` command, which runs the tool that its first word names."""

import os
import signal
import sys

from . import __version__, _generate_command
from ._compiler import TOOLS

_USAGE = """Usage: baton COMMAND [flags]

  generate  Generate text from a language model
  compile   Compile an MLIR program to an artefact
  run       Run an artefact or a program
  opt       Run passes, as mlir-opt does
  cache     Show, prune or clear the cache

Each command takes --help."""


def main() -> int:
    command, *flags = sys.argv[1:] or [""]
    if command == "generate":
        return _generate_command.main(flags)
    if command in ("cache", "compile", "opt", "run"):
        # Python ignores these, and the tool would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        tool = str(TOOLS / f"baton-{command}")
        os.execv(tool, [tool, *flags])
    if command in ("--help", "-h", "--version"):
        print(f"baton {__version__}" if command == "--version" else _USAGE)
        return 0
    print(f"baton: error: unknown command {command!r}\n" * bool(command) + _USAGE, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main())
