"""Runs the lowering from StableHLO, as a process of its own so that Ctrl-C can end it."""

import io
import os
import subprocess
import sys
from typing import Any

from .._errors import Error
from .._progress import progress

#: The status with which that process says that its output is a refusal.
REFUSED = 3


def convert(module: Any, name: str) -> bytes:
    bytecode = io.BytesIO()
    module.operation.write_bytecode(bytecode)
    command = [sys.executable, "-P", "-m", __package__]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with progress("converting"):
        done = subprocess.run(
            command, input=bytecode.getvalue(), capture_output=True, env=environment
        )
    if done.returncode == REFUSED:
        raise Error(done.stdout.decode())
    if done.returncode != 0:
        raise Error(
            f"{name}: the lowering from StableHLO ended with status {done.returncode}; export "
            f"parts of the program to find the op at fault\n{os.fsdecode(done.stderr)[-2000:]}"
        )
    return done.stdout
