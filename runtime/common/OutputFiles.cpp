// A set of files that appear together or not at all.

#include "common/OutputFiles.h"
#include "common/Error.h"
#include "common/MappedFile.h"

#include <unistd.h>

using namespace baton;
namespace fs = std::filesystem;

void OutputFiles::discard() const {
  std::error_code ignored;
  for (const File &file : files)
    fs::remove(file.temporary, ignored);
  for (auto made = madeDirectories.rbegin(); made != madeDirectories.rend();
       ++made)
    fs::remove(*made, ignored);
}

void OutputFiles::fail(const std::string &cause) const {
  throw Error(Status::RunFailure, files.back().path.string(),
              ": cannot write the file: ", cause);
}

void OutputFiles::begin(const fs::path &path) {
  close();
  auto held = deferInterrupts();
  File &file = files.emplace_back(File{path, {}});
  std::error_code error;
  fs::path directory;
  for (const fs::path &part : path.parent_path()) {
    directory /= part;
    if (fs::create_directory(directory, error))
      madeDirectories.push_back(directory);
  }
  if (!fs::exists(path, error) || fs::is_regular_file(path, error)) {
    // Renaming onto a link would replace the link and not its target.
    if (fs::path target = fs::canonical(path, error); !error)
      file.path = target;
    file.temporary =
        concat(file.path.string(), '.', getpid(), '.', files.size(), ".part");
  }
  // Opening a pipe waits for its reader.
  if (file.temporary.empty())
    held.unlock();
  stream.reset(std::fopen(
      (file.temporary.empty() ? path : file.temporary).c_str(), "wbe"));
  if (!stream)
    fail(describeErrno());
}

void OutputFiles::append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), stream.get()) != bytes.size())
    fail(describeErrno());
}

void OutputFiles::close() {
  if (stream && std::fclose(stream.release()) != 0)
    fail(describeErrno());
}

void OutputFiles::commit() {
  close();
  auto held = deferInterrupts();
  for (; !files.empty(); files.pop_back())
    if (const File &file = files.back();
        !file.temporary.empty() &&
        std::rename(file.temporary.c_str(), file.path.c_str()) != 0)
      fail(describeErrno());
  madeDirectories.clear();
}

static std::optional<std::string> findCause(auto step) noexcept {
  try {
    step();
    return std::nullopt;
  } catch (const std::exception &error) {
    std::string_view message = error.what();
    return std::string(message.substr(message.rfind(": ") + 2));
  }
}

std::optional<std::string>
OutputFiles::tryWrite(const fs::path &path, std::string_view bytes) noexcept {
  return findCause([&] {
    begin(path);
    append(bytes);
    close();
  });
}

std::optional<std::string> OutputFiles::tryCommit() noexcept {
  return findCause([&] { commit(); });
}

bool baton::overwrites(const fs::path &output, const fs::path &other) {
  std::error_code error;
  if (output.empty() || other.empty() || fs::is_other(output, error))
    return false;
  auto resolve = [&](const fs::path &path) {
    return (fs::weakly_canonical(fs::absolute(path, error), error) / "")
        .string();
  };
  std::string inner = resolve(output), outer = resolve(other);
  return !inner.empty() && !outer.empty() && inner.starts_with(outer);
}
