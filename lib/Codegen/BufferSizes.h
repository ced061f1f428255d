// Works out at compile time how large a stage's buffers will be.

#ifndef BATON_LIB_CODEGEN_BUFFERSIZES_H
#define BATON_LIB_CODEGEN_BUFFERSIZES_H

#include "baton/Dialect/Program.h"

namespace mlir::baton {

/// For the largest micro-batch. A size that only a run can know counts as 1.
class BufferSizes {
public:
  explicit BufferSizes(ModuleOp module);

  /// Of a buffer, or of the tensor that a ticket stands for.
  int64_t getBytes(Value value);
  /// Of an input or an output, for the whole batch.
  int64_t getWholeBytes(Type type);
  int64_t getMicrobatches() const { return microbatches; }
  /// Whether every answer so far holds for every run.
  bool isExact() const { return exact; }

private:
  int64_t evaluate(Value scalar);
  int64_t compute(Value scalar);
  int64_t getSize(Value value, int64_t dim);
  int64_t getInputSize(int64_t input, int64_t dim);
  int64_t guess() {
    exact = false;
    return 1;
  }

  SmallVector<RankedTensorType> inputs;
  int64_t width;
  int64_t microbatches = 1;
  int64_t batch = 1;
  int64_t rows = 1;
  bool exact = true;
  DenseMap<Value, int64_t> known;
};

} // namespace mlir::baton

#endif // BATON_LIB_CODEGEN_BUFFERSIZES_H
