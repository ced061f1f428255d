# RUN: %python %s %{build}
"""Really rebuilds a plugin after each kind of edit. Exactly the passes that changed miss."""

import shutil
import sys
from pathlib import Path

import harness
from caching import ALWAYS, Cache, reasons
from harness import assert_mentions, invoke

SOURCE = """func.func @f(%a: i32, %b: i32) -> i32 {
  %y = "toy.pick"(%a, %b) : (i32, i32) -> i32
  return %y : i32
}"""
SOURCE_CHANGED = {"stamp": "its source changed"}

cache = Cache()
script = cache.folder / "script"
checkout = harness.new_directory() / "plugin"

PREFIX = harness.new_directory()
invoke("cmake", "--install", sys.argv[1], "--prefix", PREFIX)


def configure():
    flags = [f"-DCMAKE_PREFIX_PATH={PREFIX}", "-GNinja" if shutil.which("ninja") else "-Wdev"]
    invoke("cmake", "-S", checkout, "-B", checkout / "build", *flags)


def edit(name, old, new):
    text = (checkout / name).read_text()
    assert old in text
    (checkout / name).write_text(text.replace(old, new))


def run(stamp, options=""):
    invoke("cmake", "--build", checkout / "build", "--target", "Stamp", "--parallel", 2)
    plugin = checkout / "build/libStamp.so"
    pipeline = f"builtin.module(canonicalize,other,stamp{{script={script} {options}}})"
    flags = [f"--load-{kind}-plugin={plugin}" for kind in ("pass", "dialect")]
    report = cache.opt(SOURCE, *flags, f"--pass-pipeline={pipeline}", ALWAYS)
    assert_mentions(cache.output, f"test.stamp = {stamp} ")
    return reasons(report)


def run_plain():
    invoke("cmake", "--build", checkout / "build", "--target", "Plain")
    flag = f"--load-pass-plugin={checkout}/build/libPlain.so"
    return cache.count("", flag, "--pass-pipeline=builtin.module(other)")


shutil.copytree(Path(__file__).parent / "Inputs/plugin", checkout)
configure()
script.write_text("10000")
assert len(run(11111)) == 3
assert run(11111) == {}

edit("Stamp.cpp", "sum += 1 ", "sum += 2 ")
assert run(11112) == SOURCE_CHANGED
edit("Helper.h", "= 10;", "= 20;")
assert run(11122) == SOURCE_CHANGED
edit("Helper.cpp", "100", "200")
assert run(11222) == SOURCE_CHANGED
edit("Passes.td", '"1000"', '"2000"')
assert run(12222) == SOURCE_CHANGED
script.write_text("20000")
assert run(22222) == SOURCE_CHANGED
assert run(23222, "option=3000") == {"stamp": "its options changed"}

assert_mentions(cache.output, "return %arg0")
edit("Dialect.cpp", "getOperand(0)", "getOperand(1)")
assert_mentions(run(22222)["canonicalize"], "the source of a dialect")
assert_mentions(cache.output, "return %arg1")

for path in checkout.glob("*.*"):
    path.touch()
assert run(22222) == {}
shutil.rmtree(checkout / "build")
checkout = checkout.rename(checkout.with_name("moved here"))
configure()
assert run(22222) == {}

# Without fingerprints, the plugin's whole binary stands for its passes.
assert [run_plain(), run_plain()] == [(0, 1), (1, 0)]
edit("Other.cpp", "(7)", "(8)")
assert run_plain() == (0, 1)
assert_mentions(cache.output, "test.other = 8")
