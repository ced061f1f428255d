// Writes out, as scalar code, how the ops that make a tensor compute one
// element.

#ifndef BATON_LIB_KERNELS_ELEMENT_H
#define BATON_LIB_KERNELS_ELEMENT_H

#include "LoopSpace.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::baton {

/// Whether `value` is that of a baton.internal.across.
bool isTotal(Value value);

/// The code stands in a block outside the program, so a match that fails leaves
/// nothing behind. The block's arguments are the counters of some loops, and
/// then the *reads*: the elements of the tensors that were not looked into.
/// Values that are computed alike are the same value.
class Element {
public:
  /// Whether to look into a linalg.generic, a view or a concatenation.
  using Filter = std::function<bool(Operation *)>;

  /// A reduction over all of the loops `row` becomes a baton.internal.across.
  Element(Location loc, LoopSpace space, Filter filter,
          ArrayRef<unsigned> row = {});
  ~Element() { block.dropAllReferences(); }

  Value trace(Access access);
  /// The access is empty for a value that its user will supply.
  Value addRead(const Access &access, Type type);

  const LoopSpace &getSpace() const { return space; }
  /// Adds to the end of the code.
  TensorBuilder &getBuilder() { return b; }
  Value getCounter(unsigned loop) { return block.getArgument(loop); }
  /// Null unless `value` is a read.
  const Access *getRead(Value value) const;
  /// The ops that were looked into, views too.
  const SetVector<Operation *> &getTracedOps() const { return traced; }

  /// `roots`, and the values that they are computed from, up to those that
  /// `isEnd`.
  SetVector<Value> findSlice(ValueRange roots,
                             function_ref<bool(Value)> isEnd = nullptr);
  SmallVector<Value> findReads(ValueRange roots,
                               function_ref<bool(Value)> isEnd = nullptr);
  /// The indices of the reads, and the counters, that `root` is computed from.
  Indices findIndices(Value root, function_ref<bool(Value)> isEnd = nullptr);

  /// Copies the code for `roots`. `mapping` has the counters and the reads, or
  /// any other values at which the copy is to end.
  SmallVector<Value> emit(OpBuilder &builder, ValueRange roots,
                          IRMapping &mapping);
  /// The same, with each read as a tensor.extract.
  Value emitAt(TensorBuilder &builder, Value root, ValueRange counters,
               IRMapping mapping = {});

private:
  Value lookInto(const Access &access);
  Value traceConcat(tensor::ConcatOp op, ArrayRef<AffineExpr> indices);
  Value traceReduction(OpResult result, const Access &access, Indices counters);
  bool mapToRow(linalg::GenericOp op, Indices &counters) const;
  Value copy(linalg::GenericOp op, Value value, ArrayRef<AffineExpr> counters,
             IRMapping &copies);
  ValueRange getCounters() {
    return block.getArguments().take_front(space.getSizes().size());
  }
  Value intern(Operation *op);

  LoopSpace space;
  Filter filter;
  SmallVector<unsigned> row;
  Block block;
  TensorBuilder b;
  SmallVector<Access> reads;
  DenseMap<std::pair<Value, AffineMap>, Value> known;
  SetVector<Operation *> traced;
  size_t cost = 0;
};

} // namespace mlir::baton

#endif // BATON_LIB_KERNELS_ELEMENT_H
