# RUN: %python %s
"""What is skipped, and what is not. Every run is compared with an uncached one."""

import re
import shutil

import harness
from caching import ALWAYS, Cache, function, functions, reasons
from harness import assert_mentions, invoke

PASSES = "canonicalize,cse,loop-invariant-code-motion"
NESTED = f"--pass-pipeline=builtin.module(func.func({PASSES}))"


def test_an_edit_to_one_function_of_a_hundred():
    cache = Cache()
    assert cache.count(functions(100), NESTED, ALWAYS) == (0, 300)
    assert cache.count(functions(100), NESTED, ALWAYS) == (300, 0)
    edited = functions(100).replace(function("f3", 4), "\n\n" + function("f3", 777))
    assert cache.count(edited, NESTED, ALWAYS) == (297, 3)
    assert cache.count("// moved\n" + edited, NESTED, ALWAYS) == (300, 0)


def test_an_edit_costs_nothing_after_its_effect_ends():
    cache = Cache()
    cache.opt(functions(3), NESTED, ALWAYS)
    dead = functions(3).replace("  return", "  %dead = arith.subi %x, %k : i32\n  return", 1)
    assert cache.count(dead, NESTED, ALWAYS) == (8, 1)


def test_the_longest_unchanged_prefix():
    cache = Cache()
    start = ["--canonicalize", "--cse", ALWAYS]
    cache.opt(functions(2), *start, "--sccp")
    assert cache.count(functions(2), *start, "--convert-scf-to-cf") == (2, 1)
    assert cache.count(functions(2), *start) == (2, 0)
    cache.opt(functions(2), NESTED, ALWAYS)
    assert cache.count(functions(2), NESTED.replace("motion", "motion,sccp"), ALWAYS) == (6, 2)


def test_referenced_symbols_and_module_attributes():
    def program(constant=1, value=1, attribute=1):
        return f"""module attributes {{test.a = {attribute}}} {{
        memref.global constant @g : memref<i32> = dense<{value}>
        func.func @reads() -> i32 {{
          %g = memref.get_global @g : memref<i32>
          %v = memref.load %g[] : memref<i32>
          return %v : i32
        }}
        {function("callee", constant)} {function("caller", calls="callee")} {function("other")}
        }}"""

    cache = Cache()
    assert cache.count(program(), NESTED, ALWAYS) == (0, 12)
    assert cache.count(program(constant=2), NESTED, ALWAYS) == (6, 6)
    assert cache.count(program(value=2), NESTED, ALWAYS) == (9, 3)
    assert cache.count(program(attribute=2), NESTED, ALWAYS) == (0, 12)


def test_nothing_of_the_run_is_in_a_key():
    cache = Cache()
    cache.opt(functions(5), NESTED)
    files = cache.files()
    cache.source = harness.new_directory() / "another name.mlir"
    options = {"cwd": cache.source.parent}
    assert cache.count(functions(5), NESTED, "--mlir-disable-threading", **options) == (15, 0)
    assert cache.files() == files


def test_every_option_in_the_registry_counts():
    listing = invoke("baton-opt", "--help").stdout
    cache = Cache()
    tried = 0
    for name in ("canonicalize", "inline", "affine-loop-unroll", "baton-partition"):
        section = re.search(rf"\n {{6}}--{name} .*\n((?: {{8}}.*\n| {{4}}=.*\n)*)", listing)[1]
        nested = "func.func({})" if name.startswith("affine") else "{}"
        pipeline = f"--pass-pipeline=builtin.module({nested})"
        cache.opt(functions(1), pipeline.format(name))
        for option, kind in re.findall(r"--([\w-]+)(=<\w+>)? ", section):
            values = {"": ["true", "false"], "=<string>": [], "=<value>": []}.get(kind, ["3"])
            texts = [pipeline.format(f"{name}{{{option}={value}}}") for value in values]
            misses = [cache.count(functions(1), text)[1] for text in texts]
            assert not values or any(misses), f"{name} hit with another {option}"
            tried += bool(values)
    assert tried >= 8


def test_a_registered_pipelines_own_options_count():
    cache = Cache()
    source = (
        "func.func private @f(%m: memref<2xf32>) -> memref<2xf32> { return %m : memref<2xf32> }"
    )
    outputs = set()
    for value in ("false", "true") * 2:
        flag = f"--buffer-deallocation-pipeline=private-function-dynamic-ownership={value}"
        report = cache.opt(source, flag, ALWAYS)
        outputs.add(cache.output)
    assert len(outputs) == 2 and report["misses"] == 0


def test_diagnostics_are_replayed_at_the_right_lines():
    cache = Cache()
    for blank in (0, 3):
        report = cache.opt("\n" * blank + functions(1), "--baton-partition=stages=9", "--cse")
        assert_mentions(cache.errors, f"input.mlir:{blank + 1}:1: warning:")
    assert report["misses"] == 0


def test_a_failure_is_repeated():
    cache = Cache()
    for expected in ((0, 2), (1, 1)):
        assert cache.count(functions(2), "--cse", "--baton-import", ALWAYS, status=1) == expected


def test_passes_that_read_locations():
    source = """func.func @f(%m: memref<?xf32>, %i: index) -> f32 {
      %v = memref.load %m[%i] : memref<?xf32>
      return %v : f32
    }"""
    cache = Cache()
    for blank, expected in ((0, (0, 2)), (0, (2, 0)), (2, (1, 1))):
        flags = ["--cse", "--generate-runtime-verification", ALWAYS]
        assert cache.count("\n" * blank + source, *flags) == expected


def test_passes_that_print_or_write_always_run():
    cache = Cache()
    snapshot = cache.folder / "snapshot.mlir"
    flags = ["--cse", "--print-op-stats", f"--snapshot-op-locations=filename={snapshot}"]
    cache.opt(functions(2), *flags)
    snapshot.unlink()
    invoke(*cache.command(*flags))
    assert snapshot.exists() and cache.count(functions(2), *flags) == (1, 2)


def test_dumps_show_skipped_passes():
    for dump in ("after-all", "before-all", "after=cse", "before=cse", "after-change"):
        cache = Cache()
        flags = ["--canonicalize", "--cse", "--inline", "--sccp", "--mlir-disable-threading"]
        cache.opt(functions(2), *flags, ALWAYS)
        extra = ["--mlir-print-ir-after-all"] * (dump == "after-change")
        hits, _ = cache.count(functions(2), *flags, f"--mlir-print-ir-{dump}", *extra)
        assert "IR Dump" in cache.errors and (hits >= 3 or extra)


def test_a_transform_script():
    cache = Cache()
    script = cache.folder / "script.mlir"
    flags = [f"--transform-preload-library=transform-library-paths={script}"]
    for mark, hits in (("one", 0), ("one", 1), ("two", 0)):
        script.write_text(f"""module attributes {{transform.with_named_sequence}} {{
          transform.named_sequence @__transform_main(
              %m: !transform.any_op {{transform.readonly}}) {{
            transform.annotate %m "test.{mark}" : !transform.any_op
            transform.yield
          }} }}""")
        assert cache.count(functions(1), *flags, "--transform-interpreter")[0] == hits
        assert_mentions(cache.output, f"test.{mark}")


def test_explanations():
    cache = Cache()
    source = "func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> { return %x : tensor<?xf32> }"

    def explain(source, canonicalize="--canonicalize", shape=2):
        flags = [canonicalize, "--baton-specialize", f"--baton-shape={shape}", ALWAYS]
        return reasons(cache.opt(source, *flags))

    assert_mentions(explain(source)["canonicalize"], "no earlier run")
    assert explain(source, shape=3) == {"baton-specialize": "the shape changed"}
    assert explain(source, "--canonicalize=top-down=0") == {"canonicalize": "its options changed"}
    source = source.replace("f32", "f64")
    assert set(explain(source, "--canonicalize=top-down=0").values()) == {"its input changed"}
    shutil.rmtree(cache.path)
    errors = invoke(*cache.command("--cse", "--baton-cache-explain")).stderr
    assert_mentions(errors, "cache miss: cse (1 of 1): ")


def test_verify_reruns_hits():
    cache = Cache()
    cache.opt(functions(3), NESTED, ALWAYS)
    report = cache.opt(functions(3), NESTED, "--baton-cache-verify")
    assert (report["hits"], report["misses"]) == (9, 0)
    assert all(p["seconds"] > 0 for p in report["passes"])


def test_each_of_batons_passes_has_its_own_fingerprint():
    lines = [
        line.split(maxsplit=2)
        for line in invoke("baton-opt", "--baton-list-fingerprints").stdout.splitlines()
    ]
    kinds = {name: kind for _, name, kind in lines}
    assert kinds.pop("(upstream)") == "library"
    assert kinds.pop("baton-print") == kinds.pop("baton-cached") == "source, always runs"
    assert set(kinds.values()) == {"source"}
    assert {"baton-import", "baton-fuse", "convert-baton-to-llvm"} <= set(kinds)
    assert len({digest for digest, _, _ in lines if len(digest) == 64}) == len(lines)


harness.main()
