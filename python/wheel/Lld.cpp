// lld, taking the few flags that Baton would give a C compiler.

#include "lld/Common/Driver.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Plugins/PassPlugin.h"

LLD_HAS_DRIVER(elf)

/// Debian's LLVM expects Polly for link-time optimisation, which is never used.
extern __attribute__((weak)) llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "Polly", "", [](llvm::PassBuilder &) {}};
}

int main(int argc, char **argv) {
  std::vector<std::string> words = {"ld.lld"};
  for (llvm::StringRef word : llvm::ArrayRef(argv + 1, argc - 1)) {
    if (word.consume_front("-Wl,"))
      for (llvm::StringRef part : llvm::split(word, ','))
        words.push_back(part.str());
    else if (word != "-nostartfiles")
      words.push_back(word.str());
  }
  llvm::SmallVector<const char *> arguments;
  for (const std::string &word : words)
    arguments.push_back(word.c_str());
  return lld::lldMain(arguments, llvm::outs(), llvm::errs(),
                      {{lld::Gnu, &lld::elf::link}})
      .retCode;
}
