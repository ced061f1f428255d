"""A model's parameters and buffers."""

import copy
import operator
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from .places import locate_model

_VERSION = operator.attrgetter("_version")
_TRAINING = operator.attrgetter("training")


_watching: "weakref.WeakSet[Weights]" = weakref.WeakSet()


def _note_step(optimiser: Any, *_: Any) -> None:
    """A fused optimiser writes to its parameters without counting a version."""
    stepped = {id(tensor) for group in optimiser.param_groups for tensor in group["params"]}
    for weights in list(_watching):
        weights.is_stepped |= not stepped.isdisjoint(map(id, weights.tensors.values()))


register_optimizer_step_post_hook(_note_step)


def _list_slots(model: torch.nn.Module) -> Iterator[tuple[str, Any, dict[str, Any], str]]:
    """Each tensor's full name, its module, and the dictionary and key that it is under."""
    for prefix, module in model.named_modules(remove_duplicate=False):
        for holder in (module._parameters, module._buffers):
            for key, tensor in holder.items():
                if tensor is not None:
                    yield f"{prefix}.{key}" if prefix else key, module, holder, key


def require_eval(model: torch.nn.Module) -> None:
    for name, module in model.named_modules():
        if module.training:
            place = locate_model(module)
            raise place._replace(module=name or place.module).error(
                "the module is in training mode, and Baton runs only inference; call .eval() on "
                "the model"
            )


def to_dlpack(tensor: torch.Tensor) -> Any:
    """Dense, with a last dimension for the parts of a complex number."""
    if tensor.is_complex() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
        tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    tensor = tensor.detach().contiguous()
    # One that is mapped from a file may lie anywhere.
    return tensor.clone() if tensor.data_ptr() % tensor.element_size() else tensor


class Weights:
    """Those that a checkpoint would hold are the program's weights, and the rest its constants."""

    def __init__(
        self, model: torch.nn.Module, narrow: dict[int, torch.Tensor] | None = None
    ) -> None:
        """`narrow` has, by their `id`, the values of tensors on the meta device, in fewer bits."""
        self.model = model
        self._narrow = narrow or {}
        #: Whether a program takes those as they are. Otherwise they are widened at load.
        self.stay_narrow = True
        self._slots = list(_list_slots(model))
        self.tensors: dict[str, torch.Tensor] = {}
        #: For each name that a checkpoint would have: the first name of the same tensor.
        self.stored: dict[str, str] = {}
        firsts: dict[Any, str] = {}
        for name, module, holder, key in self._slots:
            tensor = self.tensors[name] = holder[key]
            if torch.nn.parameter.is_lazy(tensor):
                raise locate_model(module).error(f"{name} has no shape yet; run the model once")
            if key not in module._non_persistent_buffers_set:
                memory = id(tensor) if tensor.is_meta else tensor.data_ptr()
                identity = (memory, tensor.dtype, tensor.shape, tensor.stride())
                self.stored[name] = firsts.setdefault(identity, name)
        self.is_meta = any(tensor.is_meta for tensor in self.tensors.values())
        devices = (t.device for t in self.tensors.values() if not t.is_meta)
        self.device = next(devices, None)
        self._modules = list(model.modules())
        self._stand_ins: dict[int, torch.Tensor] = {}
        self.is_stepped = False
        self.watch_all_but(set())
        _watching.add(self)

    def watch_all_but(self, changing: set[str]) -> None:
        slots = [slot for slot in self._slots if slot[0] not in changing]
        self._watched = [self.tensors[name] for name, *_ in slots]
        places = [(holder, key) for _, _, holder, key in slots]
        holders = [h for module in self._modules for h in (module._parameters, module._buffers)]
        places += [(h, key) for h in holders for key, tensor in h.items() if tensor is None]
        self._holders, self._keys = [h for h, _ in places], [key for _, key in places]
        self._occupants = [*self._watched, *[None] * (len(places) - len(slots))]
        self._counted = [tensor for tensor in self._watched if not tensor.is_inference()]
        self._seen = self._observe()

    def _observe(self) -> list[Any]:
        return [*map(_VERSION, self._counted), *map(torch.Tensor.data_ptr, self._watched)]

    def have_changed(self) -> bool:
        """Whether one has been written to, moved or replaced, or a module is training again."""
        return (
            self.is_stepped
            or self._observe() != self._seen
            or not all(map(operator.is_, map(dict.get, self._holders, self._keys), self._occupants))
            or any(map(_TRAINING, self._modules))
        )

    def get_values(self, name: str) -> torch.Tensor:
        return self._narrow.get(id(self.tensors[name]), self.tensors[name])

    def lacks_values(self) -> bool:
        return any(self.get_values(name).is_meta for name in self.stored)

    def gather(self) -> dict[str, torch.Tensor]:
        """Those to store, each once and on the host."""
        names = dict.fromkeys(self.stored.values())
        return {name: to_dlpack(self.get_values(name)).cpu() for name in names}

    def _initialise(self, name: str, module: Any, key: str) -> torch.Tensor:
        """Has the model compute a buffer that is in no checkpoint, as it does when it loads one."""
        parents = [name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1)]
        owners = [self.model.get_submodule(parent) for parent in [*parents, ""]]
        initialise: Any = next(
            (o._init_weights for o in owners if hasattr(o, "_init_weights")), None
        )
        if initialise is None and hasattr(module, "reset_parameters"):
            initialise = type(module).reset_parameters
        results = []
        # What the model leaves as it finds it comes out differently.
        for filler in (0, 1) if initialise else ():
            twin = copy.copy(module)
            twin._buffers = {
                k: v if v is None else torch.full(v.shape, filler, dtype=v.dtype)
                for k, v in module._buffers.items()
            }
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                initialise(twin)
            results.append(twin._buffers[key])
        if not results or results[0].is_meta or not torch.equal(*results):
            raise locate_model(module).error(
                f"the buffer {name} is on the meta device, and is in no checkpoint; give it its "
                "values, or compute it in reset_parameters()"
            )
        return results[0]

    @contextmanager
    def on_a_real_device(self) -> Iterator[None]:
        """Swaps what is on the meta device for memory that is never touched."""
        swapped = [slot for slot in self._slots if self.tensors[slot[0]].is_meta]
        stand_ins = dict(self._stand_ins)
        for name, module, _, key in swapped:
            tensor = self.tensors[name]
            if id(tensor) in stand_ins:
                continue
            if name not in self.stored:
                made = self._stand_ins[id(tensor)] = self._initialise(name, module, key)
            else:
                made = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu")
            is_parameter = isinstance(tensor, torch.nn.Parameter)
            stand_ins[id(tensor)] = torch.nn.Parameter(made, False) if is_parameter else made
        try:
            for name, _, holder, key in swapped:
                holder[key] = stand_ins[id(self.tensors[name])]
            yield
        finally:
            for name, module, holder, key in swapped:
                own = module._parameters if key in module._parameters else module._buffers
                own[key] = holder[key] = self.tensors[name]
