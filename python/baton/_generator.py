"""A causal language model as a pipeline that generates tokens."""

from __future__ import annotations

import contextlib
import hashlib
import math
import numbers
import os
import secrets
import time
from collections import deque
from collections.abc import Generator as Coroutine
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._errors import Error
from ._options import Options, PathLike
from ._pipeline import Loaded, Pipeline, Record, Svg
from ._prompts import Prompt, PromptError, Text, encode, is_text

if TYPE_CHECKING:
    import torch
    from typing_extensions import Unpack

#: Python hears from the runtime after so many steps, which is when Ctrl-C takes effect.
_STEPS_AT_A_TIME = 8
_NO_TOKEN = 3
_COUNTED = "prefill_seconds prefill_tokens decode_tokens shared_tokens steps".split()


class Sampling(TypedDict, total=False):
    """Without a `temperature`, each token is the likeliest."""

    temperature: float | None
    top_k: int | None
    top_p: float | None
    #: One for all prompts, or one for each.
    seed: int | Sequence[int] | None
    ignore_eos: bool
    #: These end a sequence too.
    end_tokens: Sequence[int]
    #: Whether a string is a user's message, for the model's chat template.
    chat: bool


@dataclass
class _Call:
    """The requests of one call. Another call's steps may bring their tokens."""

    #: For each request that goes on, the index of its prompt.
    requests: dict[int, int] = field(default_factory=dict)
    arrived: deque[tuple[int, int, int]] = field(default_factory=deque)
    causes: dict[int, str] = field(default_factory=dict)
    failure: Error | None = None


def _check_number(name: str, value: Any, kind: Any, least: float, most: float) -> Any:
    if isinstance(value, bool) or not isinstance(value, kind) or not least <= value <= most:
        whole = "a whole number" if kind is numbers.Integral else "a number"
        raise Error(f"{name}= takes {whole} from {least} to {most}, not {value!r}")
    return int(value) if kind is numbers.Integral else float(value)


def _check_count(name: str, value: Any, least: int, most: int = 2**30) -> Any:
    return value if value is None else _check_number(name, value, numbers.Integral, least, most)


def _list_seeds(seed: Any, count: int) -> list[int]:
    if seed is None:
        return [secrets.randbits(64) for _ in range(count)]
    seeds = seed if isinstance(seed, Sequence) else [seed] * count
    if len(seeds) != count:
        raise Error(f"seed= takes a number, or one for each of the {count} prompts")
    return [_check_number("seed", s, numbers.Integral, -(2**63), 2**64 - 1) % 2**64 for s in seeds]


class Generator(Pipeline):
    """Compiles and loads `model`, which may also be a folder or a name on the hub.

    Up to `max_sequences` run at a time, each with up to `max_length` tokens, in a cache that holds
    `cache_tokens`. Calls from several threads, and streams that are read in turn, run together.
    """

    def __init__(
        self,
        model: torch.nn.Module | PathLike,
        *,
        max_length: int | None = None,
        max_sequences: int = 16,
        cache_tokens: int | None = None,
        cache_dtype: torch.dtype | None = None,
        dtype: torch.dtype | None = None,
        tokenizer: Any = None,
        weights: PathLike | None = None,
        **options: Unpack[Options],
    ) -> None:
        try:
            from ._torch.language_model import LanguageModel
        except ImportError as error:
            raise Error(
                f"a generator needs {error.name}; install it with pip install torch transformers"
            ) from error
        is_name = isinstance(model, str | os.PathLike)
        super().__init__(str(model) if is_name else type(model).__name__, options)
        for name in {"batch", "entry", "specialize", "ranks"} & self._settings.given.keys():
            raise Error(f"{name}= does not apply to a generator, which plans its own steps")
        sizes = (
            _check_count("max_length", max_length, 2, 2**24),
            _check_number("max_sequences", max_sequences, numbers.Integral, 1, 4096),
            _check_count("cache_tokens", cache_tokens, 1),
        )
        self._tokenizer = tokenizer
        self._calls: dict[int, _Call] = {}
        self._counts: dict[str, Any] = {}

        def prepare() -> Any:
            given = self._settings.given
            self._model = LanguageModel(model, weights, dtype, given.get("device"))
            ranks = self._job.size if self._job else given.get("stages", 1) * given.get("width", 1)
            text, defaults = self._model.export(*sizes, cache_dtype, ranks != 1, given)
            return self._compile(text.encode(), **defaults)

        self._artefact = self._agree(prepare, lambda artefact: self._describe(artefact, []))
        self._load(self._artefact, 0)

    @property
    def max_length(self) -> int:
        """The most tokens that a prompt and what follows it may have together."""
        return int(self._artefact.manifest["decoder"]["max_length"])

    @property
    def rank(self) -> int:
        """This process's among those that a launcher started, and else 0."""
        return self._job.rank if self._job else 0

    @property
    def tokenizer(self) -> Any:
        """The one that was given, or else the model's own."""
        if self._tokenizer is None:
            self._tokenizer = self._model.load_tokenizer()
        return self._tokenizer

    def _get_weights(self) -> Path | Mapping[str, Any]:
        return self._model.get_weights()

    def _save_weights(self, folder: Path) -> None:
        self._model.save_weights(folder)

    def _get_artefact(self) -> Any:
        return self._artefact

    def _wrap(self, array: Any) -> Any:
        return array

    def _submit(self, prompts: list[Any], most: Any, sampling: Sampling) -> tuple[_Call, Loaded]:
        call = _Call()

        def read() -> tuple[list[Any], dict[int, list[int]], bool]:
            for name in sampling.keys() - Sampling.__annotations__.keys():
                raise Error(
                    f"there is no option {name}=; use {', '.join(Sampling.__annotations__)}"
                )
            given = sampling.get("end_tokens") or ()
            if not isinstance(given, Iterable):
                raise Error(f"end_tokens= takes a list of tokens, not {given!r}")
            ends = [_check_number("end_tokens", t, numbers.Integral, 0, 2**30) for t in given]
            ends += [] if sampling.get("ignore_eos") else self._model.end_tokens
            top_p = sampling.get("top_p")
            settings = [
                _check_count("max_new_tokens", most, 0, 2**63 - 1),
                _check_number(
                    "temperature", sampling.get("temperature") or 0, numbers.Real, 0, 1e30
                ),
                _check_count("top_k", sampling.get("top_k"), 0) or 0,
                _check_number("top_p", 1 if top_p is None else top_p, numbers.Real, 0, 1),
                ends,
            ]
            encoded = {}
            for index, prompt in enumerate(prompts):
                try:
                    encoded[index] = encode(
                        prompt, bool(sampling.get("chat")), lambda: self.tokenizer
                    )
                except Error as error:
                    call.causes[index] = str(error)
            return settings, encoded, self._model.has_changed()

        def describe(found: Any) -> str:
            return f"the prompts {hashlib.sha256(repr(found).encode()).hexdigest()[:8]}"

        seeds = _list_seeds(sampling.get("seed"), len(prompts))
        (most, temperature, top_k, top_p, ends), encoded, is_stale = self._agree(read, describe)
        if is_stale:
            self._end_calls(Error("the model's weights were changed during the call"))
            self.close()
            self._model.read_weights_again()
        loaded = self._load(self._artefact, 0)
        if not self._calls:
            _native.begin_generating(loaded.program)
        settings = self.max_length if most is None else most, temperature, top_k
        for index, tokens in encoded.items() if most != 0 else ():
            try:
                request = _native.add_prompt(
                    loaded.program, tokens, *settings, max(top_p, math.ulp(0)), seeds[index], ends
                )
                call.requests[request], self._calls[request] = index, call
            except Error as error:
                call.causes[index] = str(error)
        return call, loaded

    def _advance(self, loaded: Loaded, steps: int) -> None:
        try:
            for request, token, ending in _native.advance(loaded.program, steps):
                call = self._calls[request]
                call.arrived.append((call.requests[request], token, ending))
                if ending:
                    del call.requests[request], self._calls[request]
        except Error as error:
            self._end_calls(error)
        except BaseException:
            # Tokens may have been lost on their way to the other calls.
            for request in self._calls:
                _native.cancel_prompt(loaded.program, request)
            self._end_calls(Error("another call on this generator was interrupted; call it again"))
            raise

    def _end_calls(self, failure: Error) -> None:
        for call in self._calls.values():
            call.failure = failure
            call.requests.clear()
        self._calls.clear()

    def _run_call(
        self, prompts: list[Any], most: Any, sampling: Sampling, steps: int
    ) -> Coroutine[tuple[int, list[int], bool], None, None]:
        """Gives a prompt's index, its new tokens so far, and whether that is all of them."""
        start = time.perf_counter()
        with self._lock:
            call, loaded = self._submit(prompts, most, sampling)
            before = _native.count_steps(loaded.program)
        setting_up = time.perf_counter() - start
        results: list[list[int]] = [[] for _ in prompts]
        try:
            while call.arrived or call.requests:
                if not call.arrived:
                    with self._lock:
                        if call.requests and not call.arrived:
                            self._advance(loaded, steps)
                    continue
                index, token, ending = call.arrived.popleft()
                if ending == _NO_TOKEN:
                    call.causes[index] = "its logits are not finite; check the weights and dtype="
                    continue
                results[index].append(token)
                yield index, results[index], bool(ending)
        finally:
            with self._lock:
                for request in call.requests:
                    _native.cancel_prompt(loaded.program, request)
                    del self._calls[request]
                if loaded in self._loaded.values() and not self._calls:
                    _native.drain(loaded.program)
                if loaded in self._loaded.values() and not call.failure:
                    self._note_call(loaded, before, setting_up, time.perf_counter() - start)
        if call.failure:
            raise call.failure
        if call.causes:
            raise PromptError(call.causes, [])

    def _note_call(self, loaded: Loaded, before: Any, setting_up: float, seconds: float) -> None:
        counts = _native.count_steps(loaded.program)
        counts |= {name: counts[name] - before[name] for name in _COUNTED}
        # All the time that was not the prompts' counts as decoding.
        prefill = counts["prefill_seconds"] + setting_up if counts["decode_tokens"] else seconds
        self._counts = counts | {
            "prefill_seconds": prefill,
            "decode_seconds": seconds - prefill,
            "run_seconds": [seconds],
            "batched": self._artefact.manifest["decoder"]["batched"],
        }
        self._last = Record(loaded, None)

    def generate(
        self,
        prompts: str | Sequence[Prompt],
        max_new_tokens: int | None = None,
        **sampling: Unpack[Sampling],
    ) -> Any:
        """The new tokens of each prompt, or its new text. One string gives one string."""
        listed = _list_prompts(prompts)
        results: list[Any] = ["" if is_text(prompt) else [] for prompt in listed]
        try:
            for index, tokens, is_last in self._run_call(
                listed, max_new_tokens, sampling, _STEPS_AT_A_TIME
            ):
                if is_last and is_text(listed[index]):
                    results[index] = Text(self.tokenizer).take_new(tokens, is_last=True)
                elif is_last:
                    results[index] = tokens
        except PromptError as error:
            error.results = [None if i in error.causes else own for i, own in enumerate(results)]
            raise
        return results[0] if isinstance(prompts, str) else results

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.generate(*args, **kwargs)

    def stream(
        self,
        prompts: str | Sequence[Prompt],
        max_new_tokens: int | None = None,
        **sampling: Unpack[Sampling],
    ) -> Iterator[tuple[int, Any]]:
        """Yields a prompt's index and its next token or text. Closing it ends those prompts."""
        listed = _list_prompts(prompts)
        texts: dict[int, Text] = {}
        with contextlib.closing(self._run_call(listed, max_new_tokens, sampling, 1)) as call:
            for index, tokens, is_last in call:
                if not is_text(listed[index]):
                    yield index, tokens[-1]
                elif new := texts.setdefault(index, Text(self.tokenizer)).take_new(tokens, is_last):
                    yield index, new

    @property
    def report(self) -> dict[str, Any]:
        """That of a pipeline for the last call, with its steps, their times and the pages."""
        with self._lock:
            return self._describe_ranks(self._get_last(".report")) | self._counts

    def timeline(self) -> Svg:
        """Draws the first steps of the last call, on the ranks of this process."""
        if self._artefact.is_on_gpu:
            raise Error("a generator's steps are not traced on a GPU; use the GPU's own profiler")
        with self._lock:
            if self._calls:
                raise Error("the generator is still running; finish or close its streams first")
            return super().timeline()

    def save(self, path: PathLike) -> None:
        """Writes an artefact for the C interface. Of several processes, the first does."""
        write = super().save
        self._agree(lambda: write(path) if self.rank == 0 else None, lambda _: "")

    def close(self) -> None:
        with self._lock:
            self._end_calls(Error("the generator was closed during the call"))
            if self._ranks:
                self._ranks.close()
            super().close()


def _list_prompts(prompts: Any) -> list[Any]:
    if isinstance(prompts, Mapping):
        raise Error('the prompts are a mapping; pass a list, such as its "input_ids"')
    try:
        return [prompts] if isinstance(prompts, str) else list(prompts)
    except TypeError:
        raise Error(f"the prompts are a {type(prompts).__name__}; pass a list of them") from None
