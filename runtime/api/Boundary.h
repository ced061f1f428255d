// What every function of the C interface needs.

#ifndef BATON_RUNTIME_API_BOUNDARY_H
#define BATON_RUNTIME_API_BOUNDARY_H

#include "baton/runtime/error.h"
#include "baton/runtime/view.h"
#include "core/Error.h"
#include "core/Runs.h"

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

/// 0 stands for the default.
std::chrono::steady_clock::duration toTimeout(double seconds);

/// Throws if the view is not that of a tensor.
Runs findRuns(const BatonView *tensor);

/// The plugins lie beside this library.
std::filesystem::path findPluginDirectory();
void *loadEntry(std::string_view plugin, const char *symbol);

} // namespace baton

#endif // BATON_RUNTIME_API_BOUNDARY_H
