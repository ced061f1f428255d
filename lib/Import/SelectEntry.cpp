// Finds the functions that the user runs, and records the program's signature.

#include "CheckSupported.h"
#include "ComplexValues.h"
#include "ExternalCalls.h"
#include "Padding.h"
#include "PrepareTosa.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Import/Import.h"
#include "baton/Import/Passes.h"
#include "baton/Import/TmTensor.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Rewrite/PatternApplicator.h"

namespace mlir::baton {
#define GEN_PASS_DEF_SELECTENTRYPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

static FailureOr<func::FuncOp> findEntry(ModuleOp module, StringRef name) {
  SmallVector<func::FuncOp> defined;
  SmallVector<func::FuncOp> visible;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.isExternal())
      defined.push_back(function);
    if (!function.isExternal() && function.isPublic())
      visible.push_back(function);
  }
  if (defined.empty())
    return emitError(module.getLoc(), "the program defines no function to run");
  if (name.empty() && visible.size() == 1)
    return visible.front();
  for (StringRef candidate : name.empty()
                                 ? SmallVector<StringRef>{"main", "forward"}
                                 : SmallVector<StringRef>{name})
    for (func::FuncOp function : defined)
      if (function.getName() == candidate)
        return function;

  InFlightDiagnostic error = emitError(module.getLoc());
  if (name.empty())
    error << "cannot tell which function to run";
  else
    error << "there is no function @" << name;
  error << "; pass --entry with one of: ";
  llvm::interleaveComma(defined, error,
                        [&](func::FuncOp f) { error << f.getName(); });
  return error;
}

/// Erases the symbols that `roots` cannot reach, and makes only them public.
static void keepOnly(ModuleOp module, ArrayRef<func::FuncOp> roots) {
  SymbolTable symbols(module);
  SetVector<Operation *> live(roots.begin(), roots.end());
  for (size_t i = 0; i < live.size(); ++i)
    live[i]->walk([&](Operation *op) {
      op->getAttrDictionary().walk([&](SymbolRefAttr reference) {
        if (Operation *symbol = symbols.lookup(reference.getRootReference()))
          live.insert(symbol);
      });
    });
  for (Operation &op : llvm::make_early_inc_range(module.getOps())) {
    if (!isa<SymbolOpInterface>(op))
      continue;
    if (!live.contains(&op))
      op.erase();
    else if (auto function = dyn_cast<func::FuncOp>(op))
      llvm::is_contained(roots, function) ? function.setPublic()
                                          : function.setPrivate();
  }
}

static void dropForeignAttributes(ModuleOp module) {
  module.walk([](Operation *op) {
    if (isWithinForeign(op))
      return;
    NamedAttrList own;
    for (NamedAttribute attribute : op->getDiscardableAttrs())
      if (attribute.getName().strref().starts_with("baton.") ||
          llvm::is_contained(op->getName().getAttributeNames(),
                             attribute.getName()))
        own.push_back(attribute);
    op->setDiscardableAttrs(own);
    auto function = dyn_cast<func::FuncOp>(op);
    if (!function)
      return;
    auto keepOwn = [&](DictionaryAttr all) {
      NamedAttrList kept;
      for (StringRef name :
           {attr::kParam, attr::kShard, attr::kPart, attr::kRankIndex})
        if (Attribute value = all ? all.get(name) : nullptr)
          kept.set(name, value);
      return kept.getDictionary(op->getContext());
    };
    SmallVector<DictionaryAttr> arguments, results;
    function.getAllArgAttrs(arguments);
    function.getAllResultAttrs(results);
    function.setAllArgAttrs(llvm::map_to_vector(arguments, keepOwn));
    function.setAllResultAttrs(llvm::map_to_vector(results, keepOwn));
  });
}

/// A rowwise function hides its body from the batch analysis, which only
/// helps if it takes a batch, and only works if it holds no part of the
/// schedule.
static bool staysOpaque(func::FuncOp function) {
  return function->hasAttr(attr::kRowwise) &&
         llvm::any_of(function.getArguments(), hasDynamicRows) &&
         llvm::none_of(function.getArgumentTypes(), isComplex) &&
         llvm::none_of(function.getResultTypes(), isComplex) &&
         !function
              .walk([](Operation *op) {
                return isa_and_present<BatonDialect>(op->getDialect()) &&
                               !isa<ExternalOp>(op)
                           ? WalkResult::interrupt()
                           : WalkResult::advance();
              })
              .wasInterrupted();
}

/// Passes scalars in and out as tensors of rank 0.
static void wrapScalars(func::FuncOp function) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  for (Value argument : function.getArguments()) {
    if (!argument.getType().isIntOrIndexOrFloat())
      continue;
    argument.setType(RankedTensorType::get({}, argument.getType()));
    auto scalar = tensor::ExtractOp::create(builder, argument.getLoc(),
                                            argument, ValueRange());
    argument.replaceAllUsesExcept(scalar, scalar);
  }
  Operation *terminator = function.front().getTerminator();
  builder.setInsertionPoint(terminator);
  for (OpOperand &result : terminator->getOpOperands())
    if (Type type = result.get().getType(); type.isIntOrIndexOrFloat())
      result.set(tensor::FromElementsOp::create(builder, terminator->getLoc(),
                                                RankedTensorType::get({}, type),
                                                result.get()));
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           terminator->getOperandTypes()));
}

static LogicalResult checkBoundaryType(Type type, Location loc) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  if (tensor && getRuntimeTypeName(tensor.getElementType()))
    return success();
  return emitError(loc) << "inputs, weights and outputs must be tensors of "
                           "floats, or of integers of 1, 8, 16, 32 or 64 bits, "
                           "but one has type "
                        << type;
}

static LogicalResult recordSignature(ModuleOp module,
                                     ArrayRef<func::FuncOp> roots) {
  Builder builder(module.getContext());
  SmallVector<Type> inputs;
  SmallVector<Type> outputs;
  SmallVector<int64_t> shards, complexOutputs;
  for (func::FuncOp function : roots) {
    wrapScalars(function);
    for (auto [index, type] : llvm::enumerate(function.getResultTypes()))
      if (isComplex(type))
        complexOutputs.push_back(static_cast<int64_t>(outputs.size() + index));
    passComplexAsPairs(function);
    for (BlockArgument argument : function.getArguments()) {
      if (failed(checkBoundaryType(argument.getType(), argument.getLoc())))
        return failure();
      auto has = [&](StringRef name) {
        return function.getArgAttr(argument.getArgNumber(), name);
      };
      if (has(attr::kParam) || has(attr::kRankIndex))
        continue;
      if (has(attr::kPart))
        return emitError(
            argument.getLoc(),
            "a part of an inline weight cannot be imported again; compile the "
            "program from before baton-shard, with --width");
      function.setArgAttr(argument.getArgNumber(), attr::kInput,
                          builder.getI64IntegerAttr(std::ssize(inputs)));
      inputs.push_back(argument.getType());
      auto shard = function.getArgAttrOfType<IntegerAttr>(
          argument.getArgNumber(), attr::kShard);
      shards.push_back(shard ? shard.getValue().getSExtValue() : -1);
    }
    for (auto [index, type] : llvm::enumerate(function.getResultTypes())) {
      if (failed(checkBoundaryType(type, function.getLoc())))
        return failure();
      function.setResultAttr(index, attr::kOutput,
                             builder.getI64IntegerAttr(std::ssize(outputs)));
      outputs.push_back(type);
    }
  }
  module->setAttr(attr::kInputs, builder.getTypeArrayAttr(inputs));
  if (llvm::count(shards, -1) < std::ssize(shards))
    module->setAttr(attr::kInputShards, builder.getDenseI64ArrayAttr(shards));
  module->setAttr(attr::kOutputs, builder.getTypeArrayAttr(outputs));
  if (!complexOutputs.empty())
    module->setAttr(attr::kComplexOutputs,
                    builder.getDenseI64ArrayAttr(complexOutputs));
  return success();
}

static LogicalResult checkWidth(Operation *op, int64_t width) {
  std::optional<Collective> collective = Collective::of(op);
  if (!collective)
    return success();
  RankedTensorType from = getTensorType(op->getOperand(0));
  RankedTensorType to = getTensorType(op->getResult(0));
  SmallVector<int64_t> shape(from.getShape());
  if (std::optional<int64_t> dim = collective->split;
      dim && !from.isDynamicDim(*dim)) {
    if (shape[*dim] % width != 0)
      return emitError(op->getLoc()) << "dimension " << *dim << " of a " << from
                                     << " does not split evenly among " << width
                                     << " ranks; choose another --width";
    shape[*dim] /= width;
  }
  if (std::optional<int64_t> dim = collective->concat;
      dim && !from.isDynamicDim(*dim))
    shape[*dim] *= width;
  if (to.getShape() == ArrayRef(shape))
    return success();
  return emitError(op->getLoc())
         << "at a width of " << width << " this gives a " << from.clone(shape)
         << ", not a " << to
         << "; pass the --width that the program was written for";
}

static LogicalResult checkMarkers(ModuleOp module, bool handWritten) {
  WalkResult walk = module.walk([&](Operation *op) -> WalkResult {
    if (failed(checkWidth(op, getMeshWidth(module).value_or(1))))
      return WalkResult::interrupt();
    if (handWritten && isa<CutOp>(op))
      return emitError(op->getLoc(),
                       "a program has either cuts or hand-written stages, but "
                       "this cut is in a stage; remove it");
    if (!handWritten && isa<SendOp, RecvOp>(op))
      return emitError(op->getLoc(),
                       "transfers belong in hand-written stages, but no "
                       "function is marked baton.stage");
    return WalkResult::advance();
  });
  return failure(walk.wasInterrupted());
}

/// Upstream folds the likes of `x - x` to a constant, even one of `?` sizes.
static void lowerBeforeFolding(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  linalg::populateElementwiseToLinalgConversionPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  PatternApplicator applicator(frozen);
  applicator.applyDefaultCostModel();
  PatternRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    if (!op->hasTrait<OpTrait::Elementwise>() || op->getNumResults() == 0)
      return;
    auto type = dyn_cast<RankedTensorType>(op->getResultTypes()[0]);
    if (type && !type.hasStaticShape() && type.getElementType().isIntOrIndex())
      (void)applicator.matchAndRewrite(op, rewriter);
  });
}

static LogicalResult selectEntry(ModuleOp module, StringRef name,
                                 bool admitsForeign) {
  if (module->hasAttr(attr::kOutlined))
    return emitError(module.getLoc(),
                     "a program whose segments are outlined cannot be imported "
                     "again; give it to baton-compile or baton-codegen");
  FailureOr<SmallVector<func::FuncOp>> roots = getStages(module);
  if (failed(roots))
    return failure();
  bool handWritten = !roots->empty();
  if (handWritten && !name.empty())
    return emitError(roots->front().getLoc(),
                     "a program with hand-written stages runs all of them; "
                     "remove --entry");
  if (!handWritten) {
    FailureOr<func::FuncOp> entry = findEntry(module, name);
    if (failed(entry))
      return failure();
    (*entry)->setAttr(attr::kEntry, UnitAttr::get(module.getContext()));
    roots->push_back(*entry);
  }
  keepOnly(module, *roots);
  if (failed(prepareTosa(module)) || failed(convertTmTensorOps(module)) ||
      (!admitsForeign && failed(refuseForeignOps(module))) ||
      failed(checkSupported(module, ImportPhase::AsWritten)) ||
      failed(checkMarkers(module, handWritten)))
    return failure();
  dropForeignAttributes(module);
  if (failed(convertExternalCalls(module)) ||
      failed(inlineCalls(module, [](func::FuncOp callee) {
        return !callee.isPublic() && staysOpaque(callee);
      })))
    return failure();
  keepOnly(module, *roots);
  lowerBeforeFolding(module);
  if (failed(cropNegativePadding(module)) ||
      failed(recordSignature(module, *roots)) ||
      failed(splitComplexValues(module)))
    return failure();
  keepOnly(module, *roots);
  return success();
}

namespace {
struct SelectEntryPass : baton::impl::SelectEntryPassBase<SelectEntryPass> {
  using Base::Base;
  void runOnOperation() override {
    if (width > kMaxStages) {
      emitError(getOperation().getLoc())
          << "the width may be at most " << kMaxStages << ", not "
          << width.getValue();
      return signalPassFailure();
    }
    if (width > 0)
      setMeshWidth(getOperation(), width);
    if (failed(selectEntry(getOperation(), entry, foreignOps)))
      signalPassFailure();
  }
};
} // namespace
