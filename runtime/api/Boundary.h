// What every function of the C interface needs.

#ifndef BATON_RUNTIME_API_BOUNDARY_H
#define BATON_RUNTIME_API_BOUNDARY_H

#include "baton/runtime/error.h"
#include "baton/runtime/view.h"
#include "common/Error.h"
#include "hal/Runs.h"

#include <chrono>
#include <filesystem>

namespace baton {

/// No exception may reach C.
BatonError guard(auto body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const std::exception &error) {
    return batonErrorCreate(error.what());
  } catch (...) {
    return batonErrorCreate("an unknown exception was thrown");
  }
}

inline void require(bool holds, const char *complaint) {
  if (!holds)
    throw Error(Status::WrongUsage, complaint);
}

/// Copies the `given` bytes of a caller's options over zeros. Throws if they
/// set a member that this runtime does not have.
void copyOptions(void *known, size_t knownBytes, const void *options,
                 size_t given);
template <typename Options>
Options readOptions(const Options *options, size_t bytes) {
  Options known{};
  copyOptions(&known, sizeof known, options, bytes);
  return known;
}

/// The size that an options struct had while `member` was its last. Code that
/// was compiled then calls a function that is not told the size.
#define BATON_SIZE_UP_TO(Options, member)                                      \
  (offsetof(Options, member) + sizeof(Options::member))

/// 0 stands for the default.
std::chrono::steady_clock::duration toTimeout(double seconds);

/// Throws if the view is not that of a tensor.
Runs findRuns(const BatonView *tensor);

/// The plugins lie beside this library.
std::filesystem::path findPluginDirectory();
void *loadEntry(std::string_view plugin, const char *symbol);

} // namespace baton

#endif // BATON_RUNTIME_API_BOUNDARY_H
