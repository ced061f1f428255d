# REQUIRES: avx512_bf16
# RUN: %python %s
"""Products with AVX-512's instruction for pairs of bf16, also where AMX would be chosen."""

import harness
import narrow_products


def test_products():
    narrow_products.check_all(["--target-cpu=native,-amx-bf16"])


harness.main()
