// Splits each complex value into its two parts, so that no later pass sees one.

#include "ComplexValues.h"
#include "Loops.h"
#include "baton/Dialect/BatonOps.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

bool baton::isComplex(Type type) {
  if (auto ticket = dyn_cast<TicketType>(type))
    return ticket.getPayload() && isComplex(ticket.getPayload());
  return isa<ComplexType>(getElementTypeOrSelf(type));
}

static Type getPartType(Type type) {
  if (auto ticket = dyn_cast<TicketType>(type))
    return TicketType::get(
        type.getContext(),
        cast<RankedTensorType>(getPartType(ticket.getPayload())));
  Type part = cast<ComplexType>(getElementTypeOrSelf(type)).getElementType();
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.clone(part) : part;
}

static bool hasComplexValues(Operation *op) {
  return llvm::any_of(op->getOperandTypes(), isComplex) ||
         llvm::any_of(op->getResultTypes(), isComplex);
}

/// How a file holds a complex tensor: with a last dimension of 2.
static RankedTensorType getPairType(Type type) {
  auto part = cast<RankedTensorType>(getPartType(type));
  return RankedTensorType::Builder(part).insertDim(2, part.getRank());
}

static Value buildMap(ImplicitLocOpBuilder &b, Value like,
                      RankedTensorType type, ValueRange inputs,
                      SmallVector<AffineMap> maps,
                      function_ref<Value(ValueRange)> body) {
  Value empty = tensor::EmptyOp::create(
      b, type, tensor::createDynamicDimValues(b, b.getLoc(), like));
  maps.push_back(b.getMultiDimIdentityMap(type.getRank()));
  return linalg::GenericOp::create(
             b, type, inputs, empty, maps,
             SmallVector(type.getRank(), utils::IteratorType::parallel),
             [&](OpBuilder &, Location, ValueRange in) {
               linalg::YieldOp::create(b, body(in));
             })
      .getResult(0);
}

static void takePairs(BlockArgument argument) {
  auto type = cast<RankedTensorType>(argument.getType());
  auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
  argument.setType(getPairType(type));
  auto b = ImplicitLocOpBuilder::atBlockBegin(argument.getLoc(),
                                              argument.getOwner());
  auto getPart = [&](int64_t part) {
    return b.getMultiDimIdentityMap(type.getRank())
        .insertResult(b.getAffineConstantExpr(part), type.getRank());
  };
  Value joined = buildMap(b, argument, type, {argument, argument},
                          {getPart(0), getPart(1)}, [&](ValueRange in) {
                            return complex::CreateOp::create(
                                b, type.getElementType(), in[0], in[1]);
                          });
  for (OpOperand *use : uses)
    use->set(joined);
}

static void givePairs(OpOperand &result) {
  ImplicitLocOpBuilder b(result.getOwner()->getLoc(), result.getOwner());
  RankedTensorType type = getPairType(result.get().getType());
  int64_t last = type.getRank() - 1;
  result.set(buildMap(b, result.get(), type, result.get(),
                      {b.getMultiDimIdentityMap(last + 1).dropResult(last)},
                      [&](ValueRange in) {
                        Value isReal = arith::CmpIOp::create(
                            b, arith::CmpIPredicate::eq,
                            linalg::IndexOp::create(b, last),
                            arith::ConstantIndexOp::create(b, 0));
                        Value real = complex::ReOp::create(b, in[0]);
                        return arith::SelectOp::create(
                            b, isReal, real, complex::ImOp::create(b, in[0]));
                      }));
}

void baton::passComplexAsPairs(func::FuncOp function) {
  auto isComplexTensor = [](Value value) {
    return isa<RankedTensorType>(value.getType()) && isComplex(value.getType());
  };
  for (BlockArgument argument : function.getArguments())
    if (isComplexTensor(argument))
      takePairs(argument);
  Operation *terminator = function.front().getTerminator();
  for (OpOperand &result : terminator->getOpOperands())
    if (isComplexTensor(result.get()))
      givePairs(result);
  function.setType(FunctionType::get(function.getContext(),
                                     function.front().getArgumentTypes(),
                                     terminator->getOperandTypes()));
}

/// The bytes of a constant, or of a global that is never written.
static std::optional<ArrayRef<char>> findData(Operation *op) {
  Attribute value;
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    value = constant.getValue();
  if (isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp>(op))
    value = SymbolTable::lookupNearestSymbolFrom<ml_program::GlobalOp>(
                op, op->getAttrOfType<SymbolRefAttr>("global"))
                .getValueAttr();
  if (auto dense = dyn_cast_if_present<DenseElementsAttr>(value))
    return dense.getRawData();
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(value);
  if (resource && resource.getRawHandle().getBlob())
    return resource.getData();
  return std::nullopt;
}

namespace {
class SplitOp final : public ConversionPattern {
public:
  SplitOp(const TypeConverter &converter, MLIRContext *context)
      : ConversionPattern(converter, MatchAnyOpTypeTag(), 0, context) {}

  LogicalResult
  matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                  ConversionPatternRewriter &rewriter) const override;

private:
  using Parts = SmallVector<SmallVector<Value>>;

  static FailureOr<Parts> splitData(Operation *op, ArrayRef<char> data,
                                    OpBuilder &builder);
  static Parts repeat(Operation *op, ArrayRef<ValueRange> operands,
                      OpBuilder &builder);
  FailureOr<Parts> splitLoops(linalg::GenericOp op,
                              ArrayRef<ValueRange> operands,
                              ConversionPatternRewriter &rewriter) const;
};
} // namespace

FailureOr<SplitOp::Parts> SplitOp::splitData(Operation *op, ArrayRef<char> data,
                                             OpBuilder &builder) {
  auto type = dyn_cast<RankedTensorType>(getPartType(op->getResultTypes()[0]));
  if (!type || !type.hasStaticShape())
    return failure();
  size_t bytes = type.getElementTypeBitWidth() / 8;
  size_t count = data.size() / (2 * bytes);
  if (count != 1 && !std::cmp_equal(count, type.getNumElements()))
    return failure();
  Parts parts(1);
  for (size_t part : {0, 1}) {
    SmallVector<char> own;
    for (size_t i = 0; i < count; ++i)
      llvm::append_range(own, data.slice((2 * i + part) * bytes, bytes));
    parts[0].push_back(arith::ConstantOp::create(
        builder, op->getLoc(), DenseElementsAttr::getFromRawBuffer(type, own)));
  }
  return parts;
}

/// An op that only moves elements does the same to each part.
SplitOp::Parts SplitOp::repeat(Operation *op, ArrayRef<ValueRange> operands,
                               OpBuilder &builder) {
  Parts parts(op->getNumResults());
  for (bool isReal : {true, false}) {
    Operation *copy = builder.clone(*op);
    copy->setOperands(llvm::map_to_vector(operands, [&](ValueRange given) {
      return isReal ? given.front() : given.back();
    }));
    for (auto [result, own] : llvm::zip(copy->getResults(), parts))
      if (isComplex(result.getType())) {
        result.setType(getPartType(result.getType()));
        own.push_back(result);
      } else if (isReal) {
        own.push_back(result);
      }
  }
  return parts;
}

FailureOr<SplitOp::Parts>
SplitOp::splitLoops(linalg::GenericOp op, ArrayRef<ValueRange> operands,
                    ConversionPatternRewriter &rewriter) const {
  SmallVector<Value> inputs, outputs;
  SmallVector<AffineMap> maps;
  for (auto [use, given] : llvm::zip(op->getOpOperands(), operands)) {
    llvm::append_range(op.isDpsInit(&use) ? outputs : inputs, given);
    maps.append(given.size(), op.getMatchingIndexingMap(&use));
  }
  auto split = linalg::GenericOp::create(
      rewriter, op.getLoc(), ValueRange(outputs).getTypes(), inputs, outputs,
      maps, op.getIteratorTypesArray());
  rewriter.inlineRegionBefore(op.getRegion(), split.getRegion(),
                              split.getRegion().end());
  if (failed(rewriter.convertRegionTypes(&split.getRegion(), *typeConverter)))
    return failure();
  Parts parts;
  ValueRange rest = split.getResults();
  for (ValueRange given : operands.take_back(op.getNumResults())) {
    parts.emplace_back(rest.take_front(given.size()));
    rest = rest.drop_front(given.size());
  }
  return parts;
}

LogicalResult
SplitOp::matchAndRewrite(Operation *op, ArrayRef<ValueRange> operands,
                         ConversionPatternRewriter &rewriter) const {
  FailureOr<Parts> parts =
      TypeSwitch<Operation *, FailureOr<Parts>>(op)
          .Case([&](complex::CreateOp) {
            return Parts{{operands[0][0], operands[1][0]}};
          })
          .Case([&](complex::ReOp) { return Parts{{operands[0][0]}}; })
          .Case([&](complex::ImOp) { return Parts{{operands[0][1]}}; })
          .Case([&](complex::ConstantOp constant) {
            return Parts{
                llvm::map_to_vector(constant.getValue().getAsRange<TypedAttr>(),
                                    [&](TypedAttr part) -> Value {
                                      return arith::ConstantOp::create(
                                          rewriter, op->getLoc(), part);
                                    })};
          })
          .Case([&](linalg::GenericOp loops) {
            return splitLoops(loops, operands, rewriter);
          })
          .Case([&](linalg::YieldOp) {
            SmallVector<Value> all;
            for (ValueRange given : operands)
              llvm::append_range(all, given);
            linalg::YieldOp::create(rewriter, op->getLoc(), all);
            return Parts();
          })
          .Default([&](Operation *) -> FailureOr<Parts> {
            if (std::optional<ArrayRef<char>> data = findData(op))
              return splitData(op, *data, rewriter);
            if (op->getNumRegions() > 0 ||
                !(isa_and_present<tensor::TensorDialect>(op->getDialect()) ||
                  isa<arith::SelectOp, CutOp, SendOp, RecvOp, WaitOp>(op)))
              return failure();
            return repeat(op, operands, rewriter);
          });
  if (failed(parts))
    return failure();
  rewriter.replaceOpWithMultiple(op, std::move(*parts));
  return success();
}

/// Leaves linalg.generic as the only tensor op with a body.
static void generalize(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    if (!hasComplexValues(op))
      return;
    if (auto pad = dyn_cast<tensor::PadOp>(op))
      (void)linalg::rewriteInDestinationPassingStyle(rewriter, pad);
    else if (auto generate = dyn_cast<tensor::GenerateOp>(op))
      (void)linalg::rewriteInDestinationPassingStyle(rewriter, generate);
  });
  module.walk([&](linalg::LinalgOp op) {
    if (isa<linalg::GenericOp>(op) ||
        !op->walk([](Operation *inner) {
             return WalkResult(failure(hasComplexValues(inner)));
           }).wasInterrupted())
      return;
    rewriter.setInsertionPoint(op);
    auto generic = linalg::GenericOp::create(
        rewriter, op.getLoc(), op->getResultTypes(), op.getDpsInputs(),
        op.getDpsInits(), op.getIndexingMapsArray(),
        op.getIteratorTypesArray());
    generic.getRegion().takeBody(op->getRegion(0));
    rewriter.replaceOp(op, generic);
  });
}

LogicalResult baton::splitComplexValues(ModuleOp module) {
  if (!module
           .walk([](Operation *op) {
             return WalkResult(failure(hasComplexValues(op)));
           })
           .wasInterrupted())
    return success();
  if (failed(lowerLoops(module)))
    return failure();
  generalize(module);
  MLIRContext *context = module.getContext();
  // Whatever is left over is reported below.
  RewritePatternSet arithmetic(context);
  populateComplexToStandardConversionPatterns(arithmetic);
  ConversionTarget parts(*context);
  parts.addLegalDialect<arith::ArithDialect, math::MathDialect>();
  parts.addLegalOp<complex::CreateOp, complex::ReOp, complex::ImOp>();
  (void)applyPartialConversion(module, parts, std::move(arithmetic));

  TypeConverter converter;
  converter.addConversion([](Type type, SmallVectorImpl<Type> &results) {
    isComplex(type) ? results.append(2, getPartType(type))
                    : results.push_back(type);
    return success();
  });
  RewritePatternSet patterns(context);
  patterns.add<SplitOp>(converter, context);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !hasComplexValues(op); });
  scf::populateSCFStructuralTypeConversions(converter, patterns);
  ScopedDiagnosticHandler explain(context, [](Diagnostic &diagnostic) {
    diagnostic.attachNote() << "this op takes no complex values; apply it to "
                               "the real and the imaginary parts";
    return failure();
  });
  return applyPartialConversion(module, target, std::move(patterns));
}
