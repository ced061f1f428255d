# REQUIRES: ptxas, torch
# RUN: env PYTHONPATH=%S/../Support:%{build}/python %torch %s
"""Decoders in bf16 compile for CUDA to few launches, which ptxas accepts."""

import json
import re

import torch
import transformers

import baton
import gpu
import harness

GPT2 = {"n_embd": 768, "n_head": 12, "vocab_size": 1001, "bos_token_id": 0, "eos_token_id": 0}
LLAMA = {"hidden_size": 576, "intermediate_size": 1536, "vocab_size": 1000}
LLAMA |= {"num_attention_heads": 9, "num_key_value_heads": 3}
BF16, NARROW = 3, 4


def compile_decoder(kind, sizes, layers, arch, *, dynamic, masked):
    config = transformers.AutoConfig.for_model(kind, **sizes, num_hidden_layers=layers)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    ids, folder = torch.zeros(8, 1024, dtype=torch.long), harness.new_directory()
    mask = {"attention_mask": torch.ones_like(ids)} if masked else {}
    baton.export(model, [ids], mask, folder, dynamic=dynamic)
    flags = [*gpu.CUDA, "--cuda-arch", arch, "--report", folder / "report.json"]
    artefact = harness.Model(folder / "model.mlir", flags=flags).path
    gpu.check_ptxas(artefact / "kernels.ptx")
    for product in json.loads((artefact / "manifest.json").read_text())["gemms"]:
        assert product[0] == BF16 and product[5] & NARROW, product
    return json.loads((folder / "report.json").read_text()), artefact


def test_launches_and_memory_of_a_layer():
    for kind, sizes, launches, masked in [("gpt2", GPT2, 7, True), ("llama", LLAMA, 10, False)]:
        (few, _), (more, artefact) = (
            compile_decoder(kind, sizes, layers, arch, dynamic=False, masked=masked)
            for layers, arch in [(2, "sm_80"), (3, "sm_90")]
        )
        assert more["launches"] - few["launches"] == launches and few["launches"] <= 30
        assert more["bytes_moved"] > few["bytes_moved"] > 8 * 1024 * 576 * 2 * few["launches"]
        # A layer adds its weights, and less than one activation.
        weights = 2 * (12 * 768**2 if kind == "gpt2" else 576 * (2 * 576 + 2 * 192 + 3 * 1536))
        assert 0 <= more["planned_bytes"] - few["planned_bytes"] - weights < 1 << 20
        ptx = (artefact / "kernels.ptx").read_text()
        assert not re.search(r"(div|rem)\.[su]64", ptx)
        for kernel in ptx.split(".entry ")[1:]:
            if kernel.startswith("rows_"):
                assert re.search(r"ld\.global(\.nc)?\.(v4\.b32|v2\.b64)", kernel), kernel[:40]


def test_lengths_that_vary():
    report, _ = compile_decoder("llama", LLAMA, 2, "sm_80", dynamic=True, masked=True)
    assert report["launches"] <= 30, report["launches"]


harness.main()
