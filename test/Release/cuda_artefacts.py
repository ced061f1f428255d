# REQUIRES: x86_64, cuda-doubles
# RUN: %python %s
"""The CUDA artefacts that f5dc221 compiled give NumPy's answers on the doubles."""

import gpu
import release

for gpus in (1, 2):
    with gpu.doubles(gpus=gpus):
        release.check_mlp("cuda-stages", 7)
        release.check_collectives("cuda-collectives")
        release.check_offloads("cuda-offloads")
