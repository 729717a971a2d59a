#include "ops/core/launch.hpp"

#include <bit>
#include <utility>

namespace clarinet::ops {

Int::Int(std::int64_t number) : value{static_cast<std::int32_t>(number)} {
  require(value == number, "a kernel needs the number {}, expected less than 2^31", number);
}

Divisor::Divisor(std::int64_t size) : value{size} {
  const auto nonzero = static_cast<std::uint64_t>(std::max<std::int64_t>(size, 1));
  shift = std::bit_width(nonzero - 1);
  multiplier = (((std::uint64_t{1} << shift) - nonzero) << 32) / nonzero + 1;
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

Launch& Launch::read_weights(const DeviceTensor& tensor) {
  read_flat(tensor).arguments.emplace_back(NextWeights{tensor.memory});
  return *this;
}

Launch& Launch::add_view(const DeviceTensor& tensor, bool written) {
  const Layout& layout = tensor.layout;
  Words words;
  for (const Dim& size : layout.shape) words.append(Int{size});
  // A slice's step may be huge when it takes one element.
  for (std::size_t axis = 0; axis < layout.shape.size(); ++axis)
    words.append(Int{layout.shape[axis] == 1 ? 0 : layout.pitches[axis]});
  return add_tensor(tensor, written, std::move(words));
}

Launch& Launch::add_tensor(const DeviceTensor& tensor, bool written, Words words) {
  arguments.emplace_back(Buffer{tensor, written});
  arguments.emplace_back(Placement{tensor, std::move(words)});
  return *this;
}

}  // namespace clarinet::ops
