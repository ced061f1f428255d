# RUN: %python %s
"""What --trace and --report write."""

import json

import harness
from harness import Model, new_directory, normal
from programs import Mlp

MLP = Mlp(rows=8, layers=3, cuts=(0, 1))
MODEL = Model(MLP.source, 3, 4, weights=MLP.weights)


def record(flag, *flags, mpi):
    path = new_directory() / "record.json"
    MODEL.run([normal(8, 8)], flag, path, *flags, mpi=mpi)
    return json.loads(path.read_text())


def record_spans(mpi):
    """The spans of the last run, by rank, category and micro-batch."""
    spans = {}
    for event in record("--trace", "--repeat=2", mpi=mpi)["traceEvents"]:
        if event["ph"] == "X":
            assert event["dur"] >= 0
            key = event["pid"], event["cat"], event["args"]["microbatch"]
            spans.setdefault(key, []).append(event)
    return spans


def test_trace_has_every_rank_and_microbatch():
    for mpi in (False, True):
        spans = record_spans(mpi)
        assert {category for _, category, _ in spans} <= {"compute", "send", "recv", "copy", "wait"}
        for rank in range(3):
            for microbatch in range(4):
                assert spans[rank, "compute", microbatch]
                assert len(spans.get((rank, "send", microbatch), [])) == (rank < 2)
                assert len(spans.get((rank, "recv", microbatch), [])) == (rank > 0)


def test_transfers_overlap_compute():
    for mpi in (False, True):
        spans = record_spans(mpi)

        def start(*key, spans=spans):
            return min(span["ts"] for span in spans[key])

        for microbatch in range(3):
            # The next receive is posted before this micro-batch's compute...
            assert start(1, "recv", microbatch + 1) <= start(1, "compute", microbatch)
            # ...and no send is waited for until the next micro-batch's has begun.
            waits = spans.get((0, "wait", microbatch), [])
            assert all(wait["ts"] >= start(0, "compute", microbatch + 1) for wait in waits)


def test_run_report():
    for mpi, transport in [(False, "threads"), (True, "mpi")]:
        report = record("--report", "--repeat=3", mpi=mpi)
        assert (report["ranks"], report["microbatches"]) == (3, 4)
        assert (report["device"], report["transport"]) == ("host", transport)
        assert [seconds > 0 for seconds in report["run_seconds"]] == [True] * 3
        assert [size >= 8 * 8 * 4 for size in report["peak_device_bytes"]] == [True] * 3
        assert report["compile_seconds"] == 0
        assert set(report["cache"]) >= {"hits", "misses"}


def test_compile_report():
    path = new_directory() / "report.json"
    Model(MLP.source, 2, 4, flags=["--report", path])
    report = json.loads(path.read_text())
    assert (report["ranks"], report["microbatches"]) == (2, 4)
    assert report["compile_seconds"] > 0


harness.main()
