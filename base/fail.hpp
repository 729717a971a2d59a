#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>

#include "clarinet/error.hpp"

namespace clarinet {

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<Args...> message, Args&&... args) {
  throw Error{kind, fmt::format(message, std::forward<Args>(args)...)};
}

/// Fails with a fault of the model. The arguments are evaluated either way, so keep them cheap.
template <class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) fail(ErrorKind::Model, message, std::forward<Args>(args)...);
}

/// Runs `work`, and puts `context` before the message of any error from it.
template <class Work>
decltype(auto) with_context(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error{error.kind(), fmt::format("{}: {}", context, error.what()), error.node()};
  }
}

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  require(!__builtin_add_overflow(a, b, &sum), "the size {} + {} overflows 64 bits", a, b);
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product), "the size {} * {} overflows 64 bits", a, b);
  return product;
}

}  // namespace clarinet
