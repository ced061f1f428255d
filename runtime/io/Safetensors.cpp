// Weights in a safetensors file, or in the shards that an index names.

#include "io/Safetensors.h"
#include "common/Json.h"

#include <algorithm>
#include <cstring>

using namespace baton;
namespace fs = std::filesystem;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;

Checkpoint::Checkpoint(fs::path file) : path(std::move(file)) {
  if (std::error_code absent; fs::is_directory(path, absent))
    searchFolder();
  if (index)
    return;
  if (path.extension() != ".json") {
    open(path);
    return;
  }
  index = readJson(
      MappedFile(path, "the weights").getBytes(),
      path.string() + ": this is not the index of a checkpoint",
      [](const Json &json) {
        return json.at("weight_map").get<std::map<std::string, std::string>>();
      });
  for (const auto &[name, shard] : *index)
    if (fs::path relative(shard);
        relative.is_absolute() || std::ranges::count(relative, "..") > 0)
      throw Error(Status::InvalidInput, path.string(), ": the shard of '", name,
                  "' is ", shard, ", but shards must lie beside the index");
}

Checkpoint::Checkpoint(fs::path name, std::shared_ptr<MappedFile> file)
    : path(std::move(name)) {
  open(path, std::move(file));
}

Checkpoint::Shard &Checkpoint::open(const fs::path &shardPath,
                                    std::shared_ptr<MappedFile> file) {
  if (auto known = shards.find(shardPath); known != shards.end())
    return known->second;
  Shard shard;
  shard.file = file ? std::move(file)
                    : std::make_shared<MappedFile>(shardPath, "the weights");
  std::string_view bytes = shard.file->getBytes();
  auto requireSize = [&](size_t start, size_t size) {
    if (bytes.size() < start || bytes.size() - start < size)
      throw Error(Status::InvalidInput, shardPath.string(),
                  ": the file is truncated: it has ", bytes.size(),
                  " bytes and needs ", start + size,
                  "; download or save it again");
  };
  uint64_t length = 0;
  requireSize(0, sizeof length);
  std::memcpy(&length, bytes.data(), sizeof length);
  std::string complaint =
      shardPath.string() + ": this is not a safetensors file";
  if (bytes.starts_with("version https://git-lfs"))
    throw Error(Status::InvalidInput, complaint,
                ", but a pointer to one; fetch it with git lfs pull");
  if (length > kMaxHeaderBytes)
    throw Error(Status::InvalidInput, complaint,
                "; save the weights with the safetensors library");
  requireSize(sizeof length, length);
  shard.dataStart = sizeof length + length;
  readJson(bytes.substr(sizeof length, length), complaint,
           [&](const Json &json) {
             for (const auto &[name, entry] :
                  json.get_ref<const Json::object_t &>()) {
               if (name == "__metadata__") {
                 for (const auto &[key, value] : entry.items())
                   if (value.is_string())
                     shard.metadata[key] = value;
                 continue;
               }
               const Json &offsets = entry.at("data_offsets");
               shard.entries[name] = {entry.at("dtype"), entry.at("shape"),
                                      offsets.at(0), offsets.at(1)};
               if (Entry &own = shard.entries[name]; own.dtype == "C64") {
                 own.dtype = "F32";
                 own.shape.push_back(2);
               }
             }
           });
  size_t dataBytes = 0;
  for (const auto &[name, entry] : shard.entries)
    dataBytes = std::max(dataBytes, entry.end);
  requireSize(shard.dataStart, dataBytes);
  return shards[shardPath] = std::move(shard);
}

static std::optional<ElementType> parseDtype(std::string dtype) {
  if (dtype == "BOOL")
    return ElementType::parse("i1");
  for (char &letter : dtype)
    letter =
        static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (dtype.starts_with('u'))
    dtype.insert(1, "i");
  return ElementType::parse(dtype);
}

std::string baton::getDtypeName(ElementType element) {
  if (element.kind == ElementType::Kind::Bool)
    return "BOOL";
  std::string name = element.getName();
  if (name.starts_with("ui"))
    name.erase(1, 1);
  for (char &letter : name)
    letter =
        static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return name;
}

fs::path Checkpoint::getShardPath(const std::string &name) const {
  return index ? path.parent_path() / index->at(name) : path;
}

std::string Checkpoint::describe(const std::string &name) const {
  return concat(held ? "" : getShardPath(name).string() + ": ", "the weight '",
                name, "'");
}

const std::string &Checkpoint::getStoredName(const std::string &name) const {
  auto found = storedNames.find(name);
  return found == storedNames.end() ? name : found->second;
}

Tensor Checkpoint::findHeld(const std::string &name,
                            const TensorType &wanted) const {
  auto found = held->find(name);
  if (found == held->end())
    throw Error(Status::InvalidInput, describe(name), " (", wanted.getName(),
                ") is missing; add it to the weights");
  return found->second;
}

Tensor Checkpoint::findInFile(const std::string &name,
                              const TensorType &wanted) {
  auto missing = [&](const fs::path &file) {
    return Error(Status::InvalidInput, file.string(), ": the weight '", name,
                 "' (", wanted.getName(),
                 ") is missing; pass the checkpoint that the model was "
                 "exported with",
                 describeNearest(name, wanted));
  };
  if (index && !index->contains(name))
    throw missing(path);
  fs::path shardPath = getShardPath(name);
  Shard &shard = open(shardPath);
  auto found = shard.entries.find(name);
  if (found == shard.entries.end())
    throw missing(shardPath);

  const Entry &entry = found->second;
  std::string origin = describe(name);
  std::optional<ElementType> element = parseDtype(entry.dtype);
  if (!element)
    throw Error(Status::InvalidInput, origin, " has type ", entry.dtype,
                ", which Baton does not read; convert it to ",
                wanted.element.getName());
  TensorType type{*element, entry.shape};
  if (entry.begin > entry.end || type.tryGetBytes() != entry.end - entry.begin)
    throw Error(Status::InvalidInput, origin, " is ", type.getName(),
                ", but its data is bytes ", entry.begin, " to ", entry.end,
                "; the file is damaged");
  return {type, shard.file->share(shard.dataStart + entry.begin)};
}

Tensor Checkpoint::getStored(const std::string &given, const TensorType &wanted,
                             std::optional<RowRange> rows) {
  const std::string &name = getStoredName(given);
  Tensor tensor = held ? findHeld(name, wanted) : findInFile(name, wanted);
  TensorType &type = tensor.type;
  requireConformable(type, wanted, describe(name));
  if (rows && type.shape[0] > 0) {
    tensor.data = {tensor.data, tensor.data.get() + type.getBytes() /
                                                        type.shape[0] *
                                                        rows->first};
    type.shape[0] = rows->count;
  }
  return tensor;
}

Tensor Checkpoint::get(const std::string &given, const TensorType &wanted,
                       std::optional<RowRange> rows, bool takesAsSigned) {
  Tensor stored = getStored(given, wanted, rows);
  const std::string &name = getStoredName(given);
  Tensor result = conform(stored, {wanted.element, stored.type.shape},
                          describe(name), takesAsSigned);
  if (result.data != stored.data && !held)
    open(getShardPath(name)).file->releasePages();
  return result;
}

void Checkpoint::checkUnchanged() const {
  for (const auto &[shardPath, shard] : shards)
    shard.file->checkUnchanged();
}

void Checkpoint::releasePages() const {
  for (const auto &[shardPath, shard] : shards)
    shard.file->releasePages();
}
