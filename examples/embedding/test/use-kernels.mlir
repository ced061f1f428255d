// The second run is a hit, and another argument to the constructor is a miss.
// RUN: rm -rf %t
// RUN: toy-compile %s --cache-dir=%t 2>&1 | FileCheck %s --check-prefixes=MISS,WIDE
// RUN: toy-compile %s --cache-dir=%t 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WIDE --implicit-check-not=toy-use-kernels
// RUN: toy-compile %s --cache-dir=%t --least-columns=2 2>&1 | FileCheck %s --check-prefixes=MISS,BOTH

// MISS: toy-use-kernels
// WIDE: call @toy_erf
// WIDE: math.erf %{{.*}} : tensor<8x2xf32>
// BOTH-COUNT-2: call @toy_erf
func.func @main(%a: tensor<8x4xf32>, %b: tensor<8x2xf32>) -> (tensor<8x4xf32>, tensor<8x2xf32>) {
  %wide = math.erf %a : tensor<8x4xf32>
  %narrow = math.erf %b : tensor<8x2xf32>
  return %wide, %narrow : tensor<8x4xf32>, tensor<8x2xf32>
}
