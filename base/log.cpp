#include "base/log.hpp"

#include <spdlog/spdlog.h>

namespace clarinet {
namespace {

void write(spdlog::level::level_enum level, std::string_view message) {
  if (const auto logger = spdlog::get("clarinet")) logger->log(level, message);
}

}  // namespace

void log_debug(std::string_view message) { write(spdlog::level::debug, message); }
void log_info(std::string_view message) { write(spdlog::level::info, message); }
void log_warning(std::string_view message) { write(spdlog::level::warn, message); }

}  // namespace clarinet
