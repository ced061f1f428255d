# RUN: %python %s
"""A shared cache gives its results to anyone, and is never changed."""

import json
import shutil

import harness
from caching import ALWAYS, Cache, functions
from harness import assert_mentions, invoke, new_directory

FLAGS = ["--pass-pipeline=builtin.module(func.func(canonicalize,cse),sccp)", ALWAYS]


def describe(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def compile_in_a_new_place(*flags, status=0):
    place = new_directory()
    shutil.copy(harness.TINY_TRANSFORMER / "model.mlir", place)
    command = ["baton-compile", place / "model.mlir", "-o", "m.baton", "--stages=2", *flags]
    done = invoke(*command, "--report=report.json", cwd=place, status=status)
    if status != 0:
        return done.stderr
    counts = json.loads((place / "report.json").read_text())["cache"]
    return counts["misses"], (place / "m.baton/code.so").read_bytes()


def test_a_compile_elsewhere_has_no_miss():
    shared, own = new_directory(), new_directory()
    misses, code = compile_in_a_new_place(f"--cache-dir={shared}")
    before = describe(shared)
    both = [f"--cache-dir={own}", f"--shared-cache-dir={shared}"]
    assert misses > 0 and compile_in_a_new_place(*both) == (0, code)
    assert compile_in_a_new_place(*both, "--no-cache")[0] > 0
    # What it lacks is kept in the other.
    for missed in (True, False):
        assert (compile_in_a_new_place(*both, "--target-cpu=x86-64-v2")[0] > 0) == missed
    assert describe(shared) == before


def test_a_damaged_entry_is_ignored_and_stays():
    filled, own = Cache(), Cache()
    filled.opt(functions(4), *FLAGS)
    flags = [*FLAGS, f"--baton-shared-cache-dir={filled.path}"]
    assert Cache().count(functions(4), *flags) == (9, 0)
    for path in filled.files():
        path.write_bytes(path.read_bytes()[:-1] + b"?!")
    before = describe(filled.path)
    assert own.count(functions(4), *flags) == (0, 9)
    assert own.count(functions(4), *flags) == (9, 0)
    assert describe(filled.path) == before


def test_a_wrong_directory_is_refused():
    own = new_directory()
    for shared, cause in [(own / "absent", "is not a directory"), (own, "is also the one")]:
        flags = [f"--cache-dir={own}", f"--shared-cache-dir={shared}"]
        assert_mentions(compile_in_a_new_place(*flags, status=2), str(shared), cause)


harness.main()
