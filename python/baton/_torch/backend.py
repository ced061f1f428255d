"""The back end of torch.compile, which finds it through the package's entry point."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from .._errors import Error
from .model import Model
from .places import locate_model, locate_node


def _is_weight(value: object) -> bool:
    return isinstance(value, torch.nn.Parameter) or hasattr(value, "_dynamo_static_input_type")


def _find_sizes(graph: torch.fx.GraphModule) -> dict[int, tuple[int, int]]:
    """For each argument that is a tensor's size: that tensor's argument, and the dimension."""
    values = [n.meta.get("example_value") for n in graph.graph.find_nodes(op="placeholder")]
    places = {
        size.node.expr: (index, dim)
        for index, value in enumerate(values)
        if isinstance(value, torch.Tensor)
        for dim, size in enumerate(value.shape)
        if isinstance(size, torch.SymInt)
    }
    return {
        index: places[value.node.expr]
        for index, value in enumerate(values)
        if isinstance(value, torch.SymInt) and value.node.expr in places
    }


class _Graph(torch.nn.Module):
    """Dynamo passes a model's weights and sizes as arguments, and this takes them back in."""

    def __init__(
        self,
        graph: torch.fx.GraphModule,
        weights: Mapping[int, torch.Tensor],
        sizes: Mapping[int, tuple[int, int]],
    ) -> None:
        super().__init__()
        self.graph, self._sizes = graph, sizes
        self._count = len(graph.graph.find_nodes(op="placeholder"))
        self._names = {index: f"weight{index}" for index in weights}
        for index, weight in weights.items():
            if isinstance(weight, torch.nn.Parameter):
                self.register_parameter(self._names[index], weight)
            else:
                self.register_buffer(self._names[index], weight)
        self.eval()

    def forward(self, *inputs: Any) -> Any:
        given = iter(inputs)
        values = {
            index: getattr(self, self._names[index]) if index in self._names else next(given)
            for index in range(self._count)
            if index not in self._sizes
        }
        values |= {index: values[of].shape[dim] for index, (of, dim) in self._sizes.items()}
        # The interpreter gives each operator the lines that Dynamo found for it.
        with torch.fx.traceback.preserve_node_meta():
            return torch.fx.Interpreter(self.graph).run(*(values[i] for i in range(self._count)))


def _explain_break(graph: torch.fx.GraphModule) -> Error | None:
    reason = getattr(graph, "compile_subgraph_reason", None)
    if not reason or not reason.graph_break:
        return None
    *_, last = graph.graph.nodes
    place = locate_node(last.prev, locate_model(graph))
    if reason.user_stack:
        frame = reason.user_stack[-1]
        place = place._replace(file=frame.filename, line=frame.lineno, module=frame.name)
    return place.error(
        f"torch.compile breaks the graph here, and would run this in PyTorch: "
        f"{reason.reason.strip().splitlines()[0]}; use torch.where or torch.cond, or allow it "
        'with the option "graph_breaks": True'
    )


def backend(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """Errors wait for the call, since torch.compile would wrap them in one of its own."""
    settings = dict(options or {})
    failure = None if settings.pop("graph_breaks", False) else _explain_break(graph)
    dynamic = settings.pop("dynamic", True)
    sizes = _find_sizes(graph)
    weights = [index for index, value in enumerate(examples) if _is_weight(value)]
    inputs = [index for index in range(len(examples)) if index not in (*weights, *sizes)]
    # Modules of one class may share a graph.
    models: dict[tuple[int, ...], Model] = {}

    def run(*args: Any) -> Any:
        if failure:
            raise failure
        key = tuple([id(args[index]) for index in weights])
        if key not in models:
            module = _Graph(graph, {index: args[index] for index in weights}, sizes)
            models[key] = Model(module, None, (), dynamic if sizes else False, settings)
        return models[key](*[args[index] for index in inputs])

    return run
