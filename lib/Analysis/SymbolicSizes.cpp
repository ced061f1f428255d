// Infers the polynomial of each tensor's sizes.

#include "baton/Analysis/SymbolicSizes.h"
#include "baton/Dialect/Foreign.h"
#include "baton/Dialect/Transfers.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

RankedTensorType baton::getTensorType(Value value) {
  if (auto ticket = dyn_cast<TicketType>(value.getType()))
    return ticket.getPayload();
  return dyn_cast<RankedTensorType>(value.getType());
}

bool baton::hasDynamicRows(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getRank() > 0 && type.isDynamicDim(0);
}

static bool isDynamic(Value value) {
  RankedTensorType type = getTensorType(value);
  return type && !type.hasStaticShape();
}

SymbolicSizes::SymbolicSizes(ModuleOp module, bool assumesSteadyLoops)
    : assumesSteadyLoops(assumesSteadyLoops),
      inputTypes(getInputTypes(module)) {
  for (EqualSizeAttr size : getEqualSizes(module))
    if (InputDim later{size.getInput(), size.getDim()},
        earlier{size.getOtherInput(), size.getOtherDim()};
        earlier < later)
      equalSizes[later] = earlier;
  // In a loop, a reload may come before the offload that changes its sizes.
  for (size_t before = SIZE_MAX; before != changingKeys.size();) {
    before = changingKeys.size();
    visitFunctions(module);
  }
}

void SymbolicSizes::visitFunctions(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    for (BlockArgument argument : function.getArguments()) {
      std::optional<int64_t> input = getInputIndex(argument);
      if (!input || !isDynamic(argument))
        continue;
      SmallVector<Polynomial> sizes;
      for (int64_t dim : llvm::seq(getTensorType(argument).getRank()))
        sizes.push_back(getInputSize({*input, dim}));
      auto split = getMicrobatches(module);
      if (auto axis = BatchAttr::read(
              function.getArgAttr(argument.getArgNumber(), attr::kBatch));
          axis && split) {
        std::optional<Polynomial> each = sizes[axis.getDim()].divideExactly(
            getInputSize({split.getInput(), split.getDim()}));
        sizes[axis.getDim()] = each ? *each * getInputSize(kRows)
                                    : getOpaqueSize(argument, axis.getDim());
      }
      setSizes(argument, std::move(sizes));
    }
    visitRegions(function);
  }
}

Polynomial SymbolicSizes::getInputSize(InputDim size) {
  while (equalSizes.contains(size))
    size = equalSizes[size];
  if (size != kRows && size.input < std::ssize(inputTypes) &&
      size.dim < inputTypes[size.input].getRank() &&
      !inputTypes[size.input].isDynamicDim(size.dim))
    return inputTypes[size.input].getDimSize(size.dim);
  auto [entry, isNew] = inputSymbols.try_emplace(size);
  if (isNew)
    entry->second = makeSymbol({size, {}, {}, /*followsFromInputs=*/true, {}});
  return entry->second;
}

Polynomial SymbolicSizes::makeSymbol(Symbol symbol) {
  symbols.push_back(std::move(symbol));
  return Polynomial::symbol(symbols.size() - 1);
}

Polynomial SymbolicSizes::getOpaqueSize(Value value, int64_t dim) {
  auto [entry, isNew] = opaqueSymbols.try_emplace({value, dim});
  if (isNew)
    entry->second =
        makeSymbol({{}, value, dim, /*followsFromInputs=*/false, {}});
  return entry->second;
}

Polynomial SymbolicSizes::getSize(Value value, int64_t dim) {
  RankedTensorType type = getTensorType(value);
  if (!type.isDynamicDim(dim))
    return type.getDimSize(dim);
  auto known = sizesOf.find(value);
  return known != sizesOf.end() ? known->second[dim]
                                : getOpaqueSize(value, dim);
}

SmallVector<Polynomial> SymbolicSizes::getSizes(Value value) {
  SmallVector<Polynomial> sizes;
  for (int64_t dim : llvm::seq(getTensorType(value).getRank()))
    sizes.push_back(getSize(value, dim));
  return sizes;
}

void SymbolicSizes::setSizes(Value value, SmallVector<Polynomial> sizes) {
  sizesOf[value] = std::move(sizes);
}

bool SymbolicSizes::sizesFollowFromInputs(Value value) {
  return llvm::all_of(getSizes(value), [&](const Polynomial &size) {
    return followsFromInputs(size);
  });
}

void SymbolicSizes::visitRegions(Operation *op) {
  for (Region &region : op->getRegions())
    for (Operation &nested : region.getOps())
      visit(&nested);
}

/// Assumes that the loop keeps its arguments' sizes, and takes that back for
/// each size that turns out to change.
void SymbolicSizes::visitLoop(Operation *loop, ValueRange inits,
                              ValueRange arguments, ValueRange yielded) {
  for (auto [init, argument] : llvm::zip(inits, arguments))
    if (isDynamic(argument))
      setSizes(argument, getSizes(init));
  for (bool changed = true; changed;) {
    visitRegions(loop);
    changed = false;
    for (auto [argument, next] : llvm::zip(arguments, yielded)) {
      if (!isDynamic(argument) || assumesSteadyLoops)
        continue;
      for (auto [dim, size] : llvm::enumerate(getSizes(argument))) {
        auto index = static_cast<int64_t>(dim);
        if (size == getSize(next, index) ||
            size == getOpaqueSize(argument, index))
          continue;
        sizesOf[argument][dim] = getOpaqueSize(argument, index);
        changed = true;
      }
    }
  }
}

void SymbolicSizes::visitOffload(OffloadOp offload) {
  for (auto [key, value] : llvm::zip(offload.getKeys(), offload.getValues())) {
    SmallVector<Polynomial, 0> sizes(getSizes(value));
    if (keySizes.try_emplace(key, sizes).first->second != sizes ||
        !sizesFollowFromInputs(value))
      changingKeys.insert(key);
  }
}

void SymbolicSizes::visit(Operation *op) {
  if (auto offload = dyn_cast<OffloadOp>(op)) {
    visitOffload(offload);
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    visitLoop(op, loop.getInitArgs(), loop.getRegionIterArgs(),
              loop.getYieldedValues());
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    visitLoop(op, loop.getInits(), loop.getBeforeArguments(),
              loop.getYieldOp().getResults());
  } else if (auto condition = dyn_cast<scf::ConditionOp>(op)) {
    for (auto [value, argument] : llvm::zip(
             condition.getArgs(), condition.getParentOp().getAfterArguments()))
      if (isDynamic(value))
        setSizes(argument, getSizes(value));
  } else {
    visitRegions(op);
  }

  for (OpResult result : op->getResults()) {
    if (isDynamic(result)) {
      if (std::optional<SmallVector<Polynomial>> sizes = inferSizes(result))
        setSizes(result, std::move(*sizes));
    } else if (result.getType().isIntOrIndexOrFloat()) {
      std::optional<Polynomial> value = inferValue(op);
      if (auto microbatch = dyn_cast<MicrobatchOp>(op);
          microbatch && result == microbatch.getRows())
        value = getInputSize(kRows);
      valueOf[result] = value ? *value : getOpaqueValue(result);
    }
  }
}

/// Nothing unless each factor is static, or a dimension of an operand.
static std::optional<Polynomial> multiplyFactors(const AxisRule &rule,
                                                 ArrayRef<unsigned> factors,
                                                 OpResult result,
                                                 SymbolicSizes &sizes) {
  Polynomial product = 1;
  for (unsigned factor : factors) {
    std::optional<AxisRule::Place> place = rule.findAlone(factor);
    if (!place ||
        (place->port >= result.getOwner()->getNumOperands() &&
         getTensorType(rule.getValue(place->port)).isDynamicDim(place->dim)))
      return std::nullopt;
    product = product * sizes.getSize(rule.getValue(place->port), place->dim);
  }
  return product;
}

std::optional<SmallVector<Polynomial>>
SymbolicSizes::inferSizes(OpResult result) {
  using Sizes = std::optional<SmallVector<Polynomial>>;
  RankedTensorType type = getTensorType(result);
  unsigned number = result.getResultNumber();
  auto fromValues = [&](ArrayRef<OpFoldResult> values) {
    return llvm::map_to_vector(values,
                               [&](OpFoldResult v) { return getValue(v); });
  };
  auto fromDynamicSizes = [&](ValueRange values) {
    return fromValues(
        getMixedValues(type.getShape(), values, result.getContext()));
  };
  // A size found inside a region holds outside only if it names nothing there.
  auto outside = [&](SmallVector<Polynomial> sizes, auto holds) {
    for (int64_t dim : llvm::seq(type.getRank()))
      if (!holds(dim))
        sizes[dim] = getOpaqueSize(result, dim);
    return sizes;
  };

  if (std::optional<AxisRule> rule = isForeign(result.getOwner())
                                         ? findAxisRule(result.getOwner())
                                         : std::nullopt) {
    SmallVector<Polynomial> sizes;
    for (auto [dim, factors] :
         llvm::enumerate(rule->getDims(rule->getResultPort(number)))) {
      std::optional<Polynomial> size =
          multiplyFactors(*rule, factors, result, *this);
      sizes.push_back(size ? *size
                           : getOpaqueSize(result, static_cast<int64_t>(dim)));
    }
    return sizes;
  }

  return TypeSwitch<Operation *, Sizes>(result.getOwner())
      .Case<CutOp, WaitOp, tensor::CastOp>([&](Operation *op) -> Sizes {
        if (!getTensorType(op->getOperand(0)))
          return std::nullopt;
        return getSizes(op->getOperand(0));
      })
      .Case([&](YieldOp op) { return getSizes(op.getOperand(number)); })
      .Case<AllReduceOp, AllGatherOp, ReduceScatterOp, AllToAllOp,
            CountedAllToAllOp>([&](Operation *op) {
        Collective collective = *Collective::of(op);
        Polynomial width =
            getMeshWidth(op->getParentOfType<ModuleOp>()).value_or(1);
        SmallVector<Polynomial> sizes = getSizes(op->getOperand(0));
        if (collective.concat)
          sizes[*collective.concat] = sizes[*collective.concat] * width;
        if (std::optional<int64_t> dim = collective.split) {
          std::optional<Polynomial> part = sizes[*dim].divideExactly(width);
          sizes[*dim] = part ? *part : getOpaqueSize(result, *dim);
        }
        return sizes;
      })
      .Case([&](ReloadOp op) {
        SmallVector<Polynomial> sizes(keySizes.lookup(op.getKeyAttr()));
        bool isKnown = std::ssize(sizes) == type.getRank() &&
                       !changingKeys.contains(op.getKeyAttr());
        sizes.resize(type.getRank());
        return outside(sizes, [&](int64_t) { return isKnown; });
      })
      .Case([&](RecvOp op) -> Sizes {
        if (op.getSizes().empty())
          return std::nullopt;
        return fromDynamicSizes(op.getSizes());
      })
      .Case([&](tensor::EmptyOp op) { return fromValues(op.getMixedSizes()); })
      .Case([&](tensor::ExpandShapeOp op) {
        return fromValues(op.getMixedOutputShape());
      })
      .Case([&](tensor::CollapseShapeOp op) {
        SmallVector<Polynomial> sizes;
        for (const ReassociationIndices &group : op.getReassociationIndices()) {
          Polynomial &size = sizes.emplace_back(1);
          for (int64_t dim : group)
            size = size * getSize(op.getSrc(), dim);
        }
        return sizes;
      })
      .Case([&](tensor::ExtractSliceOp op) {
        SmallVector<Polynomial> sizes;
        llvm::SmallBitVector dropped = op.getDroppedDims();
        for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
          if (!dropped[dim])
            sizes.push_back(getValue(size));
        return sizes;
      })
      .Case([&](tensor::PadOp op) {
        SmallVector<Polynomial> sizes = getSizes(op.getSource());
        for (auto [size, low, high] :
             llvm::zip(sizes, op.getMixedLowPad(), op.getMixedHighPad()))
          size = size + getValue(low) + getValue(high);
        return sizes;
      })
      .Case([&](tensor::ConcatOp op) {
        SmallVector<Polynomial> sizes = getSizes(op.getInputs().front());
        auto dim = static_cast<int64_t>(op.getDim());
        for (Value input : op.getInputs().drop_front())
          sizes[dim] = sizes[dim] + getSize(input, dim);
        return sizes;
      })
      .Case([&](tensor::ReshapeOp op) -> Sizes {
        if (DenseIntElementsAttr known;
            matchPattern(op.getShape(), m_Constant(&known)))
          return fromValues(
              llvm::to_vector_of<OpFoldResult>(known.getValues<Attribute>()));
        auto shape = op.getShape().getDefiningOp<tensor::FromElementsOp>();
        if (!shape)
          return std::nullopt;
        return fromValues(getAsOpFoldResult(shape.getElements()));
      })
      .Case([&](scf::ForOp op) {
        SmallVector<Polynomial> sizes = getSizes(op.getInitArgs()[number]);
        return outside(sizes, [&](int64_t dim) {
          return sizes[dim] == getSize(op.getRegionIterArg(number), dim);
        });
      })
      .Case([&](scf::WhileOp op) {
        SmallVector<Polynomial> sizes =
            getSizes(op.getConditionOp().getArgs()[number]);
        return outside(
            sizes, [&](int64_t dim) { return followsFromInputs(sizes[dim]); });
      })
      .Case([&](scf::IfOp op) {
        SmallVector<Polynomial> sizes =
            getSizes(op.thenYield().getOperand(number));
        return outside(sizes, [&](int64_t dim) {
          return sizes[dim] == getSize(op.elseYield().getOperand(number), dim);
        });
      })
      .Case([&](func::CallOp op) -> Sizes {
        // Only calls to rowwise functions are left by the import.
        auto rows = llvm::find_if(op.getOperands(), hasDynamicRows);
        if (rows == op.getOperands().end() || !hasDynamicRows(result))
          return std::nullopt;
        SmallVector<Polynomial> sizes(type.getRank(), getSize(*rows, 0));
        return outside(sizes, [](int64_t dim) { return dim == 0; });
      })
      .Case([&](DestinationStyleOpInterface op) {
        return getSizes(op.getTiedOpOperand(result)->get());
      })
      .Default(std::nullopt);
}
