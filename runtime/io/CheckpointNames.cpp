// Finds a checkpoint's files and weights as a model hub names them.

#include "common/Json.h"
#include "io/Safetensors.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <regex>

using namespace baton;
namespace fs = std::filesystem;
using Names = std::set<std::string>;
using Renaming = std::map<std::string, std::string>;

constexpr size_t kNamesShown = 3;
constexpr size_t kLettersCompared = 200;

static std::string quote(const auto &names) {
  std::string text;
  for (const std::string &name : names | std::views::take(kNamesShown))
    text += concat(text.empty() ? "'" : ", '", name, "'");
  return text;
}

/// Takes a shard's name apart: its start, its number, and "-of-" with the rest.
static std::smatch matchShard(const std::string &name) {
  static const std::regex pattern(R"((.*?)(\d{1,9})(-of-(\d{1,9}).*))");
  std::smatch parts;
  std::regex_match(name, parts, pattern);
  return parts;
}

static void requireOneWholeSet(const Names &files, const fs::path &folder) {
  std::smatch first = matchShard(*files.begin());
  for (const std::string &name : files)
    if (std::smatch own = matchShard(name); own.empty() || first.empty() ||
                                            own[1] != first[1] ||
                                            own[3] != first[3])
      throw Error(Status::InvalidInput, folder.string(),
                  ": the folder has several checkpoints, such as ",
                  quote(Names{*files.begin(), name, *files.rbegin()}),
                  "; name one of them");
  if (files.size() < std::stoul(first[4]))
    throw Error(Status::InvalidInput, folder.string(), ": the folder has ",
                files.size(), " of the ", std::stoul(first[4]), " shards of ",
                *files.begin(), "; download the others");
}

void Checkpoint::searchFolder() {
  Names indices, files;
  std::error_code error;
  for (const fs::path &entry : fs::directory_iterator(path, error)) {
    std::string name = entry.filename();
    // macOS leaves a hidden file beside each one that it copies.
    if (name.starts_with('.'))
      continue;
    if (name.ends_with(".safetensors.index.json"))
      indices.insert(name);
    else if (name.ends_with(".safetensors"))
      files.insert(name);
  }
  // In the order in which transformers looks.
  for (const char *name : {"model.safetensors", "model.safetensors.index.json"})
    if (files.contains(name) || indices.contains(name)) {
      path /= name;
      return;
    }
  const Names &found = indices.empty() ? files : indices;
  if (found.size() == 1 && matchShard(*found.begin()).empty()) {
    path /= *found.begin();
    return;
  }
  if (found.empty())
    throw Error(Status::InvalidInput, path.string(), ": ",
                error ? error.message() : "the folder has no .safetensors file",
                "; download the model's safetensors, or convert its weights");
  if (!indices.empty())
    throw Error(Status::InvalidInput, path.string(),
                ": the folder has several checkpoints, such as ", quote(found),
                "; name one of them");
  requireOneWholeSet(files, path);
  index.emplace();
  for (const std::string &file : files)
    for (const auto &[name, entry] : open(path / file).entries)
      if (!index->try_emplace(name, file).second)
        throw Error(Status::InvalidInput, path.string(), ": both ",
                    index->at(name), " and ", file, " have the weight '", name,
                    "'; remove the shards of the other checkpoint");
  path /= "";
}

Names Checkpoint::listNames() const {
  Names names;
  auto add = [&](const auto &map) {
    for (const auto &[name, value] : map)
      names.insert(name);
  };
  index ? add(*index) : add(shards.at(path).entries);
  return names;
}

std::map<std::string, Shape> Checkpoint::listShapes() {
  std::map<std::string, Shape> shapes;
  for (const std::string &name : listNames())
    if (const Shard &shard = open(getShardPath(name));
        shard.entries.contains(name))
      shapes[name] = shard.entries.at(name).shape;
  return shapes;
}

/// For each prefix that the `longer` names have, those that it makes one of the
/// `shorter`.
static std::map<std::string, Renaming> findPrefixes(const Names &longer,
                                                    const Names &shorter) {
  std::map<std::string, Renaming> prefixes;
  for (const std::string &name : longer)
    for (size_t end = 0; (end = name.find('.', end) + 1) > 0;)
      if (shorter.contains(name.substr(end)))
        prefixes[name.substr(0, end)][name] = name.substr(end);
  return prefixes;
}

/// A prefix counts only if it is on every name, or on none, so that one weight
/// is never taken for another. The one that finds the most wins.
static Renaming matchByPrefix(const Names &wanted, const Names &stored,
                              const fs::path &path) {
  std::vector<Renaming> choices;
  auto isStored = [&](const std::string &name) {
    return stored.contains(name);
  };
  for (auto &[prefix, found] : findPrefixes(wanted, stored))
    if (std::ranges::none_of(wanted, [&](const std::string &name) {
          return (name.starts_with(prefix) && isStored(name)) ||
                 found.contains(prefix + name);
        }))
      choices.push_back(std::move(found));
  if (std::ranges::none_of(wanted, isStored))
    for (const auto &[prefix, found] : findPrefixes(stored, wanted)) {
      Renaming &choice = choices.emplace_back();
      for (const auto &[longer, shorter] : found)
        choice[shorter] = longer;
    }
  std::ranges::sort(choices, [](const Renaming &a, const Renaming &b) {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  });
  if (choices.size() > 1 && choices[0].size() == choices[1].size() &&
      choices[0].begin()->first == choices[1].begin()->first)
    throw Error(Status::InvalidInput, path.string(), ": the weight '",
                choices[0].begin()->first, "' is missing, and could be '",
                choices[0].begin()->second, "' or '",
                choices[1].begin()->second,
                "'; give its baton.param the whole name");
  return choices.empty() ? Renaming() : choices[0];
}

/// The size of the vocabulary, if the folder's configuration ties the
/// embeddings, as it does unless it says otherwise.
static std::optional<int64_t> findTiedVocabulary(const fs::path &folder) {
  fs::path file = folder / "config.json";
  if (std::error_code absent; !fs::exists(file, absent))
    return std::nullopt;
  return readJson(MappedFile(file, "the model's configuration").getBytes(),
                  file.string() + ": this is not a model's configuration",
                  [](const Json &json) -> std::optional<int64_t> {
                    Json text = json.value("text_config", Json::object());
                    text.update(json);
                    if (!text.contains("vocab_size") ||
                        !text.value("tie_word_embeddings", true))
                      return std::nullopt;
                    return text.at("vocab_size");
                  });
}

/// The name under which a tied weight has been stored.
std::optional<std::string> Checkpoint::findTwin(const std::string &name,
                                                const TensorType &wanted) {
  // A lone shard lacks names for another reason, and so does any other layer.
  static const std::regex tiable(
      R"((.*\.)?(\w*(head|emb|wte|shared)\w*|output|output_projection|proj_out|decoder)\.weight)");
  std::string file = path.filename();
  if (!matchShard(file).empty() || name.size() > kLettersCompared ||
      !std::regex_match(name, tiable))
    return std::nullopt;
  std::optional<int64_t> vocabulary = findTiedVocabulary(path.parent_path());
  if (!vocabulary || wanted.shape.size() != 2 || wanted.shape[0] != vocabulary)
    return std::nullopt;
  Names twins;
  for (const auto &[other, shape] : listShapes())
    if (wanted.admits(shape))
      twins.insert(other);
  if (twins.size() > 1)
    throw Error(Status::InvalidInput, path.string(), ": the weight '", name,
                "' is missing, and could be tied to any of ", quote(twins),
                "; give its baton.param the name of its twin");
  return twins.empty() ? std::nullopt : std::optional(*twins.begin());
}

void Checkpoint::matchNames(const std::map<std::string, TensorType> &wanted) {
  storedNames.clear();
  if (held)
    return;
  Names stored = listNames(), names;
  for (const auto &[name, type] : wanted)
    names.insert(name);
  if (std::ranges::includes(stored, names))
    return;
  // For a name that it leaves out, safetensors notes the one that it keeps.
  Renaming tied;
  if (!index)
    for (const auto &[name, kept] : shards.at(path).metadata)
      if (stored.contains(kept) && !stored.contains(name))
        tied[name] = kept;
  // Checkpoints that began in TensorFlow have its names for a norm's weights.
  for (const std::string &kept : stored)
    for (auto [old, current] :
         {std::pair{"LayerNorm.gamma", "LayerNorm.weight"},
          {"LayerNorm.beta", "LayerNorm.bias"}})
      if (std::string name = kept.substr(0, kept.rfind(old)) + current;
          kept.ends_with(old) && !stored.contains(name))
        tied[name] = kept;
  for (const auto &[name, kept] : tied)
    stored.insert(name);
  Renaming prefixed = matchByPrefix(names, stored, path);
  for (const auto &[name, type] : wanted) {
    std::string found = prefixed.contains(name) ? prefixed[name] : name;
    if (tied.contains(found))
      found = tied[found];
    else if (!stored.contains(found))
      found = findTwin(name, type).value_or(name);
    storedNames[name] = found;
  }
}

static size_t countEdits(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i)
      diagonal =
          std::exchange(row[i], std::min({row[i] + 1, row[i - 1] + 1,
                                          diagonal + (letter != b[i - 1])}));
  }
  return row.back();
}

/// Those of the right shape that the program has no other use for come first.
std::string Checkpoint::describeNearest(const std::string &name,
                                        const TensorType &wanted) const {
  Names used;
  for (const auto &[own, stored] : storedNames)
    used.insert(stored);
  std::set<std::tuple<bool, bool, size_t, std::string>> ranked;
  for (const std::string &other : listNames()) {
    auto shard = shards.find(getShardPath(other));
    bool differs = shard != shards.end() &&
                   shard->second.entries.contains(other) &&
                   !wanted.admits(shard->second.entries.at(other).shape);
    if (other != name)
      ranked.emplace(differs, used.contains(other),
                     countEdits(name.substr(0, kLettersCompared),
                                other.substr(0, kLettersCompared)),
                     other);
  }
  return ranked.empty() ? ""
                        : ". The nearest names in this one are " +
                              quote(ranked | std::views::elements<3>);
}
