# RUN: %python %s
"""The planner's choices follow the profile, and both tools predict and draw a run."""

import json
import re
import shutil
from xml.etree import ElementTree

import harness
from harness import Model, assert_close, assert_mentions, invoke, new_directory, normal, refuse
from programs import SHARDED, Mlp, dense

WIDE = Mlp(64, 128, 8)
X = normal(64, 128)
SVG = "{http://www.w3.org/2000/svg}"


def write_profile(text=None, **changes):
    path = new_directory() / "profile.json"
    numbers = {"flops_per_second": 1e9, "memory_bytes_per_second": 1e12, "launch_seconds": 0}
    path.write_text(json.dumps(numbers | changes) if text is None else text)
    return f"--profile={path}"


def plan(source, *flags):
    """Returns the report, and the table's rows."""
    place = new_directory()
    files = [harness.save_source(source), "-o", place / "m.baton", "--report", place / "r.json"]
    table = invoke("baton-compile", *files, "--microbatches=auto", *flags).stdout.splitlines()
    assert table[1].split() == ["stage", "time", "memory", "sent", "idle"], table
    return json.loads((place / "r.json").read_text()), table[2:]


def test_the_answer_does_not_depend_on_the_plan():
    for mlp in (WIDE, Mlp("?", 128, 4)):
        harness.check(mlp.source, [X], mlp(X), [(1, "auto"), (3, "auto")], weights=mlp.weights)


def test_costly_launches_mean_fewer_microbatches():
    counts = [
        plan(WIDE.source, "--stages=4", write_profile(launch_seconds=seconds))[0]["microbatches"]
        for seconds in (0, 1e-4, 1)
    ]
    assert counts[0] >= 32 > counts[1] > counts[2] == 1, counts


def test_the_choice_beats_every_other_prediction():
    flags = ["--stages=4", write_profile(launch_seconds=1e-4)]
    chosen = plan(WIDE.source, *flags)[0]["predicted_seconds"]
    for count in (1, 2, 4, 8, 16, 64):
        other = plan(WIDE.source, *flags, f"--microbatches={count}")[0]
        assert other["microbatches"] == count and chosen <= other["predicted_seconds"] * 1.01


def test_the_table():
    report, rows = plan(WIDE.source, "--stages=4", write_profile())
    assert [row.split()[5:7] for row in rows] == [["32.0", "KiB"]] * 3 + [["0", "B"]], rows
    for _, time, unit, *_, idle in map(str.split, rows):
        busy = float(time) / 1e3 / report["predicted_seconds"]
        assert unit == "ms" and abs(100 * busy + int(idle.rstrip("%")) - 100) < 1, rows


def test_a_slow_link_moves_the_cut_to_a_narrow_place():
    widths = [256, 4, 256, 256, 256, 256]
    shapes = list(zip(widths, widths[1:], strict=False))
    source = "func.func @main(%h0: tensor<64x256xf32>"
    source += "".join(
        f', %w{i}: tensor<{k}x{n}xf32> {{baton.param = "w{i}"}}' for i, (k, n) in enumerate(shapes)
    )
    source += ") -> tensor<64x256xf32> {"
    source += "".join(dense(f"h{i + 1}", f"%h{i}", f"%w{i}", 64, *s) for i, s in enumerate(shapes))
    source += "\nreturn %h5 : tensor<64x256xf32>\n}"
    for speed, sent in [(1e12, "64.0 KiB"), (1e5, "1.00 KiB")]:
        _, rows = plan(source, "--stages=2", write_profile(network_bytes_per_second=speed))
        assert_mentions(rows[0], sent)


def test_a_slow_collective_gets_a_chain():
    text = Mlp(64, 128, 2).source.replace("linalg.matmul ins(%h0,", "linalg.matmul ins(%all,")
    reduce = """%t = baton.all_reduce sum %h0 : tensor<64x128xf32>
      %all = baton.wait %t : !baton.ticket<tensor<64x128xf32>>
      %h1_c0 ="""
    flags = ["--width=2", write_profile(network_bytes_per_second=2e7)]
    report, _ = plan(text.replace("%h1_c0 =", reduce), *flags)
    assert report["microbatches"] > 1 and report["chain"] > 1, report


def test_rows_that_mix_are_not_split():
    source = SHARDED.replace("shard = 1", "shard = 0")
    assert plan(source, "--width=2", "--stages=2", write_profile())[0]["microbatches"] == 1


def test_the_plan_meets_the_budget():
    mlp, x = Mlp(1024, 64, 3), normal(1024, 64)
    budget = harness.find_least_budget(mlp.source, 1, 8) + 1000
    assert budget < harness.find_least_budget(mlp.source, 1, 1)
    model = Model(mlp.source, 1, "auto", weights=mlp.weights, flags=[f"--memory-budget={budget}"])
    outputs, report = model.report([x])
    assert_close(outputs, mlp(x))
    assert report["peak_device_bytes"][0] <= budget


def test_both_tools_predict_alike():
    profile = write_profile()
    compiled, _ = plan(WIDE.source, "--stages=2", "--microbatches=4", profile)
    model = Model(WIDE.source, 2, 4, weights=WIDE.weights, flags=[profile])
    _, ran = model.report([X], profile, "--threads=1")
    assert abs(ran["predicted_seconds"] / compiled["predicted_seconds"] - 1) < 1e-6
    # Five turns of four layers on 16 rows, and a little for tanh.
    assert 1 <= ran["predicted_seconds"] / (5 * 4 * 2 * 16 * 128 * 128 / 1e9) < 1.3


def test_this_machine_is_measured_once():
    cache = new_directory()
    first, _ = plan(WIDE.source, f"--cache-dir={cache}")
    assert len(list(cache.glob("machine-*.json"))) == 1
    assert plan(WIDE.source, f"--cache-dir={cache}")[0]["profile"] == first["profile"]


def test_bad_profiles():
    for flag, cause in [
        ("--profile=absent/profile.json", "No such file"),
        (write_profile("{"), "not a profile"),
        (write_profile("{}"), "flops_per_second"),
        (write_profile(flops=1), 'unknown key "flops"'),
        (write_profile(cores=-1), "cores must be from 0"),
        (write_profile(" " * 70_000), "more than 65536 bytes"),
    ]:
        assert_mentions(refuse(WIDE.source, flags=[flag]), "profile.json", cause)
    plan(WIDE.source, write_profile('\ufeff{"flops_per_second":1,\r\n"memory_bytes_per_second":1}'))


def test_timelines():
    place = new_directory()
    source = shutil.copy(harness.save_source(WIDE.source), place / "<a&b>.mlir")
    model = Model(source, 2, 4, weights=WIDE.weights, flags=[f"--timeline={place}/predicted.svg"])
    for mpi in (False, True):
        model.run([X], f"--timeline={place}/measured{mpi:d}.svg", mpi=mpi)
    for name in ("predicted", "measured0", "measured1"):
        root = ElementTree.parse(place / f"{name}.svg").getroot()
        labels = " ".join(text.text or "" for text in root.iter(f"{SVG}text"))
        assert_mentions(labels, "rank 0", "rank 1", "compute", "send", name.rstrip("01"))
        assert ("<a&b>.mlir" in labels) == (name == "predicted")
        colours = {box.get("fill") for box in root.iter(f"{SVG}rect")}
        assert len([c for c in colours if not re.fullmatch(r"#(..?)\1\1|white", c)]) == 4, colours


harness.main()
