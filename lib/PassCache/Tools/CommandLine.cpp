// A tool's command line, sorted by what each flag means for the cache.

#include "CommandLine.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/StringSaver.h"

using namespace mlir;
using namespace mlir::baton;
namespace cl = llvm::cl;

CommandLine::CommandLine(ArrayRef<const char *> arguments) {
  llvm::BumpPtrAllocator allocator;
  SmallVector<const char *> words(arguments);
  llvm::consumeError(cl::ExpansionContext(allocator, cl::TokenizeGNUCommandLine)
                         .expandResponseFiles(words));
  for (size_t i = 0; i < words.size(); ++i) {
    StringRef word = words[i];
    if (!word.starts_with("-") || word == "-")
      continue;
    auto [name, value] = word.ltrim('-').split('=');
    cl::Option *option = cl::getRegisteredOptions().lookup(name);
    if (option && option->getValueExpectedFlag() == cl::ValueRequired &&
        !word.contains('=') && i + 1 < words.size())
      value = words[++i];
    add(name, value);
  }
}

void CommandLine::add(StringRef name, StringRef value) {
  filtersRemarks |= name.starts_with("remarks-filter");
  std::string flag = (name + "=" + value + "\n").str();
  if (name == "pass-pipeline" || name == "p")
    pipeline += value;
  else if (PassInfo::lookup(name) || PassPipelineInfo::lookup(name))
    pipeline += (name + "{" + value + "},").str();
  else if (name == "mlir-print-ir-before" || name == "mlir-print-ir-after")
    printedPasses.insert_range(llvm::split(value, ','));
  else if (name == "mlir-print-ir-before-all" ||
           name == "mlir-print-ir-after-all")
    printsAllPasses = true;
  else if (llvm::is_contained({"mlir-print-ir-after-change", "run-reproducer",
                               "mlir-pass-statistics", "irdl-file"},
                              name))
    needsRealRuns = true;
  else if (name.starts_with("mlir-print-") || name.starts_with("mlir-elide-") ||
           name == "mlir-pretty-debuginfo" ||
           name == "mlir-use-nameloc-as-prefix")
    printSettings += flag;
  // A plugin counts by its code, and not by its path.
  else if (!name.starts_with("baton-cache-") &&
           !name.starts_with("mlir-timing") &&
           !name.starts_with("emit-bytecode") &&
           !llvm::is_contained({"o", "baton-shape", "baton-shared-cache-dir",
                                "mlir-disable-threading", "load-pass-plugin",
                                "load-dialect-plugin"},
                               name))
    settings += flag;
}

std::string CommandLine::complete(PassCacheOptions &options) const {
  std::optional<uint64_t> maxBytes = Store::getDefaultMaxBytes();
  if (!maxBytes)
    return "BATON_CACHE_MAX_SIZE must be a size, such as 500M or 2G";
  options.maxBytes = *maxBytes;
  if (needsRealRuns)
    options.directory = options.sharedDirectory = "";
  // A tool without those flags may have chosen remarks in some other way.
  options.remarksAreOff =
      !filtersRemarks && cl::getRegisteredOptions().contains("remarks-filter");
  options.settings = settings;
  options.printSettings = printSettings;
  options.isObserved = [this](StringRef pass) {
    return printsAllPasses || printedPasses.contains(pass);
  };
  return Store::checkShared(options.sharedDirectory, options.directory);
}

std::string baton::writeReport(const PassCache &cache, StringRef path) {
  if (path.empty())
    return "";
  llvm::Error error = llvm::writeToOutput(path, [&](raw_ostream &os) {
    os << llvm::formatv("{0:2}\n", cache.getReport());
    return llvm::Error::success();
  });
  return error
             ? "cannot write the cache's report: " + toString(std::move(error))
             : "";
}
