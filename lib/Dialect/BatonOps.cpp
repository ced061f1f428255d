// Syntax, verifiers and effects of the dialect's ops.

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::baton;

static ParseResult parsePeer(OpAsmParser &parser, PeerKindAttr &peer,
                             IntegerAttr &stage) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef keyword;
  (void)parser.parseOptionalKeyword(&keyword);
  std::optional<PeerKind> kind = symbolizePeerKind(keyword);
  if (!kind)
    return parser.emitError(loc, "expected 'next', 'prev' or 'stage N'");
  peer = PeerKindAttr::get(parser.getContext(), *kind);
  if (kind != PeerKind::Stage)
    return success();
  int64_t index = 0;
  if (parser.parseInteger(index))
    return failure();
  stage = parser.getBuilder().getI64IntegerAttr(index);
  return success();
}

static void printPeer(OpAsmPrinter &printer, Operation *, PeerKindAttr peer,
                      IntegerAttr stage) {
  printer << stringifyPeerKind(peer.getValue());
  if (stage)
    printer << ' ' << stage.getInt();
}

static ParseResult parsePayload(OpAsmParser &parser, Type &ticket) {
  RankedTensorType payload;
  if (parser.parseType(payload))
    return failure();
  ticket = TicketType::get(parser.getContext(), payload);
  return success();
}

static void printPayload(OpAsmPrinter &printer, Operation *,
                         TicketType ticket) {
  printer << Type(ticket.getPayload());
}

#define GET_OP_CLASSES
#include "baton/Dialect/BatonOps.cpp.inc"

#define GET_OP_CLASSES
#include "baton/Dialect/InternalOps.cpp.inc"

static LogicalResult verifyPeer(Operation *op, PeerKind peer,
                                IntegerAttr stage) {
  if ((peer == PeerKind::Stage) != static_cast<bool>(stage))
    return op->emitOpError(
        "must have a stage number exactly when its peer is 'stage'");
  if (stage && stage.getInt() < 0)
    return op->emitOpError("stages are numbered from 0, but the peer is stage ")
           << stage.getInt();
  return success();
}

static LogicalResult verifySizes(Operation *op, ShapedType type,
                                 ValueRange sizes) {
  if (sizes.size() == type.getNumDynamicDims())
    return success();
  return op->emitOpError("needs one size for each '?' of ")
         << type << ", but has " << sizes.size();
}

LogicalResult SendOp::verify() {
  return verifyPeer(*this, getPeer(), getStageAttr());
}

LogicalResult RecvOp::verify() {
  if (!getSizes().empty() &&
      failed(verifySizes(*this, getPayload(), getSizes())))
    return failure();
  return verifyPeer(*this, getPeer(), getStageAttr());
}

LogicalResult WaitOp::inferReturnTypes(MLIRContext *, std::optional<Location>,
                                       Adaptor adaptor,
                                       SmallVectorImpl<Type> &types) {
  auto ticket = dyn_cast<TicketType>(adaptor.getTicket().getType());
  if (ticket && ticket.getPayload())
    types.push_back(ticket.getPayload());
  return success();
}

/// A tensor's sizes are known before it arrives.
static LogicalResult foldDimOfWait(tensor::DimOp op,
                                   PatternRewriter &rewriter) {
  auto wait = op.getSource().getDefiningOp<WaitOp>();
  Operation *post = wait ? wait.getTicket().getDefiningOp() : nullptr;
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!post || !dim)
    return failure();
  if (std::optional<Collective> collective = Collective::of(post);
      collective && !collective->changes(*dim) &&
      isa<TensorType>(post->getOperand(0).getType())) {
    rewriter.modifyOpInPlace(
        op, [&] { op.getSourceMutable().set(post->getOperand(0)); });
    return success();
  }
  auto recv = dyn_cast<RecvOp>(post);
  if (!recv || recv.getSizes().empty() || *dim < 0 ||
      *dim >= recv.getPayload().getRank() ||
      !recv.getPayload().isDynamicDim(*dim))
    return failure();
  rewriter.replaceOp(
      op, recv.getSizes()[recv.getPayload().getDynamicDimIndex(*dim)]);
  return success();
}

void WaitOp::getCanonicalizationPatterns(RewritePatternSet &patterns,
                                         MLIRContext *) {
  patterns.add(foldDimOfWait);
}

/// The sizes that depend on the width are checked once that is known.
static LogicalResult verifyCollective(Operation *op) {
  Collective collective = *Collective::of(op);
  auto from = cast<RankedTensorType>(op->getOperand(0).getType());
  RankedTensorType to =
      cast<TicketType>(op->getResult(0).getType()).getPayload();
  for (std::optional<int64_t> dim : {collective.split, collective.concat})
    if (dim >= from.getRank())
      return op->emitOpError("names dimension ")
             << *dim << ", which a " << from << " does not have";
  Type element = from.getElementType();
  if (collective.reduction &&
      (collective.reduction == Reduction::Sum ? element.isInteger(1)
                                              : element.isUnsignedInteger()))
    return op->emitOpError("cannot take the ")
           << stringifyReduction(*collective.reduction) << " of " << element
           << "; convert it to a wider signless type";
  if (element == to.getElementType() && from.getRank() == to.getRank() &&
      llvm::all_of(llvm::seq(from.getRank()), [&](int64_t dim) {
        return collective.changes(dim)
                   ? from.isDynamicDim(dim) == to.isDynamicDim(dim)
                   : from.getDimSize(dim) == to.getDimSize(dim);
      }))
    return success();
  return op->emitOpError("may change only the sizes of the dimensions that it "
                         "names, but turns ")
         << from << " into " << to;
}

LogicalResult AllReduceOp::verify() { return verifyCollective(*this); }
LogicalResult AllGatherOp::verify() { return verifyCollective(*this); }
LogicalResult ReduceScatterOp::verify() { return verifyCollective(*this); }
LogicalResult CountedAllToAllOp::verify() { return verifyCollective(*this); }
LogicalResult AllToAllOp::verify() { return verifyCollective(*this); }

LogicalResult OffloadOp::verify() {
  if (getKeys().size() == getValues().size())
    return success();
  return emitOpError("needs one key for each tensor, but has ")
         << getKeys().size() << " for " << getValues().size();
}

LogicalResult ExternalOp::verify() {
  if (getRows() && getRows()->size() != getNumOperands())
    return emitOpError("needs one entry in `rows` for each operand");
  for (auto [i, type] : llvm::enumerate(getOperandTypes()))
    if (auto shaped = cast<ShapedType>(type);
        !shaped.hasRank() || (hasRows(i) && shaped.getRank() == 0))
      return emitOpError("needs ranked operands, and a dimension for rows");
  return success();
}

void ExternalOp::getEffects(
    SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (getHasEffects())
    effects.emplace_back(MemoryEffects::Write::get(), ScheduleResource::get());
  if (getNumResults() > 0)
    return;
  for (OpOperand &input : getInputsMutable())
    effects.emplace_back(MemoryEffects::Read::get(), &input);
  for (OpOperand &output : getOutputsMutable())
    effects.emplace_back(MemoryEffects::Write::get(), &output);
}

LogicalResult ArenaOp::verify() {
  return verifySizes(*this, getType(), getSizes());
}

LogicalResult MessageBufferOp::verify() {
  return verifySizes(*this, getType(), getSizes());
}

LogicalResult ResultBufferOp::verify() {
  return verifySizes(*this, getType(), getSizes());
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  auto kernel =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(*this, getKernelAttr());
  unsigned range = isOnGpu() ? 0 : 2;
  if (!kernel || kernel.getNumArguments() < range ||
      !llvm::equal(kernel.getArgumentTypes().drop_front(range),
                   getArguments().getTypes()))
    return emitOpError("must name a function that takes a range of tasks and "
                       "then the arguments");
  return success();
}
