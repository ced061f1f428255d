"""Shows on a terminal what a long step is doing."""

import itertools
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def progress(step: str) -> Iterator[None]:
    terminal = sys.stderr
    if not (terminal and terminal.isatty()):
        yield
        return
    done = threading.Event()

    def show() -> None:
        for seconds in itertools.count(1):
            if done.wait(1):
                print("\r\033[K" * (seconds > 1), end="", file=terminal, flush=True)
                return
            print(f"\r\033[Kbaton: {step} ({seconds} s)", end="", file=terminal, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
