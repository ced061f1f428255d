// Hashes what an object file was compiled from.

#include "Sources.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/StringSaver.h"

#include <set>

using namespace llvm;
using namespace mlir::baton;

static std::string resolve(StringRef directory, StringRef path) {
  SmallString<256> whole(sys::path::is_absolute(path) ? "" : directory);
  sys::path::append(whole, path);
  SmallString<256> real;
  return sys::fs::real_path(whole, real) ? "" : real.str().str();
}

static std::string readFile(const Twine &path) {
  auto buffer = MemoryBuffer::getFile(path);
  return buffer ? (*buffer)->getBuffer().str() : "";
}

static sys::TimePoint<> getModified(StringRef path) {
  sys::fs::file_status status;
  (void)sys::fs::status(path, status);
  return status.getLastModificationTime();
}

static SmallVector<std::string> splitWords(StringRef line) {
  BumpPtrAllocator allocator;
  StringSaver saver(allocator);
  SmallVector<const char *> words;
  cl::TokenizeGNUCommandLine(line, saver, words);
  return {words.begin(), words.end()};
}

Sources::Sources(std::string source, std::string build,
                 ArrayRef<std::string> skipped)
    : sourceRoot(std::move(source)), buildRoot(std::move(build)) {
  for (const std::string &directory : skipped)
    if (std::string real = resolve("", directory); !real.empty())
      upstream.push_back(real + "/");
  Expected<json::Value> database =
      json::parse(readFile(buildRoot + "/compile_commands.json"));
  if (!database) {
    consumeError(database.takeError());
    return;
  }
  for (const json::Value &value : *database->getAsArray()) {
    auto get = [&](StringRef key) {
      return value.getAsObject()->getString(key).value_or("");
    };
    addCommand(get("directory"), get("file"), get("command"));
  }
}

void Sources::addCommand(StringRef directory, StringRef source,
                         StringRef line) {
  Command command;
  command.files.push_back(resolve(directory, source));
  std::string object;
  SmallVector<std::string> words = splitWords(line);
  llvm::erase(words, "-Xclang");
  for (size_t i = 1; i < words.size(); ++i) {
    StringRef word = words[i];
    auto takes = [&](StringRef flag) {
      if (!word.consume_front(flag))
        return false;
      if (word.empty() && i + 1 < words.size())
        word = words[++i];
      return true;
    };
    if (takes("-o"))
      object = resolve(directory, word);
    else if (takes("-I") || takes("-isystem") || takes("-iquote"))
      command.directories.push_back(resolve(directory, word));
    else if (!takes("-include-pch") && takes("-include"))
      command.files.push_back(resolve(directory, word));
    // A flag, or the second word of one such as `-D NAME`.
    else if (word.starts_with("-") ||
             (words[i - 1].size() == 2 && words[i - 1] != "-c"))
      command.flags += withoutRoots(word) + "\n";
  }
  commands[object] = std::move(command);
}

std::string Sources::withoutRoots(StringRef text) const {
  std::string result(text);
  for (const std::string &root : {buildRoot, sourceRoot})
    for (size_t at = 0; (at = result.find(root, at)) != std::string::npos;)
      result.replace(at++, root.size(), "$");
  return result;
}

bool Sources::isUpstream(StringRef path) const {
  return any_of(upstream, [&](StringRef top) { return path.starts_with(top); });
}

const Sources::File &Sources::read(const std::string &path) {
  auto [entry, isNew] = files.try_emplace(path);
  File &file = entry->second;
  if (!isNew)
    return file;
  std::string text = readFile(path);
  file.modified = getModified(path);
  Hasher hasher;
  hasher.add(withoutRoots(text));
  // TableGen lists what it read beside what it wrote.
  for (const std::string &word : splitWords(readFile(path + ".d")))
    if (std::string input = resolve(buildRoot, word);
        input.ends_with(".td") && !isUpstream(input))
      hasher.add(readFile(input));
  file.digest = hasher.finish();

  for (StringRef line : split(text, '\n')) {
    line.consume_front("\xEF\xBB\xBF");
    auto consume = [&](StringRef word) {
      line = line.ltrim();
      return line.consume_front(word);
    };
    if (!consume("#") || !consume("include"))
      continue;
    line.consume_front("_next");
    line = line.ltrim();
    if (line.starts_with("\"") || line.starts_with("<"))
      file.includes.emplace_back(line.substr(0, line.find_first_of("\">", 1)));
    else
      file.hasComputedInclude = true;
  }
  return file;
}

std::optional<Digest> Sources::hash(StringRef object) {
  auto found = commands.find(resolve("", object));
  if (found == commands.end())
    return std::nullopt;
  const Command &command = found->second;
  sys::TimePoint<> compiled = getModified(object);
  Hasher hasher;
  hasher.add(command.flags);
  SetVector<std::string, std::vector<std::string>, std::set<std::string>> paths(
      command.files.begin(), command.files.end());
  for (size_t i = 0; i < paths.size(); ++i) {
    std::string path = paths[i];
    const File &file = read(path);
    // A file that was saved during the build is not what the object holds.
    if (file.hasComputedInclude || file.modified > compiled)
      return std::nullopt;
    hasher.add(file.digest);
    for (StringRef include : file.includes) {
      std::string header;
      if (include.front() == '"')
        header = resolve(sys::path::parent_path(path), include.drop_front());
      for (const std::string &directory : command.directories)
        if (header.empty() && !directory.empty())
          header = resolve(directory, include.drop_front());
      if (!header.empty() && !isUpstream(header))
        paths.insert(header);
    }
  }
  return hasher.finish();
}
