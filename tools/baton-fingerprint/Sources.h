// Hashes what an object file was compiled from.

#ifndef BATON_TOOLS_FINGERPRINT_SOURCES_H
#define BATON_TOOLS_FINGERPRINT_SOURCES_H

#include "baton/PassCache/Hash.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Chrono.h"

#include <vector>

namespace mlir::baton {

class Sources {
public:
  /// Headers under `upstream` are left out, since their library has an id.
  Sources(std::string sourceRoot, std::string buildRoot,
          llvm::ArrayRef<std::string> upstream);

  /// Covers the flags, the source, and whatever it may include under any
  /// condition. Nothing if that may not be all that `object` was made from.
  std::optional<Digest> hash(llvm::StringRef object);

private:
  struct Command {
    std::string flags;
    std::vector<std::string> directories;
    /// The source, and the headers that flags include.
    std::vector<std::string> files;
  };
  struct File {
    Digest digest;
    llvm::sys::TimePoint<> modified;
    /// With their opening quote or bracket.
    std::vector<std::string> includes;
    bool hasComputedInclude = false;
  };

  void addCommand(llvm::StringRef directory, llvm::StringRef source,
                  llvm::StringRef line);
  std::string withoutRoots(llvm::StringRef text) const;
  bool isUpstream(llvm::StringRef path) const;
  const File &read(const std::string &path);

  std::string sourceRoot, buildRoot;
  std::vector<std::string> upstream;
  /// By the object that each writes.
  llvm::StringMap<Command> commands;
  llvm::StringMap<File> files;
};

} // namespace mlir::baton

#endif // BATON_TOOLS_FINGERPRINT_SOURCES_H
