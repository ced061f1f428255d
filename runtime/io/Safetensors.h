// Weights in a safetensors file, or in the shards that an index names.

#ifndef BATON_RUNTIME_IO_SAFETENSORS_H
#define BATON_RUNTIME_IO_SAFETENSORS_H

#include "common/MappedFile.h"
#include "common/Tensor.h"

#include <map>
#include <set>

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
  /// A path that ends in .json is an index, whose shards are opened when
  /// needed. A folder holds an index, one file, or numbered shards.
  explicit Checkpoint(std::filesystem::path path);
  /// One file, which is open already.
  Checkpoint(std::filesystem::path path, std::shared_ptr<MappedFile> file);
  /// Tensors that are in memory already, under their exact names.
  explicit Checkpoint(std::map<std::string, Tensor> tensors)
      : held(std::move(tensors)) {}

  /// Finds those of a program's weights that are stored under another name.
  void matchNames(const std::map<std::string, TensorType> &wanted);
  const std::string &getStoredName(const std::string &name) const;

  /// The tensor or some `rows` of it, converted if need be, and otherwise still
  /// in the file. `wanted` is the type of the whole.
  Tensor get(const std::string &name, const TensorType &wanted,
             std::optional<RowRange> rows = {}, bool takesAsSigned = false);
  /// The same, as it is in the file.
  Tensor getStored(const std::string &name, const TensorType &wanted,
                   std::optional<RowRange> rows = {});
  /// Gives the files' pages back to the system.
  void releasePages() const;
  /// Throws if a file has been written to since it was opened.
  void checkUnchanged() const;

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
    std::map<std::string, std::string> metadata;
  };

  std::filesystem::path getShardPath(const std::string &name) const;
  Tensor findHeld(const std::string &name, const TensorType &wanted) const;
  Tensor findInFile(const std::string &name, const TensorType &wanted);
  std::string describe(const std::string &name) const;
  Shard &open(const std::filesystem::path &shardPath,
              std::shared_ptr<MappedFile> file = nullptr);

  // In CheckpointNames.cpp.
  void searchFolder();
  std::set<std::string> listNames() const;
  std::map<std::string, Shape> listShapes();
  std::optional<std::string> findTwin(const std::string &name,
                                      const TensorType &wanted);
  std::string describeNearest(const std::string &name,
                              const TensorType &wanted) const;

  std::optional<std::map<std::string, Tensor>> held;
  std::filesystem::path path;
  std::optional<std::map<std::string, std::string>> index;
  std::map<std::filesystem::path, Shard> shards;
  std::map<std::string, std::string> storedNames;
};

} // namespace baton

#endif // BATON_RUNTIME_IO_SAFETENSORS_H
