// PlaceImage, FitImages and RestoreMaps: from images to a model's input, and back.
#include <bit>

#include "base/resample.hpp"
#include "ops/boxes/boxes.hpp"
#include "ops/image/image_args.clh"

namespace clarinet::ops {
namespace {

using schema::FitImagesDef;
using schema::PlaceImageDef;
using schema::RestoreMapsDef;
using PlaceRow = std::array<float, ImagePlace::columns>;

constexpr int unit = Layout::unit_axis;

Dims sides_of(const NodeView& node, int input) {
  Dims sides = node.input(input).sizes();
  node.expect(input, sides.size() == 2 && !below(sides[0], 1) && !below(sides[1], 1), "a height and a width");
  return sides;
}

Dim image_count(const NodeView& node) {
  const Value& places = node.input(1);
  node.expect(1, places.dtype == DType::F32 && places.rank() == 2 && places.shape[1] == ImagePlace::columns,
              "f32 [N,{}]", ImagePlace::columns);
  return places.shape[0];
}

ImagePlace place_at(const NodeView& node, std::int64_t image) {
  PlaceRow row{};
  for (std::int64_t i = 0; i < ImagePlace::columns; ++i)
    row[i] = float_at(data_of(node, 1), image * ImagePlace::columns + i);
  return std::bit_cast<ImagePlace>(row);
}

std::vector<TensorType> infer_place(const NodeView& node) {
  const auto& op = node.attributes<PlaceImageDef>();
  require(op.steps != nullptr, "it has no steps, expected a table of preprocessing");
  check_fit(*op.steps);
  sides_of(node, 0);
  return {op.gives_size ? TensorType{DType::I64, {2}} : TensorType{DType::F32, {1, ImagePlace::columns}}};
}

void place_reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<PlaceImageDef>();
  const FittedImage fitted = fit_sizes(*op.steps, data_of(node, 0).integer(0), data_of(node, 0).integer(1));
  if (op.gives_size)
    outputs[0] = Tensor::of({2}, Shape{fitted.height, fitted.width});
  else
    std::ranges::copy(std::bit_cast<PlaceRow>(fitted.place), outputs[0].values<float>().begin());
}

std::vector<TensorType> infer_fit(const NodeView& node) {
  const Value& pixels = node.input(0);
  node.expect(0, pixels.dtype == DType::U8 && pixels.rank() == 2 && pixels.shape[1] == colours, "u8 [P,3]");
  const Dims sides = sides_of(node, 2);
  return {{DType::F32,
           {image_count(node), node.attributes<FitImagesDef>().grey ? 1 : colours, sides[0], sides[1]}}};
}

void fit_reference(const NodeView& node, std::span<Tensor> outputs) {
  const Tensor pixels = data_of(node, 0).in_format(Format::Bfyx);
  const Shape& shape = outputs[0].shape();
  for (std::int64_t image = 0; image < shape[0]; ++image) {
    const ImagePlace place = place_at(node, image);
    const double start = double{place.start} * ImagePlace::alignment;
    const auto is_sound = [&](int axis) {
      return place.size[axis] >= 0 && place.size[axis] == std::floor(place.size[axis]) &&
             place.scale[axis] > 0 && place.scale[axis] <= 0x1p23F;
    };
    require(is_sound(0) && is_sound(1) && start >= 0 &&
                start + double{place.size[0]} * place.size[1] <= static_cast<double>(pixels.shape()[0]),
            "found the index of a pixel past the last for image {}, expected a place within the {} pixels",
            image, pixels.shape()[0]);
    const Tensor levels =
        resample(pixels.values<std::uint8_t>().data() + colours * static_cast<std::int64_t>(start),
                 {shape[2], shape[3], place}, node.attributes<FitImagesDef>());
    outputs[0].cropped(0, image, 1).copy_from(levels.reshaped({1, shape[1], shape[2], shape[3]}));
  }
}

Program filtering_program(const ocl::KernelSource& source, ImageFilter filter, bool antialias,
                          const Setup& setup) {
  return job_program(source, setup)
      .define("CUBIC", filter == ImageFilter::Bicubic)
      .define("ANTIALIAS", antialias);
}

Kernel prepare_fit(const NodeView& node, Setup& setup) {
  const auto& op = node.attributes<FitImagesDef>();
  const Program program = filtering_program(kernels::fit_images, op.filter, op.antialias, setup)
                              .define("AS_PILLOW", op.rounding == schema::LevelRounding::Pillow)
                              .define("AS_OPEN_CV", op.rounding == schema::LevelRounding::OpenCv)
                              .define("UNROUNDED", op.rounding == schema::LevelRounding::Never)
                              .define("FILL", op.fill)
                              .define("REVERSES", op.reverses)
                              .define("GREY", op.grey);
  return single_job(node, setup, program, {{1, 3, 2, 0}, 4}, [](const NodeView& planned) {
    return Job{.inputs = {{"PLACES", at_rank_4(planned.input(1).device)},
                          {"PIXELS", planned.input(0).device.picked({unit, 1, unit, 0})}},
               .epilogue = Epilogue::of(planned)};
  });
}

std::vector<TensorType> infer_restore(const NodeView& node) {
  const Dims& maps = node.float_input(0, 4, 4).shape;
  node.expect(0, !differ(maps[0], image_count(node)) && std::count(maps.begin() + 1, maps.end(), 0) == 0,
              "maps for each of the {} places", to_string(image_count(node)));
  sides_of(node, 2);
  node.expect(3, node.input(3).sizes().size() == 1, "the number of pixels");
  return {{node.attributes<RestoreMapsDef>().argmax ? DType::I32 : DType::F32, node.input(3).sizes()}};
}

/// `centre` is an x and a y.
double sample(const Tensor& maps, Shape at, const std::array<double, 2>& centre, ImageFilter filter) {
  double sum = 0;
  for_each_coordinate({4, 4}, [&](const Shape& tap, std::int64_t /*position*/) {
    double weight = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const std::int64_t from = std::llround(std::floor(centre[axis])) - 1 + tap[axis];
      weight *= filter_at(filter, false, static_cast<float>(static_cast<double>(from) - centre[axis]));
      at[3 - axis] = std::clamp<std::int64_t>(from, 0, maps.shape()[3 - axis] - 1);
    }
    if (weight != 0) sum += weight * maps.real(position_of(at, maps.shape()));
  });
  return sum;
}

void restore_reference(const NodeView& node, std::span<Tensor> outputs) {
  const auto& op = node.attributes<RestoreMapsDef>();
  const Tensor& maps = data_of(node, 0);
  for (std::int64_t image = 0; image < maps.shape()[0]; ++image) {
    const ImagePlace place = place_at(node, image);
    const auto whole = [](float number) {
      return std::llround(std::fmin(std::fmax(number, 0), most_pixels));
    };
    const std::int64_t start = whole(place.start * ImagePlace::alignment);
    const std::int64_t width = whole(place.size[0]);
    for (std::int64_t i = 0;
         i < std::min<std::int64_t>(width * whole(place.size[1]), outputs[0].size() - start); ++i) {
      std::array<double, 2> centre{};
      for (int axis = 0; axis < 2; ++axis) {
        const std::int64_t pixel = axis == 0 ? i % width : i / width;
        const auto size = static_cast<double>(maps.shape()[3 - axis]);
        const double in_input = (static_cast<double>(pixel) + 0.5) / place.scale[axis] + place.origin[axis];
        centre[axis] =
            std::fmin(std::fmax(in_input * size / data_of(node, 2).real(1 - axis) - 0.5, -1), size);
      }
      std::vector<double> values(op.argmax ? maps.shape()[1] : 1);
      for (std::int64_t channel = 0; channel < std::ssize(values); ++channel)
        values[channel] = sample(maps, {image, channel, 0, 0}, centre, op.filter);
      outputs[0].set_real(
          start + i,
          op.argmax ? static_cast<double>(std::ranges::max_element(values) - values.begin()) : values[0]);
    }
  }
}

Kernel prepare_restore(const NodeView& node, Setup& setup) {
  const auto& op = node.attributes<RestoreMapsDef>();
  const Program program =
      filtering_program(kernels::restore_maps, op.filter, false, setup).define("ARGMAX", op.argmax);
  return single_job(node, setup, program, plain_walk(), [](const NodeView& planned) {
    const Dims sides = sides_of(planned, 2);
    return Job{.inputs = {{"MAPS", planned.input(0).device}, {"PLACES", at_rank_4(planned.input(1).device)}},
               .epilogue = Epilogue::of(planned).picked({unit, unit, unit, 0}),
               .parameters = InputSize{sides[0], sides[1]}};
  });
}

}  // namespace

DEFINE_OPERATOR(PlaceImage) {
  return {.inputs = {.host = {0b1}, .data = {}}, .semantics = {infer_place, place_reference}};
}

DEFINE_OPERATOR(FitImages) {
  return {.inputs = {.fewest = 3, .most = 3, .host = {0b100}},
          .semantics = {infer_fit, fit_reference, work_by_data},
          .takes_epilogue = true,
          .kernels = {{.name = "fit_images", .prepare = prepare_fit}}};
}

DEFINE_OPERATOR(RestoreMaps) {
  return {.inputs = {.fewest = 4, .most = 4, .host = {0b1100}},
          .semantics = {infer_restore, restore_reference, work_by_data},
          .kernels = {{.name = "restore_maps", .prepare = prepare_restore}}};
}

}  // namespace clarinet::ops
