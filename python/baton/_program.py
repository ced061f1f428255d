"""An MLIR program or an artefact, which takes and gives tensors that speak DLPack."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from ._compiler import SAVED_WEIGHTS, Artefact
from ._errors import Error
from ._options import COMPILE_OPTIONS, PathLike, Weights, to_path
from ._pipeline import Pipeline
from ._weights import find_checkpoint

_CUDA = 2
#: The number by which DLPack and the driver both know the stream that all others wait for.
_LEGACY_STREAM = 1
_TORCH_NAMES = {"i1": "bool", "f8_e4m3": "float8_e4m3fn", "f8_e5m2": "float8_e5m2"}


def _is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def _find_gpu(array: Any) -> int | None:
    kind, number = array.__dlpack_device__()
    return number if kind == _CUDA else None


def _export_from_gpu(array: Any) -> Any:
    """A capsule, whose GPU's legacy stream now follows the work on the array."""
    # PyTorch exports only from its current GPU.
    with sys.modules["torch"].cuda.device(array.device) if _is_torch(array) else nullcontext():
        return array.__dlpack__(stream=_LEGACY_STREAM)


def _can_wrap_on_gpu(like: Any) -> bool:
    """Whether it is on a GPU, and its library has a way to make others like it there."""
    if isinstance(like, np.generic) or _find_gpu(like) is None:
        return False
    return _is_torch(like) or hasattr(like, "__array_namespace__")


def _make_dense(array: Any, role: str, gpu: int | None = None) -> Any:
    """Copies only what is not dense, or lies on another GPU than `gpu`."""
    if isinstance(array, np.generic):
        array = np.asarray(array)
    if not hasattr(array, "__dlpack__"):
        raise Error(f"{role} is a {type(array).__name__}; pass a NumPy array or a DLPack tensor")
    stays = _find_gpu(array) in (None, gpu)
    if _is_torch(array):
        torch = sys.modules["torch"]
        array = array.detach().resolve_conj().resolve_neg().contiguous()
        array = torch.view_as_real(array) if array.is_complex() else array
        array = array.clone() if array.data_ptr() % array.element_size() else array
        return array if stays else array.cpu()
    if not stays:
        array = np.from_dlpack(array, device="cpu")
    if not isinstance(array, np.ndarray):
        return array
    if array.dtype.kind not in "biufc":
        raise Error(f"{role} has elements of {array.dtype}; convert it to floats or integers")
    array = np.require(array, array.dtype.newbyteorder("="), ["C", "A"])
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


class Program(Pipeline):
    """`program(x, y)` gives a tuple of tensors of the same kind as `x`."""

    def __init__(self, path: PathLike, weights: Weights | None, options: Mapping[str, Any]) -> None:
        path = to_path(path, "the program")
        super().__init__(path.name, options)
        self._like: Any = np.empty(0)
        self._weights: Path | Mapping[str, Any] = {}
        self._artefact = self._agree(
            lambda: self._open(path, weights), lambda artefact: self._describe(artefact, [])
        )
        if not self._artefact.manifest.get("variants"):
            self._load(self._artefact, 0)

    def _open(self, path: Path, weights: Weights | None) -> Artefact:
        if weights is None and (path / SAVED_WEIGHTS).exists():
            weights = path / SAVED_WEIGHTS
        if isinstance(weights, Mapping):
            self._weights = {k: _make_dense(v, f"the weight {k!r}") for k, v in weights.items()}
        elif weights is not None:
            self._weights = find_checkpoint(weights)
        if not path.is_dir():
            return self._compile(path)
        artefact = Artefact(path.absolute())
        fixed = {"device": "cuda" if artefact.is_on_gpu else "host", **artefact.manifest["mesh"]}
        for name, value in self._settings.given.items():
            is_compiled_in = name in COMPILE_OPTIONS and "cache" not in name and name != "profile"
            if is_compiled_in and fixed.get(name) != value:
                raise Error(f"{path} is already compiled, so {name}= cannot apply; load its source")
        return artefact

    def _get_weights(self) -> Path | Mapping[str, Any]:
        return self._weights

    def _get_artefact(self) -> Artefact:
        return self._artefact

    def _save_weights(self, folder: Path) -> None:
        """They stay where the caller keeps them."""

    def _wrap(self, array: Any) -> Any:
        like = self._like
        if _is_torch(like):
            return sys.modules["torch"].from_dlpack(array).to(like.device)
        if not hasattr(like, "__array_namespace__") or isinstance(like, np.ndarray | np.generic):
            return np.from_dlpack(array)
        namespace = like.__array_namespace__()
        take = np.from_dlpack if _find_gpu(array) is None else namespace.from_dlpack
        return namespace.asarray(take(array), device=like.device)

    def _check(self, inputs: Sequence[Any]) -> list[Sequence[int]]:
        count = len(self._artefact.manifest["signature"]["inputs"])
        if len(inputs) != count:
            raise Error(f"{self._name} takes {count} inputs, but was given {len(inputs)}")
        for index, array in enumerate(inputs):
            if not hasattr(array, "__dlpack__") and not isinstance(array, np.generic):
                _make_dense(array, f"input {index}")
        return [getattr(array, "shape", ()) for array in inputs]

    def _make_target(self, output: Mapping[str, Any], gpu: int | None) -> Any:
        """PyTorch's memory for an output whose shape is known, so that it holds none of a run's."""
        if gpu is None or not _is_torch(self._like) or not self._like.is_cuda:
            return None
        if -1 in output["shape"] or self._artefact.manifest["mesh"]["width"] > 1:
            return None
        torch, name = sys.modules["torch"], output["type"]
        prefix = name.rstrip("0123456789")
        words = {"f": "float", "bf": "bfloat", "i": "int", "ui": "uint"}
        dtype = _TORCH_NAMES.get(name) or name.replace(prefix, words[prefix])
        return torch.empty(output["shape"], dtype=getattr(torch, dtype), device=f"cuda:{gpu}")

    def __call__(self, *inputs: Any) -> tuple[Any, ...]:
        with self._lock:
            artefact = self._artefact
            shapes = self._agree(
                lambda: self._check(inputs), lambda shapes: self._describe(artefact, shapes)
            )
            loaded = self._load(artefact, artefact.find_variant(shapes))
            dense = [
                _make_dense(array, f"input {index}", loaded.input_gpus[index])
                for index, array in enumerate(inputs)
            ]
            on_gpu = [_find_gpu(array) is not None for array in dense]
            passed = [
                _export_from_gpu(array) if is_there else array
                for array, is_there in zip(dense, on_gpu, strict=True)
            ]
            self._like = inputs[0] if inputs else self._like
            described = artefact.manifest["signature"]["outputs"]
            targets = list(map(self._make_target, described, loaded.output_gpus))
            places = [t if t is None else _export_from_gpu(t) for t in targets]
            stays = loaded.program.leaves_outputs_on_gpus = _can_wrap_on_gpu(self._like)
            stream = _LEGACY_STREAM if stays or any(on_gpu) else None
            arrays = self._run(loaded, passed, places, stream, widens=not _is_torch(self._like))
            if self._last and self._last.inputs:
                self._last.inputs = dense
            outputs = [
                self._wrap(array) if target is None else target.to(self._like.device)
                for array, target in zip(arrays, targets, strict=True)
            ]
            return tuple(map(self._join_parts, outputs, described))

    def reset(self) -> None:
        """Gives the program's state, which is its mutable globals, its first value."""
        with self._lock:
            if self._ranks and self._loaded:
                self._ranks.reset_state()

    @staticmethod
    def _join_parts(array: Any, output: Mapping[str, Any]) -> Any:
        if not output.get("complex"):
            return array
        if _is_torch(array):
            return sys.modules["torch"].view_as_complex(array)
        return array.view(np.result_type(array.dtype, np.complex64))[..., 0]
