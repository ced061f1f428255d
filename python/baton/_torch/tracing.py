"""Has PyTorch trace one call of a model, down to the operators that Baton has."""

import functools
import io
import logging
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr
from typing import Any, Literal, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from .._errors import Error
from . import markers
from .assignments import Assignments
from .ones import admitting_ones, exclude_squeezed
from .operators import LOWERINGS
from .places import ROOT, keeping_lines, locate_error, locate_model
from .sizes import TensorType
from .structure import Structure, take_apart

Dynamic = bool | Literal["batch"]


class Attempt(NamedTuple):
    #: For each input, the dimensions that stay symbolic.
    dims: list[list[int]]
    #: Otherwise they are taken to be at least 2, which lets PyTorch decide more.
    admits_ones: bool


class Call(torch.nn.Module):
    """A model with its call's structure, as a function from tensors to tensors."""

    def __init__(
        self, model: torch.nn.Module, arguments: Structure, captures: Sequence[str], is_split: bool
    ) -> None:
        super().__init__()
        self.add_module(ROOT, model)
        # In a closure, since a tracer restores a module's attributes.
        results: list[Structure] = []

        def call(tensors: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
            if is_split:
                _tie_batches(tensors)
            args, kwargs = arguments.fill(iter(tensors))
            outputs: list[torch.Tensor] = []
            assignments = Assignments(model)
            with _capturing(model, captures):
                result = model(*args, **kwargs)
            results.append(take_apart(result, outputs, "the result", is_result=True))
            return assignments.settle(outputs)

        self._call, self.is_split = call, is_split
        self.get_result: Callable[[], Structure] = lambda: results[-1]

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self._call(tensors)


def _tie_batches(tensors: Sequence[torch.Tensor]) -> None:
    """Takes leading sizes that are equal to be one batch, for as long as they stay equal.

    A model may view one input with another's batch size, and its rows could then not be followed.
    """
    firsts: dict[int, torch.SymInt] = {}
    for tensor in tensors:
        if tensor.dim() > 1 and isinstance(size := tensor.shape[0], torch.SymInt):
            is_square = [_get_hint(each) for each in tensor.shape] == [_get_hint(size)] * 2
            if not is_square or tensor.dtype in (torch.int32, torch.int64):
                torch._check(size == firsts.setdefault(_get_hint(size), size))


def _get_hint(size: int | torch.SymInt) -> int:
    """Its value in the example, without a condition on later ones."""
    return size if isinstance(size, int) else int(size.node.hint)


def check_captures(model: torch.nn.Module, captures: Sequence[str]) -> None:
    if not isinstance(captures, list | tuple | set):
        raise Error(f"captures= takes a list of submodules' names, not {captures!r}")
    names = [name for name, _ in model.named_modules(remove_duplicate=False)]
    for name in captures:
        if name not in names:
            near = [other for other in names if other.endswith(str(name))] or names[1:4]
            raise Error(f"the model has no submodule {name!r} to capture; it has {near[:3]}")


@contextmanager
def _capturing(model: torch.nn.Module, names: Sequence[str]) -> Iterator[None]:
    missing = set(names)

    def capture(name: str, _: torch.nn.Module, args: Any, kwargs: Any) -> None:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        if tensors:
            missing.discard(name)
            markers.offload(name, tensors[0])

    with ExitStack() as hooks:
        for name in names:
            hook = functools.partial(capture, name)
            hooks.enter_context(
                model.get_submodule(name).register_forward_pre_hook(hook, with_kwargs=True)
            )
        yield
    if missing:
        raise Error(f"{min(missing)} is not called with a tensor, so it cannot be captured")


def list_attempts(
    model: torch.nn.Module, types: Sequence[TensorType], dynamic: Dynamic
) -> list[Attempt]:
    """The symbolic dimensions to try, from the most to none."""
    # Windows over sizes that are known make much faster code.
    sees_images = any(isinstance(m, torch.nn.Conv2d | torch.nn.Conv3d) for m in model.modules())
    is_single = all(kind.shape[0] == 1 for kind in types if len(kind.shape) > 1)

    def may_vary(kind: TensorType, dim: int, takes_ones: bool) -> bool:
        rank, size = len(kind.shape), kind.shape[dim]
        if not dynamic or size == 0 or (dim > 0 and dynamic == "batch"):
            return False
        if size == 1:
            # Any other 1 is most likely there to be broadcast.
            is_length = dim == 1 and rank == 2 and not kind.dtype.is_floating_point
            return takes_ones and (is_length or (dim == 0 and is_single))
        return dim == 0 or not (sees_images and rank >= 4 and kind.dtype.is_floating_point)

    attempts = [
        Attempt([[d for d in range(len(k.shape)) if may_vary(k, d, ones)] for k in types], ones)
        for ones in (True, False)
    ]
    return [*(each for each in attempts if any(each.dims)), Attempt([[] for _ in types], False)]


@functools.cache
def _get_core_decompositions() -> dict[Any, Any]:
    table = torch.export.default_decompositions().materialize()
    return {op: function for op, function in table.items() if str(op) not in LOWERINGS}


def _walk(program: torch.export.ExportedProgram) -> Iterator[torch.fx.Node]:
    for module in program.graph_module.modules():
        if isinstance(module, torch.fx.GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _decompose(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    table = _get_core_decompositions()
    known = torch._decomp.decomposition_table
    tried: set[Any] = set()
    while True:
        program = program.run_decompositions(table)
        # Core ATen has operators that PyTorch can take further apart, and a model may use others.
        left = {n.target for n in _walk(program) if str(n.target) not in LOWERINGS} - tried
        random = torch.Tag.nondeterministic_seeded
        left = {op for op in left if op in known and random not in getattr(op, "tags", [random])}
        if not left:
            return program
        tried |= left
        table = table | {op: known[op] for op in left}


def _list_ranks(program: torch.export.ExportedProgram) -> list[int]:
    nodes = {node.name: node for node in program.graph.nodes}
    return [nodes[name].meta["val"].dim() for name in program.graph_signature.user_outputs]


@contextmanager
def quietly() -> Iterator[None]:
    """An attempt that fails is reported once, by Baton."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    # Autocast would keep the weights that it converts, which have no data here.
    caches = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        with warnings.catch_warnings(), torch.no_grad(), redirect_stderr(io.StringIO()) as held:
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")
            yield
        print(held.getvalue(), end="", file=sys.stderr)
    finally:
        logging.disable(level)
        torch.set_autocast_cache_enabled(caches)


def trace(
    call: torch.nn.Module, tensors: Sequence[torch.Tensor], attempt: Attempt
) -> torch.export.ExportedProgram:
    dims = attempt.dims
    shapes = tuple({dim: torch.export.Dim.AUTO for dim in each} or None for each in dims)
    tensors = [
        t.new_empty([max(size, 2) if dim in own else size for dim, size in enumerate(t.shape)])
        for t, own in zip(tensors, dims, strict=True)
    ]
    with quietly(), admitting_ones() if attempt.admits_ones else nullcontext(), keeping_lines():
        program = torch.export.export(
            call, tuple(tensors), dynamic_shapes=(shapes,) if any(dims) else None, strict=False
        )
        for node in _walk(program):
            exclude_squeezed(node)
        decomposed = _decompose(program)
    ranks = [_list_ranks(each) for each in (program, decomposed)]
    if ranks[0] != ranks[1]:
        raise ValueError("this PyTorch changes a result's rank when it decomposes; upgrade it")
    return decomposed


def explain(error: Exception, model: torch.nn.Module) -> Error:
    """What the user is told of a trace that has failed."""
    if isinstance(error, Error):
        is_placed = str(error).endswith(")") and " (in " in str(error)
        return error if is_placed else locate_model(model).error(str(error))
    place = locate_error(error, model)
    if isinstance(error, GuardOnDataDependentSymNode):
        return place.error(
            "control flow or a size depends on a tensor's data here, which cannot be traced; use "
            "torch.where or torch.cond"
        )
    cause = " ".join(str(error).strip().split("\n\n")[0].split())
    return place.error(
        f"the model cannot be traced with these inputs: {type(error).__name__}: {cause}; check "
        "their ranks and types, and that torch.export.export takes the model"
    )
