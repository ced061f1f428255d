// Works out at compile time how large a stage's buffers will be.

#ifndef BATON_LIB_MEMORY_BUFFERSIZES_H
#define BATON_LIB_MEMORY_BUFFERSIZES_H

#include "baton/Dialect/Program.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::baton {

/// For the largest micro-batch. A size that only a run can know counts as
/// `assumed`.
class BufferSizes {
public:
  explicit BufferSizes(ModuleOp module, int64_t assumed = 1);

  /// Of a buffer, or of the tensor that a ticket stands for.
  int64_t getBytes(Value value);
  int64_t getSize(Value value, int64_t dim);
  int64_t evaluate(Value scalar);
  double countIterations(linalg::LinalgOp op);
  /// Of an input or an output, for the whole batch.
  int64_t getWholeBytes(Type type);
  int64_t getMicrobatches() const { return microbatches; }
  /// How many such micro-batches make up the batch.
  double getBatchShare() const {
    return static_cast<double>(batch) / static_cast<double>(rows);
  }
  /// Whether every answer so far holds for every run.
  bool isExact() const { return exact; }

private:
  int64_t compute(Value scalar);
  int64_t getInputSize(int64_t input, int64_t dim);
  int64_t guess() {
    exact = false;
    return assumed;
  }

  int64_t assumed;
  SmallVector<RankedTensorType> inputs;
  int64_t width;
  int64_t microbatches = 1;
  int64_t batch = 1;
  int64_t rows = 1;
  bool exact = true;
  DenseMap<Value, int64_t> known;
};

} // namespace mlir::baton

#endif // BATON_LIB_MEMORY_BUFFERSIZES_H
