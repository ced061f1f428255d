// Runs baton-compile on a source, into a temporary artefact.

#include "Compiler.h"
#include "common/Json.h"
#include "common/MappedFile.h"

#include <csignal>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace baton;
namespace fs = std::filesystem;

fs::path baton::getToolDirectory() {
  return fs::read_symlink("/proc/self/exe").parent_path();
}

TemporaryArtefact::Directory::Directory() {
  auto held = deferInterrupts();
  const char *root = std::getenv("TMPDIR");
  std::string name = concat(root && *root ? root : "/tmp", "/baton-XXXXXX");
  if (!mkdtemp(name.data()))
    throw Error(Status::RunFailure, name,
                ": cannot make a temporary directory: ", describeErrno(),
                "; set TMPDIR");
  path = name;
}

void TemporaryArtefact::Directory::remove() const {
  std::error_code ignored;
  fs::remove_all(path, ignored);
}

/// Returns the status as waitpid gives it.
static int runCommand(std::vector<std::string> command) {
  std::vector<char *> words;
  words.reserve(command.size() + 1);
  for (std::string &word : command)
    words.push_back(word.data());
  words.push_back(nullptr);
  pid_t child = 0;
  // It cleans up after itself, and must have before its directory is removed.
  Cleanup stop([&] {
    if (child > 0 && kill(child, SIGTERM) == 0)
      waitpid(child, nullptr, 0);
  });
  {
    auto held = deferInterrupts();
    errno =
        posix_spawnp(&child, words[0], nullptr, nullptr, words.data(), environ);
  }
  if (errno != 0)
    throw Error(Status::RunFailure, "cannot start ", command[0], ": ",
                describeErrno(),
                "; put it beside baton-run, or compile the model elsewhere");
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR)
    ;
  auto held = deferInterrupts();
  child = 0;
  return status;
}

TemporaryArtefact::TemporaryArtefact(const Options &options) {
  fs::path sibling = getToolDirectory() / "baton-compile";
  fs::path report = directory.path / "report.json";
  std::vector<std::string> command = {fs::exists(sibling) ? sibling
                                                          : sibling.filename(),
                                      options.model,
                                      "-o",
                                      getPath(),
                                      "--report",
                                      report,
                                      "--no-prediction"};
  if (!options.profile.empty())
    command.push_back("--profile=" + options.profile);
  command.insert(command.end(), options.compileFlags.begin(),
                 options.compileFlags.end());
  Clock::time_point start = Clock::now();
  int status = runCommand(command);
  if (!WIFEXITED(status) || WEXITSTATUS(status) > 2)
    throw Error(Status::RunFailure, options.model,
                ": baton-compile ended abnormally");
  if (WEXITSTATUS(status) != 0)
    throw Error(static_cast<Status>(WEXITSTATUS(status)), options.model,
                ": the program could not be compiled");
  statistics.seconds =
      std::chrono::duration<double>(Clock::now() - start).count();
  readJson(MappedFile(report, "the compiler's report").getBytes(),
           "the compiler's report is damaged", [&](const Json &json) {
             statistics.cacheHits = json.at("cache").at("hits");
             statistics.cacheMisses = json.at("cache").at("misses");
           });
}
