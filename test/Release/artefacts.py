# REQUIRES: x86_64
# RUN: %python %s
"""The artefacts that f5dc221 compiled give NumPy's answers."""

import harness
import release


def test_stages():
    for mpi in (False, True):
        release.check_mlp("stages", 7, mpi=mpi)


def test_a_variant_and_the_general_code():
    assert release.check_mlp("specialize", 4)["variant"] == 4
    assert release.check_mlp("specialize", 5)["variant"] is None


def test_a_chain():
    release.check_round_trip("chain")


def test_collectives():
    release.check_collectives("collectives")


def test_offloads_and_their_captures():
    release.check_offloads("offloads")


def test_a_budget():
    assert release.check_mlp("budget", 4)["peak_device_bytes"][0] <= 14 << 10


def test_a_linked_kernel_and_an_inline_weight():
    x = harness.normal(16, 8)
    harness.assert_close(release.load("linked").run([x]), [-(x + release.RAMP)])


def test_a_compiled_user_of_the_runtime():
    release.check_runtime_user(release.FOLDER / "users/runtime-x86_64", release.load("stages").path)


harness.main()
