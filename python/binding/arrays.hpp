#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "clarinet/session.hpp"

// Tensors to and from Python's arrays, with no copy either way.
namespace clarinet::python {

namespace nb = nanobind;

using Array = nb::ndarray<nb::numpy>;
using Arrays = nb::typed<nb::dict, std::string, Array>;
using AnyArrays = nb::typed<nb::mapping, std::string, nb::any>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

/// A view that keeps the array alive. `subject` names it in errors.
Tensor to_tensor(nb::handle array, const std::string& subject);
TensorMap to_tensors(const AnyArrays& arrays);
/// It keeps the tensor's memory alive.
Array to_array(const Tensor& tensor);

template <class Work>
decltype(auto) without_gil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

void bind_models(nb::module_& module);
void bind_sessions(nb::module_& module);
void bind_images(nb::module_& module);

}  // namespace clarinet::python
