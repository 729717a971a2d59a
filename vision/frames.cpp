#include "clarinet/frames.hpp"

#include <algorithm>

#include "base/emitter.hpp"
#include "base/image_input.hpp"
#include "vision/recognition.hpp"

namespace clarinet {
namespace {

using namespace schema;
using clarinet::Axis;
using enum Function;

/// Between the frame and the model, an image is f32 [1,C,H,W] in levels from 0 to 255.
class FrameSteps : Emitter {
 public:
  FrameSteps(Builder& builder, const FrameOptions& options, const TensorInfo& input)
      : Emitter{builder, "frame/step"}, options_{options}, input_{input}, wanted_{input} {
    require(options.height >= 0 && options.width >= 0, "the size for frames is {}x{}, expected none below 0",
            options.width, options.height);
    if (options.height > 0) wanted_.height = options.height;
    if (options.width > 0) wanted_.width = options.width;
    require((wanted_.height == 0) == (wanted_.width == 0),
            "found only one side for frames, expected both or neither");
    for (const auto& [axis, size] :
         {std::pair{wanted_.y_axis, wanted_.height}, std::pair{wanted_.x_axis, wanted_.width}}) {
      require(!input.shape[axis].name.empty() || input.shape[axis].size == size,
              "the size for frames is {}x{}, expected that of input '{}', {}", wanted_.width, wanted_.height,
              input.name, to_string(input.shape));
    }
  }

  bool scales() const { return wanted_.height > 0; }

  Value add_input() {
    Expression image = options_.pixels == Pixels::Nv12 ? from_planes() : from_interleaved();
    if (wanted_.channels == 1)
      image =
          reduce(ReduceKind::Sum, image * by_channel({grey_weights.begin(), grey_weights.end()}), {1})(Round);
    if (scales()) image = scaled(image);
    image = input_.dtype == DType::U8 ? image(Round) : image / 255;
    if (input_.preprocessing && input_.dtype != DType::U8)
      image = (image - by_channel(wanted_.mean)) / by_channel(wanted_.deviation);
    image = as(input_.dtype, image);
    if (wanted_.channel_axis > wanted_.x_axis) image = transpose(image, {0, 2, 3, 1});
    return input_.shape.size() == 3 ? add(SqueezeDef{.axes = {0}}, {image}) : image;
  }

  Value boxes_in_frame(const Value& boxes, bool clips) {
    const auto for_corners = [&](const Value& sizes) {
      return as(DType::F32, gather(sizes, vector({1, 0, 1, 0})));
    };
    const Expression limits = for_corners(frame_size_);
    const Expression moved = (as(DType::F32, boxes) - for_corners(start_)) * (limits / for_corners(size_));
    return clips ? min(moved(Relu), limits) : moved;
  }

  /// Whether masks of this shape cover the whole input.
  bool are_pasted(const std::vector<Axis>& shape) const {
    return shape.size() >= 2 && shape.end()[-2].size == wanted_.height && shape.back().size == wanted_.width;
  }

 private:
  Expression sides_of(const Value& image) { return gather(shape_of(image), vector({2, 3})); }
  Expression channels_first(const Value& pixels) {
    return as(DType::F32, unsqueeze(transpose(pixels, {2, 0, 1}), {0}));
  }

  Expression from_interleaved() {
    const Expression image = channels_first(builder_.input("frame", DType::U8, {"height", "width", colours}));
    return options_.pixels == Pixels::Bgr ? gather(image, vector({2, 1, 0}), 1) : image;
  }

  Expression from_planes() {
    Expression luma =
        as(DType::F32, unsqueeze(builder_.input("frame", DType::U8, {"height", "width"}), {0, 1}));
    const Value pairs =
        channels_first(builder_.input("chroma", DType::U8, {"chroma_height", "chroma_width", 2})) - 128;
    const float red = options_.bt709 ? 0.2126F : grey_weights[0];
    const float blue = options_.bt709 ? 0.0722F : grey_weights[2];
    const float green = 1 - red - blue;
    const float gain = options_.full_range ? 2 : 2 * 255.0F / 224;
    const auto plane = [&](int number) { return slice(pairs, vector({number}), vector({number + 1}), 1); };
    const Value tint = plane(0) * by_channel({0, -gain * blue * (1 - blue) / green, gain * (1 - blue)}) +
                       plane(1) * by_channel({gain * (1 - red), -gain * red * (1 - red) / green, 0});
    // Each pair serves two by two pixels, and a side of odd length ends halfway through one.
    const Expression cut =
        add(SliceDef{}, {add(UpsamplingDef{}, {tint}), vector({0, 0}), sides_of(luma), vector({2, 3})});
    if (!options_.full_range) luma = (luma - 16) * (255.0F / 219);
    return (luma + cut)(Clip, 0, 255);
  }

  Expression scaled(const Value& image) {
    const Expression whole = size_ = vector({wanted_.height, wanted_.width});
    const Expression none = start_ = vector({0, 0});
    frame_size_ = sides_of(image);
    const ResizeDef resize{.axes = {2, 3}, .mode = Interpolation::Linear};
    if (!options_.letterbox) return add(resize, {image, whole});
    const Expression sides = as(DType::F32, frame_size_);
    size_ =
        as(DType::I64, max((sides * reduce(ReduceKind::Min, as(DType::F32, whole) / sides, {}))(Round), 1));
    start_ = (whole - size_) / 2;
    const Value pads = joined({none, start_, none, whole - size_ - start_});
    return add(PadDef{}, {add(resize, {image, size_}), pads, builder_.scalar(options_.fill)});
  }

  const FrameOptions& options_;
  const TensorInfo& input_;
  ImageInput wanted_;
  /// Where the frame lies in the model's input. Each is an i64 height and width.
  Expression frame_size_, size_, start_;
};

}  // namespace

clarinet::Model for_frames(const clarinet::Model& model, const FrameOptions& options) {
  require(model.inputs().size() == 1, "the model has {} inputs, expected one for frames",
          model.inputs().size());
  Builder builder{model};
  vision::Recognition out{builder};
  FrameSteps steps{builder, options, model.inputs()[0]};
  const runtime::ValueId image = out.graph.take_inputs()[0].value;
  out.graph.cursor = out.graph.nodes().begin();
  out.replace_source(image, out.graph.find(steps.add_input().name));
  out.graph.cursor.reset();
  const std::vector<runtime::Output> outputs = out.graph.take_outputs();
  // A mask lies over its box, so that box must stay whole.
  const bool clips = std::ranges::count(outputs, Role::Masks, &runtime::Output::role) == 0;
  for (runtime::Output output : outputs) {
    if (steps.scales() && output.role == Role::Boxes)
      output.value = out.graph.find(steps.boxes_in_frame({out.graph.value(output.value).name}, clips).name);
    out.graph.add_output(output);
  }
  out.run({});
  for (const TensorInfo& output : output_infos(out.graph)) {
    require(!steps.scales() || output.role != Role::Masks || !steps.are_pasted(output.shape),
            "output '{}' holds pasted masks, expected unpasted ones for frames that are scaled", output.name);
  }
  return builder.build();
}

TensorMap inputs_of(const Frame& frame) {
  const bool has_planes = frame.pixels == Pixels::Nv12;
  const std::int64_t pairs = (frame.width + 1) / 2;
  const std::int64_t row = checked_mul(frame.width, has_planes ? 1 : colours);
  const std::int64_t stride = frame.stride != 0 ? frame.stride : row;
  if (frame.data == nullptr || frame.height < 1 || frame.width < 1 || stride < row) {
    fail(ErrorKind::Input,
         "found a frame of {}x{} with a stride of {} bytes{}, expected pixels and at least {} bytes a row",
         frame.width, frame.height, stride, frame.data == nullptr ? " and no data" : "", row);
  }
  const auto view = [](const void* start, const Shape& shape, const Shape& pitches) {
    return Tensor{DType::U8,
                  shape,
                  pitches,
                  0,
                  {std::shared_ptr<void>{}, static_cast<std::byte*>(const_cast<void*>(start))}};
  };
  if (!has_planes)
    return {{"frame", view(frame.data, {frame.height, frame.width, colours}, {stride, colours, 1})}};
  const void* chroma = frame.chroma != nullptr
                           ? frame.chroma
                           : static_cast<const std::byte*>(frame.data) + checked_mul(frame.height, stride);
  return {{"frame", view(frame.data, {frame.height, frame.width}, {stride, 1})},
          {"chroma", view(chroma, {(frame.height + 1) / 2, pairs, 2}, {std::max(stride, 2 * pairs), 2, 1})}};
}

}  // namespace clarinet
