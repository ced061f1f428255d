# RUN: %python %s
"""Runs the commands that the manual shows, and follows its links."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import harness
from harness import ROOT, invoke, new_directory, normal
from hosts import HOSTS, find_namespace
from programs import dense

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BUILD = Path(os.environ["BATON_TEST_BUILD"])
DOUBLES = BUILD / "lib/doubles"
# These build Baton, run its tests or install PyTorch. test/Package covers cmake and cpack, and
# test/Python the package.
ELSEWHERE = r"scripts/|benchmarks/run|examples/gpt2/run|cmake |cpack |\S*venv/bin/|python3 -m venv"
ELSEWHERE += r"|torchrun |mpirun .*python|(mpirun .*)?baton generate|mini/"


def find_commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        yield from re.split(r"\n(?! )", block.strip())


def make_files():
    place = new_directory()
    layers = "".join(dense(f"h{i + 1}", f"%h{i}", "%w", 8, 8, 8) for i in range(4))
    (place / "model.mlir").write_text(f"""!t = tensor<8x8xf32>
    func.func @main(%h0: !t) -> !t {{
      %w = arith.constant dense<{normal(8, 8).round(2).tolist()}> : !t {layers}
      return %h4 : !t
    }}""")
    np.save(place / "x.npy", normal(8, 8))
    save_file({"w": normal(1)}, place / "weights.safetensors")
    shutil.copytree(harness.TINY_TRANSFORMER, place / "tiny")
    (place / "examples").symlink_to(ROOT / "examples")
    (place / "build").symlink_to(BUILD)
    return place


def run_on_two_hosts(command, place, environment):
    environment = environment | {"PATH": f"{environment['PATH']}:/usr/sbin:/sbin"}
    if not (namespace := find_namespace(environment)):
        return print("skipped: there is no way to make a network namespace")
    shutil.rmtree(place / "out")
    script = f"{HOSTS}{command}\ngrep near /proc/net/dev"
    counters = invoke(*namespace, "sh", "-ec", script, cwd=place, env=environment).stdout
    # The logits are made on the second host and written on the first.
    assert int(counters.split("near:")[1].split()[0]) > (place / "out/0.npy").stat().st_size


def test_commands():
    for page in PAGES:
        place = make_files()
        environment = os.environ | {"BATON_CACHE_DIR": str(place / "default-cache")}
        environment["LD_LIBRARY_PATH"] = str(DOUBLES)
        for command in find_commands(page):
            if re.match(ELSEWHERE, command):
                for path in re.findall(r"(?<!\S)(?:scripts|benchmarks|examples)/[\w/.-]+", command):
                    assert (ROOT / path).exists(), f"{page.name} names {path}"
            elif page.name == "cuda.md" and not (DOUBLES / "libnccl.so").exists():
                print("skipped: there are no CUDA doubles")
            elif "--host" in command:
                run_on_two_hosts(command, place, environment)
            else:
                invoke("sh", "-ec", command, cwd=place, env=environment)


def read_prose(page):
    """In code, a lambda looks like a link and a comment like a heading."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def test_links():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", read_prose(page)):
            headings = re.findall(r"^#+ (.*)", read_prose(page.parent / path), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, f"{page.name} links to {path}#{anchor}"


def test_every_flag_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    for tool in ("baton-compile", "baton-run"):
        flags = set(re.findall(r"--[a-z][a-z0-9-]+", invoke(tool, "--help").stdout))
        missing = {
            f for f in flags if f not in manual and not f.startswith(("--help", "--version"))
        }
        assert not missing, missing


harness.main()
