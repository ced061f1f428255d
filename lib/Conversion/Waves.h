// Lowers yields: to straight-line code for a whole wave, and to fibers.

#ifndef BATON_LIB_CONVERSION_WAVES_H
#define BATON_LIB_CONVERSION_WAVES_H

#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::baton {

/// Whether `stage`, which still has its structured control flow, yields and has
/// turns that can be laid out for `members` micro-batches.
bool canInterleave(func::FuncOp stage, int64_t members);

/// Adds a BatonWave that takes the turns of `members` calls of such a stage.
void buildWave(LLVM::LLVMFuncOp stage, StringRef name, int64_t members);

/// Turns the yields that are left into calls of the runtime.
void lowerTurns(ModuleOp module, const LLVMTypeConverter &converter);

} // namespace mlir::baton

#endif // BATON_LIB_CONVERSION_WAVES_H
