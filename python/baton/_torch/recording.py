"""Finds an earlier export of a call, by what the model does in it.

A symbolic trace takes seconds, and a run on tensors without data a fraction of that. If such a run
calls the same operators on the same constants, from the same lines, then the earlier program is
right for these shapes, whatever else has changed.
"""

import contextlib
import functools
import hashlib
import json
import os
import sys
import tempfile
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch._export.utils import _compiling_state_context
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_map_only

from .builder import read_bytes
from .places import ROOT, choose_line
from .sizes import TensorType
from .structure import Structure
from .tracing import Call, quietly
from .weights import Weights


@functools.cache
def _fingerprint_importer() -> bytes:
    folder = Path(__file__).parent
    files = [*sorted(folder.rglob("*.py")), folder.with_name("_text.py")]
    return hashlib.sha256(
        b"".join(map(Path.read_bytes, files)) + torch.__version__.encode()
    ).digest()


class _Recorder(TorchDispatchMode):
    def __init__(self, call: Call, weights: Weights) -> None:
        super().__init__()
        self.mode = FakeTensorMode(allow_non_fake_inputs=True)
        self.digest = hashlib.sha256(_fingerprint_importer())
        #: The tensors are kept, so that no `id` is used twice.
        self._seen: dict[int, tuple[int, torch.Tensor]] = {}
        self._modules = {id(module): name for name, module in call.named_modules()}
        model = call.get_submodule(ROOT)
        for name, tensor in (*model.named_parameters(), *model.named_buffers()):
            if name in weights.stored:
                self.introduce(tensor, weights.stored[name])

    def add(self, *facts: object) -> None:
        self.digest.update(repr(facts).encode(errors="backslashreplace"))

    def introduce(self, tensor: torch.Tensor, name: str) -> None:
        self._seen[id(tensor)] = (len(self._seen), tensor)
        self.add(name, tensor.dtype, tensor.shape, tensor.stride(), tensor.device.type)

    def describe(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self.describe(each) for each in value]
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) not in self._seen:
            self.introduce(value, "")
            if not isinstance(value, FakeTensor):
                with _disable_current_modes():
                    self.digest.update(read_bytes(value))
        return {self._seen[id(value)][0]}

    def _empty(self, tensor: torch.Tensor) -> torch.Tensor:
        if isinstance(tensor, FakeTensor):
            return tensor
        with _disable_current_modes():
            return self.mode.from_tensor(tensor)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op is torch.ops.prim.device.default:
            return op(*args, **kwargs)
        self.add(str(op), self.describe(args), self.describe(list(kwargs.items())))
        frames = list(traceback.walk_stack(sys._getframe(1)))
        self.add(choose_line((frame.f_code.co_filename, line) for frame, line in frames))
        owners = (f.f_locals.get("self") for f, _ in frames if f.f_code.co_name == "forward")
        self.add(self._modules.get(id(next(owners, None))))
        if op is not torch.ops.aten.lift_fresh.default:
            # An operator whose tensors are all real would really run.
            args, kwargs = tree_map_only(torch.Tensor, self._empty, (args, kwargs))
        result = op(*args, **kwargs)
        self.add(self.describe(result))
        return result


@contextlib.contextmanager
def _unchanged(model: torch.nn.Module) -> Iterator[None]:
    """Undoes what a run assigns to the modules, which would be tensors without data."""
    holders = [h for m in model.modules() for h in (vars(m), m._parameters, m._buffers)]
    copies = [dict(holder) for holder in holders]
    try:
        yield
        for holder, before in zip(holders, copies, strict=True):
            if any(isinstance(v, FakeTensor) and v is not before.get(k) for k, v in holder.items()):
                raise ValueError("the operators do not show what is assigned")
    finally:
        for holder, before in zip(holders, copies, strict=True):
            holder.clear()
            holder.update(before)


@dataclass
class Recording:
    key: str
    result: Structure
    outputs: list[TensorType]


def record(
    call: Call, weights: Weights, tensors: Sequence[torch.Tensor], more: object
) -> Recording | None:
    """Nothing if the model cannot be run so. The symbolic trace then says what is wrong."""
    recorder = _Recorder(call, weights)
    mode = recorder.mode
    inputs = [mode.from_tensor(tensor) for tensor in tensors]
    recorder.add(more, torch.get_default_dtype(), recorder.describe(inputs))
    try:
        with quietly(), _compiling_state_context(), _unchanged(call), mode, recorder:
            outputs = call(*inputs)
    except Exception:
        return None
    recorder.add(recorder.describe(outputs))
    types = [TensorType(output.dtype, tuple(output.shape)) for output in outputs]
    return Recording(recorder.digest.hexdigest(), call.get_result(), types)


def _locate(cache: Path, key: str) -> Path:
    """Named like the pass cache's entries, so that its limit and its tool cover these too."""
    return cache / key[:2] / key[2:]


def read_entry(cache: Path, key: str) -> Any:
    with contextlib.suppress(OSError):
        stored = _locate(cache, key).read_bytes()
        if hashlib.sha256(key.encode() + stored[32:]).digest() == stored[:32]:
            with contextlib.suppress(OSError):
                os.utime(_locate(cache, key))
            return json.loads(stored[32:])
    return None


def write_entry(cache: Path, key: str, entry: object) -> None:
    path, text = _locate(cache, key), json.dumps(entry).encode()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, temporary = tempfile.mkstemp(".tmp", f"{path.name}.", path.parent)
        with open(descriptor, "wb") as file:
            file.write(hashlib.sha256(key.encode() + text).digest() + text)
        os.replace(temporary, path)
