# RUN: %python %s
"""With baton-cached, the stock mlir-opt says what it says without."""

import json
import os
import subprocess

import harness
from caching import function, functions
from harness import assert_mentions, new_directory

PLUGIN = f"--load-pass-plugin={os.environ['BATON_TEST_BUILD']}/lib/libbaton-plugin.so"
LOWERING = "func.func(canonicalize{top-down=false},cse),convert-scf-to-cf,convert-to-llvm"


def opt(source, pipeline, *flags):
    command = ["mlir-opt", "--mlir-print-debuginfo", f"--pass-pipeline=builtin.module({pipeline})"]
    done = subprocess.run([*command, PLUGIN, *flags], input=source, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


def count_misses(place, source, pipeline, *flags, written=None, options=""):
    report = place / "report.json"
    given = f"dir={place}/cache report={report} {options} pipeline={{{written or pipeline}}}"
    ours, theirs = opt(source, f"baton-cached{{{given}}}", *flags), opt(source, pipeline, *flags)
    assert ours == theirs, (ours, theirs)
    return json.loads(report.read_text())["misses"]


def test_cold_and_warm():
    place = new_directory()
    assert count_misses(place, functions(3), LOWERING) == 8
    for written in (LOWERING, f"builtin.module({LOWERING})"):
        assert count_misses(place, functions(3), LOWERING, written=written) == 0
    assert count_misses(place, function("f0", 7), LOWERING) > 0
    assert count_misses(place, functions(3), LOWERING, "--allow-unregistered-dialect") > 0
    shared = f"shared-dir={place}/cache"
    assert count_misses(new_directory(), functions(3), LOWERING, options=shared) == 0


def test_a_failure_and_its_message_come_every_time():
    place, source = new_directory(), functions(1)
    assert opt(source, "transform-interpreter")[0] == 1
    for _ in range(2):
        assert count_misses(place, source, "transform-interpreter") == 1


def test_wrong_uses_are_refused():
    for pipeline, cause in [
        ("baton-cached{pipeline=no-such-pass}", "'no-such-pass' does not refer to a registered"),
        ("func.func(baton-cached{pipeline=cse})", "move the nesting into its pipeline"),
    ]:
        status, _, errors = opt(functions(1), pipeline)
        assert status == 1
        assert_mentions(errors, cause)


harness.main()
