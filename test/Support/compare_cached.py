"""Stands in for a tool: runs it with the cache off, cold and warm, and fails if they differ.

Usage: compare_cached.py TOOL ARGUMENTS...
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def read_tree(path):
    files = [path] if path.is_file() else [p for p in path.rglob("*") if p.is_file()]
    return {file: file.read_bytes() for file in files}


def main(tool, *arguments):
    is_opt = tool.endswith("baton-opt")
    has_file = any(Path(word).is_file() for word in arguments if len(word) < 255)
    given = b"" if has_file else sys.stdin.buffer.read()
    output = Path(arguments[arguments.index("-o") + 1]) if "-o" in arguments else None

    def run(*flags):
        done = subprocess.run([tool, *arguments, *flags], input=given, capture_output=True)
        return done.returncode, done.stdout, done.stderr, output and read_tree(output)

    def compare(off, *flags):
        with tempfile.TemporaryDirectory() as cache:
            for state in ("cold", "warm"):
                if run(*flags, f"--{'baton-' if is_opt else ''}cache-dir={cache}") != off:
                    print(f"error: a {state} cache changes the result {flags}", file=sys.stderr)
                    # Neither status 0 nor 1, so that `not` does not hide it either.
                    os.abort()

    if is_opt:
        compare(
            run("--mlir-print-debuginfo"), "--mlir-print-debuginfo", "--baton-cache-store=always"
        )
    off = run() if is_opt else run("--no-cache")
    compare(off)
    sys.stdout.buffer.write(off[1])
    sys.stderr.buffer.write(off[2])
    sys.exit(off[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
