"""`baton generate`, which prints what a language model makes of a prompt as it comes."""

import argparse
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._errors import Error
from ._generator import Generator
from ._options import Options

_SAMPLING = {"max_new_tokens": int, "temperature": float, "top_k": int, "top_p": float, "seed": int}
_SIZES = ("max_length", "max_sequences", "cache_tokens")
_NUMBERS = {"stages", "width", "chain", "prefetch", "threads", "microbatches", *_SIZES}
_TYPES = ("float32", "bfloat16", "float16")


def _spell(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parse(flags: Sequence[str]) -> dict[str, Any]:
    parser = argparse.ArgumentParser(
        "baton generate",
        description="Continues each prompt, or answers it if the model has a chat template. The "
        "flags that are not explained are those of baton.Generator and of baton compile.",
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", help="a folder, or a model's name on the hub")
    add("prompts", nargs="+", metavar="prompt", help="one is streamed, and several come in order")
    add("--raw", action="store_true", help="do not use the chat template")
    add("--ignore-eos", action="store_true", help="go on past the model's end token")
    add("--report", metavar="FILE", help="write the times and the pages there, as JSON")
    for name, kind in _SAMPLING.items():
        add(_spell(name), type=kind, metavar="N")
    for name in ("dtype", "cache_dtype"):
        add(_spell(name), choices=_TYPES)
    for name in (*_SIZES, *Options.__annotations__):
        if Options.__annotations__.get(name) is bool and name != "join":
            add(_spell(name), action="store_true")
        elif name not in ("batch", "entry", "specialize", "ranks", "link", "join"):
            add(_spell(name), type=int if name in _NUMBERS else float if name == "timeout" else str)
    return vars(parser.parse_intermixed_args(flags))


def _generate(given: dict[str, Any]) -> None:
    prompts, is_raw, report = given.pop("prompts"), given.pop("raw", False), given.pop("report", "")
    sampling = {name: given.pop(name) for name in (*_SAMPLING, "ignore_eos") if name in given}
    for name in {"dtype", "cache_dtype"} & given.keys():
        import torch

        given[name] = getattr(torch, given[name])
    given.setdefault("max_sequences", min(len(prompts), 16))
    generator = Generator(given.pop("model"), **given)
    sampling["chat"] = not is_raw and bool(generator.tokenizer.chat_template)
    with sys.stdout if generator.rank == 0 else open(os.devnull, "w") as output:
        if len(prompts) > 1:
            print(*generator.generate(prompts, **sampling), sep="\n", file=output)
        else:
            for _, text in generator.stream(prompts, **sampling):
                print(text, end="", file=output, flush=True)
            print(file=output)
    if report and generator.rank == 0:
        Path(report).write_text(json.dumps(generator.report, indent=2) + "\n")


def main(flags: Sequence[str]) -> int:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "0" if sys.stderr.isatty() else "1")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        _generate(_parse(flags))
    except BrokenPipeError:
        return 141
    except (Error, OSError) as error:
        print(f"baton generate: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
