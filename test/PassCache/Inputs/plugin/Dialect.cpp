// A dialect with one op, which folds to the operand that the test chooses.

#include "mlir/IR/OpDefinition.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"

using namespace mlir;

namespace {
struct PickOp : Op<PickOp, OpTrait::OneResult, OpTrait::VariadicOperands> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PickOp)
  using Op::Op;

  static StringRef getOperationName() { return "toy.pick"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
  OpFoldResult fold(ArrayRef<Attribute>) { return getOperand(0); }
};

struct ToyDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToyDialect)

  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    addOperations<PickOp>();
  }
  static StringRef getDialectNamespace() { return "toy"; }
};
} // namespace

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Toy", "1",
          [](DialectRegistry *registry) { registry->insert<ToyDialect>(); }};
}
