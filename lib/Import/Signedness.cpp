// Takes the signs out of the integer types, and records what files must know.

#include "Signedness.h"
#include "baton/Dialect/Program.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::baton;

/// A shift is left out, since it is how packed fields get their signs.
static bool takesAsSigned(Operation *op) {
  using enum arith::CmpIPredicate;
  if (auto test = dyn_cast<arith::CmpIOp>(op))
    return llvm::is_contained({slt, sle, sgt, sge}, test.getPredicate());
  if (isa<arith::ExtSIOp>(op))
    return !llvm::all_of(op->getUsers(), llvm::IsaPred<arith::AndIOp>);
  return isa<arith::SIToFPOp, arith::IndexCastOp, arith::DivSIOp,
             arith::RemSIOp, arith::CeilDivSIOp, arith::FloorDivSIOp,
             arith::MaxSIOp, arith::MinSIOp, math::AbsIOp>(op);
}

/// The values that `use` may be moved to unchanged.
static SmallVector<Value> findCopies(OpOperand &use) {
  Operation *op = use.getOwner();
  unsigned number = use.getOperandNumber();
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return {loops.getMatchingBlockArgument(&use)};
  if (auto call = dyn_cast<func::CallOp>(op))
    return {cast<func::FuncOp>(call.resolveCallable()).getArgument(number)};
  if (isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) &&
      !isa<arith::SelectOp>(op))
    return {};
  Operation *parent = op->getParentOp();
  if (isa<linalg::YieldOp>(op) && parent->getNumResults() > number)
    return {parent->getResult(number)};
  if (isa<func::ReturnOp, ExternalOp>(op))
    return {};
  if (op->hasTrait<OpTrait::IsTerminator>())
    op = parent;
  SmallVector<Value> copies(op->getResults());
  for (Region &region : op->getRegions())
    if (!region.empty())
      llvm::append_range(copies, region.getArguments());
  return copies;
}

static bool isReadAsSigned(Value argument) {
  Type element = getElementTypeOrSelf(argument);
  if (!element.isSignlessInteger() || element.isInteger(1))
    return false;
  SetVector<Value> values;
  values.insert(argument);
  for (size_t i = 0; i < values.size(); ++i)
    for (OpOperand &use : Value(values[i]).getUses()) {
      if (takesAsSigned(use.getOwner()))
        return true;
      for (Value copy : findCopies(use))
        if (getElementTypeOrSelf(copy) == element)
          values.insert(copy);
    }
  return false;
}

static void recordSignedArguments(ModuleOp module) {
  SmallVector<Attribute> found;
  for (auto function : module.getOps<func::FuncOp>())
    for (StringRef name : {attr::kInput, attr::kParam})
      for (BlockArgument argument : function.getArguments())
        if (Attribute source =
                function.getArgAttr(argument.getArgNumber(), name);
            source && isReadAsSigned(argument))
          found.push_back(source);
  if (!found.empty())
    module->setAttr(attr::kSigned, ArrayAttr::get(module.getContext(), found));
}

void baton::dropSignedness(ModuleOp module) {
  recordSignedArguments(module);
  AttrTypeReplacer replacer;
  replacer.addReplacement([](IntegerType type) -> Type {
    return IntegerType::get(type.getContext(), type.getWidth());
  });
  replacer.addReplacement([&](DenseIntElementsAttr value) -> Attribute {
    return value.bitcast(replacer.replace(value.getElementType()));
  });
  replacer.addReplacement([&](DenseResourceElementsAttr value) -> Attribute {
    return DenseResourceElementsAttr::get(
        cast<ShapedType>(replacer.replace(value.getType())),
        value.getRawHandle());
  });
  module.getBody()->walk([&](Operation *op) {
    // Other ops' integer attributes are options, whose types are fixed.
    bool holdsData = isa<SymbolOpInterface, arith::ConstantOp>(op);
    replacer.replaceElementsIn(op, holdsData, /*replaceLocs=*/false,
                               /*replaceTypes=*/true);
  });
}
