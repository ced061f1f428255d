// Weights in a safetensors file, or in the shards that an index names.

#ifndef BATON_RUNTIME_CORE_SAFETENSORS_H
#define BATON_RUNTIME_CORE_SAFETENSORS_H

#include "core/MappedFile.h"
#include "core/Tensor.h"

#include <map>

namespace baton {

class Checkpoint {
public:
  /// A path that ends in .json is an index. Its shards are opened when needed.
  explicit Checkpoint(std::filesystem::path path);

  /// The tensor, converted if need be, and otherwise still in the file.
  Tensor get(const std::string &name, const TensorType &wanted);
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

  Shard &open(const std::filesystem::path &shardPath);

  std::filesystem::path path;
  std::optional<std::map<std::string, std::string>> index;
  std::map<std::filesystem::path, Shard> shards;
};

} // namespace baton

#endif // BATON_RUNTIME_CORE_SAFETENSORS_H
