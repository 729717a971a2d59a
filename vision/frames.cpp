// The one image pipeline: the steps before a model that fit images to it, and those after it that bring its
// results back into their pixels.
#include "clarinet/frames.hpp"

#include "base/conventions.hpp"
#include "base/packed_frames.hpp"
#include "base/resample.hpp"
#include "runtime/format/contents.hpp"
#include "vision/heads.hpp"
#include "vision/recognition.hpp"

namespace clarinet {
namespace {

using runtime::ValueId;
using schema::FitImagesDef, schema::HeadDef, schema::Op, schema::PadDef, schema::PlaceImageDef,
    schema::RestoreMapsDef, schema::SliceDef, schema::UpsamplingDef;
using enum schema::Function;

/// The model's image input, with the steps that it states or else gets.
TensorInfo image_input_of(const Model& model, const std::string& name = {}) {
  check_description(model);
  const auto named = std::ranges::find(model.inputs(), name, &TensorInfo::name);
  const TensorInfo* found = named != model.inputs().end() ? &*named : image_input_among(model.inputs());
  require(found != nullptr || !model.inputs().empty(), "the model has no input, expected one for an image");
  TensorInfo input = found != nullptr ? *found : model.inputs()[0];
  if (!input.preprocessing) input.preprocessing = default_steps(model.task());
  return input;
}

class Pipeline : Emitter {
 public:
  /// It takes the model's inputs and outputs off the graph.
  Pipeline(Builder& builder, const TensorInfo& input, bool own_outputs)
      : Emitter{builder, "frame/step"},
        input_{input},
        wanted_{input},
        head_{std::exchange(builder.internal().head, std::nullopt)} {
    const std::size_t own_count = graph().outputs().size();
    const Task task = runtime::task_of({}, head_);
    if (task == Task::Detection) vision::add_detections(builder, *head_, input);
    if (task == Task::ClassMap || task == Task::DepthMap) maps_ = vision::maps_of(*this, *head_);
    if (!maps_.name.empty())
      builder.output(vision::free_output_name(builder, task == Task::ClassMap ? "class_map" : "depth_map"),
                     maps_, {.role = task == Task::ClassMap ? Role::ClassMap : Role::DepthMap});
    std::vector<runtime::Output> outputs = graph().take_outputs();
    for (std::size_t i = head_ && !own_outputs ? own_count : 0; i < outputs.size(); ++i)
      graph().add_output(outputs[i]);
    unpastes_ = !own_outputs;
    old_inputs_ = graph().take_inputs();
    graph().cursor = graph().nodes().begin();
  }

  void take_frame(const FrameOptions& options) {
    const Expression frame = options.pixels == Pixels::Nv12
                                 ? from_planes(options)
                                 : with(builder_.input("frame", DType::U8, {"height", "width", colours}));
    const Expression sides = frame_shape_ = slice(shape_of(frame), 0, 2);
    const auto place = [&](bool gives_size) {
      PlaceImageDef op;
      op.steps = std::make_unique<Preprocessing>(wanted_.steps);
      op.gives_size = gives_size;
      return add(op, {sides});
    };
    places_ = place(false);
    size_ = has_one_size() ? vector({wanted_.steps.height, wanted_.steps.width})
            : keeps_size() ? sides
                           : place(true);
    feed(reshape(frame, {vector({-1, colours})}), options.pixels == Pixels::Bgr);
  }

  void take_packed(bool bgr, const Axis& batch) {
    places_ = with(builder_.input(PackedModel::places, DType::F32, {batch, ImagePlace::columns}));
    size_ = has_one_size()
                ? vector({wanted_.steps.height, wanted_.steps.width})
                : slice(shape_of(builder_.input(PackedModel::input_size, DType::U8, {"height", "width", 0})),
                        0, 2);
    feed(builder_.input(PackedModel::pixels, DType::U8, {"pixels", colours}), bgr);
  }

  bool has_one_size() const {
    const Preprocessing& steps = wanted_.steps;
    return steps.height > 0 && steps.width > 0 && steps.fit <= Fitting::Stretch &&
           (steps.fit != Fitting::Letterbox || steps.multiple == 0);
  }

  /// With `clips_masked`, boxes are cut to the image even though masks lie over them.
  void give_results(bool clips_masked) {
    std::vector<runtime::Output> outputs = graph().outputs();
    const auto with_role = [&](Role role) {
      return std::ranges::find(outputs, role, &runtime::Output::role);
    };
    const auto has = [&](Role role) { return with_role(role) != outputs.end(); };
    const bool moves = head_ || !keeps_size();
    if (has(Role::Masks) && has(Role::Boxes) && !has(Role::MaskAreas) && (moves || unpastes_)) {
      runtime::Output& masks = *with_role(Role::Masks);
      const Value areas = areas_of(masks.value, value_of(with_role(Role::Boxes)->value));
      outputs.push_back({vision::free_output_name(builder_, "mask_areas"), graph().find(areas.name),
                         Format::Bfyx, masks.count, Role::MaskAreas});
    }
    row_places_ = builder_.info(places_).shape[0].size == 1 || !has(Role::Images)
                      ? places_
                      : gather(places_, value_of(with_role(Role::Images)->value));
    const bool clips = head_ ? head_->clips : clips_masked || !has(Role::Masks);
    require(!has(Role::Angles) || wanted_.steps.fit != Fitting::Stretch,
            "the fit is a stretch, expected one that keeps the angles of rotated boxes");
    graph().take_outputs();
    for (runtime::Output& output : outputs) {
      Value value = value_of(output.value);
      if (moves && (output.role == Role::Boxes || output.role == Role::MaskAreas))
        value = in_image(value, 4, clips && output.role == Role::Boxes);
      if (moves && output.role == Role::Keypoints)
        value = joined(
            {in_image(part(value, -1, 0, 2), 2, head_ && clips), as(DType::F32, part(value, -1, 2))}, -1);
      if (head_ && (output.role == Role::ClassMap || output.role == Role::DepthMap))
        value = restored(value, output.role == Role::ClassMap);
      output.value = graph().find(value.name);
      graph().add_output(output);
    }
  }

 private:
  runtime::Graph& graph() const { return builder_.internal().graph; }
  Expression value_of(ValueId id) const { return with(builder_.internal().named(id)); }
  bool keeps_size() const {
    return wanted_.steps.height == 0 && wanted_.steps.width == 0 && wanted_.steps.crop_fraction == 1;
  }

  Expression from_planes(const FrameOptions& options) {
    Expression luma =
        as(DType::F32, unsqueeze(builder_.input("frame", DType::U8, {"height", "width"}), {0, 1}));
    const Value chroma = builder_.input("chroma", DType::U8, {"chroma_height", "chroma_width", 2});
    const Value pairs = as(DType::F32, unsqueeze(transpose(chroma, {2, 0, 1}), {0})) - 128;
    const float red = options.bt709 ? 0.2126F : grey_weights[0];
    const float blue = options.bt709 ? 0.0722F : grey_weights[2];
    const float green = 1 - red - blue;
    const float gain = options.full_range ? 2 : 2 * 255.0F / 224;
    const Value tint =
        part(pairs, 1, 0, 1) * by_channel({0, -gain * blue * (1 - blue) / green, gain * (1 - blue)}) +
        part(pairs, 1, 1, 2) * by_channel({gain * (1 - red), -gain * red * (1 - red) / green, 0});
    // Each pair serves two by two pixels, and a side of odd length ends halfway through one.
    const Expression cut = add(
        SliceDef{}, {add(UpsamplingDef{}, {tint}), vector({0, 0}), slice(shape_of(luma), 2), vector({2, 3})});
    if (!options.full_range) luma = (luma - 16) * (255.0F / 219);
    return transpose(squeeze(as(DType::U8, (luma + cut)(Clip, 0, 255)(Round)), 0), {1, 2, 0});
  }

  Value normalised(Expression image) {
    if (is_float(input_.dtype)) {
      image = image / 255;
      if (wanted_.steps.mean != std::vector<float>(wanted_.channels, 0))
        image = image - by_channel(wanted_.steps.mean);
      if (wanted_.steps.deviation != std::vector<float>(wanted_.channels, 1))
        image = image / by_channel(wanted_.steps.deviation);
    }
    image = as(input_.dtype, image);
    if (wanted_.channel_axis > wanted_.x_axis) image = transpose(image, {0, 2, 3, 1});
    return input_.shape.size() == 3 ? squeeze(image, 0) : image;
  }

  /// DETR's mask of pixels, or the width and height that the authors' RT-DETR scales its boxes to.
  Value following_input(const TensorInfo& input) {
    const Expression batch = size_of(places_, 0);
    if (input.shape.size() == 2)
      return expand(as(input.dtype, gather(size_, vector({1, 0}))), joined({batch, vector({2})}));
    const Expression sides =
        input.shape[1].name.empty() ? vector({input.shape[1].size, input.shape[2].size}) : size_;
    return expand(as(input.dtype, builder_.scalar(1)), joined({batch, sides}));
  }

  void feed(const Value& pixels, bool bgr) {
    FitImagesDef how = resampling_for(wanted_);
    how.reverses ^= bgr;
    pixel_count_ = size_of(pixels, 0);
    const Value image = normalised(add(how, {pixels, places_, size_}));
    vision::Recognition out{builder_};
    for (const auto& [info, id] : old_inputs_) {
      const Value source = info.name == input_.name   ? image
                           : follows_from_image(info) ? following_input(info)
                                                      : builder_.input(info);
      out.replace_source(id, graph().find(source.name));
    }
    graph().cursor.reset();
    // What the results still need must outlast the sweep.
    const std::vector<runtime::Output> outputs = graph().outputs();
    for (const Value& kept : std::array<Value, 4>{places_, size_, pixel_count_, frame_shape_}) {
      if (!kept.name.empty()) builder_.output(vision::free_output_name(builder_, name_), kept);
    }
    out.run({});
    const std::vector<runtime::Output> updated = graph().take_outputs();
    for (std::size_t i = 0; i < outputs.size(); ++i) graph().add_output(updated[i]);
  }

  /// What each mask lies over, in the model's input. Pasted masks give way to those that they were made from,
  /// with the border and the whole pixels that pasting takes.
  Value areas_of(ValueId& masks, const Expression& boxes) {
    const runtime::Node* paste = graph().producer(masks);
    while (paste != nullptr && paste->def->view != nullptr) paste = graph().producer(paste->inputs[0]);
    if (paste == nullptr || paste->op.type != Op::PasteMasks) return boxes;
    if (!unpastes_)
      return expand(as(DType::F32, gather(size_, vector({1, 0, 1, 0})) * vector({0, 0, 1, 1})),
                    shape_of(boxes));
    const Expression small = value_of(paste->inputs[0]);
    const Expression given = as(DType::F32, value_of(paste->inputs[1]));
    const Expression sides = as(DType::F32, gather(shape_of(small), vector({3, 2})));
    const Expression centre = (part(given, 1, 2) + part(given, 1, 0, 2)) * 0.5;
    const Expression reach = (part(given, 1, 2) - part(given, 1, 0, 2)) * 0.5 * ((sides + 2) / sides);
    masks = graph().find(add(PadDef{}, {small, vector({0, 0, 1, 1, 0, 0, 1, 1})}).name);
    return as(DType::F32, as(DType::I64, joined({centre - reach, centre + reach}, 1)) + vector({0, 0, 1, 1}));
  }

  /// For rows whose last axis holds x and y, once or twice.
  Expression in_image(const Value& points, int values, bool clips) {
    const auto columns = [&](int first) {
      const Expression own = part(row_places_, 1, first, first + values);
      return values == 2 ? unsqueeze(own, {1}) : own;
    };
    const Expression moved = (as(DType::F32, points) - columns(0)) * columns(4);
    return clips ? min(moved(Relu), columns(8)) : moved;
  }

  Expression restored(const Value& maps, bool are_classes) {
    const RestoreMapsDef op{.filter = are_classes ? ImageFilter::Bilinear : ImageFilter::Bicubic,
                            .argmax = are_classes};
    const Expression by_pixel = add(op, {maps, places_, size_, pixel_count_});
    return frame_shape_.name.empty() ? by_pixel : reshape(by_pixel, {frame_shape_});
  }

  const TensorInfo& input_;
  ImageInput wanted_;
  std::optional<HeadDef> head_;
  bool unpastes_ = false;
  std::vector<runtime::Input> old_inputs_;
  Expression maps_;
  /// Each image's place, and that of each detection's image.
  Expression places_, row_places_;
  /// Of the model's input, and of a single frame: a height and a width.
  Expression size_, frame_shape_;
  Expression pixel_count_;
};

/// Whether each output has a row for each image, or for each detection with its image.
bool tells_images_apart(const Model& model, const Axis& batch) {
  const bool has_images = std::ranges::contains(model.outputs(), Role::Images, &TensorInfo::role);
  return std::ranges::all_of(model.outputs(), [&](const TensorInfo& output) {
    return output.role != Role::None ? has_images
                                     : !output.shape.empty() && output.shape[0].name == batch.name &&
                                           output.shape[0].size == batch.size;
  });
}

}  // namespace

Model for_frames(const Model& model, const FrameOptions& options) {
  TensorInfo input = image_input_of(model);
  Preprocessing& steps = *input.preprocessing;
  require(options.height >= 0 && options.width >= 0, "the size for frames is {}x{}, expected none below 0",
          options.width, options.height);
  if (options.height > 0) steps.height = options.height;
  if (options.width > 0) steps.width = options.width;
  steps.fill = options.fill.value_or(steps.fill);
  if (options.letterbox.has_value() || options.fill)
    std::tie(steps.fit, steps.crop_fraction) =
        std::pair{options.letterbox.value_or(true) ? Fitting::Letterbox : Fitting::Stretch, 1.0F};
  require(input.shape.size() != 4 || !input.shape[0].name.empty() || input.shape[0].size == 1,
          "input '{}' has the shape {}, expected a batch of 1 for single frames: give lists of them to a "
          "Predictor",
          input.name, to_string(input.shape));
  Builder builder{model};
  Pipeline pipeline{builder, input, options.own_outputs};
  pipeline.take_frame(options);
  pipeline.give_results(false);
  return builder.build();
}

PackedModel for_packed_frames(const Model& model, const PackedOptions& options) {
  TensorInfo input = image_input_of(model, options.input);
  const Preprocessing steps = ImageInput{input}.steps;
  Builder builder{model};
  Axis batch = input.shape.size() == 4 ? input.shape[0] : 1;
  const bool splits = input.shape.size() == 4 &&
                      (tells_images_apart(model, batch) || (model.internal().head && !options.own_outputs));
  const int most = model.internal().head ? model.internal().head->most_images : 0;
  const int wanted = most > 0 ? std::min(most, options.batch) : options.batch;
  const bool is_single =
      !splits || wanted == 1 ||
      (options.own_outputs && std::ranges::contains(model.outputs(), Role::Masks, &TensorInfo::role));
  require(
      splits || !batch.name.empty() || batch.size == 1 || model.task() != Task::Detection ||
          model.internal().head,
      "input '{}' has the shape {}, expected a batch of 1, as no output says which image a detection is of",
      input.name, to_string(input.shape));
  if (!batch.name.empty()) batch = is_single ? Axis{1} : Axis{"images"};
  if (batch.size == 1 && !is_single && options.widens) {
    if (auto wider = vision::with_wider_batch(builder.internal().graph, wanted)) {
      builder.internal().graph = std::move(*wider);
      batch = wanted;
    }
  }
  Pipeline pipeline{builder, input, options.own_outputs};
  pipeline.take_packed(options.bgr, batch);
  pipeline.give_results(true);
  return {builder.build(), steps, batch.name.empty() ? static_cast<int>(batch.size) : wanted,
          batch.name.empty(), pipeline.has_one_size()};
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
