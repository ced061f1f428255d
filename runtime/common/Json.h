// Parses JSON that came from outside.

#ifndef BATON_RUNTIME_COMMON_JSON_H
#define BATON_RUNTIME_COMMON_JSON_H

#include "common/Error.h"

#include <concepts>
#include <nlohmann/json.hpp>
#include <utility>

namespace baton {

/// Refuses a number that the integer it is read into cannot hold, where the
/// library would truncate it.
template <typename T, typename = void>
struct ExactSerializer : nlohmann::adl_serializer<T> {};

template <std::integral T>
  requires(!std::same_as<T, bool>)
struct ExactSerializer<T> : nlohmann::adl_serializer<T> {
  template <typename Number>
  // NOLINTNEXTLINE(readability-identifier-naming): the library's name.
  static void from_json(const Number &json, T &value) {
    const auto *natural = json.template get_ptr<const uint64_t *>();
    const auto *integer = json.template get_ptr<const int64_t *>();
    if (natural   ? !std::in_range<T>(*natural)
        : integer ? !std::in_range<T>(*integer)
                  : json.is_number())
      throw std::range_error(json.dump() + " is not a valid size or index");
    nlohmann::from_json(json, value);
  }
};

using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t,
                         uint64_t, double, std::allocator, ExactSerializer>;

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
  } catch (const std::range_error &error) {
    throw Error(Status::InvalidInput, complaint, ": ", error.what());
  }
}

/// Bytes that are not UTF-8, as a path may have, are replaced.
inline std::string toText(const Json &json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

} // namespace baton

#endif // BATON_RUNTIME_COMMON_JSON_H
