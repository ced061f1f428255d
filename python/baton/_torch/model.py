"""A PyTorch model as a pipeline."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.utils.dlpack import to_dlpack as to_capsule

from .._compiler import Artefact
from .._errors import Error
from .._options import PathLike
from .._pipeline import Loaded, Pipeline
from .._weights import find_checkpoint
from .exporter import TRACING, Export, Exporter, Types
from .files import check_model, describe_inputs, save_beside_artefact
from .gptq import adapt_to_checkpoint
from .places import locate_model
from .sizes import TensorType
from .structure import Structure, take_call_apart
from .tracing import Call, Dynamic
from .weights import Weights, require_eval, to_dlpack

_MAX_PLANS = 4096
_HOST = torch.device("cpu")
_ONLY_TENSORS = {torch.Tensor}


@dataclass
class _Plan:
    """All that follows from the structure and the types of a call."""

    export: Export
    artefact: Artefact
    variant: int
    outputs: list[TensorType]
    #: Whether all tensors go to the runtime as they are, and the result only holds them.
    is_plain: bool


class Model(Pipeline):
    def __init__(
        self,
        model: torch.nn.Module,
        weights: PathLike | None,
        captures: Sequence[str],
        dynamic: Dynamic,
        options: Mapping[str, Any],
    ) -> None:
        check_model(model, captures, dynamic)
        super().__init__(type(model).__name__, options)
        self._model, self._captures, self._dynamic = model, tuple(captures), dynamic
        self._given = model
        self._checkpoint = None if weights is None else find_checkpoint(weights)
        self._artefacts: dict[tuple[str, str], Artefact] = {}
        self._weights: Weights | None = None
        self._exporters: dict[Any, Exporter] = {}
        self._plans: dict[Any, _Plan] = {}
        #: For each arrangement of tensors, their types in the first call that had it.
        self._firsts: dict[Any, Types] = {}
        self._changing: set[str] = set()

    def _start_again(self) -> Weights:
        self.close()
        self._weights = None
        for known in (self._exporters, self._plans, self._firsts, self._changing):
            known.clear()
        require_eval(self._given)
        if self._checkpoint:
            self._model = adapt_to_checkpoint(self._given, self._checkpoint)
        weights = Weights(self._model)
        if not self._checkpoint and weights.lacks_values():
            raise locate_model(self._model).error(
                "the model is on the meta device, so it has no weights; pass weights="
            )
        self._weights = weights
        return weights

    def _get_weights(self) -> Path | Mapping[str, Any]:
        assert self._weights
        return self._checkpoint or self._weights.gather()

    def _save_weights(self, folder: Path) -> None:
        save_beside_artefact(self._get_weights(), folder)

    def _wrap(self, array: Any) -> Any:
        return torch.from_dlpack(array)

    def _check_types(self, arguments: Structure, inputs: Types) -> None:
        firsts = self._firsts.get(arguments.outline(), inputs)
        for name, first, now in zip(arguments.name_tensors(), firsts, inputs, strict=True):
            if (first.dtype, len(first.shape)) != (now.dtype, len(now.shape)):
                raise locate_model(self._model).error(
                    f"{name} is a {now.dtype} of rank {len(now.shape)}, but the model was compiled "
                    f"for a {first.dtype} of rank {len(first.shape)}; convert it, or call "
                    "baton.compile again for such inputs"
                )

    def _find_batch(self, arguments: Structure, inputs: Types) -> int:
        """The input that comes first in the model's signature, however the call orders them."""
        order = list(inspect.signature(self._model.forward).parameters)

        def rank(entry: tuple[int, str]) -> tuple[bool, int]:
            index, name = entry[0], entry[1].partition("[")[0].partition(".")[0]
            place = order.index(name) if name in order else len(order)
            return not inputs[index].shape, place if name.isidentifier() else -1

        return min(enumerate(arguments.name_tensors()), key=rank, default=(0, ""))[0]

    def _make_plan(self, args: Sequence[Any], kwargs: Any, weights: Weights) -> _Plan:
        tensors: list[torch.Tensor] = []
        arguments = take_call_apart(args, kwargs, tensors)
        inputs = describe_inputs(arguments, tensors)
        if any(tensor.is_meta for tensor in tensors):
            raise Error("an input is on the meta device, so it has no data; make it a real tensor")
        self._check_types(arguments, inputs)
        device = weights.device or next((tensor.device for tensor in tensors), _HOST)
        cache = self._settings.cache_dir
        key = (arguments, _describe_modes())
        if key not in self._exporters:
            is_split = (
                self._settings.given.get("microbatches", self._settings.given.get("ranks", 1)) != 1
            )
            call = Call(self._model, arguments, self._captures, is_split)
            self._exporters[key] = Exporter(weights, call, self._dynamic, cache)
        export, outputs = self._exporters[key].find(inputs, device)
        batch = f"{self._find_batch(arguments, inputs)}:0"
        if (export.program.text, batch) not in self._artefacts:
            self._artefacts[export.program.text, batch] = self._compile(
                export.program.text.encode(),
                batch=batch,
                device="cuda" if device.type == "cuda" else "host",
            )
        artefact = self._artefacts[export.program.text, batch]
        if export.program.buffers and self._checkpoint:
            raise locate_model(self._model).error(
                f"the model changes its buffer {export.program.buffers[0]}, which therefore cannot "
                "come from weights=; load the checkpoint into the model"
            )
        if not self._changing.issuperset(export.program.buffers):
            self._changing.update(export.program.buffers)
            weights.watch_all_but(self._changing)
        self._firsts.setdefault(arguments.outline(), inputs)
        is_plain = not (
            artefact.is_on_gpu
            or export.program.changed
            or export.result.reads_data()
            or any(kind.dtype.is_complex for kind in (*inputs, *outputs))
            or any(not tensor.is_cpu for tensor in tensors)
        )
        variant = artefact.find_variant([kind.shape for kind in inputs])
        return _Plan(export, artefact, variant, outputs, is_plain)

    def _find_plan(self, args: Sequence[Any], kwargs: Any) -> tuple[_Plan, list[torch.Tensor]]:
        with TRACING:
            weights = self._weights
            if not weights or weights.have_changed():
                weights = self._start_again()
        key, tensors = _describe_call(args, kwargs)
        plan = self._plans.get(key)
        if not plan:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[key] = self._make_plan(args, kwargs, weights)
        return plan, tensors

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with self._lock:
            if not self._job and (results := self._try_warm_call(args, kwargs)):
                return results[0]
            plan, tensors = self._agree(
                lambda: self._find_plan(args, kwargs),
                lambda found: self._describe(found[0].artefact, [t.shape for t in found[1]]),
            )
            outputs = self._run_anywhere(plan, self._load(plan.artefact, plan.variant), tensors)
            return plan.export.result.fill(iter(outputs))

    def _try_warm_call(self, args: Sequence[Any], kwargs: Any) -> list[Any]:
        """Checks the weights and builds the result while the ranks work. Empty if it cannot."""
        key, tensors = _describe_call(args, kwargs)
        plan, weights = self._plans.get(key), self._weights
        loaded = plan and self._loaded.get((plan.artefact, plan.variant))
        if not (plan and plan.is_plain and loaded and weights):
            return []
        outputs = [torch.empty(k.shape, dtype=k.dtype, device=_HOST) for k in plan.outputs]
        # The runtime only borrows them, so any copy must outlive the run.
        dense = list(map(to_dlpack, tensors))
        results = []

        def meanwhile() -> None:
            if not weights.have_changed():
                results.append(plan.export.result.fill(iter(outputs)))

        inputs, targets = list(map(to_capsule, dense)), list(map(to_capsule, outputs))
        try:
            self._run(loaded, inputs, targets, meanwhile=meanwhile)
        except Error:
            if results or not weights.have_changed():
                raise
        return results

    def _run_anywhere(
        self, plan: _Plan, loaded: Loaded, tensors: list[torch.Tensor]
    ) -> list[torch.Tensor]:
        """Copies only the tensors that are not on the one GPU that uses them."""
        program = plan.export.program
        home = next((tensor.device for tensor in tensors), _HOST)
        tensors = [*tensors, *map(self._model.get_buffer, program.buffers)]
        changed = [tensors[index] for index in program.changed]
        for tensor in changed:
            memory = tensor.untyped_storage().data_ptr()
            if sum(other.untyped_storage().data_ptr() == memory for other in tensors) > 1:
                raise locate_model(self._model).error(
                    "the model changes an input that shares its memory with another; clone one"
                )
        inputs = [
            to_dlpack(tensor if tensor.device.index == gpu and tensor.is_cuda else tensor.cpu())
            for tensor, gpu in zip(tensors, loaded.input_gpus, strict=True)
        ]
        kinds = [*plan.outputs, *changed]
        outputs = [
            torch.empty(
                kind.shape,
                dtype=kind.dtype,
                device=f"cuda:{gpu}" if gpu is not None and home.type == "cuda" else _HOST,
            )
            for kind, gpu in zip(kinds, loaded.output_gpus, strict=True)
        ]
        stream = None
        if devices := {tensor.device.index for tensor in (*inputs, *outputs) if tensor.is_cuda}:
            # All ranks follow one stream, which is on the first GPU of this process.
            first = torch.cuda.current_stream(gpu := loaded.program.first_gpu)
            for other in devices - {gpu}:
                first.wait_stream(torch.cuda.current_stream(other))
            stream = first.cuda_stream
        self._run(loaded, inputs, list(map(to_dlpack, outputs)), stream)
        with torch.no_grad():
            for tensor, value in zip(changed, outputs[len(plan.outputs) :], strict=True):
                tensor.copy_(value)
        return [output.to(home) for output in outputs[: len(plan.outputs)]]


def _describe_call(args: Sequence[Any], kwargs: Any) -> tuple[Any, list[torch.Tensor]]:
    """A key that is equal for calls that one plan serves, and the call's tensors."""
    tensors = [*args, *kwargs.values()]
    structure: Any = tuple(kwargs)
    if set(map(type, tensors)) != _ONLY_TENSORS:
        tensors = []
        structure = take_call_apart(args, kwargs, tensors)
    kinds = [(t.dtype, t.is_nested or t.shape, t.device, t.layout) for t in tensors]
    return (structure, _describe_modes(), *kinds), tensors


def _describe_modes() -> Any:
    """The settings of PyTorch that change what a model computes."""
    kinds = ("cpu", "cuda") if torch._C._is_any_autocast_enabled() else ()
    casts = [torch.is_autocast_enabled(k) and torch.get_autocast_dtype(k) for k in kinds]
    return torch.get_default_dtype(), *casts
