// How the runtime reports failure.

#ifndef BATON_RUNTIME_COMMON_ERROR_H
#define BATON_RUNTIME_COMMON_ERROR_H

#include <cstdint>
#include <sstream>
#include <stdexcept>

namespace baton {

/// The values are the tools' exit statuses.
enum class Status : uint8_t { Ok, InvalidInput, WrongUsage, RunFailure };

template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

/// Never thrown through generated code.
class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(Status status, const Parts &...parts)
      : std::runtime_error(concat(parts...)), status(status) {}

  Status getStatus() const { return status; }

private:
  Status status;
};

/// A rank stops because another has failed, and that one names the cause.
class PeerFailed : public Error {
public:
  explicit PeerFailed(Status status = Status::RunFailure,
                      std::string_view cause = "another rank has failed")
      : Error(status, cause) {}
};

} // namespace baton

#endif // BATON_RUNTIME_COMMON_ERROR_H
