// What each family's makers do around its graph, and how a user's description meets a maker's.
#include "base/conventions.hpp"

#include <flatbuffers/util.h>
#include <fmt/ranges.h>

#include "base/text.hpp"
#include "runtime/format/contents.hpp"
#include "vision/heads.hpp"

namespace clarinet {
namespace {

using schema::HeadDef;
using schema::HeadExtra;
using schema::HeadKind;
using Outputs = std::vector<TensorInfo>;

Preprocessing imagenet() { return {.mean = {0.485F, 0.456F, 0.406F}, .deviation = {0.229F, 0.224F, 0.225F}}; }

Preprocessing fitted(Fitting fit, int side, bool antialias, Preprocessing steps = {}) {
  steps.height = steps.width = side;
  steps.fit = fit;
  steps.filter = ImageFilter::Bilinear;
  steps.antialias = antialias;
  return steps;
}

/// 0 unless the output has this rank and the axis is fixed.
int size_on(const TensorInfo& output, std::size_t rank, std::size_t axis) {
  return output.shape.size() == rank && output.shape[axis].name.empty()
             ? static_cast<int>(output.shape[axis].size)
             : 0;
}

void expect_outputs(bool holds, const Outputs& outputs, const char* expected) {
  std::vector<std::string> found;
  for (const TensorInfo& output : outputs)
    found.push_back(fmt::format("'{}' {}", output.name, to_string(output.shape)));
  require(holds, "found the outputs {}, expected {}", fmt::join(found, ", "), expected);
}

Conventions yolo(Outputs outputs) {
  std::ranges::stable_sort(outputs, {}, [](const TensorInfo& output) { return output.shape.size(); });
  const int prototypes = outputs.size() == 2 ? size_on(outputs[1], 4, 1) : 0;
  const bool are_rows = size_on(outputs[0], 3, 2) == 6 + prototypes;
  const int values = size_on(outputs[0], 3, 1);
  const int anchors = size_on(outputs[0], 3, 2);
  // Rows of boxes with objectness, as in YOLOv5, far outnumber the values that any model has for one.
  expect_outputs(outputs.size() == (prototypes > 0 ? 2U : 1U) &&
                     (are_rows || (values > 4 + prototypes && (anchors == 0 || values < 16 * anchors))),
                 outputs, "YOLO's [N,4+classes,anchors] or [N,rows,6], and perhaps prototypes of masks");
  HeadDef head{.kind = are_rows ? HeadKind::YoloRows : HeadKind::Yolo,
               .classes = are_rows ? 0 : values - 4 - prototypes,
               .extra = prototypes > 0 ? HeadExtra::Masks : HeadExtra::None,
               .score_threshold = 0.25F,
               .iou_threshold = are_rows ? 1 : 0.7F,
               .clips = true};
  for (const TensorInfo& output : outputs) head.outputs.push_back(output.name);
  return {head, fitted(Fitting::Letterbox, 640, false, {.multiple = 32})};
}

Conventions with_objectness(const Outputs& outputs, bool is_yolox) {
  const int values = size_on(outputs[0], 3, 2);
  const int anchors = size_on(outputs[0], 3, 1);
  expect_outputs(values > 5 && (anchors == 0 || values < 16 * anchors), outputs,
                 "[N,anchors,5+classes] as the first");
  return {
      HeadDef{.kind = is_yolox ? HeadKind::YoloX : HeadKind::YoloV5,
              .outputs = {outputs[0].name},
              .classes = values - 5,
              .score_threshold = is_yolox ? 0.3F : 0.25F,
              .iou_threshold = 0.45F,
              .clips = true},
      fitted(
          Fitting::Letterbox, 640, false,
          is_yolox
              ? Preprocessing{.deviation = {1.0F / 255}, .bgr = true, .centred = false, .rounds_down = true}
              : Preprocessing{.multiple = 32})};
}

const TensorInfo* named(const Outputs& outputs, std::initializer_list<std::string_view> names) {
  const auto found = std::ranges::find_first_of(outputs, names, {}, &TensorInfo::name);
  return found == outputs.end() ? nullptr : &*found;
}

/// By their names or else, if there are just those, by their shapes.
HeadDef logits_and_boxes(HeadKind kind, const Outputs& outputs) {
  const TensorInfo* logits = named(outputs, {"logits", "pred_logits", "labels"});
  const TensorInfo* boxes = named(outputs, {"pred_boxes", "dets", "boxes"});
  const auto holds_boxes = [](const TensorInfo& output) { return size_on(output, 3, 2) == 4; };
  if ((logits == nullptr || boxes == nullptr) && outputs.size() == 2 &&
      std::ranges::count_if(outputs, holds_boxes) == 1) {
    boxes = &*std::ranges::find_if(outputs, holds_boxes);
    logits = &*std::ranges::find_if_not(outputs, holds_boxes);
  }
  const int classes = logits == nullptr ? 0 : size_on(*logits, 3, 2) - (kind == HeadKind::Detr ? 1 : 0);
  expect_outputs(classes > 0 && boxes != nullptr && holds_boxes(*boxes), outputs,
                 "'logits' [N,queries,classes] and 'pred_boxes' [N,queries,4]");
  const int queries = size_on(*logits, 3, 1);
  return {.kind = kind,
          .outputs = {logits->name, boxes->name},
          .classes = classes,
          .max_detections = queries > 0 ? queries : 300};
}

Conventions rt_detr(const Outputs& outputs) {
  if (outputs.size() == 1) {
    const int values = size_on(outputs[0], 3, 2);
    expect_outputs(values > 4 && values < 16 * std::max(size_on(outputs[0], 3, 1), 300), outputs,
                   "[N,queries,6] or [N,queries,4+classes]");
    return {HeadDef{.kind = HeadKind::RtDetrRows,
                    .outputs = {outputs[0].name},
                    .classes = values == 6 ? 0 : values - 4,
                    .score_threshold = 0.25F},
            fitted(Fitting::Stretch, 640, false)};
  }
  return {named(outputs, {"scores"}) != nullptr
              ? HeadDef{.kind = HeadKind::Decoded, .outputs = {"labels", "boxes", "scores"}}
              : logits_and_boxes(HeadKind::RtDetr, outputs),
          fitted(Fitting::Stretch, 640, true)};
}

Conventions rf_detr(const Outputs& outputs) {
  HeadDef head = logits_and_boxes(HeadKind::RtDetr, outputs);
  head.clips = true;
  if (const TensorInfo* masks = named(outputs, {"masks", "pred_masks"})) {
    head.extra = HeadExtra::Masks;
    head.outputs.push_back(masks->name);
  }
  Preprocessing steps = fitted(Fitting::Stretch, 560, false, imagenet());
  steps.unrounded = true;
  return {head, steps};
}

/// A list with a header or a missing line would name every class wrongly.
void check_class_names(const Builder& builder, const std::optional<HeadDef>& head,
                       const std::vector<std::string>& names) {
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (std::string json; !flatbuffers::EscapeString(names[i].c_str(), names[i].size(), &json, false, true))
      fail(ErrorKind::Input, "class name {} is {}, expected UTF-8 text", i + 1, quoted_bytes(names[i]));
  }
  const std::int64_t count =
      runtime::class_count_of(builder.internal().graph, head).value_or(std::ssize(names));
  if (names.empty() || count == std::ssize(names)) return;
  const Outputs outputs = builder.outputs();
  fail(ErrorKind::Input, "found {} class names, expected the {} of {}", names.size(), count,
       head || outputs.size() == 1
           ? fmt::format("output '{}'", head && !head->outputs.empty() ? head->outputs[0] : outputs[0].name)
           : "the detector, from label 0, which is the background in torchvision's");
}

void check_head(const Builder& builder, const Conventions& conventions) {
  const std::vector<TensorInfo> inputs = builder.inputs();
  const TensorInfo* image = image_input_among(inputs);
  if (conventions.head && conventions.head->kind != HeadKind::Unknown &&
      runtime::task_of({}, conventions.head) == Task::Detection) {
    require(image != nullptr, "found no input of rank 3 or 4, expected one for the head");
    Builder trial{builder};
    vision::add_detections(trial, *conventions.head, *image);
  }
  check_class_names(builder, conventions.head, conventions.class_names);
}

Preprocessing overlaid(Preprocessing steps, const Preprocessing& given) {
  const Preprocessing unset;
  if (given.fit.has_value() || given.crop_fraction != 1) {
    if (given.fit.value_or(Fitting::Crop) != steps.fit || given.crop_fraction != 1)
      steps.crop_fraction = given.crop_fraction;
    steps.fit = given.fit.value_or(Fitting::Crop);
  }
  const auto take = [&](auto... fields) {
    ((steps.*fields = given.*fields != unset.*fields ? given.*fields : steps.*fields), ...);
  };
  using P = Preprocessing;
  take(&P::height, &P::width, &P::mean, &P::deviation, &P::filter, &P::antialias, &P::bgr, &P::fill,
       &P::centred, &P::rounds_down, &P::multiple, &P::long_side, &P::unrounded);
  return steps;
}

/// A maker's size is a default, which an export at another size overrules, and bytes are never normalised.
Preprocessing suited_to(TensorInfo input, Preprocessing steps) {
  input.preprocessing.reset();
  if (ImageInput{input}.steps.height > 0) steps.height = steps.width = 0;
  if (!is_float(input.dtype))
    std::tie(steps.mean, steps.deviation, steps.unrounded) =
        std::tuple{std::vector<float>{}, std::vector<float>{}, false};
  return steps;
}

bool is_normalised(const runtime::Graph& graph, runtime::ValueId id) {
  return std::ranges::any_of(graph.readers(id), [&](const runtime::Node* reader) {
    if (reader->def->view != nullptr) return is_normalised(graph, reader->outputs[0]);
    return reader->def->as_step != nullptr &&
           reader->def->as_step(graph.view(*reader), 0).function == schema::Function::Sub &&
           graph.value(reader->inputs[1]).is_constant;
  });
}

/// Steps that the input cannot take would be ignored.
void check_normalising(const Builder& builder, const TensorInfo& input, const Preprocessing& steps) {
  const runtime::Graph& graph = builder.internal().graph;
  for (const std::vector<float>& values : {steps.mean, steps.deviation}) {
    if (values.empty()) continue;
    require(is_float(input.dtype),
            "a mean or deviation is given for '{}', which holds {}, expected a float input", input.name,
            to_string(input.dtype));
    require(std::ranges::adjacent_find(values, std::not_equal_to{}) == values.end() ||
                ImageInput{input}.channels == colours,
            "a mean or deviation has {} values, expected 1 for the grey input '{}'", values.size(),
            input.name);
    require(runtime::task_of(builder.outputs(), {}) != Task::Detection ||
                !is_normalised(graph, graph.find(input.name)),
            "a mean or deviation is given for '{}', expected neither, as this detector normalises its image "
            "itself",
            input.name);
  }
}

void set_preprocessing(Builder& builder, const std::optional<Preprocessing>& maker,
                       const std::optional<Preprocessing>& given) {
  const std::vector<TensorInfo> inputs = builder.inputs();
  const TensorInfo* image = image_input_among(inputs);
  require(image != nullptr || !given, "preprocessing is given, expected an input of rank 3 or 4 for it");
  if (image == nullptr || (!maker && !given)) return;
  const Preprocessing stated =
      image->preprocessing ? *image->preprocessing
      : maker              ? suited_to(*image, *maker)
                           : default_steps(runtime::task_of(builder.outputs(), builder.internal().head));
  if (given) check_normalising(builder, *image, *given);
  builder.internal().graph.set_preprocessing(image->name, overlaid(stated, given.value_or(Preprocessing{})));
}

/// Whether a head is one that this name stands for.
bool is_called(const Conventions& conventions, const std::string& name) {
  using enum HeadKind;
  const HeadKind kind = conventions.head ? conventions.head->kind : Unknown;
  if (kind == Yolo || kind == YoloRows) return name == "yolo";
  if (kind == RtDetr) return name == "rtdetr" || name == "rfdetr";
  return kind == Detr ? name == "detr" : (kind == RtDetrRows || kind == Decoded) && name == "rtdetr";
}

}  // namespace

Conventions conventions_of(const std::string& head, const Outputs& outputs) {
  require(!outputs.empty(), "the graph has no output, expected at least one");
  if (head == "yolo") return yolo(outputs);
  if (head == "yolov5" || head == "yolox") return with_objectness(outputs, head == "yolox");
  if (head == "rtdetr") return rt_detr(outputs);
  if (head == "rfdetr") return rf_detr(outputs);
  require(head == "detr", "found no such head");
  Preprocessing steps = fitted(Fitting::ShortSide, 800, true, imagenet());
  steps.long_side = 1333;
  return {logits_and_boxes(HeadKind::Detr, outputs), steps};
}

void describe(Builder& builder, Conventions maker, const Description& user) {
  if (!user.class_names.empty()) maker.class_names.clear();
  try {
    check_head(builder, maker);
  } catch (const Error& error) {
    maker = unusable(fmt::format("the model's description contradicts it: {}", error.what()));
  }
  if (user.head == "none") {
    maker.head.reset();
  } else if (!user.head.empty() && !is_called(maker, user.head)) {
    try {
      const Conventions family = conventions_of(user.head, builder.outputs());
      maker = {family.head, maker.preprocessing ? maker.preprocessing : family.preprocessing,
               maker.class_names};
      check_head(builder, maker);
    } catch (const Error& error) {
      fail(ErrorKind::Model, "the head '{}': {}; the heads are {}", user.head, error.what(), known_heads);
    }
  }
  Builder::State& state = builder.internal();
  state.head = maker.head;
  check_class_names(builder, state.head, user.class_names);
  state.class_names = user.class_names.empty() ? maker.class_names : user.class_names;
  set_preprocessing(builder, maker.preprocessing, user.preprocessing);
}

Model described(const Model& model, const Description& description) {
  Builder builder{model};
  describe(builder, {.head = model.internal().head, .class_names = model.class_names()}, description);
  return builder.build();
}

}  // namespace clarinet
