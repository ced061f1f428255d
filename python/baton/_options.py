"""The options of a pipeline, which are the tools' flags with underscores."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from ._errors import Error

PathLike = str | os.PathLike[str]
Weights = PathLike | Mapping[str, Any]


class _CompileOptions(TypedDict, total=False):
    stages: int
    width: int
    ranks: int
    shard: Mapping[str, int | None]
    split_rows: Literal["auto", "always", "never"]
    microbatches: int | Literal["auto"]
    chain: int
    schedule: str
    chain_streams: Literal["shared", "member"]
    prefetch: int
    no_overlap: bool
    batch: str | tuple[int, int]
    entry: str
    device: str
    cuda_arch: str
    tf32: bool
    target_cpu: str
    quantize: Literal["int8", "int4"]
    link: PathLike | Sequence[PathLike]
    specialize: int | str | Sequence[int]
    memory_budget: int | str
    profile: PathLike
    cache_dir: PathLike
    shared_cache_dir: PathLike
    no_cache: bool
    cache_explain: bool
    cache_verify: bool


class Options(_CompileOptions, total=False):
    """`baton compile --help` and `baton run --help` explain all but the last."""

    threads: int
    timeout: float
    pinned_pool: int | str
    #: With False, a process that a launcher started runs a pipeline of its own.
    join: bool


COMPILE_OPTIONS = _CompileOptions.__annotations__


def to_path(path: object, role: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"{role} must be a path, not a {type(path).__name__}")
    return Path(path)


def _parse_size(size: object) -> int | None:
    parts = re.fullmatch(r"(\d+(?:\.\d+)?)([KMGT]?)", str(size).upper())
    return parts and int(float(parts[1]) * 1024 ** ["", *"KMGT"].index(parts[2])) or None


class Settings:
    """Options that have been checked, as far as the compiler does not check them itself."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        for name, value in given.items():
            kind = Options.__annotations__.get(name)
            if kind is None:
                near = difflib.get_close_matches(name, Options.__annotations__, 1)
                names = near or sorted(Options.__annotations__)
                raise Error(f"there is no option {name}=; use {', '.join(names)}")
            if value is not None and (kind is bool) != isinstance(value, bool):
                wanted = "True or False" if kind is bool else "a value"
                raise Error(f"{name}= takes {wanted}, not {value!r}")
        self.given = {name: value for name, value in given.items() if value is not None}
        for name in {"cache_dir", "shared_cache_dir", "profile"} & self.given.keys():
            to_path(self.given[name], f"{name}=")
        wishes = self.given.get("shard", {})
        if not isinstance(wishes, Mapping) or not all(
            dim is None or (isinstance(dim, int) and dim >= 0) for dim in wishes.values()
        ):
            raise Error(
                f"shard= takes a dict from patterns to dimensions from 0 up or None, not {wishes!r}"
            )
        self.first_gpu: int | None = None
        if "device" in self.given:
            device, _, number = str(self.given["device"]).partition(":")
            if number and not number.isdecimal():
                raise Error(f"device= takes host, cuda or cuda:N, not {self.given['device']!r}")
            self.given["device"] = "host" if device == "cpu" else device
            self.first_gpu = int(number) if number else None
        self.threads = int(self._read_number("threads", int, 1, 4096) or 0)
        self.timeout = self._read_number("timeout", int | float, 0.001, 1e9) or 300.0
        self.joins: bool = self.given.get("join", True)
        self.pool_bytes = _parse_size(self.given.get("pinned_pool"))
        if "pinned_pool" in self.given and not 0 < (self.pool_bytes or 0) <= 1 << 44:
            size = self.given["pinned_pool"]
            raise Error(f"pinned_pool= takes a size of up to 16T, such as '200M', not {size!r}")

    def _read_number(self, name: str, kind: Any, least: float, most: float) -> float | None:
        value: float | None = self.given.get(name)
        if value is not None and not (isinstance(value, kind) and least <= value <= most):
            raise Error(f"{name}= takes a number from {least} to {most}, not {value!r}")
        return value

    @property
    def cache_dir(self) -> Path | None:
        """As the compiler finds it."""
        if self.given.get("no_cache"):
            return None
        if named := self.given.get("cache_dir", os.environ.get("BATON_CACHE_DIR")):
            return Path(named)
        root = Path(os.environ.get("XDG_CACHE_HOME", ""))
        return (root if root.is_absolute() else Path("~/.cache").expanduser()) / "baton"

    def list_flags(self, defaults: Mapping[str, Any]) -> list[str]:
        flags = []
        for name, value in {**defaults, **self.given}.items():
            flag = "--" + name.replace("_", "-")
            if name not in COMPILE_OPTIONS or value is False:
                continue
            if value is True:
                flags.append(flag)
            elif name == "shard":
                flags += [f"{flag}={key}={'whole' if d is None else d}" for key, d in value.items()]
            elif not isinstance(value, list | tuple):
                flags.append(f"{flag}={value}")
            elif name == "link":
                flags += [f"{flag}={each}" for each in value]
            else:
                flags.append(f"{flag}=" + (":" if name == "batch" else ",").join(map(str, value)))
        return flags
