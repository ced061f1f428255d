// Parses JSON that came from outside.

#ifndef BATON_RUNTIME_CORE_JSON_H
#define BATON_RUNTIME_CORE_JSON_H

#include "core/Error.h"

#include <nlohmann/json.hpp>

namespace baton {

using Json = nlohmann::json;

constexpr int kMaxJsonDepth = 64;

/// Runs `read` on the parsed text. Malformed JSON, and any key or type that
/// `read` misses, become an Error that starts with `complaint`.
template <typename Read>
auto readJson(std::string_view text, const std::string &complaint, Read read) {
  auto limitDepth = [&](int depth, Json::parse_event_t, Json &) {
    if (depth > kMaxJsonDepth)
      throw Error(Status::InvalidInput, complaint, ": it nests more than ",
                  kMaxJsonDepth, " deep");
    return true;
  };
  try {
    return read(Json::parse(text, limitDepth));
  } catch (const Json::exception &error) {
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find("] ") + 2);
    throw Error(Status::InvalidInput, complaint, ": ", cause.substr(0, 160));
  }
}

/// Bytes that are not UTF-8, as a path may have, are replaced.
inline std::string toText(const Json &json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

} // namespace baton

#endif // BATON_RUNTIME_CORE_JSON_H
