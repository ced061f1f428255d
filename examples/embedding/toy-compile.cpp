// Runs the toy's pass under Baton's cache, and hands the result to Baton.

#include "UseKernels.h"
#include "baton/Driver/Compile.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
namespace cl = llvm::cl;

int main(int argc, char **argv) {
  cl::opt<std::string> source(cl::Positional, cl::Required,
                              cl::desc("MODEL.mlir"));
  cl::opt<std::string> artefact(
      "o", cl::desc("Compile to 2 stages; else print the IR"));
  cl::list<std::string> libraries("link",
                                  cl::desc("A library with the kernel"));
  cl::opt<std::string> cacheDirectory("cache-dir", cl::desc("The pass cache"));
  cl::opt<int64_t> leastColumns(
      "least-columns", cl::init(4),
      cl::desc("The narrowest matrix for the kernel"));
  cl::ParseCommandLineOptions(argc, argv);

  DialectRegistry registry;
  baton::registerDialects(registry);
  MLIRContext context(registry);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler diagnostics(sources, &context);
  auto module = parseSourceFile<ModuleOp>(source, sources, &context);

  baton::PassCacheOptions caching;
  caching.directory = cacheDirectory;
  baton::PassCache cache(caching);
  auto pm = PassManager::on<ModuleOp>(&context);
  pm.addPass(toy::createUseKernelsPass(leastColumns));
  cache.attach(pm, {}, {}, source);
  if (!module || failed(pm.run(*module)))
    return 1;
  if (artefact.empty()) {
    cache.explainMisses(llvm::errs());
    module->print(llvm::outs());
    return 0;
  }

  baton::CompileOptions options;
  options.stages = 2;
  options.microbatches = 2;
  options.libraries = libraries;
  return failed(baton::compileModule(*module, artefact, options, {}, cache));
}
