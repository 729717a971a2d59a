#include <cmath>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/io.hpp"

namespace clarinet {
namespace {

Tensor in_type_of(const Tensor& tensor, const TensorInfo& input) {
  if (tensor.dtype() == input.dtype) return tensor;
  const bool has_bools = tensor.dtype() == DType::Bool || input.dtype == DType::Bool;
  if (has_bools || is_float(tensor.dtype()) != is_float(input.dtype)) {
    fail(ErrorKind::Input, "it holds {}, expected {} for input '{}'", to_string(tensor.dtype()),
         to_string(input.dtype), input.name);
  }
  Tensor result = tensor.cast(input.dtype);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (is_float(input.dtype) ? std::isinf(result.real(i)) != std::isinf(tensor.real(i))
                              : result.integer(i) != tensor.integer(i)) {
      fail(ErrorKind::Input, "it holds the value {}, expected one that fits {} for input '{}'",
           tensor.real(i), to_string(input.dtype), input.name);
    }
  }
  return result;
}

bool lacks_batch_axis(const Shape& shape, const std::vector<Axis>& declared) {
  const auto allows = [](const Axis& axis, std::int64_t size) {
    return !axis.name.empty() || axis.size == size;
  };
  return shape.size() + 1 == declared.size() && allows(declared[0], 1) &&
         std::equal(declared.begin() + 1, declared.end(), shape.begin(), allows);
}

}  // namespace

Tensor as_input(const Tensor& tensor, const TensorInfo& input) {
  Shape shape = tensor.shape();
  if (!lacks_batch_axis(shape, input.shape)) return in_type_of(tensor, input);
  shape.insert(shape.begin(), 1);
  return in_type_of(tensor, input).reshaped(shape);
}

Tensor load_input(const std::filesystem::path& path, const TensorInfo& input) {
  const std::string extension = extension_of(path);
  const bool is_array = extension == ".npy" || extension == ".npz";
  const Tensor loaded = !is_array             ? load_image(path)
                        : extension == ".npy" ? load_npy(path)
                                              : load_npz(path, input.name);
  return with_context(path.string(),
                      [&] { return is_array ? as_input(loaded, input) : preprocess(loaded, input); });
}

}  // namespace clarinet
