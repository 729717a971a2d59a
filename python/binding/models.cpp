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
                  std::vector<std::string> inputs, const std::optional<std::string>& head) {
  return import_onnx(path, {std::move(preprocessing),
                            std::move(class_names),
                            half_weights,
                            {paste_masks},
                            std::move(inputs),
                            nullptr,
                            head.value_or("")});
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

  nb::enum_<Fitting>(module, "Fit")
      .value("crop", Fitting::Crop)
      .value("letterbox", Fitting::Letterbox)
      .value("stretch", Fitting::Stretch);
  nb::enum_<ImageFilter>(module, "Filter")
      .value("bilinear", ImageFilter::Bilinear)
      .value("bicubic", ImageFilter::Bicubic);

  nb::class_<TensorInfo>(module, "TensorInfo", "One of a model's inputs or outputs.")
      .def_ro("name", &TensorInfo::name)
      .def_prop_ro("dtype", [](const TensorInfo& info) { return to_string(info.dtype); })
      .def_prop_ro("shape", sizes_and_names, "Each axis is a size, or a name for one that changes.")
      .def("__repr__", [](const TensorInfo& info) {
        return info.name + ": " + to_string(info.dtype) + " " + to_string(info.shape);
      });

  nb::class_<Preprocessing>(module, "Preprocessing", "How a photo becomes a model's input.")
      .def(nb::new_([](int height, int width, float crop_fraction, std::vector<float> mean,
                       std::vector<float> deviation, std::optional<Fitting> fit,
                       std::optional<ImageFilter> filter, std::optional<bool> antialias, bool bgr) {
             return Preprocessing{
                 height,    width, crop_fraction, std::move(mean), std::move(deviation), fit, filter,
                 antialias, bgr};
           }),
           "height"_a = 0, "width"_a = 0, "crop_fraction"_a = 1.0F, "mean"_a = nb::tuple(),
           "deviation"_a = nb::tuple(), "fit"_a = nb::none(), "filter"_a = nb::none(),
           "antialias"_a = nb::none(), "bgr"_a = false);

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
             "inputs"_a = nb::tuple(), "head"_a = nb::none(), WithoutGil{});
  module.def("with_head", with_head, "model"_a, WithoutGil{},
             "The same model, which also gives its head's detections.");

  const FrameOptions usual;
  module.def(
      "for_frames",
      [](const Model& model, Pixels pixels, int height, int width, std::optional<bool> letterbox,
         std::optional<std::uint8_t> fill, bool bt709, bool full_range, bool own_outputs) {
        return for_frames(model, {pixels, height, width, letterbox, fill, bt709, full_range, own_outputs});
      },
      "model"_a, "pixels"_a = usual.pixels, nb::kw_only(), "height"_a = usual.height, "width"_a = usual.width,
      "letterbox"_a = nb::none(), "fill"_a = nb::none(), "bt709"_a = usual.bt709,
      "full_range"_a = usual.full_range, "own_outputs"_a = usual.own_outputs, WithoutGil{},
      "The same model for 8-bit frames of any size, with its boxes in the frame's pixels.");
}

}  // namespace clarinet::python
