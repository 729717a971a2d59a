#pragma once

#include <string_view>

namespace clarinet {

/// Writes to the spdlog logger called "clarinet", if the program has registered one.
void log_debug(std::string_view message);
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace clarinet
