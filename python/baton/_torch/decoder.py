"""Exports a causal language model as the step of a generator."""

import itertools
import math
import re
from dataclasses import dataclass, replace
from typing import Any

import torch

from .._errors import Error
from .._progress import progress
from .exporter import TRACING
from .importer import import_program
from .paging import Limits, Step, TooFewTables, Unfit, refuse_state
from .places import locate_model
from .sizes import Sizes, TensorType
from .tracing import Attempt, explain, trace
from .weights import Weights

#: Which input has the length of what went before.
_PAST = 4


@dataclass
class Decoder:
    text: str
    is_batched: bool


def _list_inputs(rows: int, length: int, picks: int, past: int, tables: int) -> list[TensorType]:
    shapes = [*[(rows, length)] * 3, (rows, picks), (past + 1,), *[(length + 11,)] * tables]
    return [TensorType(torch.int32, shape) for shape in shapes]


def _reads_past(program: torch.export.ExportedProgram) -> bool:
    """Whether a tensor depends on the cache's length, which a batch of sequences does not have."""
    name = program.graph_signature.user_inputs[_PAST]
    past = next(node for node in program.graph.nodes if node.name == name)
    reached = {past}
    for node in program.graph.nodes:
        if not reached.isdisjoint(node.all_input_nodes):
            reached.add(node)
    return program.graph.output_node() in reached


def _count_logits(sizes: Sizes, step: Step, is_split: bool) -> int:
    """Throws unless the trace holds for the smallest steps and the largest."""
    limits = step.limits
    longest = min(limits.step_tokens, limits.max_length - 1)
    for rows, length in itertools.product({1, 1 + is_split}, {1, min(2, longest), longest}):
        for past in (0, limits.max_length - 1 - length):
            inputs = _list_inputs(rows, length, 1, past, len(step.windows))
            if (outputs := sizes.find_outputs(inputs)) is None:
                raise ValueError("its Python code branches on the length of a sequence")
    return int(outputs[0].shape[2]) if outputs else 0


def _trace(step: Step, device: torch.device, is_split: bool) -> torch.export.ExportedProgram:
    tables = 1
    while True:
        kinds = _list_inputs(
            1 + is_split,
            min(3, step.limits.step_tokens),
            min(2, step.limits.step_tokens),
            4,
            tables,
        )
        tensors = [torch.empty(kind.shape, dtype=kind.dtype, device=device) for kind in kinds]
        dims = [[0] * is_split + [1] * (step.limits.step_tokens > 1)] * _PAST + [[0]] * (1 + tables)
        try:
            return trace(step, tensors, Attempt(dims, admits_ones=True))
        except TooFewTables:
            tables += 1


def _export(step: Step, weights: Weights, is_split: bool, end_tokens: list[int]) -> Decoder:
    model: Any = weights.model
    program = _trace(step, weights.device or torch.device("cpu"), is_split)
    if step.is_batched and _reads_past(program):
        raise ValueError("it takes its positions from the length of its cache")
    imported, sizes = import_program(program, weights)
    if imported.changed:
        refuse_state(model)
    embeddings = getattr(model.get_input_embeddings(), "num_embeddings", math.inf)
    logits, limits = _count_logits(sizes, step, is_split), step.limits
    settings = {
        "vocabulary": logits if embeddings == math.inf else embeddings,
        "max_length": limits.max_length,
        "max_sequences": limits.max_sequences,
        "step_tokens": limits.step_tokens,
        "batched": str(step.is_batched).lower(),
        "windows": step.windows,
        "pages": list(map(limits.count_pages, step.windows)),
        "end_tokens": end_tokens,
    }
    listed = ", ".join(f"{name} = {value}" for name, value in settings.items())
    header = f"module attributes {{baton.decoder = #baton.decoder<{listed}>}} {{"
    return Decoder(imported.text.replace("module {\n", header + "\n", 1), step.is_batched)


def export_decoder(
    weights: Weights, limits: Limits, is_split: bool, end_tokens: list[int]
) -> Decoder:
    """Batches the sequences if the model lets its attention be replaced."""
    model: Any = weights.model
    kinds = " ".join(getattr(model.config.get_text_config(), "layer_types", None) or ())
    if getattr(model, "_is_stateful", False) or re.search("linear|mamba|conv|hybrid", kinds):
        refuse_state(model)
    if model.config.is_encoder_decoder:
        raise locate_model(model).error(
            "the model has an encoder, and a generator runs only decoders; use baton.compile"
        )
    with TRACING, progress("exporting"), weights.on_a_real_device(), torch.inference_mode(False):
        # Each form asks less of the model, and is slower. The last either works or says why not.
        for is_batched in (True, False):
            try:
                step = Step(model, limits, is_batched)
                return _export(step, weights, is_split and is_batched, end_tokens)
            except Unfit:
                raise
            except Exception:
                continue
        try:
            step = Step(model, replace(limits, step_tokens=1), is_batched=False)
            return _export(step, weights, False, end_tokens)
        except Error:
            raise
        except Exception as error:
            raise explain(error, model) from error
