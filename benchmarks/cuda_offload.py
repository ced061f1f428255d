"""Offloads on one GPU, beside a bare pinned copy, and how much of them compute hides.

`compile` runs where Baton's compiler is, and `race` on the GPU machine, with only the standard
library.
"""

import argparse
import ctypes
import json
import statistics
import subprocess
import time
from pathlib import Path

LAYERS = 8


def make_program(width: int, offloads: bool) -> str:
    matrix = f"tensor<{width}x{width}xf32>"
    lines = [
        f"func.func @main(%x: tensor<{width}xf32>) -> tensor<1x1xf32> {{",
        f"%empty = tensor.empty() : {matrix}",
        f"%h0 = linalg.broadcast ins(%x : tensor<{width}xf32>) outs(%empty : {matrix})"
        " dimensions = [0]",
        f"%zero = arith.constant dense<0.0> : {matrix}",
    ]
    for i in range(LAYERS):
        lines += [f'%t{i} = baton.offload ["h{i}"] %h{i} : {matrix}'] * offloads
        lines += [
            f"%p{i} = linalg.matmul ins(%h{i}, %h{i} : {matrix}, {matrix})"
            f" outs(%zero : {matrix}) -> {matrix}",
            f"%h{i + 1} = math.tanh %p{i} : {matrix}",
        ]
    corner = f"tensor.extract_slice %h{LAYERS}[0, 0] [1, 1] [1, 1] : {matrix} to tensor<1x1xf32>"
    return "\n".join([*lines, f"%y = {corner}", "return %y : tensor<1x1xf32>", "}"])


def time_pinned_copy(size: int) -> float:
    driver = ctypes.CDLL("libcuda.so.1")

    def call(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise SystemExit(f"{name} failed with {status}")

    context, stream, device, host = (ctypes.c_void_p() for _ in range(4))
    count = ctypes.c_size_t(size)
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), 0)
    call("cuCtxSetCurrent", context)
    call("cuStreamCreateWithPriority", ctypes.byref(stream), 1, 0)
    call("cuMemAlloc_v2", ctypes.byref(device), count)
    call("cuMemHostAlloc", ctypes.byref(host), count, 0)
    seconds = []
    for _ in range(9):
        start = time.perf_counter()
        call("cuMemcpyDtoHAsync_v2", host, device, count, stream)
        call("cuStreamSynchronize", stream)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


def run(directory: Path, name: str, *flags: str) -> float:
    command = ["baton-run", f"{name}.baton", "--random-inputs", "--repeat=9", "--output=out"]
    subprocess.run([*command, "--report=report.json", *flags], cwd=directory, check=True)
    report = json.loads((directory / "report.json").read_text())
    return float(statistics.median(report["run_seconds"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["compile", "race"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--width", type=int, default=4096, help="of the matrices to compile for")
    options = parser.parse_args()
    directory: Path = options.directory
    if options.step == "compile":
        directory.mkdir(parents=True, exist_ok=True)
        for name in ("plain", "offloading"):
            command = ["baton-compile", "-", "--device=cuda", f"-o={directory / name}.baton"]
            source = make_program(options.width, name == "offloading")
            subprocess.run(command, input=source, text=True, check=True)
        return

    manifest = json.loads((directory / "plain.baton/manifest.json").read_text())
    size = 4 * manifest["signature"]["inputs"][0]["shape"][0] ** 2
    plain, offloading = run(directory, "plain"), run(directory, "offloading")
    run(directory, "offloading", "--trace=trace.json")
    events = json.loads((directory / "trace.json").read_text())["traceEvents"]
    copies = sorted(event["dur"] / 1e6 for event in events if event.get("cat") == "copy")
    ours, bare = statistics.median(copies[-LAYERS:]), time_pinned_copy(size)
    print(f"- Offloads: {size / ours / 1e9:.1f} GB/s, **{bare / ours:.0%}** of a bare pinned copy")
    hidden = (plain + LAYERS * ours - offloading) / min(plain, LAYERS * ours)
    print(f"- {1e3 * offloading:.1f} ms with them and {1e3 * plain:.1f} ms without: ", end="")
    print(f"**{hidden:.0%}** of what could be hidden")


if __name__ == "__main__":
    main()
