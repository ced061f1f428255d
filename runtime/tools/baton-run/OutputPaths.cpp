// Keeps a run's files apart from those that are not its own.

#include "OutputPaths.h"
#include "common/Error.h"

#include <algorithm>
#include <iostream>
#include <map>
#include <set>

using namespace baton;
namespace fs = std::filesystem;

fs::path baton::getOutputPath(const Options &options, size_t batch,
                              size_t output) {
  fs::path folder = options.output;
  return (options.streams ? folder / concat(batch) : folder) /
         concat(output, ".npy");
}

static std::set<fs::path> listOutputs(const Options &options, size_t batches,
                                      size_t outputs) {
  std::set<fs::path> paths;
  for (size_t i = 0; i < batches * outputs && !options.output.empty(); ++i)
    paths.insert(getOutputPath(options, i / outputs, i % outputs));
  return paths;
}

/// The files of the model and of the checkpoint, which may be folders.
static std::vector<fs::path> listModelFiles(const Options &options) {
  std::error_code error;
  fs::path model = options.model, weights = options.weights;
  std::vector<fs::path> files = {model, weights};
  for (const char *name :
       {"manifest.json", "code.so", "kernels.ptx", "weights.safetensors"})
    files.push_back(model / name);
  if (weights.extension() == ".json")
    weights = fs::absolute(weights, error).parent_path();
  for (const fs::path &file : fs::directory_iterator(weights, error))
    if (file.extension() == ".safetensors" ||
        file.filename() == "config.json" ||
        file.string().ends_with(".index.json"))
      files.push_back(file);
  return files;
}

void baton::checkOutputPaths(const Options &options, size_t batches,
                             size_t outputs) {
  // What each file is used as, by the name that all links lead to.
  std::map<fs::path, std::string_view> uses;
  auto use = [&](const fs::path &path, std::string_view role, bool writes) {
    std::error_code error;
    if (path.empty() || fs::is_other(path, error) ||
        !(writes || fs::is_regular_file(path, error)))
      return;
    auto [entry, isNew] = uses.try_emplace(
        fs::weakly_canonical(fs::absolute(path, error), error), role);
    if (writes && !isNew && !error)
      throw Error(Status::WrongUsage, path.string(), ": ", role,
                  " would overwrite this file, which belongs to ",
                  entry->second, "; choose another place for it");
  };
  for (const std::string &input : options.inputs)
    use(input, "--input", /*writes=*/false);
  for (const fs::path &file : listModelFiles(options))
    use(file, "the model", /*writes=*/false);
  use(options.profile, "--profile", /*writes=*/false);
  for (const fs::path &output : listOutputs(options, batches, outputs))
    use(output, "--output", /*writes=*/true);
  use(options.captures, "--captures", /*writes=*/true);
  use(options.trace, "--trace", /*writes=*/true);
  use(options.timeline, "--timeline", /*writes=*/true);
  use(options.report, "--report", /*writes=*/true);
}

static void findResults(const fs::path &folder, int depth,
                        std::set<fs::path> &found) {
  std::error_code error;
  for (const fs::path &entry : fs::directory_iterator(folder, error)) {
    if (entry.stem().string().find_first_not_of("0123456789") !=
        std::string::npos)
      continue;
    if (entry.extension() == ".npy")
      found.insert(entry);
    else if (depth > 0)
      findResults(entry, depth - 1, found);
  }
}

void baton::warnOfOtherOutputs(const Options &options, size_t batches,
                               size_t outputs) {
  constexpr size_t kNamesShown = 8;
  std::set<fs::path> others;
  findResults(options.output, /*depth=*/1, others);
  for (const fs::path &own : listOutputs(options, batches, outputs))
    others.erase(own);
  std::string names;
  for (size_t shown = 0; const fs::path &other : others)
    if (shown++ < kNamesShown)
      names += concat(names.empty() ? "" : ", ", other.string());
  if (!names.empty())
    std::cerr << concat("baton-run: warning: this run did not write ", names,
                        others.size() > kNamesShown ? " and others" : "",
                        "; remove what an earlier run has left\n");
}
