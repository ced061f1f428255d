# RUN: %python %s
"""Each wrong program is refused for its own reason, by the verifier alone and by a compile."""

from pathlib import Path

import harness
from harness import assert_mentions, invoke, refuse

INPUTS = Path(__file__).with_name("Inputs")
REASONS = {
    "divergent_collective": [":8:", "depends on a sharded value", ":7:", ":4:"],
    "head_to_head": ["stages 0 and 1 wait for each other", ":7:", ":15:"],
    "no_such_stage": [":3:", "must be a stage from 0 to 1"],
    "one_receive_too_many": ["sends 3", "receives 4"],
    "reload_first": [":5:", '"kv" has none', ":7:"],
    "ring_of_three": ["wait for each other", "stage 2 waits here"],
    "swapped_messages": [":9:", "the type of its send", ":3:"],
}


def test_reasons():
    for name, fragments in REASONS.items():
        source = INPUTS / f"{name}.mlir"
        assert_mentions(
            invoke("baton-opt", source, "--baton-verify-schedule", status=1).stderr, *fragments
        )
        assert_mentions(refuse(source, flags=["--width=2"]), *fragments)


def test_valid_programs_pass_in_silence():
    tests = INPUTS.parents[1]
    valid = [*tests.glob("Schedule/Chains/Inputs/*.mlir"), *tests.glob("Cuda/Inputs/*.mlir")]
    for source in valid:
        assert invoke("baton-opt", source, "--baton-verify-schedule").stderr == ""


harness.main()
