"""Published models on two threads, in f32 and bf16, beside the fastest of the other engines."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

import onnx_peers
import subjects
from chart import draw_chart
from export import export
from harness import BF16_TOLERANCE, Baton, Contender, measure_limits, print_speedup, race
from models import Example
from torch_peers import compiled, eager

MODELS: dict[str, Callable[..., Example]] = {
    "GPT-2": partial(subjects.decoder, "openai-community/gpt2", 8, 64),
    "BERT-base": partial(subjects.bert, 8, 64),
    "ResNet-50": partial(subjects.classifier, "microsoft/resnet-50"),
    "SmolLM2-135M": partial(subjects.decoder, subjects.SMOLLM2, 8, 64),
    "ViT-base": partial(subjects.classifier, "google/vit-base-patch16-224"),
}
ENGINES = ("PyTorch", "ONNX Runtime", "OpenVINO")
# A peer that takes so many times as long as Baton in a first run is timed no further.
HOPELESS = 4


def _count_flops(example: Example) -> int:
    model, inputs = example
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter, torch.no_grad():
        model(*inputs)
    return int(counter.get_total_flops())


def list_onnx_peers(example: Example, folder: Path) -> dict[str, Contender]:
    peers = {}
    for opset in (20, 23) if example[1][0].dim() == 2 else (20,):
        path = onnx_peers.export_onnx(example, folder, opset)
        peers[f"ONNX Runtime, opset {opset}"] = onnx_peers.onnx_runtime(path)
        peers[f"OpenVINO, opset {opset}"] = onnx_peers.open_vino(path, "f32")
        if onnx_peers.has_openvino_bf16():
            peers[f"OpenVINO, opset {opset}, bf16"] = onnx_peers.open_vino(path, "bf16")
    return peers


def print_ratios(medians: dict[str, list[float]], ours: str) -> dict[str, float]:
    """Beside each engine's fastest settings. In bf16, a peer may also compute in f32."""
    ratios = {}
    for engine in ENGINES:
        names = [n for n in medians if n.startswith(engine) and ("bf16" in ours or "bf16" not in n)]
        if names:
            best = min(names, key=lambda name: statistics.median(medians[name]))
            ratios[engine] = print_speedup(medians, ours, best)
    return ratios


def _race(name: str, folder: Path, rounds: int) -> dict[str, float]:
    example, narrow = MODELS[name](), MODELS[name](dtype=torch.bfloat16)
    export(*example, folder)
    export(*narrow, folder / "bf16", answer=folder)
    whole = Baton(folder)
    contenders = {
        "Baton": whole.contender(threads=2),
        "Baton, bf16": Baton(folder / "bf16", tolerance=BF16_TOLERANCE).contender(threads=2),
        "PyTorch eager": eager(example, 2),
        "PyTorch compiled": compiled(example, folder),
        **list_onnx_peers(example, folder),
    }
    ours, theirs = contenders["Baton"](1)[0], eager(narrow, 2, rows=1)(1)[0] * len(narrow[1][0])
    if theirs < HOPELESS * ours:
        contenders["PyTorch eager, bf16"] = eager(narrow, 2)
        contenders["PyTorch compiled, bf16"] = compiled(narrow, folder, BF16_TOLERANCE)
    medians = race(name, contenders, rounds=rounds, runs=1)
    if theirs >= HOPELESS * ours:
        print(f"- PyTorch in bf16 is left out: by one row, it takes {theirs / ours:.0f}x as long")
    ratios = print_ratios(medians, "Baton")
    print_ratios(medians, "Baton, bf16")
    flops, peak = _count_flops(example), measure_limits(2).flops
    shares = (f"{n} {flops / statistics.median(s) / peak:.0%}" for n, s in medians.items())
    print(f"- Of the f32 peak of {peak / 1e9:.0f} GFLOPS: {'; '.join(shares)}")
    print(f"- Cold compile: {whole.compile_seconds:.1f} s, for {whole.launches} launches")
    return ratios


def run(directory: Path, rounds: int) -> None:
    ratios = {name: _race(name, directory / name, rounds) for name in MODELS}
    (directory / "chart.svg").write_text(draw_chart(ratios))
    print(f"\nThe chart is {directory / 'chart.svg'}")
