// Registers the dialect, its type and its attributes.

#include "baton/Dialect/BatonOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::baton;

#include "baton/Dialect/BatonDialect.cpp.inc"
#include "baton/Dialect/BatonEnums.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "baton/Dialect/BatonAttrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "baton/Dialect/BatonTypes.cpp.inc"

namespace {
struct BatonInlinerInterface : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final {
    return true;
  }
};
} // namespace

void BatonDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "baton/Dialect/BatonAttrs.cpp.inc"
      >();
  addTypes<TicketType>();
  addOperations<
#define GET_OP_LIST
#include "baton/Dialect/BatonOps.cpp.inc"
      ,
#define GET_OP_LIST
#include "baton/Dialect/InternalOps.cpp.inc"
      >();
  addInterfaces<BatonInlinerInterface>();
}

Type TicketType::parse(AsmParser &parser) {
  RankedTensorType payload;
  if (parser.parseLess())
    return {};
  if (failed(parser.parseOptionalGreater()) &&
      (parser.parseType(payload) || parser.parseGreater()))
    return {};
  return get(parser.getContext(), payload);
}

void TicketType::print(AsmPrinter &printer) const {
  printer << '<';
  if (getPayload())
    printer << Type(getPayload());
  printer << '>';
}

LogicalResult ResultAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 RankedTensorType tensor,
                                 std::optional<int64_t> output, BatchAttr batch,
                                 std::optional<int64_t> shard) {
  if (output && *output < 0)
    return emitError() << "outputs are numbered from 0, but this is "
                       << *output;
  for (std::optional<int64_t> dim :
       {batch ? std::optional(batch.getDim()) : std::nullopt, shard})
    if (dim && (*dim < 0 || *dim >= tensor.getRank()))
      return emitError() << "a " << tensor << " has no dimension " << *dim;
  return success();
}

LogicalResult WorkloadAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                   int64_t transfers, int64_t, int64_t, bool,
                                   int64_t, ArrayRef<StageWorkAttr> stages) {
  for (StageWorkAttr stage : stages)
    for (WorkAttr work : stage.getSteps())
      if (work.getKind() != WorkKind::Compute &&
          work.getKind() != WorkKind::Yield &&
          (work.getTransfer() < 0 || work.getTransfer() >= transfers))
        return emitError() << "the workload has " << transfers
                           << " transfers, but names transfer "
                           << work.getTransfer();
  return success();
}
