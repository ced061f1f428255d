// MLIR's language server, with Baton's dialect.

#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Tools/mlir-lsp-server/MlirLspServerMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::registerAllDialects(registry);
  mlir::registerAllExtensions(registry);
  registry.insert<mlir::baton::BatonDialect, mlir::baton::ext::ExtDialect>();
  return mlir::failed(mlir::MlirLspServerMain(argc, argv, registry));
}
