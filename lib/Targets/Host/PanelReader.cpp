// Reads a GEMM's rhs: as the words that it is stored in, or through a stage.

#include "PanelReader.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

using namespace mlir;
using namespace mlir::baton;

PanelReader::PanelReader(KernelBuilder &b, const GemmPlan &plan)
    : b(b), plan(plan) {
  auto flatten = [&](Value buffer) {
    return buffer && plan.op.isPacked() ? b.flatten(buffer).elements : Value();
  };
  words = flatten(plan.op.getRhs());
  scales = flatten(plan.op.getScales());
  offsets = flatten(plan.op.getOffsets());
}

Value PanelReader::getStage() {
  if (!stage)
    stage = b.allocate(plan.sliceDepth * plan.width, plan.sumType);
  return stage;
}

Value PanelReader::getPanelNumber(const GemmSlice &slice) {
  return b.add(b.mul(slice.matrix, b.getSize(plan.op.getRhs(), 1)),
               slice.panel);
}

Value PanelReader::findLine(const GemmSlice &slice, KernelBuilder::Index line) {
  Value first = b.mul(getPanelNumber(slice), b.getSize(plan.op.getRhs(), 2));
  first = b.add(first, b.div(slice.firstStep, plan.perWord));
  return b.mul(b.add(first, line), plan.width);
}

Value PanelReader::loadWords(const GemmSlice &slice, Value line,
                             int64_t vector) {
  return b.loadVector(words, b.add(findLine(slice, line), vector * plan.lanes),
                      plan.lanes);
}

Value PanelReader::loadStaged(Value step, int64_t vector) {
  return b.loadVector(getStage(),
                      b.add(b.mul(step, plan.width), vector * plan.lanes),
                      plan.lanes);
}

Value PanelReader::decodeLevels(Value loaded, int64_t position) {
  if (plan.encoding)
    return decodeLevel(b, plan.encoding, loaded, position);
  Type wide = VectorType::get(plan.lanes, plan.sumType);
  return loaded.getType() == wide ? loaded
                                  : arith::ExtFOp::create(b, wide, loaded);
}

SmallVector<Scaling> PanelReader::loadScalings(const GemmSlice &slice,
                                               Value step) {
  step = b.add(slice.firstStep, step);
  Value group =
      plan.op.getGroups()
          ? arith::IndexCastOp::create(b, b.getIndexType(),
                                       b.load(plan.op.getGroups(), step))
          : b.div(step, plan.encoding.getGroup());
  Value line = b.mul(getPanelNumber(slice), b.getSize(plan.op.getScales(), 2));
  line = b.add(line, group);
  SmallVector<Scaling> scalings;
  for (int64_t vector : llvm::seq(plan.vectors)) {
    Value at = b.add(b.mul(line, plan.width), vector * plan.lanes);
    Value scale = b.loadVector(scales, at, plan.lanes);
    scalings.emplace_back(b, plan.encoding, scale,
                          offsets ? b.loadVector(offsets, at, plan.lanes)
                                  : Value());
  }
  return scalings;
}

void PanelReader::decode(const GemmSlice &slice, MutableArrayRef<Value> carried,
                         function_ref<void(Value, ValueRange)> use) {
  int64_t lines = scales ? plan.encoding.getGroup() / plan.perWord : 1;
  b.loop(0, b.div(slice.depth, plan.perWord), lines, carried, [&](Value first) {
    SmallVector<Scaling> scalings;
    if (scales)
      scalings = loadScalings(slice, b.mul(first, plan.perWord));
    b.loop(0, lines, 1, carried, [&](Value inGroup) {
      Value line = b.add(first, inGroup);
      SmallVector<Value> loaded;
      for (int64_t vector : llvm::seq(plan.vectors))
        loaded.push_back(loadWords(slice, line, vector));
      for (int64_t position : llvm::seq(plan.perWord)) {
        Value step = b.add(b.mul(line, plan.perWord), position);
        if (plan.op.getGroups())
          scalings = loadScalings(slice, step);
        SmallVector<Value> weights;
        for (int64_t vector : llvm::seq(plan.vectors)) {
          Value levels = decodeLevels(loaded[vector], position);
          weights.push_back(scales ? scalings[vector].apply(b, levels)
                                   : levels);
        }
        use(step, weights);
      }
    });
  });
}

void PanelReader::copyUnpacked(const GemmSlice &slice) {
  auto copy = [&](Value step, Value lane) {
    SmallVector<Value> at = {slice.matrix, b.add(slice.firstStep, step),
                             b.add(slice.firstColumn, lane)};
    if (plan.op.getTransposed())
      std::swap(at[1], at[2]);
    Value weight = convertScalarToDtype(
        b, b.getLoc(), b.load(plan.op.getRhs(), at), plan.sumType, false);
    b.store(weight, getStage(), b.add(b.mul(step, plan.width), lane));
  };
  // What the stack held before might be slow to multiply by.
  b.when(b.isBelow(slice.columns, plan.width), [&] {
    b.loop(b.mul(slice.depth, plan.vectors), [&](Value vector) {
      b.store(b.zeros(plan.sumType, plan.lanes), getStage(),
              b.mul(vector, plan.lanes));
    });
  });
  if (plan.op.getTransposed())
    return b.loop(slice.columns, [&](Value lane) {
      b.loop(slice.depth, [&](Value step) { copy(step, lane); });
    });
  b.specialize(slice.columns, plan.width, [&](Value columns) {
    b.loop(slice.depth, [&](Value step) {
      b.loop(columns, [&](Value lane) { copy(step, lane); });
    });
  });
}

void PanelReader::fillStage(const GemmSlice &slice) {
  if (!words)
    return copyUnpacked(slice);
  decode(slice, {}, [&](Value step, ValueRange weights) {
    for (int64_t vector : llvm::seq(plan.vectors))
      b.store(weights[vector], getStage(),
              b.add(b.mul(step, plan.width), vector * plan.lanes));
  });
}

void PanelReader::prefetch(const GemmSlice &slice, Value row, int64_t height,
                           Value step, int64_t steps) {
  if (!words)
    return;
  Value stride = b.ceilDiv(plan.width, b.ceilDiv(slice.rows, plan.tileRows));
  Value done = b.add(b.mul(b.div(row, plan.tileRows), slice.depth), step);
  Value next = findLine(slice, b.div(slice.depth, plan.perWord));
  next = b.add(next, b.mul(b.div(done, plan.perWord), stride));
  int64_t tiles = ShapedType::isStatic(plan.rows)
                      ? llvm::divideCeilSigned(plan.rows, plan.tileRows)
                      : 1 + (height == plan.tileRows);
  int64_t perLine = kCacheLineBytes / getBytes(getElementTypeOrSelf(words));
  int64_t count = llvm::divideCeilSigned(
      steps * llvm::divideCeilSigned(plan.width, tiles), plan.perWord);
  for (int64_t word = 0; word < count; word += perLine)
    b.prefetch(words, b.add(next, word), 2);
}
