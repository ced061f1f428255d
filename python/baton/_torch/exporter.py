"""Exports one structure of call, for as many shapes as each trace holds for."""

import threading
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from .._errors import Error
from .._progress import progress
from .importer import Imported, import_program
from .places import locate_model
from .recording import read_entry, record, write_entry
from .sizes import Sizes, TensorType
from .structure import Structure
from .tracing import Attempt, Call, Dynamic, explain, list_attempts, trace
from .weights import Weights

Types = tuple[TensorType, ...]

#: PyTorch's tracers keep their state in globals, and swap a model's weights while they work.
TRACING = threading.RLock()


@dataclass
class Export:
    program: Imported
    result: Structure
    #: Of the call that it was made for.
    inputs: Types
    outputs: list[TensorType]
    #: Unknown for one from the cache, which vouches only for the shapes of that call.
    sizes: Sizes | None

    def find_outputs(self, inputs: Types) -> list[TensorType] | None:
        """Nothing unless the program holds for such inputs."""
        if inputs == self.inputs:
            return self.outputs
        return self.sizes.find_outputs(inputs) if self.sizes else None


class Exporter:
    def __init__(
        self,
        weights: Weights,
        call: Call,
        dynamic: Dynamic,
        cache: Path | None,
    ) -> None:
        self._weights, self._dynamic, self._cache = weights, dynamic, cache
        self._call = call
        self._exports: list[Export] = []

    def find(self, inputs: Types, device: torch.device) -> tuple[Export, list[TensorType]]:
        """An export that holds for these inputs, and the types of its outputs."""
        for index, export in enumerate(self._exports):
            if not export.sizes and inputs != export.inputs:
                export = self._exports[index] = self._make(export.inputs, device, None)
            if (outputs := export.find_outputs(inputs)) is not None:
                return export, outputs
        self._exports.append(self._make(inputs, device, self._cache))
        return self._exports[-1], self._exports[-1].outputs

    def _make(self, inputs: Types, device: torch.device, cache: Path | None) -> Export:
        device = self._weights.device or (torch.device("cpu") if self._weights.is_meta else device)
        with (
            TRACING,
            progress("exporting"),
            self._weights.on_a_real_device(),
            torch.inference_mode(False),
        ):
            # The trace reads no data, and must not see that two inputs are one tensor.
            tensors = [torch.empty(kind.shape, dtype=kind.dtype, device=device) for kind in inputs]
            attempts = list_attempts(self._weights.model, inputs, self._dynamic)
            facts = (attempts, self._call.is_split, locate_model(self._weights.model))
            recording = record(self._call, self._weights, tensors, facts) if cache else None
            if cache and recording and (entry := read_entry(cache, recording.key)):
                return Export(Imported(**entry), recording.result, inputs, recording.outputs, None)
            export = self._trace(inputs, tensors, attempts)
        if (
            cache
            and recording
            and recording.outputs == export.outputs
            and not export.program.changed
        ):
            write_entry(cache, recording.key, asdict(export.program))
        return export

    def _trace(
        self, inputs: Types, tensors: Sequence[torch.Tensor], attempts: Sequence[Attempt]
    ) -> Export:
        failures: list[Error] = []
        for attempt in attempts:
            try:
                program, sizes = import_program(trace(self._call, tensors, attempt), self._weights)
                outputs = sizes.find_outputs(inputs)
                if outputs is None:
                    raise ValueError("the trace does not hold for its own inputs")
            except Exception as error:
                failures.append(explain(error, self._weights.model))
                failures[-1].__cause__ = None if isinstance(error, Error) else error
                continue
            if failures and not any(attempt.dims) and all(1 not in kind.shape for kind in inputs):
                message = f"other sizes will compile again, since with symbolic ones {failures[-1]}"
                warnings.warn(message, stacklevel=1)
            return Export(program, self._call.get_result(), inputs, outputs, sizes)
        raise failures[-1]
