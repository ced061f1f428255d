// Makes lookups in a weight read its panels, so that it is stored only once.

#ifndef BATON_LIB_KERNELS_WEIGHTS_TABLES_H
#define BATON_LIB_KERNELS_WEIGHTS_TABLES_H

#include "Weights/Panels.h"

namespace mlir::baton {

class HostTarget;

/// The width of panels of floats. `target` is null for a GPU.
int64_t chooseWidth(const HostTarget *target, Type sumType, int64_t columns);

/// Builds just after the definition of `value`.
TensorBuilder buildAfter(Value value);

/// Whether `read` is a lookup that each run makes anew.
bool isMadeInEachRun(tensor::ExtractOp read);

class Tables {
public:
  /// `dims` has for each of `tensor`'s dimensions that of the panels' matrices.
  void add(Value tensor, const Panels &panels, ArrayRef<unsigned> dims);
  /// Rewrites the lookups in those tensors, and in any other that has scales.
  void redirectLookups(Operation *root, const HostTarget *target);

private:
  struct Table {
    Panels panels;
    SmallVector<unsigned> dims;
  };
  void packIfScaled(Value tensor, const HostTarget *target);

  DenseMap<Value, std::optional<Table>> tables;
};

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_WEIGHTS_TABLES_H
