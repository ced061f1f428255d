# RUN: %python %s
"""Progress shows on a terminal, and nowhere else."""

import contextlib
import os
import pty
import subprocess

import harness
from harness import invoke, new_directory, normal
from programs import Mlp

MLP = Mlp()
SOURCE = harness.save_source(MLP.source)


def read_terminal(command, until=None):
    """What `command` shows on a terminal, up to its end or until the text `until`."""
    screen, terminal = pty.openpty()
    shown = b""
    with subprocess.Popen(list(map(str, command)), stderr=terminal) as process:
        os.close(terminal)
        # Linux reports the end of a terminal as an error.
        with contextlib.suppress(OSError):
            while not (until and until in shown) and (more := os.read(screen, 4096)):
                shown += more
        process.terminate()
    os.close(screen)
    return shown.decode()


def test_compile():
    shown = read_terminal(["baton-compile", SOURCE, "-o", new_directory() / "m.baton"])
    harness.assert_mentions(shown, "compiling: parsing", "compiling: machine code")
    assert shown.endswith("\r\033[K")


def test_run():
    model = harness.Model(MLP.source, 2, 3, weights=MLP.weights)
    shown = read_terminal(model.command([normal(6, 8)], "--repeat=9999999"), until=b" of 3 (")
    harness.assert_mentions(shown, "of 10000000, micro-batch")


def test_silence_without_a_terminal():
    done = invoke("baton-compile", SOURCE, "-o", new_directory() / "m.baton")
    assert (done.stdout, done.stderr) == ("", "")


harness.main()
