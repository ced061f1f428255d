// How a GEMM is cut into the pieces that registers and caches hold.

#ifndef BATON_LIB_TARGETS_HOST_GEMMPLAN_H
#define BATON_LIB_TARGETS_HOST_GEMMPLAN_H

#include "KernelBuilder.h"
#include "baton/Analysis/HostTarget.h"
#include "baton/Dialect/BatonOps.h"

namespace mlir::baton {

/// Steps of the sum that share a loop's counting and its prefetches.
constexpr int64_t kUnroll = 4;
/// Up to so many rows decode narrow weights in registers. More share a slice
/// that is decoded once.
constexpr int64_t kFewRows = 8;

/// A *tile* of sums is one panel wide, and stays in registers while a *slice*
/// of that panel streams past it. All the tiles of a *block* of rows sweep one
/// slice before the next, so that the slice comes from the cache.
struct GemmPlan {
  enum class Method { Fma, Pairs, Amx };

  GemmPlan(GemmOp op, const HostTarget &target);

  /// Whether the panels hold something else than what the tiles multiply by.
  bool needsDecoding() const;
  /// Whether the depth is one slice.
  bool isOneSlice() const { return depth >= 0 && depth <= sliceDepth; }

  mutable GemmOp op;
  Method method = Method::Fma;
  Type sumType;
  /// It may be null.
  EncodingAttr encoding;
  /// The first two may be `?`. A run is all of the depth, except in windows.
  int64_t rows, depth, run;
  int64_t lanes, width, vectors, perWord;
  int64_t tileRows, blockRows, sliceDepth;
};

/// One slice of one panel, for one block.
struct GemmSlice {
  /// Of lhs and out, and of rhs.
  Value batch, matrix;
  /// The block has `rows` rows, from `firstRow` or else as `rowList` says.
  Value firstRow, rowList, rows;
  Value panel, firstColumn, columns;
  Value firstStep, depth;

  /// The number in lhs and out of one of the block's rows.
  Value findRow(KernelBuilder &b, Value row) const {
    return rowList ? b.load(rowList, row) : b.add(firstRow, row);
  }
};

/// Finds the rows of lhs, which is read where it lies. With a prologue, they
/// are the factors of one block, on the stack.
class LhsReader {
public:
  LhsReader(KernelBuilder &b, const GemmPlan &plan);

  /// Runs the prologue for the slice's block.
  void fill(const GemmSlice &slice);
  Value getElements() const { return flat.elements; }
  /// Not for windows.
  Value getRowStride() const { return flat.strides[1]; }
  /// Where one of the block's rows starts.
  Value findRow(const GemmSlice &slice, Value row);
  /// How far into a row a step is, which in windows is the first of a run.
  Value findStep(Value step);

private:
  Value locate(Value number, ArrayRef<int64_t> sizes,
               ArrayRef<int64_t> strides);

  KernelBuilder &b;
  GemmOp op;
  FlatBuffer flat;
};

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_HOST_GEMMPLAN_H
