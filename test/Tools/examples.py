# RUN: %python %s
"""Runs each before and after that the manual shows, and checks that every pass has one."""

import re
import shlex
import subprocess

import harness
from harness import ROOT

REFERENCE = sorted(ROOT.glob("docs/reference/*.md"))
EXAMPLE = r"```mlir\n(?P<before>.*?)```|`baton-opt (?P<flags>[^`]*)` gives:\s*```\w*\n(.*?)```"


def to_pattern(excerpt):
    """`...` stands for anything, and each name for one value, whatever that is called."""
    pattern, seen = "", set()
    for word in re.findall(r"\.\.\.|%\w+|\w+|\S", excerpt):
        if word == "...":
            pattern += ".*?"
        elif word.startswith("%"):
            pattern += f"(?P={word[1:]})" if word in seen else rf"(?P<{word[1:]}>%[\w-]+)\b"
            seen.add(word)
        else:
            pattern += re.escape(word)
        pattern += " ?"
    return pattern


def run_examples(text):
    """Each command runs on the last program before it. Returns how many there were."""
    count = 0
    for before, flags, after in re.findall(EXAMPLE, text, re.DOTALL):
        if before:
            program = before
            continue
        done = subprocess.run(
            ["baton-opt", *shlex.split(flags)], input=program, capture_output=True, text=True
        )
        assert done.returncode == after.startswith("error:"), f"{flags}: {done.stderr}"
        output = done.stdout + done.stderr
        assert re.search(to_pattern(after), " ".join(output.split())), f"{flags} gives:\n{output}"
        assert not re.search(to_pattern(after), " ".join(program.split())), f"{flags} does nothing"
        count += 1
    return count


def test_every_pass_has_an_example_that_holds():
    text = "".join(page.read_text() for page in REFERENCE if page.name.endswith("-passes.md"))
    sections = dict(re.findall(r"### `-([\w-]+)`(.*?)(?=\n### |\Z)", text, re.DOTALL))
    declared = "".join(path.read_text() for path in ROOT.glob("include/baton/*/Passes.td"))
    assert sorted(sections) == sorted(re.findall(r'Pass<"([\w-]+)"', declared))
    for name, section in sections.items():
        assert f"--{name}" in section and run_examples(section) == 1, name


def test_the_tour():
    assert run_examples((ROOT / "docs/concepts.md").read_text()) >= 6


def test_the_foreign_ops():
    assert run_examples((ROOT / "docs/own-dialect.md").read_text()) == 1


harness.main()
