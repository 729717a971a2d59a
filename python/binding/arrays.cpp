#include "arrays.hpp"

#include <array>

namespace clarinet::python {
namespace {

using nb::dlpack::dtype_code;

struct ElementType {
  DType dtype;
  dtype_code code;

  nb::dlpack::dtype in_dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  }
};

constexpr std::array<ElementType, 7> element_types{{{DType::F32, dtype_code::Float},
                                                    {DType::F16, dtype_code::Float},
                                                    {DType::I64, dtype_code::Int},
                                                    {DType::I32, dtype_code::Int},
                                                    {DType::I8, dtype_code::Int},
                                                    {DType::U8, dtype_code::UInt},
                                                    {DType::Bool, dtype_code::Bool}}};

[[noreturn]] void refuse(nb::handle object, const std::string& subject, const char* expected) {
  const nb::str found = nb::hasattr(object, "dtype")
                            ? nb::str("{} of {}").format(nb::inst_name(object), object.attr("dtype"))
                            : nb::inst_name(object);
  throw nb::type_error((subject + ": found " + found.c_str() + ", expected " + expected).c_str());
}

}  // namespace

Tensor to_tensor(nb::handle array, const std::string& subject) {
  const auto view = std::make_shared<nb::ndarray<nb::ro, nb::device::cpu>>();
  if (!nb::try_cast(array, *view, false) || !view->is_valid())
    refuse(array, subject, "an array on the host, in its byte order and with no gradient");
  const auto* type = std::ranges::find(element_types, view->dtype(), &ElementType::in_dlpack);
  if (type == element_types.end())
    refuse(array, subject, "float32, float16, int64, int32, int8, uint8 or bool");
  return {type->dtype,
          {view->shape_ptr(), view->shape_ptr() + view->ndim()},
          {view->stride_ptr(), view->stride_ptr() + view->ndim()},
          0,
          {view, static_cast<std::byte*>(const_cast<void*>(view->data()))}};
}

TensorMap to_tensors(const AnyArrays& arrays) {
  TensorMap tensors;
  for (const nb::handle key : arrays.keys()) {
    if (!nb::isinstance<nb::str>(key)) refuse(key, "a name", "str");
    const auto name = nb::cast<std::string>(key);
    tensors.emplace(name, to_tensor(nb::object{arrays[key]}, "'" + name + "'"));
  }
  return tensors;
}

Array to_array(const Tensor& tensor) {
  if (tensor.dtype() == DType::F8) throw nb::type_error("found an output in f8, expected a type of NumPy's");
  const nb::capsule owner{new Tensor{tensor}, [](void* kept) noexcept { delete static_cast<Tensor*>(kept); }};
  const std::vector<std::size_t> shape{tensor.shape().begin(), tensor.shape().end()};
  return {tensor.data(),
          shape.size(),
          shape.data(),
          owner,
          tensor.pitches().data(),
          std::ranges::find(element_types, tensor.dtype(), &ElementType::dtype)->in_dlpack()};
}

}  // namespace clarinet::python
