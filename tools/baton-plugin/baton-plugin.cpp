// Baton's dialect and passes, as a plugin for the stock mlir-opt.

#include "baton/Codegen/Passes.h"
#include "baton/Dialect/BatonOps.h"
#include "baton/Dialect/ExtOps.h"
#include "baton/Driver/Pipeline.h"
#include "baton/PassCache/OptMain.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

static void registerPasses() {
  baton::registerPasses();
  baton::registerCachedPass();
}

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Baton", BATON_VERSION,
          [](DialectRegistry *registry) {
            registry->insert<baton::BatonDialect, baton::ext::ExtDialect>();
            baton::registerCodegenExternalModels(*registry);
            registerPasses();
          }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "Baton", BATON_VERSION, registerPasses};
}
