"""Runs baton-opt on a cache, and checks each run against one without it."""

import json
import subprocess

import harness

ALWAYS = "--baton-cache-store=always"


def function(name, constant=1, calls=None):
    """Has work for canonicalize, cse and loop-invariant code motion."""
    result = f"call @{calls}(%s) : (i32) -> i32" if calls else "arith.muli %s, %s : i32"
    return f"""func.func @{name}(%x: i32) -> i32 {{
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %k = arith.constant {constant} : i32
  %s = scf.for %i = %c0 to %x step %c1 iter_args(%sum = %c0) -> i32 : i32 {{
    %a = arith.addi %x, %k : i32
    %b = arith.addi %x, %k : i32
    %p = arith.muli %a, %b : i32
    %q = arith.addi %p, %c0 : i32
    %next = arith.addi %sum, %q : i32
    scf.yield %next : i32
  }}
  %y = {result}
  return %y : i32
}}
"""


def functions(count):
    return "".join(function(f"f{i}", i + 1) for i in range(count))


class Cache:
    def __init__(self):
        self.folder = harness.new_directory()
        self.path = self.folder / "cache"
        self.source = self.folder / "input.mlir"

    def command(self, *flags, cached=True):
        words = ["baton-opt", self.source, "--mlir-print-debuginfo", *flags]
        return list(map(str, words + [f"--baton-cache-dir={self.path}"] * cached))

    def opt(self, source, *flags, status=0, **options):
        """Returns the report. The output and the diagnostics are left in `output` and `errors`."""
        self.source.write_text(source)
        report = self.folder / "report.json"
        command = self.command(*flags, f"--baton-cache-report={report}")
        done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
        plain = subprocess.run(self.command(*flags, cached=False), capture_output=True, text=True)
        assert status is None or done.returncode == status, done.stderr
        for part in ("returncode", "stderr", "stdout"):
            ours, theirs = getattr(done, part), getattr(plain, part)
            assert ours == theirs, f"{command} gives the {part}\n{ours}\nand not\n{theirs}"
        self.output, self.errors = done.stdout, done.stderr
        return json.loads(report.read_text()) if done.returncode >= 0 else None

    def count(self, *arguments, **options):
        report = self.opt(*arguments, **options)
        return report["hits"], report["misses"]

    def files(self):
        return sorted(p for p in self.path.glob("*/*"))


def reasons(report):
    return {p["name"]: p["reason"] for p in report["passes"] if p["misses"]}
