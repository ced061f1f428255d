// How values cross between generated code and the runtime; see abi.h.

#ifndef BATON_LIB_CONVERSION_CALLINGCONVENTION_H
#define BATON_LIB_CONVERSION_CALLINGCONVENTION_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace mlir::baton {

constexpr size_t kWordBytes = 8;

/// Builds LLVM ops on the structures of abi.h.
class AbiBuilder : public ImplicitLocOpBuilder {
public:
  AbiBuilder(Location loc, const OpBuilder &builder,
             const LLVMTypeConverter &converter)
      : ImplicitLocOpBuilder(loc, builder), converter(converter) {}

  Type getPointerType();
  Value constant(int64_t value);
  Value offset(Value pointer, size_t bytes);
  Value loadWord(Value pointer, size_t bytes);
  Value loadPointer(Value pointer, size_t bytes);

  /// The BatonCall that the enclosing function was given.
  Value getCall();
  /// Stores `words` in the enclosing function's frame.
  Value spill(ValueRange words);
  /// Calls the service at `byteOffset` of BatonServices, and returns from the
  /// enclosing function if it fails.
  Value callService(size_t byteOffset, Type result, ValueRange arguments);

  /// The size of each dimension of `type`, given those of its `?`.
  SmallVector<Value> getSizes(ShapedType type, ValueRange dynamicSizes);
  Value getByteSize(Type elementType, ValueRange sizes);
  /// A descriptor for dense row-major data.
  Value describe(MemRefType type, Value data, ValueRange sizes);
  /// The same for a pointer to a BatonTensor.
  Value describe(MemRefType type, Value tensor);

  /// A kernel's argument is passed as the words that its type does not give.
  void pack(Type type, Value lowered, SmallVectorImpl<Value> &words);
  /// `next` gives the next word as the type asked for.
  Value unpack(Type type, function_ref<Value(Type)> next);
  /// A lowered value as its type from before, until the conversion is done.
  Value castTo(Type type, Value value);

private:
  const LLVMTypeConverter &converter;
};

/// Gives a stage or prepare function the type BatonFunction.
void adaptFunction(func::FuncOp function, const LLVMTypeConverter &converter);

/// Makes `kernel` return a status, and frees its name for an entry point.
void makeKernelBody(func::FuncOp kernel);

/// Renames `kernel`, and puts a BatonKernel that calls it in its place. Returns
/// its new name.
StringAttr adaptKernel(func::FuncOp kernel, const LLVMTypeConverter &converter);

/// Whether a cf.assert with this message checks a service, not the program.
bool isServiceCheck(StringRef message);

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_CALLINGCONVENTION_H
