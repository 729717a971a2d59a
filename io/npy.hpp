#pragma once

#include "base/files.hpp"
#include "clarinet/tensor.hpp"

namespace clarinet {

/// 2^31 doubles: more than any input holds.
inline constexpr std::size_t most_npy_bytes = std::size_t{16} << 30;

/// Enough to hold any header.
inline constexpr std::size_t npy_start_bytes = std::size_t{1} << 17;

/// From the file's first bytes, refuses one whose header is faulty or past a limit.
void check_npy_start(const Bytes& start);

/// It may change the bytes.
Tensor parse_npy(const Bytes& file);

}  // namespace clarinet
