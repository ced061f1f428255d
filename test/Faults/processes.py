# RUN: %python %s
"""A rank that is killed, frozen, cut off or interrupted ends all of them, and nothing is left."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import harness
from harness import Model, assert_mentions, invoke, normal, run_failing
from programs import Mlp

MLP = Mlp(rows="?", cuts=[1])
MODEL = Model(MLP.source, 2, 3, weights=MLP.weights)
X = [normal(6, 8)]
ENDLESS = "--repeat=10000000"


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "nothing happened for a minute"
        time.sleep(0.01)
    return found


def children(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for path in lists for child in path.read_text().split()]


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def find_ranks(run):
    """Waits until both have loaded their code, and are about to run or running."""

    def loaded():
        found = [p for p in children(run.pid) if "code.so" in Path(f"/proc/{p}/maps").read_text()]
        return len(found) == 2 and found

    return wait_until(loaded)


def start(*command, place):
    words = list(map(str, [*command, "--output", place / "out"]))
    options = {"stderr": subprocess.PIPE, "text": True, "env": os.environ | {"TMPDIR": str(place)}}
    return subprocess.Popen(
        words, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL), **options
    )


def finish(run, others, place):
    try:
        errors = run.communicate(timeout=60)[1]
        wait_until(lambda: not any(map(is_alive, others)))
    finally:
        for pid in filter(is_alive, [run.pid, *others]):
            os.kill(pid, signal.SIGKILL)
    assert run.returncode != 0
    assert not [path for path in place.iterdir() if "ompi" not in path.name]
    return errors


def disturb(victim, number):
    place = harness.new_directory()
    run = start(*MODEL.command(X, ENDLESS, "--timeout=1", mpi=True), place=place)
    ranks = find_ranks(run)
    time.sleep(0.5)
    os.kill(run.pid if victim is None else ranks[victim], number)
    return finish(run, ranks, place)


def test_a_killed_rank():
    assert_mentions(disturb(1, signal.SIGKILL), "signal 9")


def test_a_frozen_rank():
    for victim in (0, 1):
        assert_mentions(disturb(victim, signal.SIGSTOP), f"rank {victim}", " 1 s")


def test_a_rank_that_freezes_while_another_has_no_deadline():
    place, pipe = harness.new_directory(), harness.new_directory() / "input.npy"
    os.mkfifo(pipe)
    slow, quick = (MODEL.command(x, "--timeout=1") for x in ([pipe], X))
    run = start("mpirun", "-n", 1, *quick, ":", "-n", 1, *slow, place=place)
    ranks = find_ranks(run)
    # A rank that only waits for its input is alive, for longer than the timeout.
    time.sleep(2.5)
    assert run.poll() is None
    os.kill(
        next(p for p in ranks if str(pipe) in Path(f"/proc/{p}/cmdline").read_text()),
        signal.SIGSTOP,
    )
    assert_mentions(finish(run, ranks, place), "no sign of life from rank 1")


def test_a_cut_link():
    namespace = ["unshare", "--map-root-user", "--net"]
    ip = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not ip or subprocess.run([*namespace, "true"]).returncode != 0:
        print("skipped: there is no way to make a network namespace")
        return
    place, flag = harness.new_directory(), harness.new_directory() / "cut"
    os.mkfifo(flag)
    script = f'{ip} link set lo up; (read x < "$0"; {ip} link set lo down) & exec "$@"'
    tcp = ["OMPI_MCA_pml=ob1", "OMPI_MCA_btl=tcp,self", "OMPI_MCA_btl_tcp_if_include=lo"]
    command = MODEL.command(X, ENDLESS, "--timeout=1", mpi=True)
    run = start(*namespace, "sh", "-c", script, flag, "env", *tcp, *command, place=place)
    ranks = find_ranks(run)
    time.sleep(0.5)
    flag.write_text("now\n")
    assert_mentions(finish(run, ranks, place), "baton-run: error:", "rank")


def test_interrupts():
    assert_mentions(disturb(None, signal.SIGINT), "interrupted")
    place = harness.new_directory()
    run = start(*MODEL.command(X, ENDLESS), place=place)
    wait_until(lambda: "code.so" in Path(f"/proc/{run.pid}/maps").read_text())
    run.send_signal(signal.SIGINT)
    assert_mentions(finish(run, [], place), "baton-run: error: interrupted by SIGINT")


def test_a_signal_after_a_failure_is_no_second_cause():
    place = harness.new_directory()
    (place / "late.cpp").write_text("""#include <csignal>
    #include <unistd.h>
    [[gnu::destructor]] static void interrupt() { kill(getpid(), SIGTERM); sleep(30); }""")
    harness.invoke(os.environ["CXX"], "-shared", "-fPIC", "late.cpp", "-o", "late.so", cwd=place)
    command = MODEL.command([place / "missing.npy"], "--output", place / "out")
    environment = os.environ | {"LD_PRELOAD": str(place / "late.so")}
    errors = harness.invoke(*command, status=1, env=environment).stderr
    assert_mentions(errors, "missing.npy")
    assert errors.count("baton-run: error") == 1, errors


def test_an_interrupted_compile_leaves_no_lock():
    place, cache = harness.new_directory(), harness.new_directory()
    source = harness.save_source(Mlp(layers=400).source)
    run = start("baton-run", source, "--cache-dir", cache, place=place)
    wait_until(lambda: list(cache.glob("*/*.lock")))
    compilers = children(run.pid)
    run.send_signal(signal.SIGINT)
    finish(run, compilers, place)
    assert not list(cache.glob("*/*.lock"))


def test_a_rank_in_an_endless_loop():
    source = """!t = tensor<1xf32>
    func.func @spins(%x: !t, %again: i1) attributes {baton.stage = 0} {
      %y = scf.while (%h = %x) : (!t) -> !t { scf.condition(%again) %h : !t } do {
      ^bb0(%h: !t):
        %next = math.tanh %h : !t
        scf.yield %next : !t }
      %s = baton.send %y to next : !t
      return
    }
    func.func @waits() -> !t attributes {baton.stage = 1} {
      %r = baton.recv from prev : !t
      %x = baton.wait %r : !baton.ticket<!t>
      return %x : !t
    }"""
    model = Model(source)
    for mpi in (False, True):
        message = model.fail([normal(1), np.bool_(True)], "--timeout=0.5", status=3, mpi=mpi)
        assert_mentions(
            message, "model.mlir:12:", "rank 1 has waited", "from rank 0 in micro-batch 0"
        )


def test_a_failed_allocation():
    source = """func.func @main(%n: index) -> tensor<?xf32> {
      %one = arith.constant 1.0 : f32
      %y = tensor.splat %one[%n] : tensor<?xf32>
      return %y : tensor<?xf32> }"""
    assert_mentions(Model(source, 2).fail([np.int64(1 << 45)], status=3, mpi=True), "out of memory")


def test_ranks_that_disagree_stop_at_once():
    others = {
        "2 micro-batches": Model(MLP.source, 2, 2, weights=MLP.weights).command(X),
        "7x8xf32": MODEL.command([normal(7, 8)]),
        "schedule": Model(MLP.source, 2, 3, weights=MLP.weights, flags=["--no-overlap"]).command(X),
    }
    for difference, other in others.items():
        message = run_failing("mpirun", "-n", 1, *MODEL.command(X), ":", "-n", 1, *other, status=1)
        assert_mentions(message, "but rank 1 has", difference)


def test_a_message_of_another_size_names_both():
    source = """func.func @a(%x: tensor<?xf32>) attributes {baton.stage = 0} {
      %s = baton.send %x to next : tensor<?xf32>
      return }
    func.func @b() attributes {baton.stage = 1} {
      %r = baton.recv from prev : tensor<4xf32>
      return }"""
    assert_mentions(
        Model(source).fail([normal(5)], status=3), "model.mlir:2:", "size of 4", "5xf32"
    )


def measure_peak(command):
    """In kB."""
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    script += f"print(resource.getrusage({resource.RUSAGE_CHILDREN}).ru_maxrss)"
    return int(invoke(sys.executable, "-c", script, *command).stdout.split()[-1])


def test_memory_does_not_grow_with_micro_batches():
    source = MLP.source.replace("%cut1 = baton.cut", "baton.yield()\n%cut1 = baton.cut")
    x = [normal(100_000, 8)]
    for mpi in (False, True):
        commands = [
            Model(source, 2, count, weights=MLP.weights).command(x, mpi=mpi)
            for count in (1000, 100_000)
        ]
        few, many = map(measure_peak, commands)
        assert many < few + 1024, f"{few} kB grew to {many} kB"


def test_captures_take_no_memory_per_microbatch():
    source = """func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> attributes {baton.rowwise} {
      %c0 = arith.constant 0 : index
      %rows = tensor.dim %x, %c0 : tensor<?xf32>
      %empty = tensor.empty(%rows) : tensor<?x65536xf32>
      %wide = linalg.broadcast ins(%x : tensor<?xf32>) outs(%empty : tensor<?x65536xf32>)
          dimensions = [1]
      %t = baton.offload ["wide"] %wide : tensor<?x65536xf32>
      return %x : tensor<?xf32>
    }"""
    model = Model(source, 1, 1000)
    few, many = (
        measure_peak(model.command([normal(rows)], "--captures=/dev/null")) for rows in (50, 1000)
    )
    assert many < few + 2048, f"{few} kB grew to {many} kB"


harness.main()
