#include "clarinet/frames.hpp"

#include <algorithm>

#include "base/image_input.hpp"
#include "vision/recognition.hpp"

namespace clarinet {
namespace {

using namespace schema;
using clarinet::Axis;
using enum Function;
using Value = Builder::Value;

/// Where the frame lies in the model's input. Each is an i64 height and width.
struct Placement {
  Value frame_size;
  Value size;
  Value start;
};

/// Between the frame and the model, an image is f32 [1,C,H,W] in levels from 0 to 255.
class FrameSteps {
 public:
  FrameSteps(Builder& builder, const FrameOptions& options, const TensorInfo& input)
      : builder_{builder}, options_{options}, input_{input}, wanted_{input} {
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
    Value image = options_.pixels == Pixels::Nv12 ? from_planes() : from_interleaved();
    if (wanted_.channels == 1) {
      const Value weighted = add(Mul, {image, by_channel({grey_weights.begin(), grey_weights.end()})});
      image = add(Round, {add(ReduceDef{.kind = ReduceKind::Sum, .axes = {1}}, {weighted})});
    }
    if (scales()) image = scaled(image);
    image = input_.dtype == DType::U8 ? add(Round, {image}) : normalised(image);
    if (input_.dtype != DType::F32) image = add(CastDef{.to = input_.dtype}, {image});
    if (wanted_.channel_axis > wanted_.x_axis) image = add(TransposeDef{.order = {0, 2, 3, 1}}, {image});
    return input_.shape.size() == 3 ? add(SqueezeDef{.axes = {0}}, {image}) : image;
  }

  Value boxes_in_frame(const Value& boxes, bool clips) {
    const auto for_corners = [&](const Value& sizes) {
      return as_float(add(GatherDef{}, {sizes, builder_.integers({1, 0, 1, 0})}));
    };
    const Value limits = for_corners(placement_.frame_size);
    const Value moved = add(Sub, {as_float(boxes), for_corners(placement_.start)});
    const Value scaled = add(Mul, {moved, add(Div, {limits, for_corners(placement_.size)})});
    return clips ? add(Min, {add(Relu, {scaled}), limits}) : scaled;
  }

  /// Whether masks of this shape cover the whole input.
  bool are_pasted(const std::vector<Axis>& shape) const {
    return shape.size() >= 2 && shape.end()[-2].size == wanted_.height && shape.back().size == wanted_.width;
  }

 private:
  template <class Op>
  Value add(Op op, const std::vector<Value>& inputs) {
    return builder_.add(std::move(op), inputs, builder_.unused_name("frame/step"));
  }
  Value as_float(const Value& value) {
    return builder_.info(value).dtype == DType::F32 ? value : add(CastDef{.to = DType::F32}, {value});
  }
  Value by_channel(const std::vector<float>& values) {
    return builder_.constant(Tensor::of({std::ssize(values), 1, 1}, values));
  }
  Value size_of(const Value& image) {
    return add(GatherDef{}, {add(ShapeOfDef{}, {image}), builder_.integers({2, 3})});
  }
  Value channels_first(const Value& pixels) {
    return add(UnsqueezeDef{.axes = {0}}, {add(TransposeDef{.order = {2, 0, 1}}, {pixels})});
  }

  Value from_interleaved() {
    const Value image =
        as_float(channels_first(builder_.input("frame", DType::U8, {"height", "width", colours})));
    return options_.pixels == Pixels::Bgr ? add(GatherDef{.axis = 1}, {image, builder_.integers({2, 1, 0})})
                                          : image;
  }

  Value from_planes() {
    const Value luma =
        add(UnsqueezeDef{.axes = {0, 1}}, {builder_.input("frame", DType::U8, {"height", "width"})});
    const Value pairs =
        channels_first(builder_.input("chroma", DType::U8, {"chroma_height", "chroma_width", 2}));
    const float red = options_.bt709 ? 0.2126F : grey_weights[0];
    const float blue = options_.bt709 ? 0.0722F : grey_weights[2];
    const float green = 1 - red - blue;
    const float gain = options_.full_range ? 2 : 2 * 255.0F / 224;
    const Value centred = add(Sub, {as_float(pairs), builder_.scalar(128)});
    const auto share_of = [&](int plane, const std::vector<float>& weights) {
      return add(Mul, {add(SliceDef{}, {centred, builder_.integers({plane}), builder_.integers({plane + 1}),
                                        builder_.integers({1})}),
                       by_channel(weights)});
    };
    const Value tint = add(Add, {share_of(0, {0, -gain * blue * (1 - blue) / green, gain * (1 - blue)}),
                                 share_of(1, {gain * (1 - red), -gain * red * (1 - red) / green, 0})});
    // Each pair serves two by two pixels, and a side of odd length ends halfway through one.
    const Value doubled = add(UpsamplingDef{}, {tint});
    const Value cut =
        add(SliceDef{}, {doubled, builder_.integers({0, 0}), size_of(luma), builder_.integers({2, 3})});
    Value brightness = as_float(luma);
    if (!options_.full_range)
      brightness = add(Mul, {add(Sub, {brightness, builder_.scalar(16)}), builder_.scalar(255.0F / 219)});
    return add(ElementwiseDef{.function = Clip, .alpha = 0, .beta = 255}, {add(Add, {brightness, cut})});
  }

  Value scaled(const Value& image) {
    const Value whole = builder_.integers({wanted_.height, wanted_.width});
    placement_ = {size_of(image), whole, builder_.integers({0, 0})};
    const ResizeDef resize{.axes = {2, 3}, .mode = Interpolation::Linear};
    if (!options_.letterbox) return add(resize, {image, whole});
    const Value sides = as_float(placement_.frame_size);
    const Value scale = add(ReduceDef{.kind = ReduceKind::Min}, {add(Div, {as_float(whole), sides})});
    placement_.size = add(CastDef{.to = DType::I64},
                          {add(Max, {add(Round, {add(Mul, {sides, scale})}), builder_.scalar(1)})});
    const Value spare = add(Sub, {whole, placement_.size});
    placement_.start = add(Div, {spare, builder_.integers({2})});
    const Value none = builder_.integers({0, 0});
    const Value pads = add(ConcatDef{}, {none, placement_.start, none, add(Sub, {spare, placement_.start})});
    return add(PadDef{}, {add(resize, {image, placement_.size}), pads, builder_.scalar(options_.fill)});
  }

  Value normalised(const Value& image) {
    Value unit = add(Div, {image, builder_.scalar(255)});
    if (!input_.preprocessing) return unit;
    return add(Div, {add(Sub, {unit, by_channel(wanted_.mean)}), by_channel(wanted_.deviation)});
  }

  Builder& builder_;
  const FrameOptions& options_;
  const TensorInfo& input_;
  ImageInput wanted_;
  Placement placement_;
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
  out.run({});
  const std::vector<runtime::Output> outputs = out.graph.take_outputs();
  // A mask lies over its box, so that box must stay whole.
  const bool clips = std::ranges::count(outputs, Role::Masks, &runtime::Output::role) == 0;
  for (runtime::Output output : outputs) {
    Value value{out.graph.value(output.value).name};
    require(!steps.scales() || output.role != Role::Masks || !steps.are_pasted(builder.info(value).shape),
            "output '{}' holds pasted masks, expected unpasted ones for frames that are scaled", output.name);
    if (steps.scales() && output.role == Role::Boxes) value = steps.boxes_in_frame(value, clips);
    output.value = out.graph.find(value.name);
    out.graph.add_output(output);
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
