"""Prints a program whose calls nest DEPTH deep, with CALLS calls at each level."""

# RUN: %python %s 256 1 | baton-opt --baton-select-entry | FileCheck %s --check-prefix=INLINED
# RUN: %python %s 257 1 | not baton-opt --baton-select-entry 2>&1 | FileCheck %s --check-prefix=DEEP
# RUN: %python %s 40 2 | not baton-opt --baton-select-entry 2>&1 | FileCheck %s --check-prefix=LARGE

# INLINED: func.func @f0()
# INLINED-NEXT: arith.constant
# INLINED-NEXT: return
# DEEP: error: calls may nest at most 256 deep{{$}}
# LARGE: error: a program may grow by at most 1000000 ops when its calls are inlined;
# LARGE-SAME: {{^}} repeat layers with scf.for{{$}}

import sys

depth, calls = map(int, sys.argv[1:])
for level in range(depth):
    call = f"call @f{level + 1}() : () -> ()\n"
    body = call * calls if level + 1 < depth else "%zero = arith.constant 0 : index\n"
    print(f"func.func {'private' if level else ''} @f{level}() {{\n{body}return\n}}")
