#include "clarinet/types.hpp"

#include <fmt/ranges.h>

#include <numeric>

#include "base/fail.hpp"
#include "base/text.hpp"
// The one place where the schema's large functions are compiled.
#include "clarinet/model_generated.inc"

namespace clarinet {

std::size_t size_of(DType dtype) {
  switch (dtype) {
    case DType::I64: return 8;
    case DType::F32:
    case DType::I32: return 4;
    case DType::F16: return 2;
    case DType::I8:
    case DType::U8:
    case DType::F8:
    case DType::Bool: return 1;
  }
  fail(ErrorKind::Model, "found the element type {}, expected 0 to {}", static_cast<int>(dtype),
       static_cast<int>(DType::F8));
}

bool is_float(DType dtype) { return dtype == DType::F32 || dtype == DType::F16 || dtype == DType::F8; }

std::int64_t element_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0) fail(ErrorKind::Model, "the shape is {}, expected no negative size", to_string(shape));
    count = checked_mul(count, size);
  }
  return count;
}

std::vector<int> axis_order(Format format, std::size_t rank) {
  std::vector<int> order(rank);
  std::ranges::iota(order, 0);
  if (format == Format::Bfyx) return order;
  const std::string name = to_string(format);
  require(rank == 4, "the format {} is for tensors of rank 4, found rank {}", name, rank);
  for (std::size_t i = 0; i < name.size(); ++i)
    order[i] = static_cast<int>(std::string_view{"bfyx"}.find(name[i]));
  return order;
}

std::string to_string(DType dtype) { return snake_case(schema::EnumNameDType(dtype)); }
std::string to_string(Format format) { return snake_case(schema::EnumNameFormat(format)); }
std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ",")); }

std::string to_string(const std::vector<Axis>& shape) {
  std::vector<std::string> sizes;
  sizes.reserve(shape.size());
  for (const Axis& axis : shape) sizes.push_back(axis.name.empty() ? std::to_string(axis.size) : axis.name);
  return fmt::format("[{}]", fmt::join(sizes, ","));
}

}  // namespace clarinet
