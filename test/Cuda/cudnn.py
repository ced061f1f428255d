# REQUIRES: hiding, cudnn
# RUN: %python %s
"""cuDNN is found among pip's packages, and work goes on without it if it is missing or refuses."""

import os
import shutil
import sys
from pathlib import Path

import harness
import hidden
from harness import assert_mentions, invoke, new_directory

BUILD = Path(os.environ["BATON_TEST_BUILD"])
DOUBLES = Path(os.environ["BATON_TEST_DOUBLES"])
WITHOUT_SYSTEMS = hidden.without(hidden.find_libraries(BUILD, "libcudnn.so"))


def offer_attention(*, in_pip, is_taken, **settings):
    """Runs a unit test that passes only if cuDNN takes its work. Returns what Baton warned of."""
    root = new_directory()
    places = {"libcuda.so.1": root, "libcublasLt.so.*": root}
    if in_pip:
        places["libcudnn.so.9"] = root / "site/nvidia/cudnn/lib"
    for name, place in places.items():
        place.mkdir(parents=True, exist_ok=True)
        shutil.copy(next(DOUBLES.glob(name)), place)
    python = root / "python3"
    python.write_text(f'#!/bin/sh\nPYTHONPATH={root}/site exec {sys.executable} -S "$@"\n')
    python.chmod(0o755)
    variables = {f"BATON_DOUBLE_{name.upper()}": value for name, value in settings.items()}
    variables |= {"LD_LIBRARY_PATH": str(root), "PATH": f"{root}:{os.environ['PATH']}"}
    test = [BUILD / "bin/baton-cuda-library-tests", "--gtest_filter=Dnn.AttendsInBothTypes"]
    done = invoke(*WITHOUT_SYSTEMS, *test, status=int(not is_taken), env=os.environ | variables)
    assert_mentions(done.stdout, "PASSED  ] 1 test" if is_taken else "Value of: offer(")
    return done.stderr


def test_among_pips_packages():
    assert not offer_attention(in_pip=True, is_taken=True)


def test_missing():
    warning = offer_attention(in_pip=False, is_taken=False)
    assert_mentions(warning, "slower kernels", "libcudnn.so.9", "pip install nvidia-cudnn-cu")
    assert warning.count("\n") == 1


def test_too_old():
    warning = offer_attention(in_pip=True, is_taken=False, cudnn_version="91002")
    assert_mentions(warning, "cuDNN 9.10 is too old; install 9.15 or later")


def test_a_refusal_is_silent():
    assert not offer_attention(in_pip=True, is_taken=False, faults="no-engines")


harness.main()
