#include <nanobind/stl/array.h>

#include "arrays.hpp"
#include "clarinet/coco.hpp"

namespace clarinet::python {

using namespace nb::literals;
using std::filesystem::path;

namespace {

Image to_image(nb::handle given) {
  if (path file; nb::try_cast(given, file)) return file;
  return to_tensor(given, "the image");
}

void bind_predictor(nb::module_& module) {
  nb::class_<Prediction>(module, "Prediction", "One image's results, in its own pixels.")
      .def_ro("height", &Prediction::height)
      .def_ro("width", &Prediction::width)
      .def_ro("detections", &Prediction::detections, nb::rv_policy::copy)
      .def_prop_ro("outputs", [](const Prediction& self) {
        Arrays arrays;
        for (const auto& [name, tensor] : self.outputs) arrays[nb::cast(name)] = to_array(tensor);
        return arrays;
      });
  nb::class_<Predictor>(module, "Predictor")
      .def("__init__",
           [](Predictor* self, const Model& model, const Device& device, const CompileOptions& settings,
              const SessionOptions& session, int batch, bool bgr, bool own_outputs) {
             new (self) Predictor{without_gil([&] {
               return Predictor{model,
                                device,
                                settings,
                                {.batch = batch, .bgr = bgr, .own_outputs = own_outputs, .session = session}};
             })};
           })
      .def_prop_ro("model", &Predictor::model, nb::rv_policy::copy)
      .def_prop_ro("compiled", &Predictor::compiled, nb::rv_policy::copy)
      .def("run", [](const Predictor& self, const nb::list& given, bool detects) {
        std::vector<Image> images;
        for (const nb::handle each : given) images.push_back(to_image(each));
        return without_gil([&] {
          if (detects) self.detect(std::vector<Image>{});
          return self.predict(images);
        });
      });
}

}  // namespace

void bind_images(nb::module_& module) {
  bind_predictor(module);
  module.def("images_in", images_in, "folder"_a, WithoutGil{},
             "The images below a folder, relative to it and in order.");
  module.def(
      "load_image", [](const path& file) { return to_array(without_gil([&] { return load_image(file); })); },
      "path"_a, "A JPEG, PNG, BMP, WebP or TIFF as uint8 [height, width, 3] in RGB, turned upright.");
  module.def(
      "preprocess",
      [](const nb::object& image, const TensorInfo& input) {
        const Tensor pixels = to_tensor(image, "the image");
        return to_array(without_gil([&] { return preprocess(pixels, input); }));
      },
      "image"_a, "input"_a, "Makes an image into one of a model's inputs, on the host.");

  nb::class_<Detection>(module, "Detection")
      .def_ro(
          "box", &Detection::box,
          "x1, y1, x2, y2: in the image's pixels from a Predictor, and else in those of the model's input.")
      .def_ro("keypoints", &Detection::keypoints, "x, y and a score for each.")
      .def_ro("angle", &Detection::angle, "In radians, by which the box is turned about its centre.")
      .def_prop_ro("corners", corners_of)
      .def(
          "paste_mask",
          [](const Detection& found, std::int64_t height, std::int64_t width) {
            return to_array(without_gil([&] { return paste_mask(found, height, width); }));
          },
          "height"_a, "width"_a, "The pixels of an image of this size that the mask covers.")
      .def_ro("label", &Detection::label)
      .def_ro("score", &Detection::score)
      .def_ro("image", &Detection::image, "Its place in the batch.")
      .def_prop_ro(
          "mask",
          [](const Detection& found) {
            return found.mask.size() > 0 ? std::optional{to_array(found.mask.clone())} : std::nullopt;
          },
          nb::rv_policy::automatic);
  module.def(
      "detections_of",
      [](const Model& model, const AnyArrays& outputs) { return detections_of(model, to_tensors(outputs)); },
      "model"_a, "outputs"_a);
  module.def("class_name", class_name, "model"_a, "label"_a, "The class's name, or else its number.");

  nb::class_<CocoResults>(module, "CocoResults", "A detector's results over many images, in COCO's format.")
      .def(nb::new_([](const Model& model, const std::optional<path>& annotations, Shape category_ids) {
             return CocoResults{model, {annotations.value_or(""), std::move(category_ids)}};
           }),
           "model"_a, "annotations"_a = nb::none(), "category_ids"_a = nb::tuple())
      .def(
          "entry",
          [](const CocoResults& self, const path& name, const nb::object& image, const AnyArrays& outputs) {
            const Tensor pixels = to_tensor(image, "the image");
            const TensorMap tensors = to_tensors(outputs);
            return without_gil([&] { return self.entry(name, pixels, tensors); });
          },
          "name"_a, "image"_a, "outputs"_a, "One image's results, as text that any process can add().")
      .def("entry", nb::overload_cast<const path&, const Prediction&>(&CocoResults::entry, nb::const_),
           "name"_a, "prediction"_a, WithoutGil{})
      .def("add", &CocoResults::add, "entry"_a)
      .def("save", &CocoResults::save, "path"_a)
      .def_prop_ro("left_out", &CocoResults::left_out,
                   "How many detections were of each class that the annotations lack.");
}

}  // namespace clarinet::python
