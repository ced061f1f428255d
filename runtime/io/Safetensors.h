// Weights in a safetensors file, or in the shards that an index names.

#ifndef BATON_RUNTIME_IO_SAFETENSORS_H
#define BATON_RUNTIME_IO_SAFETENSORS_H

#include "common/MappedFile.h"
#include "common/Tensor.h"

#include <map>

namespace baton {

/// Along a tensor's first dimension.
struct RowRange {
  int64_t first = 0;
  int64_t count = 0;
};

/// A type as the format spells it.
std::string getDtypeName(ElementType element);

class Checkpoint {
public:
  /// A path that ends in .json is an index. Its shards are opened when needed.
  explicit Checkpoint(std::filesystem::path path);

  /// The tensor or some `rows` of it, converted if need be, and otherwise still
  /// in the file. `wanted` is the type of the whole.
  Tensor get(const std::string &name, const TensorType &wanted,
             std::optional<RowRange> rows = {});
  /// The same, as it is in the file.
  Tensor getStored(const std::string &name, const TensorType &wanted,
                   std::optional<RowRange> rows = {});
  /// Gives the files' pages back to the system.
  void releasePages() const;

private:
  struct Entry {
    std::string dtype;
    Shape shape;
    size_t begin = 0;
    size_t end = 0;
  };
  struct Shard {
    std::shared_ptr<MappedFile> file;
    size_t dataStart = 0;
    std::map<std::string, Entry> entries;
  };

  std::filesystem::path getShardPath(const std::string &name) const;
  std::string describe(const std::string &name) const;
  Shard &open(const std::filesystem::path &shardPath);

  std::filesystem::path path;
  std::optional<std::map<std::string, std::string>> index;
  std::map<std::filesystem::path, Shard> shards;
};

} // namespace baton

#endif // BATON_RUNTIME_IO_SAFETENSORS_H
