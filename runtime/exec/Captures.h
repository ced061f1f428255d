// Joins the micro-batches of a rank's offloaded keys, on disk.

#ifndef BATON_RUNTIME_EXEC_CAPTURES_H
#define BATON_RUNTIME_EXEC_CAPTURES_H

#include "common/Manifest.h"
#include "common/ScratchFile.h"

#include <map>

namespace baton {

/// Only `write` may be called from another thread.
class Captures {
public:
  /// A key's room for the whole batch. It has one for each shape that it takes.
  struct Region {
    TensorType type;
    size_t offset = 0;
    /// The micro-batches whose latest offload of the key went here.
    int64_t writers = 0;
  };
  /// One micro-batch's part of a region.
  struct Place {
    Region *region;
    size_t offset;
    size_t runs;
    size_t runBytes;
    size_t stride;
  };
  struct Capture {
    std::string name;
    const Region *region;
  };

  Captures(const Manifest &manifest, const std::filesystem::path &directory)
      : manifest(manifest), file(directory, "the captures") {}

  void beginRun(int64_t batch, int64_t microbatches);
  /// Nothing if this tensor is not captured.
  std::optional<Place> place(size_t key, const Shape &sizes, int64_t firstRow,
                             int64_t rows);
  void write(const Place &place, const std::byte *data) const;

  /// What the last run wrote. Throws if a key's parts cannot be joined.
  std::vector<Capture> list() const;
  const ScratchFile &getFile() const { return file; }

private:
  const Manifest &manifest;
  ScratchFile file;
  std::map<std::pair<size_t, Shape>, Region> regions;
  size_t end = 0;
  int64_t batch = 0;
  int64_t microbatches = 1;
};

} // namespace baton

#endif // BATON_RUNTIME_EXEC_CAPTURES_H
