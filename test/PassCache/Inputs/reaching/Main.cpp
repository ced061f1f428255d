// An optimiser whose `level` pass takes its number from $LEVEL.

#include "Passes.h"
#include "baton/PassCache/OptMain.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

int main(int argc, char **argv) {
  const char *level = std::getenv("LEVEL");
  registerLevelPass(level ? *level - '0' : 0);
  registerTilePass();
  mlir::DialectRegistry registry;
  registry.insert<mlir::func::FuncDialect>();
  return failed(mlir::baton::cachingOptMain(argc, argv, "", registry));
}
