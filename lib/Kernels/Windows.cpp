// Describes a matrix of windows, so that it can be read where it lies.

#include "Windows.h"
#include "mlir/IR/AffineExprVisitor.h"

using namespace mlir;
using namespace mlir::baton;

WindowsAttr baton::findWindows(const LoopSpace &space, const Access &access,
                               ArrayRef<unsigned> rows,
                               ArrayRef<unsigned> depth) {
  ArrayRef<int64_t> sizes = space.getSizes();
  auto type = cast<ShapedType>(access.tensor.getType());
  for (auto [index, size] : llvm::zip(access.indices, type.getShape()))
    if (!isa<AffineDimExpr>(index) && !space.isSurelyBelow(index, size))
      return {};
  std::optional<AffineExpr> position =
      space.join(access.indices, type.getShape());
  SimpleAffineExprFlattener flattener(sizes.size(), 0);
  if (!position || failed(flattener.walkPostOrder(*position)) ||
      flattener.numLocals > 0 || flattener.operandExprStack.back().back() != 0)
    return {};
  ArrayRef<int64_t> strides = flattener.operandExprStack.back();
  auto isDynamic = [&](unsigned loop) {
    return ShapedType::isDynamic(sizes[loop]);
  };
  if (llvm::any_of(depth, isDynamic) ||
      (!rows.empty() && llvm::any_of(rows.drop_front(), isDynamic)))
    return {};
  int64_t run = 1;
  for (; !depth.empty() && strides[depth.back()] == run;
       depth = depth.drop_back())
    run *= sizes[depth.back()];
  auto pick = [&](ArrayRef<int64_t> values, ArrayRef<unsigned> loops) {
    return DenseI64ArrayAttr::get(
        type.getContext(), llvm::map_to_vector(loops, [&](unsigned loop) {
          return ShapedType::isDynamic(values[loop]) ? 1 : values[loop];
        }));
  };
  return WindowsAttr::get(type.getContext(), pick(sizes, rows),
                          pick(strides, rows), pick(sizes, depth),
                          pick(strides, depth), run);
}
