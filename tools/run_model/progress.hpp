#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <utility>

namespace clarinet::tools {

/// A bar on the terminal that appears only if the work takes a while, and leaves no trace.
class Progress {
 public:
  explicit Progress(const char* label) : label_{label} {}
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() { erase(); }

  void update(std::size_t done, std::size_t total) {
    constexpr std::size_t width = 30;
    shown_ = isatty(STDERR_FILENO) != 0 &&
             std::chrono::steady_clock::now() - start_ > std::chrono::milliseconds{500};
    if (shown_)
      fmt::print(stderr, "\r{} [{:<{}}] {} of {}", label_, std::string(width * done / total, '#'), width,
                 done, total);
  }

  /// Comes before any other output.
  void erase() {
    if (std::exchange(shown_, false)) std::fputs("\r\033[K", stderr);
  }

 private:
  const char* label_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool shown_ = false;
};

}  // namespace clarinet::tools
