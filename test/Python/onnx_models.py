# RUN: %torch %s
"""A published model, and models that PyTorch exports, agree with ONNX Runtime as pipelines."""

import os
import re
import warnings

import huggingface_hub
import numpy as np
import torch
import transformers
from onnx_graphs import check, refuse, run_peer
from torch import nn

import harness
from harness import ROOT, assert_close, integers, new_directory, normal
from torch_models import Function

torch.manual_seed(0)


def make_text(batch, length, words):
    mask = np.arange(length) < integers(1, length + 1, batch, 1)
    return [integers(1, words, batch, length) * mask, mask.astype(np.int64)]


def export(model, inputs, sizes, opset):
    path, names = new_directory() / "model.onnx", [f"x{index}" for index in range(len(inputs))]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            tuple(map(torch.from_numpy, inputs)),
            path,
            input_names=names,
            dynamic_axes=dict.fromkeys(names, sizes),
            opset_version=opset,
            dynamo=False,
        )
    return path


def test_the_manuals_example_runs_minilm():
    try:
        huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError:
        return print("skipped: all-MiniLM-L6-v2 cannot be downloaded")
    os.chdir(new_directory())
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.S):
        exec(block, names)
    path, program, ids = names["path"], names["program"], names["ids"]
    expected = run_peer(path, ids, np.ones_like(ids), np.zeros_like(ids))
    assert_close([names["states"], names["again"]], expected * 2)
    for batch, length in [(4, 16), (7, 33), (1, 1)]:
        inputs = [*make_text(batch, length, 30000), integers(0, 2, batch, length)]
        assert_close(program(*inputs), run_peer(path, *inputs))
    assert (program.report["ranks"], program.report["compiles"]) == (2, 1)
    refuse(lambda: program(*integers(0, 2, 3, 1, 513)), "512", "sequence_length = 513")


def test_a_decoder_that_classifies_by_its_last_token():
    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 1}
    config = transformers.LlamaConfig(
        **sizes, num_attention_heads=4, num_key_value_heads=2, pad_token_id=0, use_cache=False
    )
    inner = transformers.LlamaForSequenceClassification(config)
    model = Function(lambda ids, mask: inner(ids, mask).logits, inner=inner)
    path = export(model, make_text(3, 7, 50), {0: "batch", 1: "length"}, 17)
    check(path, make_text(4, 5, 50), make_text(3, 11, 50), stages=2, microbatches=2)


def test_images_of_any_size():
    model = nn.Sequential(
        nn.Conv2d(3, 8, 3, stride=2, padding=1, padding_mode="reflect"),
        nn.GroupNorm(2, 8),
        nn.MaxPool2d(2),
        nn.ConvTranspose2d(8, 8, 2, stride=2, groups=2),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.PixelShuffle(2),
    )
    path = export(model, [normal(2, 3, 8, 8)], {0: "batch", 2: "height", 3: "width"}, 11)
    check(path, [normal(4, 3, 8, 12)], [normal(3, 3, 17, 9)], stages=2, microbatches=2)


harness.main()
