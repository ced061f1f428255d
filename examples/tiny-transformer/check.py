"""Compares logits with PyTorch's, in expected0.npy, using only the standard library."""

import array
import ast
import sys
from pathlib import Path

TOLERANCE = 1e-4


def read_floats(path: Path) -> tuple[tuple[int, ...], list[float]]:
    raw = path.read_bytes()
    start = 10 + int.from_bytes(raw[8:10], "little")
    return ast.literal_eval(raw[10:start].decode())["shape"], list(array.array("f", raw[start:]))


def main() -> None:
    shape, actual = read_floats(Path(sys.argv[1]))
    expected_shape, expected = read_floats(Path(__file__).with_name("expected0.npy"))
    if shape != expected_shape:
        sys.exit(f"FAILED: the logits have shape {shape}, and PyTorch's {expected_shape}")
    largest = max(map(abs, expected))
    errors = [abs(a - b) / largest for a, b in zip(actual, expected, strict=True)]
    if wrong := sum(not error <= TOLERANCE for error in errors):
        sys.exit(f"FAILED: {wrong} of {len(errors)} logits differ from PyTorch's")
    print(f"OK: all {len(errors)} logits match PyTorch's, within {max(errors):.1e} of the largest")


if __name__ == "__main__":
    main()
