// Verifiers, accessors and effects of the ops that stand for whole kernels.

#include "baton/Dialect/BatonOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::baton;

using Effects = SmallVectorImpl<MemoryEffects::EffectInstance>;

static int64_t getRank(Value value) {
  auto type = cast<ShapedType>(value.getType());
  return type.hasRank() ? type.getRank() : -1;
}

static SmallVector<Type> getElementTypes(ValueRange values) {
  return llvm::map_to_vector(
      values, [](Value value) { return getElementTypeOrSelf(value); });
}

/// The last operand is written, and the others are read.
static void addEffects(Operation *op, Effects &effects) {
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<MemRefType>(operand.get().getType()))
      continue;
    if (&operand == &op->getOpOperands().back())
      effects.emplace_back(MemoryEffects::Write::get(), &operand);
    else
      effects.emplace_back(MemoryEffects::Read::get(), &operand);
  }
}

Type EncodingAttr::getWordType() const {
  return getPerWord() == 1
             ? getLevel()
             : IntegerType::get(getContext(),
                                getLevel().getIntOrFloatBitWidth() *
                                    getPerWord());
}

LogicalResult EncodingAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   Type level, int64_t perWord, int64_t group,
                                   int64_t zero, bool offsets, bool indexed,
                                   bool, Type rounded) {
  if (group == 0 && zero == 0 && !offsets && !indexed && !rounded &&
      perWord == 2 &&
      (level.isBF16() || level.isInteger(8) || level.isInteger(16)))
    return success();
  if (group > 0 && group % 8 == 0 && (!rounded || rounded.isFloat()) &&
      (level.isInteger(4)
           ? perWord == 8
           : perWord == 1 && (level.isInteger(8) || level.isFloat(8))))
    return success();
  return emitError() << "an encoding has pairs of bf16, i8 or i16, or else "
                        "groups of a multiple of 8 levels, each a byte or an "
                        "eighth of a word";
}

LogicalResult WindowsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  DenseI64ArrayAttr rows,
                                  DenseI64ArrayAttr rowStrides,
                                  DenseI64ArrayAttr runs,
                                  DenseI64ArrayAttr runStrides, int64_t) {
  auto isPositive = [](int64_t size) { return size > 0; };
  if (rows.size() == rowStrides.size() && runs.size() == runStrides.size() &&
      llvm::all_of(rows.asArrayRef(), isPositive) &&
      llvm::all_of(runs.asArrayRef(), isPositive))
    return success();
  return emitError() << "each loop of the windows needs a positive size and a "
                        "stride";
}

static unsigned countScaleOperands(GemmOp op) {
  EncodingAttr encoding = op.getEncodingAttr();
  return encoding ? (encoding.getGroup() > 0) + encoding.getOffsets() +
                        encoding.getIndexed()
                  : 0;
}

Value GemmOp::getScales() {
  return countScaleOperands(*this) > 0 ? getExtras()[0] : Value();
}

Value GemmOp::getOffsets() {
  return getEncoding() && getEncodingAttr().getOffsets() ? getExtras()[1]
                                                         : Value();
}

Value GemmOp::getGroups() {
  return getEncoding() && getEncodingAttr().getIndexed()
             ? getExtras()[countScaleOperands(*this) - 1]
             : Value();
}

Value GemmOp::getRoutes() {
  return getRouted() ? getExtras()[countScaleOperands(*this)] : Value();
}

Value GemmOp::getBias() {
  return getLibrary() && getLibraryAttr().getBias() ? getEpilogueInputs()[0]
                                                    : Value();
}

Value GemmOp::getAddend() {
  return getLibrary() && getLibraryAttr().getAddend() ? getExtras().back()
                                                      : Value();
}

Block *GemmOp::getPrologueBody() {
  return getPrologue() ? &getBodies().front().front() : nullptr;
}

Block *GemmOp::getEpilogueBody() {
  return getBodies().size() > getPrologue() ? &getBodies().back().front()
                                            : nullptr;
}

static unsigned countPrologueInputs(GemmOp op) {
  Block *body = op.getPrologueBody();
  return body ? body->getNumArguments() - 1 : 0;
}

OperandRange GemmOp::getPrologueInputs() {
  return getExtras().slice(countScaleOperands(*this) + getRouted(),
                           countPrologueInputs(*this));
}

OperandRange GemmOp::getEpilogueInputs() {
  return getExtras().drop_front(countScaleOperands(*this) + getRouted() +
                                countPrologueInputs(*this));
}

Type GemmOp::getSumType() {
  Block *body = getEpilogueBody();
  Type out = getOut().getType().getElementType();
  if (getLibrary() && out.isFloat(16))
    return Float32Type::get(getContext());
  return body ? body->getArgumentTypes()[0] : out;
}

Type GemmOp::getFactorType() {
  Block *body = getPrologueBody();
  return body ? body->back().getOperand(0).getType()
              : getLhs().getType().getElementType();
}

int64_t GemmOp::getDepth() {
  WindowsAttr windows = getWindowsAttr();
  return windows ? windows.getRun() *
                       llvm::product_of(windows.getRuns().asArrayRef())
                 : getLhs().getType().getDimSize(isLhsTransposed() ? 1 : 2);
}

/// Whether `body` takes one value and an element of each input, and gives one.
static bool isElementwise(Block *body, ValueRange inputs) {
  return body->getNumArguments() > 0 &&
         llvm::all_of(inputs,
                      [](Value input) { return getRank(input) == 3; }) &&
         llvm::equal(llvm::drop_begin(body->getArgumentTypes()),
                     getElementTypes(inputs)) &&
         !body->empty() && isa<KernelYieldOp>(body->back()) &&
         body->back().getNumOperands() == 1;
}

static LogicalResult verifyPrologue(GemmOp op) {
  if (!op.getPrologue() ||
      (!op.getBodies().empty() && !op.getWindows() &&
       ShapedType::isStatic(op.getDepth()) &&
       countPrologueInputs(op) <=
           op.getExtras().size() - countScaleOperands(op) - op.getRouted() &&
       isElementwise(op.getPrologueBody(), op.getPrologueInputs()) &&
       op.getPrologueBody()->getArgumentTypes()[0] ==
           getElementTypeOrSelf(op.getLhs())))
    return success();
  return op.emitOpError("needs a static depth, and a prologue from an element "
                        "of lhs, and of each input of rank 3, to a factor");
}

static LogicalResult verifyEpilogue(GemmOp op) {
  Block *body = op.getEpilogueBody();
  OperandRange inputs = op.getEpilogueInputs();
  if (LibraryProductAttr library = op.getLibraryAttr()) {
    if (op.getBodies().empty() && !op.getWindows() &&
        std::ssize(inputs) == library.getBias() + library.getAddend() &&
        llvm::all_of(inputs, [&](Value input) {
          return getRank(input) == 3 && getElementTypeOrSelf(input) ==
                                            getElementTypeOrSelf(op.getOut());
        }))
      return success();
    return op.emitOpError(
        "needs the bias and the addend that `library` names, "
        "of rank 3 and out's type, and no regions or windows");
  }
  if (!body && inputs.empty())
    return success();
  if (op.getBodies().size() != 1U + op.getPrologue() ||
      !isElementwise(body, inputs) ||
      body->back().getOperandTypes()[0] != getElementTypeOrSelf(op.getOut()))
    return op.emitOpError("needs an epilogue from a sum, and an element of "
                          "each input of rank 3, to an element of out");
  return success();
}

static LogicalResult verifyPanels(GemmOp op) {
  EncodingAttr encoding = op.getEncodingAttr();
  if (!op.isPacked() && !encoding && !op.getWindows())
    return success();
  ShapedType rhs = op.getRhs().getType();
  if (!op.isPacked() || op.getTransposed() || rhs.isDynamicDim(3))
    return op.emitOpError(
        "takes an encoding or windows only with a packed "
        "rhs, which has a static width and is not transposed");
  if (!encoding)
    return success();
  int64_t unit = std::max(encoding.getPerWord(), encoding.getGroup());
  int64_t run = op.getWindows() ? op.getWindowsAttr().getRun() : op.getDepth();
  if (rhs.getElementType() != encoding.getWordType() ||
      ShapedType::isDynamic(run) || run % unit != 0 ||
      (op.getWindows() && op.getScales()) ||
      llvm::any_of(op.getExtras().take_front(countScaleOperands(op)),
                   [&](Value extra) {
                     return getRank(extra) != (extra == op.getGroups() ? 1 : 4);
                   }))
    return op.emitOpError("needs panels of its encoding's words, a depth of "
                          "whole words and groups, and scales of rank 4");
  return success();
}

LogicalResult GemmOp::verify() {
  if (::getRank(getLhs()) != (getWindows() ? 1 : 3) ||
      ::getRank(getOut()) != 3 ||
      (::getRank(getRhs()) != 3 && ::getRank(getRhs()) != 4))
    return emitOpError("needs operands of rank 3, or 4 for a packed rhs");
  if (getExtras().size() < countScaleOperands(*this) + getRouted() ||
      (getRouted() && (::getRank(getRoutes()) != 1 || getWindows())))
    return emitOpError("needs the scales that its encoding names, and a route "
                       "for each row if it is routed");
  if (failed(verifyPrologue(*this)) || failed(verifyEpilogue(*this)) ||
      failed(verifyPanels(*this)))
    return failure();
  Type lhs = getFactorType();
  Type level = getEncoding() ? getEncodingAttr().getLevel()
                             : getRhs().getType().getElementType();
  bool inPairs = getEncoding() && getEncodingAttr().getPerWord() == 2;
  bool widens =
      getSumType().isF32()
          ? lhs.isFloat(16) &&
                (getLibrary() || (lhs == level && (inPairs || !isPacked())))
          : getSumType().isInteger(32) && lhs.isInteger(16) && inPairs;
  if (lhs != getSumType() && !widens)
    return emitOpError("needs lhs and out of one element type, but has ")
           << lhs << " and " << getSumType();
  return success();
}

void GemmOp::getEffects(Effects &effects) { addEffects(*this, effects); }

LogicalResult TiledAttentionOp::verify() {
  if (::getRank(getOut()) < 2 || getQueryLoop() == getFeatureLoop() ||
      std::cmp_greater_equal(std::max(getQueryLoop(), getFeatureLoop()),
                             getKeyLoop()) ||
      getOut().getType().isDynamicDim(getFeatureLoop()))
    return emitOpError("needs one dimension of out for the queries, and a "
                       "static one for the features");
  if (getInputs().size() < 3 ||
      !llvm::all_of_zip(getInputs(), getMaps().getAsValueRange<AffineMapAttr>(),
                        [&](Value input, AffineMap map) {
                          return map.getNumDims() == getDepthLoop() + 1 &&
                                 map.getNumSymbols() == 0 &&
                                 map.getNumResults() == ::getRank(input);
                        }))
    return emitOpError("needs queries, keys and values, and a map from its "
                       "loops to each input");
  if (LibraryAttentionAttr library = getLibraryAttr();
      library &&
      (getInputs().size() > 4 ||
       std::max(library.getBatchLoop(), library.getHeadLoop()) >= getKeyLoop()))
    return emitOpError("needs at most one further input for a library, and "
                       "dimensions of out for its batch and its heads");
  Builder builder(getContext());
  SmallVector<Type> types = {builder.getF32Type()};
  types.append(getElementTypes(getInputs().drop_front(3)));
  types.append(getDepthLoop() + 1, builder.getIndexType());
  Block &body = getScore().front();
  if (!llvm::equal(body.getArgumentTypes(), types) || body.empty() ||
      !isa<KernelYieldOp>(body.back()) || body.back().getNumOperands() == 0 ||
      body.back().getNumOperands() > 2 ||
      !llvm::all_of(body.back().getOperandTypes(), llvm::IsaPred<Float32Type>))
    return emitOpError("needs a region from a product, an element of each "
                       "further input and the counters, to one or two f32");
  return success();
}

void TiledAttentionOp::getEffects(Effects &effects) {
  addEffects(*this, effects);
}

LogicalResult ConvolutionOp::verify() {
  int64_t dims = 0;
  for (Value operand : getOperands())
    dims += ::getRank(operand);
  if (std::ssize(getRoles()) != dims ||
      llvm::any_of(getRoles(),
                   [](int64_t role) { return role < -1 || role > 3; }) ||
      !llvm::all_equal(getElementTypes(getOperands())) ||
      !getElementTypeOrSelf(getOut()).isFloat())
    return emitOpError("needs operands of one float type, and a role from -1 "
                       "to 3 for each of their dimensions");
  return success();
}

void ConvolutionOp::getEffects(Effects &effects) { addEffects(*this, effects); }

LogicalResult AcrossOp::verify() {
  auto loops = dyn_cast<linalg::GenericOp>((*this)->getParentOp());
  if (!loops || loops.getNumReductionLoops() > 0 ||
      getLoops() > loops.getNumLoops() ||
      llvm::any_of(loops.getBody()->getOps<AcrossOp>(), [&](AcrossOp other) {
        return other.getLoopsAttr() != getLoopsAttr();
      }))
    return emitOpError("must stand in a linalg.generic of parallel loops, "
                       "whose other such ops have the same row");
  return success();
}
