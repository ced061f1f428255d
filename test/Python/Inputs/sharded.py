"""Runs the zoo at a width of 2 or more, on the device that is named, or the cases that follow."""

import re
import sys
from collections import Counter
from functools import partial

import zoo

import baton
import decoding
from harness import ROOT, invoke, new_directory, run_cases
from torch_models import check

device, *selection = sys.argv[1:]


def count_held(model, report):
    """The share of the model's parameters that one rank of each stage has."""
    shares = {weight["name"]: weight["share"] for weight in report["weights"]}
    sizes = {name: tensor.numel() for name, tensor in model.named_parameters()}
    return sum(size * shares.get(name, 1) for name, size in sizes.items()) / sum(sizes.values())


def forward(name, width, **options):
    model, args, kwargs = zoo.MODELS[name]()
    fast = baton.compile(model, device=device, width=width, stages=2, microbatches=2, **options)
    check(fast, model, *args, **kwargs)
    assert fast.report["ranks"] == 2 * width
    assert list(fast.captures) == options.get("captures", [])
    assert count_held(model, fast.report) <= 0.6
    if name in zoo.DECODERS and width == 2:
        # One for the embedding, and two for each layer.
        kinds = Counter(each["kind"] for each in fast.report["collectives"])
        assert kinds["all_reduce"] == 1 + 2 * model.config.num_hidden_layers, kinds
        # DeepSeek's attention goes through two narrow vectors, which every head reads.
        assert kinds["all_gather"] == 1 or name == "deepseek_v3", kinds


def share_rows(name, width, kinds, **options):
    model, args, kwargs = zoo.MODELS[name]()
    options |= {"device": device, "width": width, "stages": 2, "microbatches": 2}
    fast = baton.compile(model, split_rows="always", **options)
    check(fast, model, *args, **kwargs)
    assert kinds <= {each["kind"] for each in fast.report["collectives"]}


def follow_the_manual():
    page, place = (ROOT / "docs/sharding.md").read_text(), new_directory()
    script, flags, command, plan = re.search(
        r"```python\n(import.*?)```.*?`(--width.*?)`, `baton (.*?)`.*?```\n(.*?)```",
        page,
        re.DOTALL,
    ).groups()
    invoke(sys.executable, "-c", script, cwd=place)
    printed = invoke("sh", "-c", f"baton-{command} {flags}", cwd=place).stdout
    # The times and the memory depend on the CPU's kernels.
    assert printed.split("\n\n")[1:] == plan.split("\n\n")[1:], printed


def generate(name, width, **options):
    lengths, count = ([5, 1, 150], 8) if device == "host" else ([5, 18], 2)
    model = zoo.MODELS[name]()[0]
    report = decoding.check(
        model, lengths, count, stages=2, width=width, device=device, **options
    ).report
    assert report["ranks"] == 2 * width


if device == "host":
    passes = [(name, 2) for name in zoo.DECODERS]
    passes += [
        ("llama", 3),
        ("mixtral", 3),
        ("gpt2", 4),
        ("phi3", 4),
        ("bert", 3),
        ("t5", 4),
        ("vit", 2),
        ("resnet", 2),
    ]
    generated = [
        ("gpt2", 2),
        ("gemma2", 2),
        ("gpt_neox", 2),
        ("mixtral", 2),
        ("deepseek_v3", 2),
        ("llama", 4),
    ]
else:
    passes, generated = [("gpt2", 4), ("mixtral", 2)], [("llama", 2)]
cases = {f"{name}-{width}": partial(forward, name, width) for name, width in passes}
cases |= {f"{name}-{width}-tokens": partial(generate, name, width) for name, width in generated}
cases["budget"] = partial(
    forward, "gpt2", 3, memory_budget="300K", captures=["transformer.h.1.mlp.c_proj"]
)
cases["int8"] = partial(generate, "llama", 2, quantize="int8", tie=0.1)
cases["rows"] = partial(share_rows, "gpt2", 3, {"reduce_scatter"})
cases["dispatch"] = partial(share_rows, "mixtral", 2, {"reduce_scatter", "all_to_all"})
cases["dispatch-tokens"] = partial(generate, "mixtral", 3, split_rows="always")
if device == "host":
    cases["manual"] = follow_the_manual
run_cases(cases, selection)
