"""Shows on a terminal what a long step is doing."""

import itertools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def progress(step: str) -> Iterator[None]:
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    done = threading.Event()

    def show() -> None:
        for seconds in itertools.count(1):
            if done.wait(1):
                print("\r\033[K" * (seconds > 1), end="", file=sys.stderr, flush=True)
                return
            print(f"\r\033[Kbaton: {step} ({seconds} s)", end="", file=sys.stderr, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
