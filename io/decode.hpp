#pragma once

#include "clarinet/tensor.hpp"

namespace clarinet {

inline constexpr std::int64_t most_pixels = std::int64_t{1} << 28;

}  // namespace clarinet
