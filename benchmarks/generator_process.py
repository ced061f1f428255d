"""A `baton.Generator` in processes of its own, which sleep between their turns."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

Tokens = list[list[int]]


class Result(NamedTuple):
    """Tokens a second in each phase, and the new tokens."""

    prefill: float
    decode: float
    tokens: Tokens


# Continues each prompt greedily by so many tokens.
Generate = Callable[[Tokens, int], Result]


def _accept(listener: socket.socket, process: subprocess.Popen[bytes]) -> socket.socket:
    listener.settimeout(1)
    while process.poll() is None:
        with suppress(TimeoutError):
            return listener.accept()[0]
    raise SystemExit("Baton's generator did not start")


@contextmanager
def start_generator(
    checkpoint: Path, *, mpirun: Sequence[str] = (), pinned: bool = False, **options: Any
) -> Iterator[Generate]:
    """Returns while it still compiles. With `pinned`, each process has one core."""
    with ExitStack() as stack:
        # A socket with a path can be reached from another network namespace.
        address = f"{stack.enter_context(tempfile.TemporaryDirectory())}/socket"
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(address)
        listener.listen()
        arguments = json.dumps([address, str(checkpoint), pinned, options])
        command = [*mpirun, sys.executable, __file__, arguments]
        process = stack.enter_context(
            subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=sys.stderr)
        )
        ranks = []
        for _ in range(options["stages"] if mpirun else 1):
            with _accept(listener, process) as connection:
                ranks.append(stack.enter_context(connection.makefile("rw")))

        def generate(prompts: Tokens, new: int) -> Result:
            for rank in ranks:
                print(json.dumps([prompts, new]), file=rank, flush=True)
            replies = [rank.readline() for rank in ranks]
            if not all(replies):
                raise SystemExit("Baton's generator failed")
            results = [Result(*json.loads(reply)) for reply in replies]
            if any(result.tokens != results[0].tokens for result in results):
                raise SystemExit("Baton's processes disagree on the tokens")
            return min(results, key=lambda result: result.decode)

        yield generate


def _serve(address: str, checkpoint: str, pinned: bool, options: dict[str, Any]) -> None:
    if pinned:
        rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", 0))
        os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[rank]])
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        # Only now, so that the threads that these start are pinned too.
        import torch
        from transformers import AutoModelForCausalLM

        import baton

        model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)
        generator = baton.Generator(model, **options)
        for line in connection.makefile():
            prompts, new = json.loads(line)
            tokens = generator.generate(prompts, max_new_tokens=new, ignore_eos=True)
            report = generator.report
            prefill = report["prefill_tokens"] / report["prefill_seconds"]
            decode = report["decode_tokens"] / report["decode_seconds"]
            connection.sendall(f"{json.dumps(Result(prefill, decode, tokens))}\n".encode())


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
