"""How long the schedule verifier takes, as the number of events grows."""

import os
import subprocess
from functools import partial
from pathlib import Path

from harness import race, timed

_STAGES = 64
_RECEIVE = """%r = baton.recv from prev : !t
    %v = baton.wait %r : !baton.ticket<!t>"""
_SEND = """%s = baton.send %x to next : !t
    baton.wait %s : !baton.ticket<>"""


def _write_stage(stage: int, microbatches: int) -> str:
    return f"""func.func @s{stage}(%x: !t) attributes {{baton.stage = {stage}}} {{
  affine.for %i = 0 to {microbatches} {{
    {_RECEIVE if stage > 0 else ""}
    {_SEND if stage < _STAGES - 1 else ""}
  }}
  return
}}
"""


def run(directory: Path, rounds: int) -> None:
    contenders = {}
    for microbatches in (0, 256, 2560, 25600):
        source = directory / f"{microbatches}.mlir"
        stages = (_write_stage(stage, microbatches) for stage in range(_STAGES))
        source.write_text("!t = tensor<4xf32>\n" + "".join(stages))
        command = ["baton-opt", str(source), "--baton-verify-schedule", "-o", os.devnull]
        contenders[f"{microbatches} micro-batches"] = timed(partial(subprocess.check_call, command))
    race(f"baton-opt on {_STAGES} stages, each a loop", contenders, rounds=rounds, runs=1)
