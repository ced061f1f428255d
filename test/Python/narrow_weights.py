# RUN: %torch %s
"""GPTQ checkpoints, quantize= and models that dequantise their own weights stay narrow."""

import json

import numpy as np
import torch
import transformers
from safetensors.torch import save_file

import baton
import harness
from torch_models import Function, check, refuse

torch.manual_seed(0)
IDS = torch.randint(100, (2, 9))


def make_llama(**changes):
    sizes = {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 1} | changes
    config = transformers.LlamaConfig(
        vocab_size=100, num_attention_heads=4, use_cache=False, **sizes
    )
    return transformers.LlamaForCausalLM(config).eval()


def pack(levels, bits):
    """Along dimension 0, as one stream of bits."""
    stream = (levels.numpy().T[..., None] >> np.arange(bits) & 1).reshape(levels.shape[1], -1)
    words = np.packbits(stream.astype(np.uint8), axis=1, bitorder="little")
    return torch.from_numpy(np.ascontiguousarray(words).view(np.int32).T.copy())


def save_gptq(model, bits, group, shuffled, layout):
    """Gives the model the weights that the checkpoint stands for."""
    tensors = dict(model.state_dict())
    for name, layer in model.model.named_modules(prefix="model"):
        if isinstance(layer, torch.nn.Linear):
            columns, depth = tensors.pop(f"{name}.weight").shape
            order = (torch.randperm(depth) if shuffled else torch.arange(depth)) // group
            levels = torch.randint(2**bits, (depth, columns))
            zeros = torch.randint(1, 2**bits, (int(order.max()) + 1, columns))
            scales = (torch.rand(zeros.shape) / 2**bits / 8).half()
            layer.weight.data = ((levels - zeros[order]) * scales[order].float()).T
            tensors[f"{name}.qweight"] = pack(levels, bits)
            tensors[f"{name}.qzeros"] = pack(zeros.T - int(layout == "gptq"), bits).T.contiguous()
            tensors[f"{name}.scales"], tensors[f"{name}.g_idx"] = scales, order.int()
    folder = harness.new_directory()
    save_file(tensors, folder / "model.safetensors")
    settings = {"quant_method": "gptq", "group_size": group, "checkpoint_format": layout}
    (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return folder


def count_bytes(fast, model):
    return fast.report["peak_device_bytes"][0] / sum(p.numel() for p in model.parameters())


def test_gptq():
    for bits, group, shuffled, layout in [
        (4, 128, False, "gptq"),
        (4, 64, True, "gptq_v2"),
        (3, 96, False, "gptq"),
        (8, 32, True, "gptq"),
    ]:
        model = make_llama()
        folder = save_gptq(model, bits, group, shuffled, layout)
        with torch.device("meta"):
            empty = make_llama()
        fast = baton.compile(empty, weights=folder, dynamic=False)
        check(fast, model, IDS)
        assert count_bytes(fast, model) < 2.2, count_bytes(fast, model)
        assert isinstance(empty.model.layers[0].mlp.up_proj, torch.nn.Linear)


def test_what_is_not_gptq_is_refused():
    model = make_llama()
    folder = save_gptq(model, 4, 128, False, "marlin")
    refuse(lambda: baton.compile(model, weights=folder)(IDS), "is quantised as marlin")
    folder = save_gptq(model, 4, 128, False, "gptq")
    other = make_llama(intermediate_size=512)
    refuse(lambda: baton.compile(other, weights=folder)(IDS), "gate_proj has", "from 256 to 512")


def test_a_qweight_that_replaces_no_weight_is_an_ordinary_tensor():
    model = Function(lambda x: model.layer(x) * model.own.qweight + model.layer.qweight)
    model.own, model.layer = torch.nn.Module(), torch.nn.Linear(8, 8)
    for module in (model.own, model.layer):
        module.register_buffer("qweight", torch.randn(8))
    folder = harness.new_directory()
    save_file(model.state_dict(), folder / "model.safetensors")
    settings = {"quantization_config": {"quant_method": "awq"}}
    (folder / "config.json").write_text(json.dumps(settings))
    check(baton.compile(model.eval(), weights=folder), model, torch.randn(2, 8))


def test_quantize():
    for dtype in (torch.float32, torch.bfloat16):
        model = make_llama(tie_word_embeddings=True).to(dtype)
        fast = baton.compile(model, quantize="int8")
        check(fast, model, IDS, tolerance=0.04)
        assert count_bytes(fast, model) < 1.5, count_bytes(fast, model)


def test_nibbles_that_the_model_unpacks():
    def call(x):
        levels = torch.stack([model.packed & 15, model.packed >> 4], -1).reshape(512, -1, 32)
        return x @ ((levels.float() - 8) * model.scales).flatten(1).T

    model = Function(call)
    model.register_buffer("packed", torch.randint(256, (512, 1024), dtype=torch.uint8))
    model.register_buffer("scales", torch.randn(512, 64, 1).half())
    fast = baton.compile(model)
    check(fast, model, torch.randn(2, 2048))
    assert fast.report["peak_device_bytes"][0] < 1.3 * model.packed.numel(), fast.report


harness.main()
