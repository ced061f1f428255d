# RUN: %python %s
"""The verifier agrees with a simulator that tries every interleaving of random stages.

Usage: random_schedules.py [COUNT]. Some of the safe ones are also run, in chains.
"""

import bisect
import random
import re
import subprocess
import sys
from collections import Counter
from functools import partial

import numpy as np

import harness

ROWS = 5


def make_schedule(rng):
    """Each stage is a list of (kind, peer, name), and all run so many times."""
    stages = [[] for _ in range(rng.randint(2, 4))]
    disorder = rng.choice([0, 0.2, 0.5])
    for name in range(rng.randint(1, 6)):
        source, destination = rng.randrange(len(stages)), rng.randrange(len(stages))
        for kind, own, peer in (("send", source, destination), ("recv", destination, source)):
            steps = stages[own]
            if rng.random() < 0.015:
                continue
            at = rng.randint(0, len(steps)) if rng.random() < disorder else len(steps)
            steps.insert(at, (kind, peer, f"{kind}{name}"))
            for _ in range(rng.choice([0, 1, 1, 1, 2])):
                steps.insert(rng.randint(at + 1, len(steps)), ("wait", None, f"{kind}{name}"))
    for steps in stages:
        for _ in range(rng.choice([0, 1, 2])):
            steps.insert(rng.randint(0, len(steps)), ("yield", None, None))
    return stages, rng.choice([1, 1, 2, 3])


def flatten(stages, repeats):
    """Names each step's message by its edge and its place on that edge."""
    programs = []
    for own, steps in enumerate(stages):
        counts, messages, program = Counter(), {}, []
        for kind, peer, name in steps * repeats:
            if kind in ("send", "recv"):
                edge = (own, peer) if kind == "send" else (peer, own)
                messages[name] = (edge, counts[kind, edge])
                counts[kind, edge] += 1
            if kind != "yield":
                program.append((kind, messages[name], name))
        programs.append(program)
    return programs


def simulate(programs):
    def posted(state, kind):
        return {m for at, p in zip(state, programs, strict=True) for k, m, _ in p[:at] if k == kind}

    end = tuple(map(len, programs))
    if posted(end, "send") != posted(end, "recv"):
        return "unpaired"
    seen, pending = set(), [(0,) * len(programs)]
    while pending:
        state = pending.pop()
        complete = posted(state, "send") & posted(state, "recv")
        moves = [
            (*state[:own], at + 1, *state[own + 1 :])
            for own, (at, program) in enumerate(zip(state, programs, strict=True))
            if at < len(program) and (program[at][0] != "wait" or program[at][1] in complete)
        ]
        if not moves and state != end:
            return "deadlock"
        pending += [move for move in moves if move not in seen]
        seen.update(moves)
    return "safe"


def write(stages, repeats, rng):
    """A stage sends its value, and folds each value that it waits for into it."""
    text = f"!t = tensor<{ROWS}xi64>\n"
    for own, steps in enumerate(stages):
        ops, last = [], "%start"
        for n, (kind, peer, name) in enumerate(steps):
            if kind == "yield":
                ops.append("baton.yield()")
            elif kind == "send":
                ops.append(f"%{name} = baton.send {last} to stage {peer} : !t")
            elif kind == "recv":
                ops.append(f"%{name} = baton.recv from stage {peer} : !t")
            elif name.startswith("send"):
                ops.append(f"baton.wait %{name} : !baton.ticket<>")
            else:
                ops.append(f"%got{n} = baton.wait %{name} : !baton.ticket<!t>")
                ops.append(f"%twice{n} = arith.addi {last}, {last} : !t")
                ops.append(f"{(last := f'%v{n}')} = arith.subi %twice{n}, %got{n} : !t")
        call = f"func.call @body{own}(%h) : (!t) -> !t"
        loop = f"affine.for %i = 0 to {repeats} iter_args(%h = %x) -> !t {{ %next = {call}\n"
        body = loop + "affine.yield %next : !t }"
        if repeats == 1 and rng.random() < 0.7:
            body = call.replace("%h", "%x")
        lines = "\n".join(ops)
        text += f"""func.func private @body{own}(%start: !t) -> !t {{
            {lines} \n return {last} : !t }}
        func.func @stage{own}(%x: !t) -> !t attributes {{baton.stage = {own}}} {{
          %y = {body}
          return %y : !t
        }}\n"""
    return text


def evaluate(programs, inputs):
    values, places, sent = list(inputs), [0] * len(programs), {}
    while places != list(map(len, programs)):
        for own, program in enumerate(programs):
            for kind, message, name in program[places[own] :]:
                if kind == "send":
                    sent[message] = values[own]
                elif kind == "wait" and name.startswith("recv"):
                    if message not in sent:
                        break
                    values[own] = 2 * values[own] - sent[message]
                places[own] += 1
    return values


def judge(sources):
    """The verifier's verdict on each, from one run."""
    command = ["baton-opt", "--split-input-file", "--baton-verify-schedule", "-o", "/dev/null"]
    text = "// -----\n".join(sources)
    errors = subprocess.run(command, input=text, capture_output=True, text=True).stderr
    starts = [1] + [n for n, line in enumerate(text.splitlines(), 1) if line == "// -----"]
    verdicts = dict.fromkeys(starts, "safe")
    for line, message in re.findall(r"<stdin>:(\d+):\d+: (?:error|warning): (.*)", errors):
        start = starts[bisect.bisect(starts, int(line)) - 1]
        known = {"for each other": "deadlock", "for itself": "deadlock", "every send": "unpaired"}
        verdicts[start] = next((v for k, v in known.items() if k in message), message)
    return list(verdicts.values())


count = int(sys.argv[1]) if sys.argv[1:] else 500
rng = random.Random(0)
schedules = [make_schedule(rng) for _ in range(count)]
sources = [write(*schedule, rng) for schedule in schedules]
truths = [simulate(flatten(*schedule)) for schedule in schedules]


def compare_verdicts():
    tally = Counter(truths)
    print(dict(tally))
    assert min(tally.values()) > count / 20 and len(tally) == 3
    for source, truth, verdict in zip(sources, truths, judge(sources), strict=True):
        assert verdict == truth, f"the verifier says {verdict}, and not {truth}, of\n{source}"


def run_safe(number):
    programs = flatten(*schedules[number])
    inputs = [harness.integers(-99, 99, ROWS) for _ in programs]
    flags = [["--chain=2"], ["--chain=3"], ["--chain=4", "--prefetch=2"], ["--no-overlap"]][
        number % 4
    ]
    model = harness.Model(sources[number], None, 3 + number % 3, flags=flags)
    outputs = model.run(inputs, "--timeout=30", mpi=number % 7 == 0)
    np.testing.assert_array_equal(outputs, evaluate(programs, inputs))


safe = [number for number, truth in enumerate(truths) if truth == "safe"]
runs = {f"run{number}": partial(run_safe, number) for number in safe[: 60 + count // 50]}
harness.run_cases({"verdicts": compare_verdicts} | runs, [])
