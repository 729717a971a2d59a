#include "base/image_input.hpp"
#include "onnx/makers.hpp"

namespace clarinet::importer {
namespace {

using schema::HeadExtra;
using schema::HeadKind;

/// Python's text for numbers, strings, and lists and dicts of those.
nlohmann::json from_literal(std::string_view text) {
  std::string json;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char first = text[at];
    if (first == '\'' || first == '"') {
      json += '"';
      for (++at; at < text.size() && text[at] != first; ++at) {
        if (text[at] != '\\' || at + 1 == text.size()) {
          json += text[at] == '"' ? "\\\"" : std::string{text[at]};
        } else {
          ++at;
          json += text[at] == '\''  ? "'"
                  : text[at] == 'x' ? "\\u00"
                  : text[at] == 'U' ? "\\\\U"
                                    : std::string{'\\', text[at]};
        }
      }
      json += '"';
    } else if (const std::size_t end = std::min(text.find_first_not_of("0123456789", at), text.size());
               end > at) {
      const char* quote = text.substr(end).starts_with(':') ? "\"" : "";
      json += fmt::format("{0}{1}{0}", quote, text.substr(at, end - at));
      at = end - 1;
    } else {
      json += first == '(' ? '[' : first == ')' ? ']' : first;
    }
  }
  return nlohmann::json::parse(json);
}

class Metadata {
 public:
  explicit Metadata(const Export& model) : entries_{model.metadata} {}

  std::string text(const std::string& key) const { return entries_.contains(key) ? entries_.at(key) : ""; }
  bool mentions(const std::string& key, std::string_view words) const { return text(key).contains(words); }
  template <class T>
  T value(const std::string& key, const T& otherwise) const {
    return entries_.contains(key) ? from_literal(text(key)).get<T>() : otherwise;
  }

 private:
  const std::map<std::string, std::string>& entries_;
};

Conventions yolo(const Export& model, const Metadata& stated, std::int64_t classes) {
  const std::string task = stated.text("task");
  require(task == "detect" || task == "segment" || task == "pose" || task == "obb",
          "found Ultralytics' task '{}', expected detect, segment, pose, obb or classify", task);
  const Shape points = stated.value("kpt_shape", Shape{17, 3});
  require(points.size() == 2, "found the keypoints' shape {}, expected two sizes", to_string(points));
  const std::vector<Axis>& shape = model.outputs[0].shape;
  const bool has_prototypes = model.outputs.size() == 2 && model.outputs[1].shape.size() == 4;
  const std::int64_t extra = task == "pose"   ? checked_mul(points[0], points[1])
                             : task == "obb"  ? 1
                             : has_prototypes ? model.outputs[1].shape[1].size
                                              : 0;
  const bool suppressed = stated.mentions("args", "'nms': True") && stated.text("end2end") != "True";
  const bool is_raw = shape.size() == 3 && shape[1].size == 4 + classes + extra;
  // Early exports of YOLOv10 do not say that they are end-to-end.
  const bool are_rows =
      suppressed || stated.text("end2end") == "True" || (stated.text("end2end").empty() && !is_raw);
  require(
      (are_rows ? shape.size() == 3 && shape[2].size == 6 + extra : is_raw) &&
          has_prototypes == (task == "segment"),
      "found {} outputs, the first {}, expected {} for Ultralytics' task '{}' with {} classes",
      model.outputs.size(), to_string(shape),
      are_rows ? fmt::format("[N,rows,{}]", 6 + extra) : fmt::format("[N,{},anchors]", 4 + classes + extra),
      task, classes);
  Conventions found = conventions_of("yolo", {{model.outputs[0].name, DType::F32, {1, 1, 6}}});
  schema::HeadDef& head = *found.head;
  if (has_prototypes) head.outputs.push_back(model.outputs[1].name);
  head.kind = are_rows ? HeadKind::YoloRows : HeadKind::Yolo;
  head.classes = static_cast<int>(classes);
  head.extra = task == "pose"   ? HeadExtra::Keypoints
               : task == "obb"  ? HeadExtra::Angles
               : has_prototypes ? HeadExtra::Masks
                                : HeadExtra::None;
  head.keypoint_values = static_cast<int>(points[1]);
  head.iou_threshold = are_rows ? 1 : 0.7F;
  head.clips = task != "obb";
  head.suppressed = suppressed;
  // Its NMS is written out once for each image of the batch that it was exported with.
  if (suppressed) head.most_images = stated.value("batch", 1);
  found.preprocessing->multiple = stated.value("stride", 32);
  return found;
}

}  // namespace

std::optional<Conventions> ultralytics_conventions(const Export& model) {
  const Metadata stated{model};
  if (stated.text("names").empty() || stated.text("stride").empty()) return std::nullopt;
  const std::vector<std::string> names = names_by_label(stated.value("names", nlohmann::json{}));
  // The original YOLOv5 states no more.
  if (stated.text("task").empty()) return Conventions{.class_names = names};
  const bool is_rt_detr = stated.text("head").empty() ? stated.mentions("description", "DETR") ||
                                                            stated.mentions("description", "detr")
                                                      : stated.mentions("head", "RTDETR");
  Conventions found = stated.text("task") == "classify"
                          ? Conventions{.preprocessing = default_steps(Task::Classification)}
                      : is_rt_detr ? conventions_of("rtdetr", model.outputs)
                                   : yolo(model, stated, std::ssize(names));
  Preprocessing& steps = *found.preprocessing;
  const std::vector size = stated.value("imgsz", std::vector{steps.height, steps.width});
  const Preprocessing own = ImageInput{{model.image.name, model.image.dtype, model.image.shape}}.steps;
  require(size.size() == 2 && (own.height == 0 || stated.text("imgsz").empty() ||
                               (own.height == size[0] && own.width == size[1])),
          "found the size {}, expected that of input '{}', {}", stated.text("imgsz"), model.image.name,
          to_string(model.image.shape));
  std::tie(steps.height, steps.width) = std::pair{size[0], size[1]};
  found.class_names = names;
  return found;
}

}  // namespace clarinet::importer
