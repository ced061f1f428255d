"""Finds the rows that a mixture of experts sorts by expert, only to put them back afterwards.

A grouped product needs its rows sorted, and sorting mixes the rows of the batch. But if all that
happens in between treats each row by itself, the order does not matter. The sort can then go, and
each row be multiplied by the matrix that its own key names.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

aten = torch.ops.aten

_library = torch.library.Library("baton", "FRAGMENT")
_library.define("routed_matmul(Tensor rows, Tensor matrices, Tensor routes) -> Tensor")
_library.define("repeat_rows(Tensor rows, int times) -> Tensor")

GROUPED_PRODUCTS = ("aten._grouped_mm.default", "transformers.grouped_mm_fallback.default")
_SORTS = (aten.sort.default, aten.sort.stable)
_CASTS = (aten._to_copy.default, aten.clone.default, aten.alias.default)
#: For each, the argument that names the dimensions which it works along.
_ALONG = {
    "aten._log_softmax.default": 1,
    "aten._softmax.default": 1,
    "aten.amax.default": 1,
    "aten.cat.default": 1,
    "aten.mean.dim": 1,
    "aten.select.int": 1,
    "aten.slice.Tensor": 1,
    "aten.split_with_sizes.default": 2,
    "aten.squeeze.dims": 1,
    "aten.sum.dim_IntList": 1,
}
_READ_ONLY_SHAPES = (
    "aten._assert_tensor_metadata.default",
    "aten.empty_like.default",
    "aten.full_like.default",
    "aten.sym_size.int",
)
_KEEP_ROWS = ("aten.view.default", "aten.unsqueeze.default", "aten.expand.default")


def _get_shape(node: Any) -> tuple[str, ...]:
    """As text, since comparing symbolic sizes would add conditions to the trace."""
    return tuple(map(str, getattr(node.meta.get("val"), "shape", ())))


def _skip_casts(node: Any) -> Any:
    while isinstance(node, Node) and node.target in _CASTS:
        node = node.args[0]
    return node


def _get_item(node: Any, index: int) -> Any:
    """The sort that `node` is that result of, if it is."""
    is_item = isinstance(node, Node) and node.target is operator.getitem and node.args[1] == index
    return node.args[0] if is_item and node.args[0].target in _SORTS else None


def _is_ascending(sort: Node) -> bool:
    return not sort.kwargs.get("descending") and not any(sort.args[2:])


class _Sorting:
    """The values that are in the order of one sort, and the edits that take it away."""

    def __init__(self, sort: Node) -> None:
        self._sort, self._keys = sort, sort.args[0]
        self._sorted: set[Node] = set()
        self._edits: list[Callable[[], object]] = []
        self._has_product = False

    def _is_order(self, node: Any) -> bool:
        return _get_item(_skip_casts(node), 1) is self._sort

    def _is_inverse(self, node: Any) -> bool:
        node = _skip_casts(node)
        if sort := _get_item(node, 1):
            return self._is_order(sort.args[0]) and _is_ascending(sort)
        if not isinstance(node, Node) or not self._restores(node):
            return False
        values = node.args[2]
        return (
            values.target is aten.arange.start_step
            and values.args[0] == 0
            and len(values.args) == 2
        )

    def _restores(self, node: Node) -> bool:
        """Whether it writes each row back to the place that it was sorted from."""
        if node.target is not aten.index_put.default or any(node.args[3:]) or node.kwargs:
            return False
        _, (index, *rest), values = node.args[:3]
        return not rest and self._is_order(index) and _get_shape(values) == _get_shape(node)

    def _count_groups(self, offsets: Any) -> int | None:
        """How many matrices `offsets` has the ends of, if it is the running count of the keys."""
        offsets = _skip_casts(offsets)
        if not isinstance(offsets, Node) or offsets.target is not aten.cumsum.default:
            return None
        counts = _skip_casts(offsets.args[0])
        if counts.target is not aten.histc.default or len(counts.args) != 4:
            return None
        keys, bins, least, most = counts.args
        keys = _skip_casts(keys)
        is_ours = keys is _skip_casts(self._keys) or _get_item(keys, 0) is self._sort
        return bins if is_ours and (least, most) == (0, bins - 1) and bins > 1 else None

    def _treats_rows_alone(self, node: Node) -> bool:
        name, shape = str(node.target), _get_shape(node)
        ours = [each for each in node.all_input_nodes if each in self._sorted]
        rank = len(_get_shape(ours[0]))
        if node.target is operator.getitem:
            return True
        if node.target in _CASTS or torch.Tag.pointwise in getattr(node.target, "tags", ()):
            return all(
                len(own) == len(shape) if each in ours else len(own) < len(shape) or own[0] == "1"
                for each in node.all_input_nodes
                for own in [_get_shape(each)]
            )
        if name in _KEEP_ROWS:
            return shape[:1] == _get_shape(ours[0])[:1] and (
                name != "aten.expand.default" or len(shape) == rank
            )
        if name == "aten.slice.Tensor" and shape == _get_shape(ours[0]):
            return True
        if name in _ALONG and len(node.args) > _ALONG[name]:
            along = node.args[_ALONG[name]]
            dims = along if isinstance(along, list | tuple) else [along]
            tensors = [each for each in node.all_input_nodes if _get_shape(each)]
            return tensors == ours and bool(along) and all(dim % rank for dim in dims)
        if name == "aten.native_layer_norm.default":
            return ours == [node.args[0]] and len(node.args[1]) < rank
        return name == "aten.linear.default" and ours == [node.args[0]] and rank > 1

    def _replace(self, node: Node, other: Any) -> None:
        self._edits.append(lambda: node.replace_all_uses_with(other))

    def _retarget(self, node: Node, target: Any, *args: Any) -> None:
        def edit() -> None:
            node.target, node.args, node.kwargs = target, args, {}

        # Before any replacement, which must reach these arguments too.
        self._edits.insert(0, edit)

    def _visit_gather(self, node: Node) -> bool:
        source, index = node.args[0], node.args[-1]
        if node.target is aten.index_select.default:
            if node.args[1] != 0:
                return False
        elif len(index) == 1:
            index = index[0]
        else:
            return False
        if source in self._sorted:
            self._retarget(node, aten.alias.default, source)
            return self._is_inverse(index)
        self._sorted.add(node)
        if index in self._sorted:
            return True
        times = 1
        if index.target is aten.div.Tensor_mode and index.kwargs["rounding_mode"]:
            index, times = index.args
        if not self._is_order(index) or not isinstance(times, int):
            return False
        self._retarget(node, torch.ops.baton.repeat_rows.default, source, times)
        # If that is not certain, asking makes it a condition of the trace.
        return bool(source.meta["val"].shape[0] * times == self._keys.meta["val"].shape[0])

    def _visit(self, node: Node, indices: set[Node]) -> bool:
        """Whether `node` would give the same without the sort, as far as the order goes."""
        inputs = set(node.all_input_nodes)
        if str(node.target) in _READ_ONLY_SHAPES:
            return True
        if node.target in (aten.index.Tensor, aten.index_select.default):
            return self._visit_gather(node)
        if self._restores(node) and node.args[2] in self._sorted:
            self._retarget(node, aten.alias.default, node.args[2])
            return True
        if inputs & indices:
            # Whatever is made from the order must end in one of the cases above.
            indices.add(node)
            return node.op != "output" and not inputs & self._sorted
        if node.target is aten.histc.default:
            return True
        self._sorted.add(node)
        if str(node.target) not in GROUPED_PRODUCTS:
            return self._treats_rows_alone(node)
        rows, matrices, offsets, *more = list(node.args) + list(node.kwargs.values())
        self._has_product = True
        self._retarget(node, torch.ops.baton.routed_matmul.default, rows, matrices, self._keys)
        return (
            matrices not in self._sorted
            and not any(each is not None for each in more)
            and len(_get_shape(rows)) == 2
            and _get_shape(matrices)[:-2] == (str(self._count_groups(offsets)),)
        )

    def remove(self) -> None:
        indices: set[Node] = set()
        for user in self._sort.users:
            if user.target is not operator.getitem:
                return
            if user.args[1] == 0:
                self._sorted.add(user)
                self._replace(user, self._keys)
            else:
                indices.add(user)
        known = self._sorted | indices
        for node in self._sort.graph.nodes:
            is_reached = any(n in self._sorted or n in indices for n in node.all_input_nodes)
            if is_reached and node not in known and not self._visit(node, indices):
                return
        if self._has_product:
            for edit in self._edits:
                edit()


def remove_sorting_of_rows(graph: torch.fx.Graph) -> None:
    if not any(str(node.target) in GROUPED_PRODUCTS for node in graph.nodes):
        return
    for node in list(graph.nodes):
        if node.target in _SORTS and len(_get_shape(node.args[0])) == 1 and _is_ascending(node):
            _Sorting(node).remove()
    for node in reversed(graph.nodes):
        checks_types = str(node.target) == "aten._assert_tensor_metadata.default"
        if checks_types or (node.op == "call_function" and not node.users and not node.is_impure()):
            graph.erase_node(node)
