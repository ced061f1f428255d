"""What a model assigns to its own attributes while it is traced."""

import warnings
from collections.abc import Sequence

import torch

from .places import locate_model


class Assignments:
    def __init__(self, model: torch.nn.Module) -> None:
        self._before = [
            (name, module, dict(module._buffers), dict(vars(module)))
            for name, module in model.named_modules()
        ]

    def settle(self, outputs: Sequence[torch.Tensor]) -> tuple[torch.Tensor, ...]:
        """Turns each assignment to a buffer into a change in place, which a trace can show."""
        changes = []
        for name, module, buffers, attributes in self._before:
            place = locate_model(module)
            place = place._replace(module=name or place.module)
            for key, old in buffers.items():
                new = module._buffers.get(key)
                if new is old:
                    continue
                if old is None or new is None or (old.shape, old.dtype) != (new.shape, new.dtype):
                    raise place.error(
                        f"the buffer {key} is given another shape or type; run the model once in "
                        "PyTorch if that happens only once, or else give it one that stays"
                    )
                changes.append((old, new.clone()))
                module._buffers[key] = old
            for key, old in attributes.items():
                if type(old) in (bool, int, float) and repr(vars(module).get(key)) != repr(old):
                    message = f"{key} is assigned only while tracing; to count, use a buffer"
                    warnings.warn(str(place.error(message)), stacklevel=1)
        if changes:
            outputs = [output.clone() for output in outputs]
        for old, new in changes:
            old.copy_(new)
        return tuple(outputs)
