"""Five real models beside their peers, on one thread and as pipelines, with a chart."""

import sys
from pathlib import Path

import numpy as np

import iree_peer
import models
from chart import draw_chart
from export import export
from harness import MPIRUN, Baton, Contender, print_speedup, race, timed
from torch_peers import compiled, eager, race_pipelines

MODELS = {
    "GPT-2": models.gpt2,
    "BERT-base": models.bert,
    "SmolLM2-135M": models.llama,
    "ViT-base": models.vit,
    "ResNet-50": models.resnet,
}
# The peer's cuts and micro-batch counts, around its best.
PIPELINES = {
    "GPT-2": [(f"model.transformer.h.{cut}", count) for cut in (8, 9) for count in (4, 8)],
    "BERT-base": [("model.encoder.layer.6", count) for count in (2, 4, 8)],
}

# Runs the rest of its command line, and saves that process's peak resident set.
_MEASURE_MEMORY = """
import os, pathlib, resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, close_fds=False)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
pathlib.Path("peak" + os.environ["OMPI_COMM_WORLD_RANK"]).write_text(str(peak))
"""


def _print_memory(staged: Baton) -> None:
    report = staged.run(["--output=out"], [*MPIRUN, sys.executable, "-c", _MEASURE_MEMORY])
    for rank, own in enumerate(report["peak_device_bytes"]):
        peak = int((staged.directory / f"peak{rank}").read_text())
        print(f"- Rank {rank}: peak resident {peak / 1e6:.0f} MB, ", end="")
        print(f"for {own / 1e6:.0f} MB of weights and tensors")


def _gpt2_products() -> Contender:
    """GPT-2's matrix products alone, through OpenBLAS."""
    layer = [(768, 2304), (768, 768), (768, 3072), (3072, 768)]
    shapes: list[tuple[tuple[int, ...], tuple[int, ...]]]
    shapes = [((512, k), (k, n)) for k, n in [*layer * 12, (768, 50257)]]
    shapes += [((96, 64, 64), (96, 64, 64))] * 24
    lefts = {left: np.ones(left, np.float32) for left, _ in shapes}
    outs = {(a, b): np.empty((*a[:-1], b[-1]), np.float32) for a, b in set(shapes)}
    products = [(lefts[a], np.ones(b, np.float32), outs[a, b]) for a, b in shapes]
    return timed(lambda: [np.matmul(left, right, out=out) for left, right, out in products])


def run(directory: Path, rounds: int) -> None:
    ratios: dict[str, dict[str, float]] = {}
    for name, factory in MODELS.items():
        folder = directory / factory.__name__
        example = factory()
        export(*example, folder)
        whole = Baton(folder)
        peers = {
            "PyTorch eager": eager(example, 1),
            "torch.compile": compiled(example, folder),
            "IREE": iree_peer.contender(folder),
        }
        limits = {"its products in OpenBLAS": _gpt2_products()} if name == "GPT-2" else {}
        contenders = {"Baton": whole.contender(), **peers, **limits}
        medians = race(f"{name}, 1 thread", contenders, rounds=rounds, runs=1)
        ratios[name] = {peer: print_speedup(medians, "Baton", peer) for peer in peers}
        for limit in limits:
            print_speedup(medians, "Baton", limit)
        print(f"- Cold compile: {whole.compile_seconds:.1f} s")
        if name in PIPELINES:
            staged, ratios[name]["pipelining, 2 cores"] = race_pipelines(
                f"{name}, 2 cores", factory, folder, layouts=PIPELINES[name], rounds=rounds, runs=1
            )
            _print_memory(staged)
    (directory / "chart.svg").write_text(draw_chart(ratios))
    print(f"\nThe chart is {directory / 'chart.svg'}")
