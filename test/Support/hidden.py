"""Runs a command that cannot see some files and folders: hidden.py PATH... -- COMMAND..."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

_INSIDE = "BATON_TEST_IN_NAMESPACE"


def without(paths):
    """The words to put before a command. They need namespaces and overlays."""
    return [sys.executable, __file__, *map(str, paths), "--"]


def is_possible():
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "file")).touch()
        command = [*without([file]), "test", "!", "-e", file]
        return subprocess.run(command, capture_output=True).returncode == 0


def find_libraries(build, *names):
    """Every file whose name starts so, wherever the loader or that build has found one."""
    search = {"PATH": f"{os.environ['PATH']}:/sbin"}
    words = subprocess.check_output(["ldconfig", "-p"], text=True, env=search).split()
    words += Path(build, "CMakeCache.txt").read_text().replace("=", " ").split()
    known = [Path(w) for w in words if w.startswith("/") and Path(w).name.startswith(names)]
    folders = {path.parent.resolve() for path in known}
    return sorted(file for folder in folders for name in names for file in folder.glob(f"{name}*"))


def enter_namespace():
    """Starts this script again where it is root, and its mounts are its own."""
    if not os.environ.pop(_INSIDE, None):
        command = ["unshare", "--map-root-user", "--mount", sys.executable, *sys.argv]
        os.execvpe("unshare", command, os.environ | {_INSIDE: "1"})


def mount(kind, place, options="rw"):
    subprocess.run(["mount", "-t", kind, "-o", options, kind, place], check=True)


def hide(paths, scratch):
    folders = [path for path in paths if path.is_dir()]
    files = {path.parent.resolve() / path.name for path in paths if path not in folders}
    mount("tmpfs", scratch)
    for parent in sorted({file.parent for file in files}):
        upper, work = (tempfile.mkdtemp(dir=scratch) for _ in range(2))
        mount("overlay", parent, f"lowerdir={parent},upperdir={upper},workdir={work}")
    for file in files:
        file.unlink()
    for folder in folders:
        mount("tmpfs", folder)


def main():
    split = sys.argv.index("--")
    enter_namespace()
    with tempfile.TemporaryDirectory() as scratch:
        hide(list(map(Path, sys.argv[1:split])), scratch)
        status = subprocess.call(sys.argv[split + 1 :])
        subprocess.run(["umount", "--lazy", scratch], check=True)
    sys.exit(status)


if __name__ == "__main__":
    main()
