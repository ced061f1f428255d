"""An ONNX file as a program."""

from __future__ import annotations

import importlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from .._compiler import SAVED_WEIGHTS, Artefact
from .._errors import Error
from .._options import PathLike, Weights, to_path
from .._pipeline import Pipeline
from .._program import Program, _make_dense

if TYPE_CHECKING:
    from .versions import Shapes, Version

#: An ONNX file has no function to mark.
_ADVICE_FOR_MLIR = r",( name another batch dimension [^,]*), or mark the function baton\.rowwise.*"


def _require_extra(path: Path) -> None:
    for module in ("onnx", "sympy"):
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise Error(
                f"{path}: an ONNX file needs the package {module}; install it with "
                "pip install 'baton[onnx]'"
            ) from error


class OnnxProgram(Program):
    """Takes the model's inputs in order, or by their names."""

    def __init__(self, path: PathLike, weights: Weights | None, options: Mapping[str, Any]) -> None:
        path = to_path(path, "the program")
        _require_extra(path)
        from .files import ModelFile
        from .versions import Versions

        if weights is not None:
            raise Error(f"{path}: an ONNX file has its own weights; leave out weights=")
        # Unlike a Program, this may have no artefact before its first call.
        Pipeline.__init__(self, path.name, options)
        self._like, self._weights = np.empty(0), {}
        self._artefacts: dict[Version, Artefact] = {}
        self._file = self._agree(lambda: ModelFile(path), lambda _: "")
        given = self._settings.given
        splits = given.get("microbatches", given.get("ranks", 1)) != 1
        self._versions = self._agree(lambda: Versions(self._file, splits), lambda _: "")
        self.input_names = [each.name for each in self._versions.inputs]
        self.output_names: list[str] = [each.name for each in self._file.model.graph.output]
        if version := self._agree(self._versions.import_ahead, lambda _: ""):
            self._agree(lambda: self._choose(version), lambda found: self._describe(found, []))
            if not self._artefact.manifest.get("variants"):
                self._load(self._artefact, 0)

    def _choose(self, version: Version) -> Artefact:
        if version not in self._artefacts:
            try:
                self._artefacts[version] = self._compile(version.program.text.encode())
            except Error as error:
                error.args = (re.sub(_ADVICE_FOR_MLIR, r", or\1", str(error)),)
                raise
            assert isinstance(self._weights, dict)
            if added := [name for name in version.program.weights if name not in self._weights]:
                self.close()
                self._weights |= {name: self._file.store(name) for name in added}
        self._artefact = self._artefacts[version]
        return self._artefact

    def _get_artefact(self) -> Artefact:
        return self._artefact if self._artefacts else self._get_last(".save()").loaded.artefact

    def _save_weights(self, folder: Path) -> None:
        assert isinstance(self._weights, dict)
        try:
            # Another program may still have the old file in its memory.
            (folder / SAVED_WEIGHTS).unlink(missing_ok=True)
            save_file(self._weights, folder / SAVED_WEIGHTS)
        except SafetensorError as error:
            raise Error(
                f"{folder}: cannot write the weights: {error}; choose another place"
            ) from None

    def _arrange(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        names = self.input_names
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            given = f"{len(inputs)} by position" + f", and {', '.join(named)} by name" * bool(named)
            raise Error(
                f"{self._name} takes {len(names)} input{'s' * (len(names) != 1)} "
                f"({', '.join(names)}), but was given {given}; pass each once"
            )
        arranged = {**dict(zip(names, inputs, strict=False)), **named}
        for name, array in arranged.items():
            if not hasattr(array, "__dlpack__") and not isinstance(array, np.generic):
                _make_dense(array, f"the input {name!r}")
        return {name: arranged[name] for name in names}

    def _prepare(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        arranged = self._arrange(inputs, named)
        shapes: Shapes = tuple(tuple(array.shape) for array in arranged.values())

        def read(name: str) -> Any:
            dense = _make_dense(arranged[name], f"the input {name!r}")
            return np.array(dense.tolist()).reshape(dense.shape)

        self._choose(self._versions.find(shapes, read))
        return list(arranged.values())

    def __call__(self, /, *inputs: Any, **named: Any) -> tuple[Any, ...]:
        with self._lock:
            arranged = self._agree(lambda: self._prepare(inputs, named), lambda _: "")
            try:
                return super().__call__(*arranged)
            except Error as error:
                # The runtime knows the inputs only by their numbers.
                names = {f"input {i}": f"input {n!r}" for i, n in enumerate(self.input_names)}
                error.args = (re.sub(r"\binput \d+", lambda m: names.get(m[0], m[0]), str(error)),)
                raise
