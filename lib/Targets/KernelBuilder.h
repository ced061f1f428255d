// Shorthands for the loops, buffers and index arithmetic of kernels.

#ifndef BATON_LIB_TARGETS_KERNELBUILDER_H
#define BATON_LIB_TARGETS_KERNELBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

#include <variant>

namespace mlir::baton {

constexpr int64_t kCacheLineBytes = 64;

/// A buffer as one dimension. `offset` and `strides` place its elements there.
struct FlatBuffer {
  Value elements;
  Value offset;
  SmallVector<Value> strides;
};

class KernelBuilder : public ImplicitLocOpBuilder {
public:
  using Index = std::variant<int64_t, Value>;
  using Body = function_ref<void(Value)>;

  KernelBuilder(OpBuilder &builder, Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), builder) {}

  /// Indices are never negative. Constants fold.
  Value index(Index n);
  Value add(Index x, Index y);
  Value sub(Index x, Index y);
  Value mul(Index x, Index y);
  Value div(Index x, Index y);
  Value rem(Index x, Index y);
  Value min(Index x, Index y);
  Value max(Index x, Index y);
  Value ceilDiv(Index x, Index y) { return div(sub(add(x, y), 1), y); }
  Value isEqual(Index x, Index y);
  Value isBelow(Index x, Index y);
  Value choose(Value condition, Index yes, Index no);

  /// `body` finds the values so far in `carried`, and leaves the next there.
  void loop(Index begin, Index end, Index step, MutableArrayRef<Value> carried,
            Body body);
  void loop(Index end, Body body) { loop(0, end, 1, {}, body); }
  /// A loop over `count` steps, `unroll` at a time, and over the rest unless
  /// `isWhole`. `ahead` comes before each such group.
  void sweep(Value count, int64_t unroll, bool isWhole,
             MutableArrayRef<Value> carried, Body step, Body ahead = nullptr);
  void branch(Value condition, MutableArrayRef<Value> carried,
              function_ref<void(bool)> body);
  void branch(Value condition, function_ref<void(bool)> body) {
    branch(condition, {}, body);
  }
  void when(Value condition, function_ref<void()> body);
  /// Builds `body` once for the `usual` count, as a constant, for which LLVM
  /// vectorises without a rest, and once for any other.
  void specialize(Value count, int64_t usual, Body body);

  /// On the kernel's stack.
  Value allocate(int64_t count, Type type);
  FlatBuffer flatten(Value buffer);
  Value getSize(Value buffer, int64_t dim);
  /// The indices `at`, with 0 wherever `buffer` has a static 1.
  SmallVector<Value> skipUnitDims(Value buffer, ValueRange at);
  Value load(Value buffer, ValueRange at);
  Value loadVector(Value buffer, Index at, int64_t lanes);
  /// Of a scalar or a vector.
  void store(Value value, Value buffer, ValueRange at);
  void prefetch(Value buffer, ValueRange at, int locality);

  Value splat(Value scalar, int64_t lanes);
  Value zeros(Type element, int64_t lanes);
  /// These two take vectors of floats or of integers.
  Value sum(Value x, Value y);
  Value multiplyAdd(Value x, Value y, Value term);
  /// The same for vectors of i32, of which the factors hold pairs of i16.
  Value addPairs(Value x, Value y, Value term);
  Value callIntrinsic(StringRef name, Type result, ValueRange arguments);
};

inline int64_t getBytes(Type type) { return type.getIntOrFloatBitWidth() / 8; }

} // namespace mlir::baton

#endif // BATON_LIB_TARGETS_KERNELBUILDER_H
