// Rewrites sizes in terms of the inputs' shapes, and checks that they agree.

#include "baton/Analysis/ScheduleGraph.h"
#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Transfers.h"
#include "baton/Dialect/Utils.h"
#include "baton/Import/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

namespace mlir::baton {
#define GEN_PASS_DEF_RESOLVESIZESPASS
#include "baton/Import/Passes.h.inc"
} // namespace mlir::baton

using namespace mlir;
using namespace mlir::baton;

using SizePairs = SmallVector<std::pair<Polynomial, Polynomial>, 0>;

static Polynomial product(ArrayRef<Polynomial> factors) {
  return std::accumulate(factors.begin(), factors.end(), Polynomial(1),
                         std::multiplies<>());
}

/// The sizes that `op` needs to be equal, and that are not known to be.
static SizePairs getRequiredEqualities(Operation *op, SymbolicSizes &sizes) {
  SizePairs pairs;
  auto require = [&](const Polynomial &a, const Polynomial &b) {
    if (a != b)
      pairs.emplace_back(a, b);
  };
  auto requireSameRows = [&](ValueRange values) {
    auto batched = llvm::filter_to_vector(values, hasDynamicRows);
    for (Value value : batched)
      require(sizes.getSize(batched.front(), 0), sizes.getSize(value, 0));
  };
  if (std::optional<AxisRule> rule =
          isForeign(op) || isa_and_present<ext::ExtDialect>(op->getDialect())
              ? findAxisRule(op)
              : std::nullopt) {
    auto getSize = [&](AxisRule::Place place) {
      return sizes.getSize(rule->getValue(place.port), place.dim);
    };
    rule->forEachEquality([&](AxisRule::Place a, AxisRule::Place b) {
      require(getSize(a), getSize(b));
    });
    // A foreign op's verifier may not compare a static result with a `?`.
    for (unsigned port : llvm::seq(op->getNumOperands(), rule->countPorts()))
      for (auto [dim, factors] : llvm::enumerate(rule->getDims(port)))
        if (isForeign(op) && factors.size() == 1)
          if (AxisRule::Place first = *rule->findAlone(factors[0]);
              first.port < op->getNumOperands())
            require(getSize(first), getSize({port, static_cast<int64_t>(dim)}));
  }
  TypeSwitch<Operation *>(op)
      .Case([&](linalg::LinalgOp structured) {
        SmallVector<std::optional<Polynomial>> loops(structured.getNumLoops());
        for (OpOperand &operand : op->getOpOperands())
          for (auto [dim, expr] : llvm::enumerate(
                   structured.getMatchingIndexingMap(&operand).getResults()))
            if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
              Polynomial size =
                  sizes.getSize(operand.get(), static_cast<int64_t>(dim));
              std::optional<Polynomial> &first = loops[loop.getPosition()];
              first = first.value_or(size);
              require(*first, size);
            }
      })
      .Case([&](tensor::CastOp cast) {
        for (auto [from, to] : llvm::zip(sizes.getSizes(cast.getSource()),
                                         sizes.getSizes(cast.getDest())))
          require(from, to);
      })
      .Case([&](tensor::ConcatOp concat) {
        for (Value input : concat.getInputs())
          for (int64_t dim : llvm::seq(concat.getRank()))
            if (dim != concat.getDimAttr().getInt())
              require(sizes.getSize(input, dim), sizes.getSize(concat, dim));
      })
      .Case<tensor::ExpandShapeOp, tensor::ReshapeOp>([&](auto) {
        require(product(sizes.getSizes(op->getOperand(0))),
                product(sizes.getSizes(op->getResult(0))));
      })
      .Case([&](tensor::InsertSliceOp slice) {
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        int64_t sourceDim = 0;
        for (auto [dim, size] : llvm::enumerate(slice.getMixedSizes()))
          if (!dropped[dim])
            require(sizes.getValue(size),
                    sizes.getSize(slice.getSource(), sourceDim++));
      })
      .Case([&](func::CallOp call) { requireSameRows(call.getOperands()); })
      .Case([&](ExternalOp call) {
        std::optional<Polynomial> first;
        for (auto [i, operand] : llvm::enumerate(call.getOperands()))
          if (call.hasRows(i)) {
            first = first.value_or(sizes.getSize(operand, 0));
            require(*first, sizes.getSize(operand, 0));
          }
      })
      .Case([&](func::ReturnOp) {
        auto function = cast<func::FuncOp>(op->getParentOp());
        if (function.isPublic() && function->hasAttr(attr::kRowwise))
          requireSameRows(llvm::filter_to_vector(
              ValueRange(function.getArguments()),
              [](Value value) { return getInputIndex(value).has_value(); }));
      });
  return pairs;
}

/// Makes `a == b` part of the program's signature, if both are input sizes or
/// one is a constant.
static bool requireOfInputs(ModuleOp module, SymbolicSizes &sizes,
                            const Polynomial &a, const Polynomial &b) {
  std::optional<InputDim> first = sizes.asInputSize(a);
  std::optional<InputDim> second = sizes.asInputSize(b);
  Builder builder(module.getContext());
  if (first && second) {
    auto [earlier, later] = std::minmax(*first, *second);
    SmallVector<Attribute> rows;
    if (auto known = module->getAttrOfType<ArrayAttr>(attr::kEqualSizes))
      rows.assign(known.begin(), known.end());
    rows.push_back(EqualSizeAttr::get(module.getContext(), later.input,
                                      later.dim, earlier.input, earlier.dim));
    module->setAttr(attr::kEqualSizes, builder.getArrayAttr(rows));
    return true;
  }
  std::optional<InputDim> size = first ? first : second;
  std::optional<int64_t> constant = (first ? b : a).asConstant();
  if (!size || !constant || *constant < 0)
    return false;
  SmallVector<RankedTensorType> types = getInputTypes(module);
  SmallVector<int64_t> shape(types[size->input].getShape());
  shape[size->dim] = *constant;
  types[size->input] = types[size->input].clone(shape);
  module->setAttr(attr::kInputs, builder.getTypeArrayAttr(SmallVector<Type>(
                                     types.begin(), types.end())));
  return true;
}

/// TOSA lowers a `?` operand to "if its size is 1, broadcast it". The rows of
/// two inputs are taken to be one batch, and between equal sizes that is the
/// identity.
static bool simplifyBroadcast(scf::IfOp branch, SymbolicSizes &sizes) {
  auto test = branch.getCondition().getDefiningOp<arith::CmpIOp>();
  if (branch.getNumResults() != 1 || branch.use_empty() || !test ||
      test.getPredicate() != arith::CmpIPredicate::eq ||
      !isOneInteger(test.getRhs()))
    return false;
  Value source = branch.elseYield().getOperand(0);
  Value expanded = branch.thenYield().getOperand(0);
  if (auto cast = expanded.getDefiningOp<tensor::CastOp>())
    expanded = cast.getSource();
  auto copy = expanded.getDefiningOp<linalg::GenericOp>();
  if (!copy || copy.getInputs() != ValueRange(source) ||
      copy.getNumResults() != 1 ||
      !copy.getIndexingMapsArray()[1].isIdentity() ||
      copy.getBody()->getTerminator()->getOperand(0) !=
          copy.getBody()->getArgument(0))
    return false;
  for (auto [dim, expr] :
       llvm::enumerate(copy.getIndexingMapsArray()[0].getResults()))
    if (expr != getAffineDimExpr(dim, expr.getContext()) &&
        (expr != 0 || sizes.getSize(source, static_cast<int64_t>(dim)) !=
                          sizes.getValue(test.getLhs())))
      return false;
  if (sizes.getSizes(source) == sizes.getSizes(expanded)) {
    branch.getResult(0).replaceAllUsesWith(source);
    return true;
  }
  auto empty = copy.getOutputs()[0].getDefiningOp<tensor::EmptyOp>();
  if (!empty || !hasDynamicRows(empty))
    return false;
  auto larger = empty.getDynamicSizes()[0].getDefiningOp<arith::MaxUIOp>();
  if (!larger)
    return false;
  Polynomial a = sizes.getValue(larger.getLhs());
  Polynomial b = sizes.getValue(larger.getRhs());
  return a != b && sizes.asInputSize(a) && sizes.asInputSize(b) &&
         requireOfInputs(branch->getParentOfType<ModuleOp>(), sizes, a, b);
}

static void assertNotNegative(OpBuilder &builder, Location loc,
                              ArrayRef<Polynomial> shape,
                              SymbolicSizes &sizes) {
  for (const Polynomial &size : shape)
    cf::AssertOp::create(
        builder, loc,
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::sge,
                              sizes.materialize(builder, loc, size),
                              sizes.materialize(builder, loc, 0)),
        "a size is negative");
}

/// Replaces a reshape by a collapse and an expansion, of groups as small as the
/// sizes allow. Those the batch can be followed through.
static bool splitReshape(tensor::ReshapeOp op, SymbolicSizes &sizes) {
  SmallVector<Polynomial> from = sizes.getSizes(op.getSource());
  SmallVector<Polynomial> to = sizes.getSizes(op.getResult());
  if (op->use_empty() || from.empty() || to.empty() ||
      !(op.getType().hasStaticShape() ||
        matchPattern(op.getShape(), m_Constant()) ||
        op.getShape().getDefiningOp<tensor::FromElementsOp>()))
    return false;
  SmallVector<ReassociationIndices> collapsed(1);
  SmallVector<ReassociationIndices> expanded(1);
  int64_t next = 0;
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    collapsed.back().push_back(i);
    bool last = i + 1 == std::ssize(from);
    Polynomial prefix = product(ArrayRef(from).take_front(i + 1));
    int64_t end = last ? std::ssize(to) : next + 1;
    while (end < std::ssize(to) &&
           product(ArrayRef(to).take_front(end)) != prefix)
      ++end;
    if (!last && end >= std::ssize(to))
      continue;
    llvm::append_range(expanded.back(), llvm::seq(next, end));
    next = end;
    if (!last) {
      collapsed.emplace_back();
      expanded.emplace_back();
    }
  }

  // Only the last groups can differ, and the expansion then asserts that they
  // do not.
  Polynomial given = product(ArrayRef(from).take_back(collapsed.back().size()));
  Polynomial wanted = product(ArrayRef(to).take_back(expanded.back().size()));
  if (product(from) != product(to) &&
      (collapsed.size() == 1 || given.asConstant() || wanted.asConstant()))
    return false;

  OpBuilder builder(op);
  Location loc = op.getLoc();
  if (product(from) != product(to))
    assertNotNegative(builder, loc, to, sizes);
  auto type = cast<RankedTensorType>(op.getType());
  SmallVector<OpFoldResult> shape;
  for (auto [dim, size] : llvm::enumerate(to))
    shape.push_back(type.isDynamicDim(dim)
                        ? OpFoldResult(sizes.materialize(builder, loc, size))
                        : builder.getIndexAttr(type.getDimSize(dim)));
  Value flat = builder.createOrFold<tensor::CollapseShapeOp>(
      loc, op.getSource(), collapsed);
  flat = builder.createOrFold<tensor::CastOp>(
      loc, tensor::CollapseShapeOp::inferCollapsedType(type, expanded), flat);
  op.replaceAllUsesWith(builder.createOrFold<tensor::ExpandShapeOp>(
      loc, type, flat, expanded, shape));
  return true;
}

static bool sizeReceives(const ScheduleGraph &graph, SymbolicSizes &sizes) {
  bool changed = false;
  for (auto [send, op] : graph.getPartners()) {
    auto recv = cast<RecvOp>(op);
    if (recv.getPayload().hasStaticShape() || !recv.getSizes().empty() ||
        !sizes.sizesFollowFromInputs(send->getOperand(0)))
      continue;
    OpBuilder builder(recv);
    for (auto [dim, size] :
         llvm::enumerate(sizes.getSizes(send->getOperand(0))))
      if (recv.getPayload().isDynamicDim(dim))
        recv.getSizesMutable().append(
            sizes.materialize(builder, recv.getLoc(), size));
    changed = true;
  }
  return changed;
}

/// A message that goes round a loop gets its sizes from itself. So this guesses
/// that they stay as they start, and keeps the guesses if they then hold.
static bool sizeRings(ModuleOp module, const ScheduleGraph &graph) {
  auto guessed = llvm::filter_to_vector(graph.getPartners(), [](auto pair) {
    auto recv = cast<RecvOp>(pair.second);
    return !recv.getPayload().hasStaticShape() && recv.getSizes().empty();
  });
  if (guessed.empty())
    return false;
  for (bool changed = true; changed;) {
    SymbolicSizes steady(module, /*assumesSteadyLoops=*/true);
    changed = sizeReceives(graph, steady);
  }
  SymbolicSizes sizes(module);
  if (llvm::all_of(guessed, [&](auto pair) {
        return sizes.getSizes(pair.first->getOperand(0)) ==
               sizes.getSizes(pair.second->getResult(0));
      }))
    return true;
  for (auto [send, recv] : guessed)
    cast<RecvOp>(recv).getSizesMutable().clear();
  return false;
}

static LogicalResult checkTransfers(ModuleOp module, const ScheduleGraph &graph,
                                    SymbolicSizes &sizes) {
  WalkResult walk = module.walk([](RecvOp recv) -> WalkResult {
    if (recv.getPayload().hasStaticShape() || !recv.getSizes().empty())
      return WalkResult::advance();
    return emitError(recv.getLoc())
           << "each '?' in a transfer must follow from the input shapes, but "
              "those of this "
           << recv.getPayload() << " do not; pad it to a size that does";
  });
  if (walk.wasInterrupted())
    return failure();
  // Equal byte counts would hide a mismatch from the transport.
  for (auto [send, recv] : graph.getUndecidedOp()
                               ? ArrayRef<std::pair<Operation *, Operation *>>()
                               : graph.getPartners()) {
    OpBuilder builder(send);
    Location loc = send->getLoc();
    for (auto [sent, expected] :
         llvm::zip(sizes.getSizes(send->getOperand(0)),
                   sizes.getSizes(recv->getResult(0)))) {
      if (sent == expected || !sizes.followsFromInputs(expected))
        continue;
      std::string message =
          "this tensor does not have the shape that its receive expects";
      if (std::optional<int64_t> size = expected.asConstant())
        message += ", with a size of " + std::to_string(*size);
      cf::AssertOp::create(
          builder, loc,
          arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                                sizes.materialize(builder, loc, sent),
                                sizes.materialize(builder, loc, expected)),
          message);
    }
  }
  return success();
}

/// Learns something that changes the analysis' answers, if anything is left.
static bool refine(ModuleOp module, SymbolicSizes &sizes) {
  bool changed = false;
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  Attribute equalities = module->getAttr(attr::kEqualSizes);
  for (Operation *op : ops) {
    // What holds only in one branch is no requirement on the inputs.
    if (isa_and_present<func::FuncOp>(op->getParentOp()))
      for (auto &[a, b] : getRequiredEqualities(op, sizes))
        if (requireOfInputs(module, sizes, a, b))
          return true;
    if (auto branch = dyn_cast<scf::IfOp>(op))
      changed |= simplifyBroadcast(branch, sizes);
    else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
      changed |= splitReshape(reshape, sizes);
    if (module->getAttr(attr::kEqualSizes) != equalities)
      break;
  }
  return changed;
}

static void assertEqualities(Operation *op, SymbolicSizes &sizes) {
  // A reshape's own sizes exist only after it.
  OpBuilder builder(op);
  if (!op->hasTrait<OpTrait::IsTerminator>() &&
      isa<tensor::ReshapeOp, tensor::CastOp>(op))
    builder.setInsertionPointAfter(op);
  Location loc = op->getLoc();
  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op);
      reshape && !reshape->use_empty())
    assertNotNegative(builder, loc, sizes.getSizes(reshape), sizes);
  for (auto &[a, b] : getRequiredEqualities(op, sizes))
    cf::AssertOp::create(
        builder, loc,
        arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq,
                              sizes.materialize(builder, loc, a),
                              sizes.materialize(builder, loc, b)),
        "the sizes of this op's operands do not agree");
}

static void rewriteSizes(ModuleOp module, SymbolicSizes &sizes) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops) {
    assertEqualities(op, sizes);
    if (op->getNumResults() != 1 || op->hasTrait<OpTrait::ConstantLike>() ||
        !op->getResult(0).getType().isIntOrIndex())
      continue;
    Value result = op->getResult(0);
    Polynomial value = sizes.getValue(result);
    OpBuilder builder(op);
    if (sizes.followsFromInputs(value))
      result.replaceAllUsesWith(
          sizes.materialize(builder, op->getLoc(), value, result.getType()));
  }
}

namespace {
struct ResolveSizesPass : baton::impl::ResolveSizesPassBase<ResolveSizesPass> {
  LogicalResult resolve(ModuleOp module) {
    FailureOr<ScheduleGraph> graph = ScheduleGraph::build(module);
    if (failed(graph))
      return failure();
    // No op is erased until the end, so the graph stays valid.
    std::optional<SymbolicSizes> sizes;
    do
      sizes.emplace(module);
    while (refine(module, *sizes) || sizeReceives(*graph, *sizes) ||
           sizeRings(module, *graph));
    if (failed(checkTransfers(module, *graph, *sizes)))
      return failure();
    rewriteSizes(module, *sizes);
    OpPassManager cleanup(ModuleOp::getOperationName());
    addCleanup(cleanup);
    return runPipeline(cleanup, module);
  }

  void runOnOperation() override {
    if (failed(resolve(getOperation())))
      signalPassFailure();
  }
};
} // namespace
