#pragma once

#include <cstring>

#include "ops/core/dim.hpp"

// The host's side of arguments.clh.
namespace clarinet::ops {

/// Throws unless the number fits. A size that is not yet a number, as in a kernel's example, is 0.
struct Int {
  Int(std::int64_t number = 0);
  Int(const Dim& size) : Int{size.fixed() ? size.value() : 0} {}

  std::int32_t value;
};

using Uint = Int;

/// That of divisor.clh.
struct Divisor {
  Divisor(std::int64_t size);

  Int value;
  std::uint32_t multiplier;
  std::uint32_t shift;
};

/// The bytes of one argument.
struct Words : std::vector<std::int32_t> {
  Words() = default;
  template <class Struct>
    requires std::is_trivially_copyable_v<Struct>
  Words(const Struct& value) {
    append(value);
  }

  template <class Struct>
  Words& append(const Struct& value) {
    static_assert(alignof(Struct) == sizeof(value_type));
    resize(size() + sizeof(Struct) / sizeof(value_type));
    std::memcpy(reinterpret_cast<std::byte*>(data() + size()) - sizeof(Struct), &value, sizeof(Struct));
    return *this;
  }
};

}  // namespace clarinet::ops
