#pragma once

#include "base/files.hpp"
#include "clarinet/tensor.hpp"

namespace clarinet {

/// 2^31 doubles: more than any input holds.
inline constexpr std::size_t most_npy_bytes = std::size_t{16} << 30;

/// It may change the bytes.
Tensor parse_npy(const Bytes& file);

}  // namespace clarinet
