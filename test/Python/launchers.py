# RUN: %torch %s
"""Under torchrun and mpirun each process is a rank, and one that fails ends all."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import harness
from harness import assert_mentions, invoke, new_directory
from hosts import HOSTS, find_namespace

JOB = Path(__file__).with_name("Inputs") / "job.py"
TORCHRUN = [sys.executable, "-m", "torch.distributed.run"]
LOCAL = [*TORCHRUN, "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def test_mpirun():
    if not shutil.which("mpirun"):
        return print("skipped: there is no mpirun")
    command = ["mpirun", "-n", 2, sys.executable, JOB, "mpi"]
    assert_mentions(invoke(*command, "well").stdout, "rank 0 is done", "rank 1 is done")
    done = subprocess.run(
        [*map(str, command), "raises"], capture_output=True, text=True, timeout=120
    )
    assert done.returncode != 0 and "a fault of rank 1" in done.stderr


def test_generating():
    job = JOB.with_name("generating_job.py")
    commands = [[*LOCAL, job, "gloo"], ["mpirun", "-n", 2, sys.executable, job, "mpi"]]
    for command in commands:
        if not shutil.which(command[0]):
            return print("skipped: there is no mpirun")
        assert_mentions(
            invoke(*command, cwd=new_directory()).stdout, "rank 0 is done", "rank 1 is done"
        )


def test_a_rank_of_torchrun_that_dies():
    assert_mentions(invoke(*LOCAL, JOB, "gloo", "dies").stdout, "rank 0 has heard")


def test_torchrun_on_two_hosts():
    environment = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    namespace = find_namespace(environment)
    if not namespace:
        print("skipped the second host: there is no way to make a network namespace")
        output = invoke(*LOCAL, JOB, "gloo", "well").stdout
    else:
        start = " ".join([*TORCHRUN, "--nnodes=2", "--master-addr=10.0.0.1"])
        script = f"""{HOSTS}
./enter - 'GLOO_SOCKET_IFNAME=far {start} --node-rank=1 {JOB} gloo well' & second=$!
GLOO_SOCKET_IFNAME=near {start} --node-rank=0 {JOB} gloo well
wait $second"""
        output = invoke(
            *namespace, "sh", "-ec", script, cwd=new_directory(), env=environment
        ).stdout
    assert_mentions(output, "rank 0 is done", "rank 1 is done")


harness.main()
