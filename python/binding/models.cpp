#include <nanobind/stl/variant.h>

#include "arrays.hpp"
#include "clarinet/frames.hpp"
#include "clarinet/onnx.hpp"

namespace clarinet::python {
namespace {

using namespace nb::literals;

std::vector<std::variant<std::int64_t, std::string>> sizes_and_names(const TensorInfo& info) {
  std::vector<std::variant<std::int64_t, std::string>> axes(info.shape.size());
  std::ranges::transform(info.shape, axes.begin(), [](const Axis& axis) -> decltype(axes)::value_type {
    if (axis.name.empty()) return axis.size;
    return axis.name;
  });
  return axes;
}

Model import_with(const std::filesystem::path& path, std::vector<std::string> class_names, bool half_weights,
                  bool paste_masks, std::optional<Preprocessing> preprocessing,
                  std::vector<std::string> inputs) {
  return import_onnx(
      path,
      {std::move(preprocessing), std::move(class_names), half_weights, {paste_masks}, std::move(inputs)});
}

}  // namespace

void bind_models(nb::module_& module) {
  nb::enum_<Format>(module, "Format")
      .value("bfyx", Format::Bfyx)
      .value("byxf", Format::Byxf)
      .value("yxfb", Format::Yxfb)
      .value("fyxb", Format::Fyxb);
  nb::enum_<Pixels>(module, "Pixels")
      .value("rgb", Pixels::Rgb)
      .value("bgr", Pixels::Bgr)
      .value("nv12", Pixels::Nv12);

  nb::class_<TensorInfo>(module, "TensorInfo", "One of a model's inputs or outputs.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", [](const TensorInfo& info) { return to_string(info.dtype); })
      .def_prop_ro("shape", sizes_and_names, "Each axis is a size, or a name for one that changes.")
      .def("__repr__", [](const TensorInfo& info) {
        return info.name + ": " + to_string(info.dtype) + " " + to_string(info.shape);
      });

  nb::class_<Preprocessing>(module, "Preprocessing", "How a photo becomes a model's input.")
      .def(nb::new_([](int height, int width, float crop_fraction, std::vector<float> mean,
                       std::vector<float> deviation) {
             return Preprocessing{height, width, crop_fraction, std::move(mean), std::move(deviation)};
           }),
           "height"_a = 0, "width"_a = 0, "crop_fraction"_a = 1.0F, "mean"_a = nb::tuple(),
           "deviation"_a = nb::tuple());

  nb::class_<Model>(module, "Model", "A verified model. It is immutable.")
      .def("save", &Model::save, "path"_a, WithoutGil{})
      .def_prop_ro("inputs", &Model::inputs, nb::rv_policy::copy)
      .def_prop_ro("outputs", &Model::outputs, nb::rv_policy::copy)
      .def_prop_ro("class_names", &Model::class_names);

  module.def(
      "load", [](const std::filesystem::path& path) { return open_model(path); }, "path"_a, WithoutGil{},
      "Opens a .clnet, .json or .onnx file.");
  module.def("import_onnx", import_with, "path"_a, nb::kw_only(), "class_names"_a = nb::tuple(),
             "half_weights"_a = false, "paste_masks"_a = true, "preprocessing"_a = nb::none(),
             "inputs"_a = nb::tuple(), WithoutGil{});

  const FrameOptions usual;
  module.def(
      "for_frames",
      [](const Model& model, Pixels pixels, int height, int width, bool letterbox, std::uint8_t fill,
         bool bt709, bool full_range) {
        return for_frames(model, {pixels, height, width, letterbox, fill, bt709, full_range});
      },
      "model"_a, "pixels"_a = usual.pixels, nb::kw_only(), "height"_a = usual.height, "width"_a = usual.width,
      "letterbox"_a = usual.letterbox, "fill"_a = usual.fill, "bt709"_a = usual.bt709,
      "full_range"_a = usual.full_range, WithoutGil{},
      "The same model for 8-bit frames of any size, with its boxes in the frame's pixels.");
}

}  // namespace clarinet::python
