# RUN: %python %s
"""A pass that reads a location, a global or another op never gets a stale result."""

import os
from unittest import mock

import harness
from caching import ALWAYS, Cache, functions, reasons
from harness import assert_mentions, invoke

ASSERTION = """gpu.module @kernels {
  gpu.func @check(%holds: i1) kernel {
    cf.assert %holds, "it does not hold"
    gpu.return
  }
}"""


class OutsideCache(Cache):
    def command(self, *flags, cached=True):
        return ["baton-reaching-opt", *super().command(*flags, cached=cached)[1:]]


def test_a_location_that_is_written_into_the_code():
    for passes in ("convert-gpu-to-nvvm", "canonicalize,convert-gpu-to-nvvm"):
        cache, flags = Cache(), [f"--pass-pipeline=builtin.module(gpu.module({passes}))", ALWAYS]
        cache.opt(ASSERTION, *flags)
        assert cache.count(ASSERTION, *flags)[1] == 0
        assert cache.count("\n\n" + ASSERTION, *flags)[1] > 0
        cache.source = cache.source.with_name("other.mlir")
        assert cache.count(ASSERTION, *flags)[1] > 0


def test_a_global():
    cache = OutsideCache()
    for level in "12":
        with mock.patch.dict(os.environ, LEVEL=level):
            report = cache.opt("", "--level", ALWAYS)
        assert_mentions(cache.output, f"test.level = {level}")
        assert_mentions(reasons(report)["level"], "the global variable chosenLevel")


def test_an_op_beside_the_passes_own():
    inner = "func.func private @config() attributes {test.tile = TILE} func.func @f() { return }"
    for text, passes in [
        (inner, "func.func(tile)"),
        (f"module {{ module {{ {inner} }} }}", "builtin.module(func.func(tile))"),
    ]:
        cache, flags = OutsideCache(), [f"--pass-pipeline=builtin.module({passes})", ALWAYS]
        counts = [cache.count(text.replace("TILE", tile), *flags) for tile in "484"]
        assert counts == [(0, 2), (0, 2), (2, 0)], counts


def test_an_mlir_that_nests_pipelines_in_another_way():
    # With this, the nesting by which the cache checks the layout makes no adaptor.
    place = harness.new_directory()
    symbol = "_ZN4mlir13OpPassManager4nestEN4llvm9StringRefE"
    (place / "flat.c").write_text(f"void *{symbol}(void *manager) {{ return manager; }}")
    invoke(os.environ["CXX"], "-xc", "-shared", "-fPIC", place / "flat.c", "-o", place / "flat.so")
    environment = os.environ | {"LD_PRELOAD": str(place / "flat.so")}
    cache = Cache()
    for _ in range(2):
        report = cache.opt(functions(2), "--cse", ALWAYS, env=environment)
        assert_mentions(reasons(report)["cse"], "that the cache does not know")


harness.main()
