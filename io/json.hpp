#pragma once

#include <nlohmann/json.hpp>

namespace clarinet {

using Json = nlohmann::ordered_json;

/// Names come from users' files, so bytes that are not UTF-8 are replaced and not refused.
inline std::string to_text(const Json& json, int indent = 2) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace clarinet
