#include "onnx/makers.hpp"

#include <charconv>

namespace clarinet::importer {
namespace {

std::optional<Conventions> rf_detr_conventions(const Export& model) {
  const auto text = model.metadata.find("rfdetr_inference");
  if (text == model.metadata.end()) {
    const bool is_named_so = model.has_output("dets") && model.has_output("labels") &&
                             model.outputs[0].shape.size() == 3 &&
                             std::ranges::all_of(model.outputs, [](const TensorInfo& output) {
                               return is_float(output.dtype) && output.shape.size() >= 3;
                             });
    return is_named_so ? std::optional{conventions_of("rfdetr", model.outputs)} : std::nullopt;
  }
  const nlohmann::json stated = nlohmann::json::parse(text->second);
  const std::string task = stated.value("task", "detect");
  if (task == "backbone") return std::nullopt;
  require(stated.value("schema_version", 1) == 1 && (task == "detect" || task == "segment"),
          "found RF-DETR's task '{}' in version {} of its metadata, expected detect or segment in version 1",
          task, stated.value("schema_version", 1));
  Conventions found = conventions_of("rfdetr", model.outputs);
  Preprocessing& steps = *found.preprocessing;
  steps.mean = stated.value("means", steps.mean);
  steps.deviation = stated.value("stds", steps.deviation);
  steps.antialias = stated.value("resize_antialias", false);
  if (const int most = stated.value("num_select", 0); most > 0) found.head->max_detections = most;
  nlohmann::json names = stated.value("class_id_to_name", nlohmann::json::object());
  if (names.empty()) names = stated.value("class_names", nlohmann::json::array());
  if (!names.empty()) found.class_names = names_by_label(names, found.head->classes);
  return found;
}

/// The authors' own RT-DETR and D-FINE decode in the graph.
std::optional<Conventions> decoded_conventions(const Export& model) {
  const bool is_named_so = model.outputs.size() == 3 && model.has_output("labels") &&
                           model.has_output("scores") &&
                           std::ranges::any_of(model.outputs, [](const TensorInfo& output) {
                             return output.name == "boxes" && output.shape.size() == 3;
                           });
  return is_named_so && model.takes_sizes ? std::optional{conventions_of("rtdetr", model.outputs)}
                                          : std::nullopt;
}

}  // namespace

std::vector<std::string> names_by_label(const nlohmann::json& names, std::int64_t count) {
  constexpr std::size_t most_labels = 1 << 20;
  std::vector<std::string> list(count);
  for (const auto& item : names.items()) {
    const std::string& key = item.key();
    std::size_t label = most_labels;
    std::from_chars(key.data(), key.data() + key.size(), label);
    require(label < most_labels, "found the label '{}', expected a number below {}", key, most_labels);
    list.resize(std::max(list.size(), label + 1));
    list[label] = item.value().is_string() ? item.value().get<std::string>() : item.value().dump();
  }
  for (std::size_t label = 0; label < list.size(); ++label)
    list[label] = list[label].empty() ? std::to_string(label) : list[label];
  return list;
}

Conventions makers_conventions(const Export& model) try {
  for (const auto read :
       {ultralytics_conventions, rf_detr_conventions, decoded_conventions, hugging_face_conventions}) {
    if (std::optional<Conventions> found = read(model)) return *found;
  }
  return {};
} catch (const Error& error) {
  return unusable(fmt::format("the model's description: {}", error.what()));
} catch (const nlohmann::json::exception& error) {
  return unusable(fmt::format("the model's description cannot be read: {}", error.what()));
}

}  // namespace clarinet::importer
