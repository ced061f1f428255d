// mlir-opt with Baton's dialect and passes.

#include "baton/Driver/Pipeline.h"
#include "baton/Import/TmTensor.h"
#include "baton/PassCache/OptMain.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::registerAllPasses();
  mlir::baton::registerPasses();
  mlir::DialectRegistry registry;
  mlir::baton::registerDialects(registry);
  mlir::baton::registerTmTensorSyntax(registry);
  mlir::registerAllGPUToLLVMIRTranslations(registry);
  return mlir::asMainReturnCode(mlir::baton::cachingOptMain(
      argc, argv, "Baton's optimizer driver\n", registry,
      {"baton-codegen", "baton-pipeline"}));
}
