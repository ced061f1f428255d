# RUN: %python %s
"""Whatever happens to the directory, results stay right and compiles succeed."""

import os
import random
import resource
import shutil
import subprocess
import time

import harness
from caching import ALWAYS, Cache, functions
from harness import assert_mentions, invoke

FLAGS = ["--pass-pipeline=builtin.module(func.func(canonicalize,cse),sccp)", ALWAYS]


def test_damaged_entries_are_replaced():
    def flip(path, raw):
        at = len(raw) * 2 // 3
        path.write_bytes(raw[:at] + bytes([raw[at] ^ 1]) + raw[at + 1 :])

    damages = [
        flip,
        lambda path, raw: path.write_bytes(raw[: len(raw) // 2]),
        lambda path, raw: path.write_bytes(b""),
        lambda path, raw: path.write_bytes(raw + b"more"),
        lambda path, raw: path.write_bytes(first),
        lambda path, raw: (path.unlink(), os.mkfifo(path)),
        lambda path, raw: path.unlink(),
    ]
    rng = random.Random(0)
    for damage in damages:
        for share in (1, 0.4):
            cache = Cache()
            cache.opt(functions(4), *FLAGS)
            first = cache.files()[0].read_bytes()
            for path in cache.files():
                if rng.random() < share:
                    damage(path, path.read_bytes())
            cache.opt(functions(4), *FLAGS)
            assert cache.count(functions(4), *FLAGS) == (9, 0)


def test_eight_processes_some_killed():
    cache = Cache()
    started = time.monotonic()
    cache.opt(functions(60), *FLAGS)
    span = 3 * (time.monotonic() - started)
    rng = random.Random(0)
    for _ in range(4):
        shutil.rmtree(cache.path)
        runs = [
            subprocess.Popen(cache.command(*FLAGS), stdout=subprocess.PIPE, text=True)
            for _ in range(8)
        ]
        for run in runs[:4]:
            time.sleep(rng.random() * span / 4)
            run.kill()
        outputs = [run.communicate()[0] for run in runs]
        assert outputs[4:] == [cache.output] * 4
        assert cache.count(functions(60), *FLAGS) == (121, 0)


def test_a_directory_that_cannot_be_written():
    cache = Cache()
    cache.path.write_text("a file is in the way")
    for _ in range(2):
        assert cache.count(functions(2), *FLAGS) == (0, 5)
    assert cache.path.read_text() == "a file is in the way"


def test_a_disk_that_fills():
    cache = Cache()
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))}
    for _ in range(2):
        cache.opt(functions(30), *FLAGS, **limit)
    assert not any(path.suffix for path in cache.files())
    cache.opt(functions(30), *FLAGS)
    assert cache.count(functions(30), *FLAGS) == (61, 0)


def size_of(cache):
    return sum(path.stat().st_size for path in cache.files())


def test_the_least_recently_used_go_first():
    cache = Cache()
    for count in (20, 21, 22):
        cache.opt(functions(count), "--cse")
    assert cache.count(functions(20), "--cse") == (1, 0)
    limit = size_of(cache) - 1000
    invoke("baton-cache", "prune", "--cache-dir", cache.path, "--max-size", limit)
    assert 0 < size_of(cache) <= limit
    assert [cache.count(functions(count), "--cse")[0] for count in (20, 22, 21)] == [1, 1, 0]


def test_runs_keep_to_the_limit():
    cache = Cache()
    for count in range(20, 30):
        cache.opt(functions(count), "--cse", env=os.environ | {"BATON_CACHE_MAX_SIZE": "20K"})
        assert size_of(cache) <= 20 * 1024
    assert cache.count(functions(29), "--cse") == (1, 0)


def test_the_tool_touches_only_entries():
    cache = Cache()
    cache.opt(functions(2), *FLAGS)
    stats = invoke("baton-cache", "stats", f"--cache-dir={cache.path}").stdout
    assert_mentions(stats, f"entries: {len(cache.files())}\n", f"size: {size_of(cache)} bytes")
    foreign = cache.files()[0].with_name("notes.txt")
    foreign.write_text("mine")
    invoke("baton-cache", "clear", env=os.environ | {"BATON_CACHE_DIR": str(cache.path)})
    assert cache.files() == [foreign]
    assert_mentions(invoke("baton-cache", "tidy", status=2).stderr, "stats, prune or clear")
    assert_mentions(invoke("baton-cache", "prune", "--max-size=big", status=2).stderr, "500M")


harness.main()
