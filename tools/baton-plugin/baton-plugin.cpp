// Baton's dialect and passes, as a plugin for the stock mlir-opt.

#include "baton/Codegen/Passes.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Driver/Pipeline.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Baton", BATON_VERSION,
          [](DialectRegistry *registry) {
            registry->insert<baton::BatonDialect, baton::ext::ExtDialect>();
            baton::registerCodegenExternalModels(*registry);
            baton::registerPasses();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Baton", BATON_VERSION,
          baton::registerPasses};
}
