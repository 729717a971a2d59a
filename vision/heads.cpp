// From a detector's own outputs to detections, on the device.
#include "vision/heads.hpp"

#include "base/conventions.hpp"
#include "runtime/format/contents.hpp"

namespace clarinet {
namespace vision {
namespace {

using namespace schema;

class DetectionHead : Emitter {
 public:
  DetectionHead(Builder& builder, const HeadDef& head, const TensorInfo& image)
      : Emitter{builder, "head"},
        head_{head},
        size_{size_of_input(*this, image)},
        op_{.score_threshold = head.score_threshold,
            .iou_threshold = head.iou_threshold,
            .max_detections = head.max_detections} {
    if (head.suppressed) share_thresholds();
    switch (head.kind) {
      case HeadKind::Yolo: read_yolo(transpose(own(0, 3), {0, 2, 1})); break;
      case HeadKind::YoloRows: read_rows(own(0, 3), head.extra == HeadExtra::Angles); break;
      case HeadKind::RtDetrRows: read_rt_detr_rows(own(0, 3)); break;
      case HeadKind::YoloV5:
      case HeadKind::YoloX: read_with_objectness(own(0, 3)); break;
      case HeadKind::Detr:
      case HeadKind::RtDetr: read_logits(own(0, 3), own(1, 3)); break;
      default: select(own(1, 3), unsqueeze(own(2, 2), {2}), own(0, 2));
    }
  }

  void add_outputs() {
    const Expression whole = as(DType::F32, gather(size_, vector({1, 0, 1, 0})));
    const auto rows = [&] { return joined({size_of(found_[0], 0), vector({4})}); };
    give("boxes", Role::Boxes, are_fractions_ ? with(found_[0]) * whole : found_[0]);
    give("labels", Role::Labels, found_[2]);
    give("scores", Role::Scores, found_[1]);
    give("images", Role::Images, found_[3]);
    if (head_.extra == HeadExtra::None) return;
    require(!extras_.name.empty(), "the head has masks, keypoints or angles, expected a kind that can");
    const Expression extras = as(DType::F32, add(GatherNdDef{}, {extras_, found_[5]}));
    if (head_.extra == HeadExtra::Angles) return give("angles", Role::Angles, squeeze(extras, 1));
    if (head_.extra == HeadExtra::Keypoints) {
      const std::int64_t values = head_.keypoint_values;
      require(values == 2 || values == 3, "a keypoint has {} values, expected 2 or 3", values);
      return give(
          "keypoints", Role::Keypoints,
          add(ReshapeDef{}, {extras, vector({0, builder_.info(extras).shape[1].size / values, values})}));
    }
    if (head_.kind == HeadKind::RtDetr)
      give("masks", Role::MaskLogits, extras);
    else
      give("masks", Role::BoxedMaskLogits, add(BlendMasksDef{}, {own(1, 4), extras, found_[3]}));
    give("mask_areas", Role::MaskAreas,
         expand(whole * with(builder_.constant(Tensor::of<float>({4}, {0, 0, 1, 1}))), rows()));
  }

 private:
  Expression own(std::size_t index, std::size_t rank) {
    require(index < head_.outputs.size(), "the head names {} outputs, expected {}", head_.outputs.size(),
            index + 1);
    const Value value = output_value(builder_, head_.outputs[index]);
    const std::vector<clarinet::Axis> shape = builder_.info(value).shape;
    require(shape.size() == rank, "output '{}' has the shape {}, expected rank {}", head_.outputs[index],
            to_string(shape), rank);
    return with(value);
  }

  void give(const char* name, Role role, const Value& value) {
    builder_.output(free_output_name(builder_, name), value, {.count = found_[4], .role = role});
  }

  void select(const Value& boxes, const Value& scores, const Value& labels = {}) {
    found_ = add_all(
        op_, {boxes, scores, labels,
              head_.extra == HeadExtra::Angles && !extras_.name.empty() ? squeeze(extras_, 2) : Value{}});
  }

  void read_yolo(const Value& rows) {
    op_.centred = true;
    const std::int64_t end = 4 + std::int64_t{head_.classes};
    if (head_.extra != HeadExtra::None) extras_ = part(rows, 2, end);
    select(part(rows, 2, 0, 4), part(rows, 2, 4, end));
  }

  void read_rows(const Value& rows, bool centred) {
    op_.centred = centred;
    if (head_.extra != HeadExtra::None) extras_ = part(rows, 2, 6);
    select(part(rows, 2, 0, 4), part(rows, 2, 4, 5), squeeze(part(rows, 2, 5, 6), 2));
  }

  /// Ultralytics' RT-DETR gives a score and a label, or in older exports all scores.
  void read_rt_detr_rows(const Value& rows) {
    are_fractions_ = true;
    builder_.info(rows).shape[2].size == 6 ? read_rows(rows, true) : read_yolo(rows);
  }

  void read_with_objectness(const Value& given) {
    op_.centred = true;
    const Expression rows = as(DType::F32, given);
    select(head_.kind == HeadKind::YoloX ? from_cells(rows) : part(rows, 2, 0, 4),
           part(rows, 2, 5) * part(rows, 2, 4, 5));
  }

  /// YOLOX's boxes, which it gives relative to the cells of three levels.
  Expression from_cells(const Value& rows) {
    std::vector<Value> cells;
    std::vector<Value> strides;
    for (const int stride : {8, 16, 32}) {
      const Expression columns = slice(size_, 1) / stride;
      const Expression number = iota(slice(size_, 0, 1) / stride * columns, 1);
      cells.push_back(as(DType::F32, joined({number % columns, number / columns}, 1)));
      strides.push_back(expand(builder_.scalar(static_cast<float>(stride)), shape_of(number)));
    }
    return joined({part(rows, 2, 0, 2) + joined(cells), part(rows, 2, 2, 4)(Function::Exp)}, 2) *
           joined(strides);
  }

  void read_logits(const Value& given, const Value& boxes) {
    op_.centred = are_fractions_ = true;
    op_.every_class = head_.kind == HeadKind::RtDetr;
    if (head_.extra == HeadExtra::Masks && op_.every_class) extras_ = own(2, 4);
    const Expression logits = as(DType::F32, given);
    select(boxes, op_.every_class ? logits(Function::Sigmoid) : part(add(SoftmaxDef{}, {logits}), 2, 0, -1));
  }

  /// Gives the export's own thresholds one constant each, which the user's can then replace. A number that is
  /// compared with the largest of some values is the least score.
  void share_thresholds() {
    runtime::Graph& graph = builder_.internal().graph;
    for (runtime::Node& node : graph.nodes()) {
      const ElementwiseDef* op = node.op.AsElementwise();
      const bool compares = op != nullptr && op->function == Function::Less;
      if (!compares && !node.def->suppresses) continue;
      const int input = compares ? 0 : 3;
      if (!graph.view(node).has_input(input)) continue;
      const std::optional<Tensor> number = graph.value(node.inputs[input]).data;
      if (!number || number->size() != 1 || !is_float(number->dtype())) continue;
      const runtime::Node* source = graph.producer(node.inputs[1]);
      while (source != nullptr && source->def->flow == ops::Flow::Copies)
        source = graph.producer(source->inputs[0]);
      std::string& name = compares && source != nullptr && source->op.AsReduce() != nullptr
                              ? op_.score_constant
                              : op_.iou_constant;
      if (name.empty()) name = builder_.constant(number->cast(DType::F32), "head/threshold").name;
      if (builder_.contents({name})->real(0) == number->real(0))
        graph.replace_input(node, input, graph.find(name));
    }
  }

  const HeadDef& head_;
  Value size_;
  SelectDetectionsDef op_;
  bool are_fractions_ = false;
  /// [N,R,...]: what each box has besides its class.
  Value extras_;
  std::vector<Value> found_;
};

}  // namespace

Builder::Value output_value(const Builder& builder, const std::string& name) {
  const std::vector<runtime::Output>& outputs = builder.internal().graph.outputs();
  const auto found = std::ranges::find(outputs, name, &runtime::Output::name);
  require(found != outputs.end(), "found no output '{}', expected it for the head", name);
  return builder.internal().named(found->value);
}

std::string free_output_name(const Builder& builder, const std::string& wanted) {
  const bool is_taken =
      std::ranges::contains(builder.internal().graph.outputs(), wanted, &runtime::Output::name);
  return is_taken ? free_output_name(builder, "detection_" + wanted) : wanted;
}

Expression size_of_input(Emitter& out, const TensorInfo& input) {
  const auto y_axis = static_cast<std::int64_t>(ImageInput{input}.y_axis);
  return out.slice(out.shape_of({input.name}), y_axis, y_axis + 2);
}

void add_detections(Builder& builder, const HeadDef& head, const TensorInfo& image) {
  DetectionHead{builder, head, image}.add_outputs();
}

Expression maps_of(Emitter& out, const HeadDef& head) {
  require(head.outputs.size() == 1, "the head names {} outputs, expected one", head.outputs.size());
  const Expression maps = out.with(output_value(out.builder(), head.outputs[0]));
  return out.builder().info(maps).shape.size() == 3 ? out.unsqueeze(maps, {1}) : maps;
}

}  // namespace vision

void check_description(const Model& model) {
  const std::optional<schema::HeadDef>& head = model.internal().head;
  if (head && head->kind == schema::HeadKind::Unknown)
    fail(ErrorKind::Model, "{}; name the head with --head: {}", head->problem, known_heads);
}

Model with_head(const Model& model) {
  Builder builder{model};
  const std::optional<schema::HeadDef> head = std::exchange(builder.internal().head, std::nullopt);
  check_description(model);
  const TensorInfo* image = image_input_among(model.inputs());
  require(model.task() == Task::Detection && (!head || image != nullptr),
          "found no head and no outputs with the roles of boxes, labels and scores, expected a detector, or "
          "its head: {}",
          known_heads);
  if (!head) return model;
  vision::add_detections(builder, *head, *image);
  return builder.build();
}

}  // namespace clarinet
