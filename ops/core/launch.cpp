#include "ops/core/launch.hpp"

#include <utility>

namespace clarinet::ops {
namespace {

void append(Launch::Words& words, const Dim& value) {
  require(std::in_range<std::int32_t>(value.value()), "a kernel needs the number {}, expected less than 2^31",
          value.value());
  words.push_back(static_cast<std::int32_t>(value.value()));
}

}  // namespace

void add_divisors(Dims& words, const Shape& sizes) {
  for (const std::int64_t size : sizes) {
    const auto value = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1));
    const auto shift = static_cast<int>(std::bit_width(value - 1));
    const auto multiplier =
        static_cast<std::uint32_t>((((std::uint64_t{1} << shift) - value) << 32) / value + 1);
    words.insert(words.end(), {size, std::bit_cast<std::int32_t>(multiplier), shift});
  }
}

double Launch::bytes() const {
  double total = 0;
  for (const Argument& argument : arguments) {
    const auto* buffer = std::get_if<Buffer>(&argument);
    if (buffer == nullptr) continue;
    const Layout& layout = buffer->tensor.layout;
    double elements = 1;
    for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
      elements *= layout.pitches[axis] == 0 ? 1 : static_cast<double>(layout.shape[axis].value());
    total += std::min(elements, static_cast<double>(layout.extent())) *
             static_cast<double>(size_of(buffer->tensor.dtype));
  }
  return total;
}

Launch& Launch::integers(const Dims& values) {
  Words words;
  for (const Dim& value : values) append(words, value);
  arguments.emplace_back(std::move(words));
  return *this;
}

Launch& Launch::read_weights(const DeviceTensor& tensor) {
  read_flat(tensor).arguments.emplace_back(NextWeights{tensor.memory});
  return *this;
}

Launch& Launch::add_view(const DeviceTensor& tensor, bool written) {
  const Layout& layout = tensor.layout;
  Words words;
  for (const Dim& size : layout.shape) append(words, size);
  // A slice's step may be huge when it takes one element.
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis) {
    append(words, layout.shape[axis] == 1 ? 0 : layout.pitches[axis]);
  }
  return add_tensor(tensor, written, std::move(words));
}

Launch& Launch::add_tensor(const DeviceTensor& tensor, bool written, Words words) {
  arguments.emplace_back(Buffer{tensor, written});
  arguments.emplace_back(Placement{tensor, std::move(words)});
  return *this;
}

}  // namespace clarinet::ops
