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

}  // namespace

Tensor load_input(const std::filesystem::path& path, const TensorInfo& input) {
  const bool is_array = extension_of(path) == ".npy";
  const Tensor loaded = is_array ? load_npy(path) : load_image(path);
  return with_context(path.string(),
                      [&] { return is_array ? in_type_of(loaded, input) : preprocess(loaded, input); });
}

}  // namespace clarinet
