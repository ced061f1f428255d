// Offers attention and convolutions to cuDNN, ahead of Baton's own kernels.

#include "BlockBuilder.h"
#include "Kernels.h"
#include "baton/Dialect/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::baton;

constexpr size_t kDims = 4;

namespace {
/// A BatonStrided, within some buffer. A dimension without a stride is missing.
struct Strided {
  std::array<Value, kDims> sizes, strides;
  Value offset;

  Value view(BlockBuilder &b, Value buffer) {
    for (size_t dim = kDims; dim-- > 0;) {
      if (strides[dim])
        continue;
      sizes[dim] = b.index(1);
      // A library may tell the layout from the order of the strides.
      strides[dim] = b.index(1);
      for (size_t inner = dim + 1; inner < kDims; ++inner)
        strides[dim] = b.max(strides[dim], b.mul(sizes[inner], strides[inner]));
    }
    return memref::ReinterpretCastOp::create(
        b, memref::ExtractStridedMetadataOp::create(b, buffer).getBaseBuffer(),
        getAsOpFoldResult(offset), getAsOpFoldResult(ValueRange(sizes)),
        getAsOpFoldResult(ValueRange(strides)));
  }
};
} // namespace

/// Leaves `b` in the branch for a refusal.
static void call(BlockBuilder &b, Routine routine, Value out,
                 ValueRange members) {
  Type type = getElementTypeOrSelf(out);
  SmallVector<Value> words = {b.index(type.isF16()    ? BATON_GEMM_F16
                                      : type.isBF16() ? BATON_GEMM_BF16
                                                      : BATON_GEMM_F32)};
  llvm::append_range(words, members);
  words.push_back(out);
  b.setInsertionPoint(
      scf::IfOp::create(b, LibraryCallOp::create(b, routine, words),
                        /*withElseRegion=*/true)
          .elseYield());
}

/// Each of the `loops` is a dimension, and the second moves once for a `group`.
/// A bias lacks the batch or the heads if it is the same for all.
static Value viewAlong(BlockBuilder &b, Value buffer, AffineMap map,
                       ArrayRef<int64_t> loops, ArrayRef<Value> loopSizes,
                       int64_t group, bool isBias) {
  FlatBuffer flat = b.flatten(buffer);
  auto locate = [&](int64_t loop, int64_t counter) {
    SmallVector<int64_t> counters(map.getNumDims());
    counters[loop] = counter;
    Value place = b.index(0);
    for (auto [index, stride] : llvm::zip(map.compose(counters), flat.strides))
      place = b.add(place, b.mul(stride, index));
    return place;
  };
  Value first = locate(0, 0);
  Strided strided{{}, {}, b.add(flat.offset, first)};
  for (auto [dim, loop] : llvm::enumerate(loops)) {
    if (loop < 0 || (isBias && dim < 2 && !map.isFunctionOfDim(loop)))
      continue;
    int64_t step = dim == 1 ? group : 1;
    strided.sizes[dim] = b.div(loopSizes[loop], step);
    if (!isOneInteger(strided.sizes[dim]))
      strided.strides[dim] = b.sub(locate(loop, step), first);
  }
  return strided.view(b, buffer);
}

void cuda::offerToLibrary(TiledAttentionOp op) {
  LibraryAttentionAttr library = op.getLibraryAttr();
  if (!library)
    return;
  OpBuilder builder(op);
  BlockBuilder b(builder, op, nullptr);
  SmallVector<Value> sizes;
  for (int64_t loop : llvm::seq(op.getKeyLoop()))
    sizes.push_back(b.getSize(op.getOut(), loop));
  sizes.append({op.getKeys(), b.index(op.getDepthAttr().getInt())});
  SmallVector<AffineMap> maps(op.getMaps().getAsValueRange<AffineMapAttr>());
  auto view = [&](Value buffer, AffineMap map, int64_t rows, int64_t columns,
                  int64_t group, bool isBias = false) {
    return viewAlong(
        b, buffer, map,
        {library.getBatchLoop(), library.getHeadLoop(), rows, columns}, sizes,
        group, isBias);
  };
  OperandRange inputs = op.getInputs();
  int64_t query = op.getQueryLoopAttr().getInt(), key = op.getKeyLoop();
  int64_t feature = op.getFeatureLoopAttr().getInt(), depth = op.getDepthLoop();
  int64_t group = library.getGroup();
  SmallVector<Value> members = {
      arith::ConstantOp::create(b, library.getScale()),
      b.index(library.getCausal()), view(inputs[0], maps[0], query, depth, 1),
      view(inputs[1], maps[1], key, depth, group),
      view(inputs[2], maps[2], key, feature, group)};
  if (inputs.size() > 3)
    members.push_back(view(inputs[3], maps[3], query, key, 1, true));
  else
    members.append(sizeof(BatonStrided) / sizeof(int64_t), b.index(0));
  AffineMap written = b.getMultiDimIdentityMap(depth + 1).getMajorSubMap(key);
  call(b, Routine::Attend, view(op.getOut(), written, query, feature, 1),
       members);
  op->moveBefore(b.getInsertionBlock(), b.getInsertionPoint());
}

/// The parts of a dimension are neighbours, and the buffer is dense.
static Value viewByRoles(BlockBuilder &b, Value buffer,
                         ArrayRef<int64_t> &roles) {
  FlatBuffer flat = b.flatten(buffer);
  Strided strided{{}, {}, flat.offset};
  for (int64_t dim : llvm::seq(std::ssize(flat.strides))) {
    int64_t role = roles.consume_front();
    if (role < 0)
      continue;
    Value size = b.getSize(buffer, dim), &whole = strided.sizes[role];
    whole = whole ? b.mul(whole, size) : size;
    strided.strides[role] = flat.strides[dim];
  }
  return strided.view(b, buffer);
}

/// One element of out, with a sum for each channel.
static Value convolve(BlockBuilder &b, ConvolutionOp op, Value image,
                      Value filter, ValueRange at) {
  Type wide = b.getF32Type();
  Value channels = b.getSize(filter, 1);
  Value groups = b.div(b.getSize(image, 1), channels);
  Value first =
      b.mul(b.div(at[1], b.div(b.getSize(filter, 0), groups)), channels);
  Value total = b.real(wide, 0);
  b.loop(0, channels, 1, total, [&](Value channel) {
    Value sum = b.real(wide, 0), columns = b.getSize(filter, 3);
    b.loop(0, b.mul(b.getSize(filter, 2), columns), 1, sum, [&](Value tap) {
      std::array<Value, 2> taps = {b.div(tap, columns), b.rem(tap, columns)};
      SmallVector<Value> place = {at[0], b.add(first, channel)};
      Value isInside = arith::ConstantIntOp::create(b, 1, 1);
      for (int64_t side : {0, 1}) {
        place.push_back(b.sub(b.add(b.mul(at[2 + side], op.getStrides()[side]),
                                    b.mul(taps[side], op.getDilations()[side])),
                              op.getPadding()[side]));
        isInside = arith::AndIOp::create(
            b, isInside,
            arith::CmpIOp::create(b, arith::CmpIPredicate::ult, place.back(),
                                  b.getSize(image, 2 + side)));
      }
      Value pixel = b.real(wide, 0);
      b.branch(isInside, pixel, [&](bool exists) {
        if (exists)
          pixel = b.convert(b.load(image, place), wide);
      });
      Value weight = b.load(filter, {at[1], channel, taps[0], taps[1]});
      sum =
          b.sum(sum, arith::MulFOp::create(b, pixel, b.convert(weight, wide)));
    });
    total = b.sum(total, sum);
  });
  return b.convert(total, getElementTypeOrSelf(image));
}

void cuda::offerToLibrary(ConvolutionOp op) {
  OpBuilder builder(op);
  BlockBuilder b(builder, op, nullptr);
  ArrayRef<int64_t> roles = op.getRoles();
  Value image = viewByRoles(b, op.getImage(), roles);
  Value filter = viewByRoles(b, op.getFilter(), roles);
  Value out = viewByRoles(b, op.getOut(), roles);
  SmallVector<Value> members;
  for (int64_t setting : llvm::concat<const int64_t>(
           op.getPadding(), op.getStrides(), op.getDilations()))
    members.push_back(b.index(setting));
  members.append({image, filter});
  call(b, Routine::Convolve, out, members);
  linalg::GenericOp::create(
      b, ValueRange(), out, b.getMultiDimIdentityMap(kDims),
      SmallVector<utils::IteratorType>(kDims, utils::IteratorType::parallel),
      [&](OpBuilder &, Location, ValueRange) {
        SmallVector<Value> at;
        for (uint64_t dim : llvm::seq(kDims))
          at.push_back(linalg::IndexOp::create(b, dim));
        linalg::YieldOp::create(b, convolve(b, op, image, filter, at));
      });
  op.erase();
}
