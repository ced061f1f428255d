# RUN: %python %s
"""The two archives work wherever they are unpacked, with nothing of the checkout."""

import itertools
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

import harness
from harness import (
    ROOT,
    TINY_TRANSFORMER,
    assert_close,
    assert_mentions,
    input_flags,
    invoke,
    new_directory,
    normal,
    read_outputs,
)
from package import build, check_embedding_example, check_transformer

# Users build with the system's compiler, whichever built the package.
del os.environ["CXX"]
BUILD = Path(os.environ["BATON_TEST_BUILD"])
os.environ["PATH"] = os.pathsep.join(
    entry for entry in os.environ["PATH"].split(os.pathsep) if Path(entry) != BUILD / "bin"
)


def unpack(config):
    packed, place = new_directory(), new_directory()
    invoke("cpack", "--config", BUILD / config, "-B", packed)
    (archive,) = packed.glob("*.tar.gz")
    shutil.unpack_archive(archive, place)
    return next(place.iterdir()).rename(place / "Baton à moi")


WHOLE, RUNTIME = unpack("CPackConfig.cmake"), unpack("CPackRuntimeConfig.cmake")


def build_user(prefix, component, name, text):
    source = new_directory()
    (source / name).write_text(text)
    (source / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.24)
        project(User {"C" if name.endswith(".c") else "CXX"})
        find_package(Baton 0.1 REQUIRED CONFIG COMPONENTS {component})
        add_executable(user {name})
        target_link_libraries(user PRIVATE Baton::{component})""")
    return build(source, f"-DCMAKE_PREFIX_PATH={prefix}")[0] / "user"


def test_nothing_points_into_the_checkout():
    for path in filter(Path.is_file, WHOLE.rglob("*")):
        if path.suffix == ".cmake":
            assert str(ROOT) not in path.read_text(), path
        elif path.parent.name == "bin" or path.suffix == ".so":
            assert str(ROOT) not in invoke("readelf", "-d", path).stdout, path


def test_the_tools_compile_and_run():
    check_transformer(WHOLE / "bin/baton-run", TINY_TRANSFORMER / "model.mlir", "--stages=2")


def test_the_runtime_alone_runs_a_copied_artefact():
    assert [path.name for path in (RUNTIME / "bin").iterdir()] == ["baton-run"]
    for path in [RUNTIME / "bin/baton-run", *RUNTIME.glob("lib/*.so")]:
        assert "LLVM" not in invoke("readelf", "-d", path).stdout, path
    made = new_directory() / "model.baton"
    flags = ["-o", made, "--stages=2", "--microbatches=2"]
    invoke(WHOLE / "bin/baton-compile", TINY_TRANSFORMER / "model.mlir", *flags)
    copy = shutil.copytree(made, new_directory() / "copy")
    shutil.rmtree(made)
    check_transformer(RUNTIME / "bin/baton-run", copy)
    check_transformer("mpirun", "-n", 2, RUNTIME / "bin/baton-run", copy)


def test_the_runtime_alone_links():
    text = '#include "baton/runtime/program.h"\nint main() { return !batonProgramRun(0, 0); }'
    invoke(build_user(RUNTIME, "Runtime", "user.c", text))
    try:
        build_user(RUNTIME, "Passes", "user.cpp", "")
    except AssertionError as error:
        assert_mentions(str(error), "This package has no Passes")
    else:
        raise AssertionError("the runtime's package has the passes")


def test_the_dialect_alone():
    text = """#include "baton/Dialect/BatonOps.h"
    int main() { return !mlir::MLIRContext().getOrLoadDialect<mlir::baton::BatonDialect>(); }"""
    invoke(build_user(WHOLE, "Dialect", "user.cpp", text))


def test_the_c_interface_alone():
    user = build_user(WHOLE, "CAPI", "user.c", (ROOT / "test/CAPI/Compiler.c").read_text())
    assert_mentions(invoke(user, new_directory(), new_directory()).stdout, "compiled 1")


def test_the_embedding_example():
    check_embedding_example(f"-DCMAKE_PREFIX_PATH={WHOLE}")


def test_the_example_with_its_own_dialect():
    home = new_directory()
    source = shutil.copytree(ROOT / "examples/own-dialect", home / "examples/own-dialect")
    (home / "baton").symlink_to(WHOLE)
    assert len((source / "UseBaton.cpp").read_text().splitlines()) < 150
    (commands,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/own-dialect.md").read_text(), re.S)
    invoke("sh", "-ec", commands, cwd=home, env=os.environ | {"HOME": str(home)}, timeout=3000)
    compiler = home / "mini/mini-compile"
    shapes = {"up": (32, 64), "down": (64, 32)}
    weights = {f"{name}{n}": normal(*shapes[name]) / 4 for name in shapes for n in (0, 1)}
    folder = new_directory()
    save_file(weights, folder / "weights.safetensors")
    doubles = BUILD / "lib/doubles"
    # The toolkit's own PTX needs the toolkit's driver.
    on_doubles = os.environ | {"LD_LIBRARY_PATH": str(doubles), "BATON_DOUBLE_DRIVER": "99000"}
    devices = [[], ["--cuda"]] if (doubles / "libnccl.so").exists() else [[]]
    for device, width, rows in itertools.product(devices, (1, 2), (8, 7)):
        flags = ["-o", folder / "model.baton", f"--width={width}", *device]
        invoke(compiler, source / "model.mlir", *flags)
        x = normal(rows, 32)
        files = [*input_flags([x]), "--weights", folder / "weights.safetensors"]
        files += ["--output", folder / "out", "--report", folder / "report.json"]
        invoke(WHOLE / "bin/baton-run", folder / "model.baton", *files, env=on_doubles)
        for n in (0, 1):
            normalized = x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-6)
            x = x + np.maximum(normalized @ weights[f"up{n}"], 0) @ weights[f"down{n}"]
        assert_close(read_outputs(folder / "out"), [x])
        report = json.loads((folder / "report.json").read_text())
        assert (report["ranks"], report["microbatches"]) == (2 * width, 4)


harness.main()
