"""What a compiled model and a loaded program have in common: ranks, runs and their records."""

import base64
import json
import os
import tempfile
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from . import _launchers, _native
from ._compiler import PLUGINS, Artefact, CompiledArtefact
from ._errors import Error, PeerFailed
from ._options import PathLike, Settings, to_path
from ._progress import progress

#: Each program that is loaded keeps its buffers, so past this many all are dropped.
_MAX_LOADED = 16

_Result = TypeVar("_Result")


class Svg(str):
    """The text of a drawing, which a notebook shows as the drawing."""

    def _repr_svg_(self) -> str:
        return str(self)


@dataclass
class Loaded:
    artefact: Artefact
    program: _native.Program
    seconds: float
    #: The GPU on which each input and each output may lie, if there is one.
    input_gpus: list[int | None]
    output_gpus: list[int | None]


@dataclass
class Record:
    """What is known of the last run, beyond what its program can still tell."""

    loaded: Loaded
    #: For a run that was not traced: all that it takes to repeat it.
    inputs: Sequence[Any] | None
    peaks: list[tuple[int, int]] | None = None
    spans: bytes | None = None
    captures: dict[str, Any] = field(default_factory=dict)


class Pipeline(ABC):
    """A program on its ranks. Calls from several threads take turns."""

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self._name = name.encode(errors="replace").decode()
        self._settings = Settings(options)
        self._job = _launchers.find_job(self._settings.timeout) if self._settings.joins else None
        self._lock = threading.RLock()
        self._compiles = 0
        self._ranks: _native.Ranks | None = None
        self._keeps_captures = False
        #: The ranks read these where they lie.
        self._held: Mapping[str, Any] = {}
        self._loaded: dict[tuple[Artefact, int], Loaded] = {}
        self._last: Record | None = None
        if self._job:
            _launchers.members.add(self)

    @abstractmethod
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

    @abstractmethod
    def _get_weights(self) -> Path | Mapping[str, Any]:
        """A checkpoint, or arrays on the host that speak DLPack."""

    @abstractmethod
    def _wrap(self, array: Any) -> Any:
        """One of the runtime's arrays, as the kind of tensor that the caller uses."""

    @abstractmethod
    def _save_weights(self, folder: Path) -> None: ...

    def _compile(self, source: Path | bytes, **defaults: Any) -> Artefact:
        width = self._settings.given.get("width", 1)
        if (
            self._job
            and isinstance(width, int)
            and width > 0
            and "ranks" not in self._settings.given
        ):
            defaults["stages"] = max(self._job.size // width, 1)
        artefact = CompiledArtefact(source, self._settings.list_flags(defaults))
        self._compiles += 1
        return artefact

    def _together(
        self, step: Callable[[], _Result], tell: Callable[[_Result], Any] = lambda _: None
    ) -> tuple[_Result, list[Any]]:
        """Gives what each process tells of its result. If any fails, all raise its cause."""
        assert self._job
        failure: BaseException | None = None
        try:
            result = step()
            outcome = {"told": tell(result)}
        except BaseException as error:
            failure = error
            cause = str(error) if isinstance(error, Error) else repr(error)
            outcome = {"echo" if isinstance(error, PeerFailed) else "cause": cause}
        try:
            texts = self._job.gather(json.dumps(outcome).encode(), self._settings.timeout)
        except Error:
            if failure is None or isinstance(failure, PeerFailed):
                raise
            raise failure from None
        outcomes = [json.loads(text) for text in texts]
        if failure and not isinstance(failure, PeerFailed):
            raise failure
        for kind in ("cause", "echo"):
            for rank, other in enumerate(outcomes):
                if kind in other:
                    raise Error(f"rank {rank} failed: {other[kind]}")
        return result, [other["told"] for other in outcomes]

    def _agree(self, step: Callable[[], _Result], describe: Callable[[_Result], str]) -> _Result:
        """Takes a step that must come out the same in every process."""
        if not self._job:
            return step()
        result, plans = self._together(step, describe)
        for rank, plan in enumerate(plans):
            if plan != plans[0]:
                raise Error(
                    f"rank 0 has {plans[0]}, but rank {rank} has {plan}; every rank must make the "
                    "same calls, with the same model and inputs"
                )
        return result

    def _describe(self, artefact: Artefact, shapes: Sequence[Sequence[int]]) -> str:
        is_new = (artefact, artefact.find_variant(shapes)) not in self._loaded
        program = artefact.manifest["fingerprints"]["source"][:8]
        return f"{'a new' if is_new else 'the'} program {program} on {[tuple(s) for s in shapes]}"

    def _make_ranks(self, artefact: Artefact) -> _native.Ranks:
        mesh = artefact.manifest["mesh"]
        if self._job and (count := mesh["stages"] * mesh["width"]) != self._job.size:
            raise Error(
                f"the pipeline has {count} ranks, but the launcher started {self._job.size} "
                "processes; make them agree, or pass join=False if each is to run its own"
            )
        weights = self._get_weights()
        self._held = {} if isinstance(weights, Path) else weights
        self._keeps_captures = artefact.has_captures
        return _native.Ranks.make(
            plugins=os.fsencode(PLUGINS),
            checkpoint=os.fsencode(weights) if isinstance(weights, Path) else b"",
            weights=self._held,
            timeout=self._settings.timeout,
            threads=self._settings.threads,
            first_gpu=self._settings.first_gpu,
            pool_bytes=self._settings.pool_bytes,
            captures=tempfile.gettempdirb() if artefact.has_captures else b"",
            job=self._job,
        )

    def _can_share_ranks(self, artefact: Artefact) -> bool:
        return (
            (len(self._loaded) < _MAX_LOADED or artefact.has_state)
            and "memory_budget" not in artefact.manifest
            and artefact.has_captures <= self._keeps_captures
            and all(
                other.manifest["mesh"] == artefact.manifest["mesh"] for other, _ in self._loaded
            )
            and all(other.is_on_gpu == artefact.is_on_gpu for other, _ in self._loaded)
        )

    def _load(self, artefact: Artefact, variant: int) -> Loaded:
        if loaded := self._loaded.get((artefact, variant)):
            return loaded
        start = time.perf_counter()
        if not self._ranks or not self._loaded or not self._can_share_ranks(artefact):
            self.close()
            self._ranks = self._agree(lambda: self._make_ranks(artefact), lambda _: "")
        with progress("loading weights"):
            program = _native.Program(self._ranks, os.fsencode(artefact.path), self._name, variant)
        signature = artefact.manifest["signature"]
        loaded = self._loaded[artefact, variant] = Loaded(
            artefact,
            program,
            time.perf_counter() - start,
            [program.input_gpu(index) for index in range(len(signature["inputs"]))],
            [program.output_gpu(index) for index in range(len(signature["outputs"]))],
        )
        return loaded

    def _run(
        self,
        loaded: Loaded,
        inputs: Sequence[Any],
        targets: Sequence[Any],
        stream: int | None = None,
        *,
        widens: bool = False,
        must_trace: bool = False,
        meanwhile: Callable[[], None] | None = None,
    ) -> list[Any]:
        """Gives the outputs that had no target. With `widens`, bf16 and f8 come as f32."""
        program = loaded.program
        # On a GPU a trace costs two events for each kernel.
        is_traced = must_trace or not loaded.artefact.is_on_gpu
        self._last = None
        record = Record(loaded, None if is_traced else inputs)
        if self._job:
            self._together(lambda: program.bind(inputs, targets))
            try:
                _, told = self._together(
                    lambda: program.run(stream, is_traced, meanwhile),
                    lambda _: (program.peak_bytes[0], base64.b64encode(program.spans()).decode()),
                )
            except BaseException:
                program.drop_outputs()
                raise
            record.peaks = [peaks for peaks, _ in told]
            record.spans = b"".join(base64.b64decode(spans) for _, spans in told)
        else:
            program.bind(inputs, targets)
            program.run(stream, is_traced, meanwhile)
        outputs = program.take_outputs(widens)
        if loaded.artefact.has_captures:
            captures = program.captures(widens)
            manifest = loaded.artefact.manifest
            if "parts" in manifest.get("required_features", ()):
                # The ranks of a stage that Baton has split all have the same.
                width = manifest["mesh"]["width"]
                captures = list({(c[0] // width, c[1]): c for c in reversed(captures)}.values())[
                    ::-1
                ]
            writers = Counter(key for _, key, _ in captures)
            for rank, key, array in captures:
                record.captures[f"{key}.rank{rank}" if writers[key] > 1 else key] = self._wrap(
                    array
                )
        self._last = record
        return outputs

    def _get_last(self, wanted: str) -> Record:
        if not self._last:
            raise Error(f"{wanted} describes the last call, and none has succeeded; call it first")
        return self._last

    @property
    def captures(self) -> dict[str, Any]:
        """The tensors that the last call offloaded, by key."""
        return self._get_last(".captures").captures

    @property
    def report(self) -> dict[str, Any]:
        """The keys of `baton run --report` for the last call, and the `compiles` so far."""
        with self._lock:
            last = self._get_last(".report")
            program = last.loaded.program
            profile = os.fsencode(self._settings.given.get("profile", ""))
            cache = os.fsencode(self._settings.cache_dir or "")
            return self._describe_ranks(last) | {
                "microbatches": program.microbatches,
                "predicted_seconds": program.predict(profile, cache),
                "run_seconds": [program.seconds],
            }

    def _describe_ranks(self, last: Record) -> dict[str, Any]:
        artefact, program = last.loaded.artefact, last.loaded.program
        peaks = last.peaks or program.peak_bytes
        return {
            "ranks": self._job.size if self._job else len(peaks),
            "microbatches": artefact.manifest["microbatches"],
            "device": "cuda" if artefact.is_on_gpu else "host",
            "variant": program.variant,
            "transport": program.transport,
            "threads": program.threads,
            "compile_seconds": artefact.seconds,
            "cache": dict(artefact.cache),
            "load_seconds": last.loaded.seconds,
            "batches": 1,
            "predicted_seconds": None,
            "peak_device_bytes": [device for device, _ in peaks],
            "peak_offloaded_bytes": [offloaded for _, offloaded in peaks],
            "compiles": self._compiles,
            **artefact.split,
        }

    def timeline(self) -> Svg:
        """Draws the last call. On a GPU it runs that call again, which every rank must then do."""
        with self._lock:
            last = self._get_last(".timeline()")
            if last.inputs is not None:
                if last.loaded.artefact.has_state:
                    raise Error(
                        "on a GPU a timeline runs the last call again, which would change the "
                        "program's state; use baton run --timeline"
                    )
                self._run(last.loaded, last.inputs, [], must_trace=True)
                last = self._get_last(".timeline()")
            spans = last.spans or last.loaded.program.spans()
            return Svg(_native.draw(spans, f"{self._name}, measured"))

    def _get_artefact(self) -> Artefact:
        return self._get_last(".save()").loaded.artefact

    def save(self, path: PathLike) -> None:
        """Writes the artefact of the last call, for `baton.load` or `baton run`."""
        with self._lock:
            try:
                self._get_artefact().save(to_path(path, "the artefact's place"))
                self._save_weights(Path(path))
            except OSError as error:
                raise Error(f"{path}: cannot write the artefact: {error}") from None

    def close(self) -> None:
        """Frees the ranks and their weights. A later call loads them again."""
        with self._lock:
            if self._ranks and self._job:
                self._ranks.close()
            self._last = self._ranks = None
            self._loaded.clear()
            self._held = {}
