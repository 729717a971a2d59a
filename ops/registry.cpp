#include "ops/core/op.hpp"

namespace clarinet::ops {

const OpDef& definition_of(schema::Op type) {
  constexpr auto count = static_cast<std::size_t>(schema::Op::MAX);
  static const auto all = []<std::size_t... index>(std::index_sequence<index...>) {
    return std::array{define<static_cast<schema::Op>(index + 1)>()...};
  }(std::make_index_sequence<count>{});
  const auto number = static_cast<std::size_t>(type);
  require(number >= 1 && number <= count, "found operator number {}, expected 1 to {}", number, count);
  return all[number - 1];
}

}  // namespace clarinet::ops
