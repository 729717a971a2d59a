#pragma once

#include <cstdint>

namespace clarinet::ocl {

/// What a kernel can report. The values are those of fault.clh.
enum class Fault : std::uint8_t { HalfOverflow, BadIndex, ExpiredWait, InexactInteger };

inline constexpr const char* half_overflow_message =
    "overflows half: found a magnitude above 65504, expected at most that in f16 mode; keep this node in f32 "
    "with --keep-f32, or the whole model";

inline constexpr const char* inexact_integer_message =
    "found an integer that f32 cannot hold, expected one of at most 16777216 where integers pass through "
    "floats";

/// A run's status word: all ones, or the lowest `node << 4 | fault` that any kernel reported.
struct StatusWord {
  static constexpr std::uint32_t clear = ~0U;
  std::uint32_t bits = clear;

  bool has_fault() const { return bits != clear; }
  int node() const { return static_cast<int>(bits >> 4); }
  Fault fault() const { return static_cast<Fault>(bits & 15); }
};

}  // namespace clarinet::ocl
