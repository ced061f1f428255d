"""Gives a model the layers that read a GPTQ checkpoint, as plain PyTorch."""

import copy
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import safetensors
import torch

from .._errors import Error

_PARTS = ("qweight", "qzeros", "scales", "g_idx", "bias")


def _unpack(words: torch.Tensor, bits: int) -> torch.Tensor:
    """The levels that are packed along dimension 0, the first in the lowest bits."""
    columns = words.shape[1]
    starts = torch.arange(32 if bits == 3 else 32 // bits, dtype=torch.int32) * bits
    if bits == 3:
        # Three words hold 32 levels, of which two straddle a pair of words.
        wide = words.reshape(-1, 3, columns).long() & 0xFFFFFFFF
        pairs = wide | wide.roll(-1, 1) << 32
        shifted = pairs[:, starts // 32] >> (starts % 32)[:, None]
    else:
        shifted = words[:, None] >> starts[:, None]
    return (shifted & (1 << bits) - 1).reshape(-1, columns).int()


class GptqLinear(torch.nn.Module):
    """It dequantises its own weight, which the compiler then keeps narrow."""

    qweight: torch.Tensor
    qzeros: torch.Tensor
    scales: torch.Tensor
    g_idx: torch.Tensor
    bias: torch.Tensor | None

    def __init__(self, parts: dict[str, torch.Tensor], bits: int, group: int, old: bool) -> None:
        """`group` is 0 if only g_idx tells the groups. An `old` zero is stored less one."""
        super().__init__()
        self.bits, self.group, self.old = bits, group, old
        for name in _PARTS:
            self.register_buffer(name, None if name == "g_idx" and group else parts.get(name))
        self.eval()

    def _get_zeros(self) -> torch.Tensor:
        mask = (1 << self.bits) - 1
        if self.bits == 3:
            return _unpack(self.qzeros.T, 3).T + int(self.old) & mask
        # The ones were taken off whole words, so a zero of 0 borrowed from the next.
        return _unpack((self.qzeros + self.old * (0xFFFFFFFF // mask)).T, self.bits).T

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = _unpack(self.qweight, self.bits)
        zeros, scales = self._get_zeros(), self.scales.float()
        if self.group:
            zeros, scales = (
                shared[:, None].expand(-1, self.group, -1).flatten(0, 1)[: len(levels)]
                for shared in (zeros, scales)
            )
        else:
            zeros, scales = zeros[self.g_idx], scales[self.g_idx]
        y = x @ ((levels - zeros) * scales).to(x.dtype)
        return y if self.bias is None else y + self.bias.to(x.dtype)


def _get_folder(checkpoint: Path) -> Path:
    return checkpoint if checkpoint.is_dir() else checkpoint.parent


def _read_settings(checkpoint: Path) -> dict[str, Any]:
    folder = _get_folder(checkpoint)
    settings: dict[str, Any] = {}
    for name, key in (("quantize_config.json", None), ("config.json", "quantization_config")):
        if (path := folder / name).is_file():
            try:
                whole = json.loads(path.read_bytes())
                settings.update(whole.get(key) or {} if key else whole)
            except (ValueError, AttributeError, TypeError) as error:
                raise Error(f"{path}: this is not a JSON object: {error}; save it again") from None
    layout = str(settings.get("checkpoint_format", settings.get("format", "gptq"))).lower()
    method = str(settings.get("quant_method", "gptq")).lower()
    if method != "gptq" or layout not in ("gptq", "gptq_v2"):
        raise Error(
            f"{folder}: the checkpoint is quantised as {layout if method == 'gptq' else method}, "
            "and Baton reads only gptq and gptq_v2; use one of those, or floats with quantize="
        )
    return {**settings, "format": layout}


def _list_files(checkpoint: Path) -> list[Path]:
    if checkpoint.is_file() and checkpoint.suffix != ".json":
        return [checkpoint]
    return sorted(_get_folder(checkpoint).glob("*.safetensors"))


def _index_tensors(checkpoint: Path) -> dict[str, Any]:
    """The open file that holds each tensor. Only the files' headers are read."""
    files: dict[str, Any] = {}
    for path in _list_files(checkpoint):
        try:
            file: Any = safetensors.safe_open(path, "pt")
        except (safetensors.SafetensorError, OSError):
            # Loading the weights says what is wrong with it, if it is needed.
            continue
        files.update(dict.fromkeys(file.keys(), file))
    return files


def _match_layers(model: torch.nn.Module, names: Collection[str]) -> list[tuple[Any, str]]:
    """The stored name of each linear layer that has a qweight in place of its weight."""
    layers = [name.removesuffix(".qweight") for name in names if name.endswith(".qweight")]
    layers = [layer for layer in layers if f"{layer}.weight" not in names]
    matched = []
    for name, module in model.named_modules():
        is_linear = isinstance(module, torch.nn.Linear) or type(module).__name__ == "Conv1D"
        if not is_linear or f"{name}.weight" in names:
            continue
        # A base model and one with a head differ by a prefix.
        near = [n for n in layers if n.endswith(f".{name}") or name.endswith(f".{n}")]
        if stored := name if name in layers else near[0] if len(near) == 1 else None:
            matched.append((module, stored))
    return matched


def _read_parts(files: dict[str, Any], layer: str) -> dict[str, torch.Tensor]:
    """Only g_idx has its values."""
    parts = {}
    for part in _PARTS:
        name = f"{layer}.{part}"
        if name in files and (stored := files[name].get_slice(name)).get_shape():
            parts[part] = (
                stored[:]
                if part == "g_idx"
                else torch.empty(stored.get_shape(), dtype=stored[:0].dtype, device="meta")
            )
    return parts


def _make_layer(
    place: str, module: Any, parts: dict[str, torch.Tensor], settings: dict[str, Any]
) -> GptqLinear:
    # Hugging Face's Conv1D is a linear layer whose weight is not transposed.
    shape = tuple(module.weight.shape)
    depth, columns = shape[::-1] if isinstance(module, torch.nn.Linear) else shape
    words, zeros, scales = (parts.get(name, torch.empty(0)) for name in _PARTS[:3])
    bits, groups = len(words) * 32 // depth, len(scales)
    group = settings.get("group_size", 0)
    if not isinstance(group, int) or group <= 0 or -(-depth // group) != groups:
        group = -(-depth // max(groups, 1))
    order = parts.get("g_idx", plain := torch.arange(depth) // group)
    if (
        bits not in (2, 3, 4, 8)
        or (words.dtype, zeros.dtype) != (torch.int32, torch.int32)
        or words.shape != (depth * bits / 32, columns)
        or zeros.shape != (groups, columns * bits / 32)
        or scales.shape != (groups, columns)
        or order.shape != (depth,)
    ):
        found = ", ".join(f"{name} {tuple(tensor.shape)}" for name, tensor in parts.items())
        raise Error(
            f"{place} has {found}, which is not GPTQ's layout of 2, 3, 4 or 8 bits for a layer "
            f"from {depth} to {columns} features; check that the model is the checkpoint's"
        )
    if module.bias is not None:
        parts.setdefault("bias", module.bias.detach())
    is_old = settings["format"] == "gptq"
    parts = {name: tensor.to("meta") for name, tensor in parts.items()}
    return GptqLinear(parts, bits, group if torch.equal(order.long(), plain) else 0, is_old)


def _replace(module: torch.nn.Module, made: dict[int, GptqLinear]) -> torch.nn.Module:
    """Copies only the modules that hold one which is replaced."""
    if id(module) in made:
        return made[id(module)]
    children = {
        name: None if child is None else _replace(child, made)
        for name, child in module._modules.items()
    }
    if all(children[name] is child for name, child in module._modules.items()):
        return module
    twin = copy.copy(module)
    twin._modules = children
    return twin


def adapt_to_checkpoint(model: torch.nn.Module, checkpoint: Path) -> torch.nn.Module:
    """The model itself, unless the checkpoint has quantised layers where it has linear ones."""
    files = _index_tensors(checkpoint)
    matched = _match_layers(model, files)
    if not matched:
        return model
    settings = _read_settings(checkpoint)
    made = {
        id(module): _make_layer(f"{checkpoint}: {name}", module, _read_parts(files, name), settings)
        for module, name in matched
    }
    return _replace(model, made)
