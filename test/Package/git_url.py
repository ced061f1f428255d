# RUN: %python %s
"""A project builds Baton from a git URL, and installs it."""

import os
import shutil

from harness import ROOT, TINY_TRANSFORMER, invoke, new_directory
from package import check_embedding_example, check_transformer

# With a heap of huge pages, the C++ compiler is faster.
os.environ["GLIBC_TUNABLES"] = "glibc.malloc.hugetlb=1"
origin, prefix = new_directory(), new_directory()
for name in ("cmake", "docs", "include", "lib", "runtime", "tools"):
    shutil.copytree(ROOT / name, origin / name)
for name in ("CMakeLists.txt", "README.md"):
    shutil.copy(ROOT / name, origin)
git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
for words in ("init -b main", "add .", "commit -m Baton"):
    invoke(*git, *words.split())

llvm = invoke("llvm-config", "--prefix").stdout.strip()
flags = [f"-DBATON_GIT={origin.as_uri()}", f"-DCMAKE_PREFIX_PATH={llvm}", "-DBATON_ENABLE_CUDA=OFF"]
# The runtime builds sooner with each target as one file.
unity = new_directory() / "unity.cmake"
unity.write_text("set(CMAKE_UNITY_BUILD ON)\nset(CMAKE_UNITY_BUILD_BATCH_SIZE 0)")
flags.append(f"-DCMAKE_PROJECT_BatonRuntime_INCLUDE={unity}")
build = check_embedding_example(*flags)
invoke("cmake", "--build", build, "--parallel", 2, timeout=3000)
invoke("cmake", "--install", build, "--prefix", prefix)
shutil.rmtree(build)
shutil.rmtree(origin)
check_transformer(prefix / "bin/baton-run", TINY_TRANSFORMER / "model.mlir", "--stages=2")
