// How the dimensions of one op's operands and results are related.

#include "baton/Dialect/AxisInterface.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

#include <map>

using namespace mlir;
using namespace mlir::baton;

#include "baton/Dialect/AxisInterface.cpp.inc"

bool SizeFacts::isConstant(OpFoldResult scalar, int64_t value) {
  return isConstantIntValue(scalar, value);
}

bool SizeFacts::isSizeOf(OpFoldResult scalar, Value tensor, int64_t dim) {
  return isConstant(scalar, cast<ShapedType>(tensor.getType()).getDimSize(dim));
}

void AxisRule::copyDestinations() {
  for (auto [result, destination] : llvm::enumerate(
           cast<DestinationStyleOpInterface>(op).getDpsInitsMutable()))
    if (result < op->getNumResults())
      ports[getResultPort(result)] = ports[destination.getOperandNumber()];
}

Value AxisRule::getValue(unsigned port) const {
  return port < op->getNumOperands()
             ? op->getOperand(port)
             : op->getResult(port - op->getNumOperands());
}

std::optional<AxisRule::Place> AxisRule::findAlone(unsigned factor) const {
  for (unsigned port : llvm::seq(countPorts()))
    if (const Dim *found = llvm::find(ports[port], Dim{factor});
        found != ports[port].end())
      return Place{port, found - ports[port].begin()};
  return std::nullopt;
}

void AxisRule::forEachEquality(function_ref<void(Place, Place)> visit) const {
  std::map<Dim, Place> firsts;
  for (unsigned port : llvm::seq(op->getNumOperands()))
    for (auto [dim, own] : llvm::enumerate(ports[port])) {
      Place place{port, static_cast<int64_t>(dim)};
      if (auto [first, isNew] = firsts.try_emplace(own, place); !isNew)
        visit(first->second, place);
    }
}
