"""Runs the compiler, as a process of its own so that Ctrl-C can end it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._errors import Error
from ._options import COMPILE_OPTIONS
from ._progress import progress

TOOLS = Path(__file__).parent / "bin"
PLUGINS = Path(__file__).parent / "lib"
#: Where an artefact that was saved keeps its model's weights.
SAVED_WEIGHTS = "params.safetensors"


def _respell(message: str) -> str:
    """Says `stages=` where the compiler says `--stages`."""

    def respell(flag: re.Match[str]) -> str:
        name = flag[1].replace("-", "_")
        return f"{name}=" if name in COMPILE_OPTIONS else flag[0]

    message = re.sub(r"(?<= )--([a-z0-9-]+)", respell, message)
    return message.replace("baton-compile: error: ", "").strip()


def _run_compiler(source: Path | bytes, destination: Path, flags: Sequence[str]) -> None:
    # Text goes in by a pipe, since a temporary file's name would be part of the cache's keys.
    text = source if isinstance(source, bytes) else b""
    name = "-" if isinstance(source, bytes) else os.path.join(".", source)
    command = [str(TOOLS / "baton-compile"), name, f"-o={destination}", *flags]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with (
        progress("compiling"),
        subprocess.Popen(command, stdin=pipe, stdout=nowhere, stderr=pipe) as process,
    ):
        try:
            message = _respell(os.fsdecode(process.communicate(text)[1]))
        except BaseException:
            process.terminate()
            raise
    if process.returncode != 0:
        raise Error(message or f"the compiler ended with status {process.returncode}")
    if "--cache-explain" in flags:
        print(message, file=sys.stderr)
    elif message:
        warnings.warn(message, stacklevel=1)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


class Artefact:
    """A compiled program on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.seconds = 0.0
        self.cache = {"hits": 0, "misses": 0}
        #: What the compile's report says of the ranks of a stage.
        self.split: dict[str, Any] = {}
        file = path / "manifest.json"
        try:
            self.manifest: dict[str, Any] = json.loads(file.read_bytes())
            self.is_on_gpu: bool = self.manifest["target"].get("device") == "cuda"
            self.has_state = "state" in self.manifest.get("required_features", ())
            self.has_captures = any(key["captured"] for key in self.manifest.get("keys", ()))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise Error(
                f"{file}: cannot read the manifest: {error}; name an artefact or an MLIR file"
            ) from None

    def find_variant(self, shapes: Sequence[Sequence[int]]) -> int:
        """The batch size that has code of its own for inputs of these shapes, or else 0."""
        variants = self.manifest.get("variants", ())
        where = self.manifest.get("batch")
        # Under a budget each variant has ranks of its own, which could not share the state.
        if not variants or not where or (self.has_state and "memory_budget" in self.manifest):
            return 0
        try:
            batch = shapes[where["input"]][where["dim"]]
        except IndexError:
            return 0
        if self.manifest["signature"]["inputs"][where["input"]].get("shard") == where["dim"]:
            batch //= self.manifest["mesh"]["width"]
        return batch if batch in variants else 0

    def save(self, destination: Path) -> None:
        if destination.exists():
            raise Error(f"{destination} is there already; remove it, or choose another place")
        shutil.copytree(self.path, destination)


class CompiledArtefact(Artefact):
    """One that this process compiled, into a folder that ends with it."""

    def __init__(self, source: Path | bytes, flags: Sequence[str]) -> None:
        folder = tempfile.mkdtemp(prefix="baton-")
        weakref.finalize(self, _remove, folder, os.getpid())
        start = time.perf_counter()
        path, report = Path(folder, "model.baton"), Path(folder, "report.json")
        _run_compiler(source, path, [*flags, f"--report={report}", "--no-prediction"])
        super().__init__(path)
        self.seconds = time.perf_counter() - start
        told = json.loads(report.read_bytes())
        self.cache = {name: told["cache"][name] for name in self.cache}
        self.split = {name: told[name] for name in ("weights", "collectives") if name in told}
        self._source, self._flags = source, flags

    def save(self, destination: Path) -> None:
        if isinstance(self._source, Path) or not destination.exists():
            return super().save(destination)
        # The compiler knows which files of an earlier artefact it may replace.
        with tempfile.TemporaryDirectory(prefix=".baton-", dir=destination.parent) as aside:
            weights, kept = destination / SAVED_WEIGHTS, Path(aside, SAVED_WEIGHTS)
            if weights.exists():
                weights.rename(kept)
            try:
                _run_compiler(self._source, destination, self._flags)
            finally:
                if kept.exists():
                    kept.rename(weights)
