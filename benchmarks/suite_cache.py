"""The pass cache: baton-opt and baton-compile, cold and warm."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import models
from export import export
from harness import Contender, print_speedup, race

_FUNCTION = """
func.func @f{0}(%a: memref<64x64xf32>, %b: memref<64x64xf32>, %c: memref<64x64xf32>) {{
  %k = arith.constant {0}.0 : f32
  linalg.fill ins(%k : f32) outs(%c : memref<64x64xf32>)
  linalg.matmul ins(%a, %b : memref<64x64xf32>, memref<64x64xf32>) outs(%c : memref<64x64xf32>)
  linalg.exp ins(%c : memref<64x64xf32>) outs(%a : memref<64x64xf32>)
  return
}}"""
_CHEAP = ",".join(["func.func(canonicalize,cse),symbol-dce"] * 12)
_NESTED = (
    "func.func(convert-linalg-to-affine-loops,affine-loop-tile{tile-size=8},"
    "affine-loop-unroll{unroll-factor=4},canonicalize,cse,lower-affine,canonicalize,cse)"
)
_LOWERING = (
    "one-shot-bufferize{bufferize-function-boundaries},convert-linalg-to-loops,"
    "expand-strided-metadata,lower-affine,convert-scf-to-cf,convert-to-llvm,canonicalize,cse"
)


def _time(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True)
    return time.perf_counter() - start


def _time_floor(tool: str, source: Path, output: Path) -> float:
    parse = _time(tool, source, "--mlir-print-skip-regions", "-o", os.devnull)
    start = _time(tool, os.devnull, "-o", os.devnull)
    return parse - start + _time(tool, output, "-o", source.with_name("again.mlir"))


def _race_opt(title: str, source: Path, passes: str, rounds: int) -> None:
    cache, output = source.with_name("cache"), source.with_name("output.mlir")
    plain = ["baton-opt", str(source), f"--pass-pipeline=builtin.module({passes})", f"-o={output}"]
    cached = [*plain, f"--baton-cache-dir={cache}"]

    def cold(_: int) -> list[float]:
        shutil.rmtree(cache, ignore_errors=True)
        return [_time(*cached)]

    contenders: dict[str, Contender] = {
        "uncached": lambda _: [_time(*plain)],
        "cold": cold,
        "warm": lambda _: [_time(*cached)],
        "parsing and printing": lambda _: [_time_floor("baton-opt", source, output)],
    }
    medians = race(title, contenders, rounds=rounds, runs=1)
    print_speedup(medians, "cold", "uncached")
    print_speedup(medians, "warm", "parsing and printing")
    print_speedup(medians, "warm", "uncached")


def _race_stock(source: Path, rounds: int) -> None:
    """The stock tool, which has to load the plugin too."""
    plugin = Path(shutil.which("baton-opt") or "").parents[1] / "lib/libbaton-plugin.so"
    cache, outputs = source.with_name("stock-cache"), [source.with_name(n) for n in "ab"]
    plain = ["mlir-opt", f"--pass-pipeline=builtin.module({_LOWERING})", f"-o={outputs[0]}"]
    wrapped = f"builtin.module(baton-cached{{dir={cache} pipeline={{{_LOWERING}}}}})"
    cached = ["mlir-opt", f"--load-pass-plugin={plugin}", f"-p={wrapped}", f"-o={outputs[1]}"]

    def cold(_: int) -> list[float]:
        shutil.rmtree(cache, ignore_errors=True)
        return [_time(*cached, source)]

    contenders: dict[str, Contender] = {
        "uncached": lambda _: [_time(*plain, source)],
        "cold": cold,
        "warm": lambda _: [_time(*cached, source)],
        "parsing and printing": lambda _: [_time_floor("mlir-opt", source, outputs[0])],
    }
    medians = race("GPT-2, lowered by the stock mlir-opt", contenders, rounds=rounds, runs=1)
    if outputs[0].read_bytes() != outputs[1].read_bytes():
        raise SystemExit("baton-cached changes what mlir-opt prints")
    print_speedup(medians, "warm", "uncached")


def _race_compile(directory: Path, rounds: int) -> None:
    command = ["baton-compile", f"{directory}/model.mlir", "--stages=2", "--microbatches=4"]
    command += ["-o", f"{directory}/model.baton", f"--cache-dir={directory}/compile-cache"]
    _time(*command)
    contenders: dict[str, Contender] = {
        "Baton, uncached": lambda _: [_time(*command, "--no-cache")],
        "Baton, warm": lambda _: [_time(*command)],
    }
    medians = race("Compiling GPT-2 in a new process", contenders, rounds=rounds, runs=1)
    print_speedup(medians, "Baton, warm", "Baton, uncached")


def race_opt(directory: Path, rounds: int) -> None:
    functions = directory / "functions.mlir"
    functions.write_text("".join(map(_FUNCTION.format, range(2000))))
    _race_opt("2,000 functions, 8 nested passes", functions, _NESTED, rounds)
    _race_opt("2,000 functions, 36 passes with nothing to do", functions, _CHEAP, rounds)
    _race_opt("GPT-2, lowered by upstream's passes", directory / "model.mlir", _LOWERING, rounds)


def run(directory: Path, rounds: int) -> None:
    export(*models.gpt2(), directory)
    race_opt(directory, rounds)
    _race_stock(directory / "model.mlir", rounds)
    _race_compile(directory, rounds)
