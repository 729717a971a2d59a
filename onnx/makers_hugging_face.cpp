#include "base/files.hpp"
#include "base/image_input.hpp"
#include "onnx/makers.hpp"

namespace clarinet::importer {
namespace {

using nlohmann::json;
using schema::HeadKind;

json read_json(const Export& model, const std::filesystem::path& path) {
  if (model.on_file) model.on_file(path);
  return with_context(path.filename().string(), [&] {
    json settings = json::parse(read_file(path).text(), nullptr, false);
    require(settings.is_object(), "found no JSON object, expected one in UTF-8");
    for (auto entry = settings.begin(); entry != settings.end();)
      entry = entry->is_null() ? settings.erase(entry) : std::next(entry);
    return settings;
  });
}

bool is_among(const std::string& word, std::initializer_list<std::string_view> words) {
  return std::ranges::contains(words, word);
}

std::vector<float> by_channel(const json& value) {
  return value.is_array() ? value.get<std::vector<float>>() : std::vector{value.get<float>()};
}

/// 0 if a size lacks it.
int side_in(const json& size, const char* key) {
  return size.is_object() && size.contains(key) && size[key].is_number() ? size[key].get<int>() : 0;
}

void read_sizes(const json& stated, const std::string& type, Preprocessing& steps) {
  json size = stated.value("size", json{});
  const bool crops = stated.value("do_center_crop", false);
  const bool by_short_side = stated.contains("max_size") || stated.contains("crop_pct") ||
                             (crops && !is_among(type, {"deit", "beit"}));
  if (size.is_number())
    size = by_short_side ? json{{"shortest_edge", size}, {"longest_edge", stated.value("max_size", 0)}}
                         : json{{"height", size}, {"width", size}};
  const int shortest = side_in(size, "shortest_edge");
  steps.height = shortest > 0 ? shortest : side_in(size, "height");
  steps.width = shortest > 0 ? shortest : side_in(size, "width");
  require(steps.height > 0 && steps.width > 0,
          "found the size {}, expected a height and a width, or shortest_edge", size.dump());
  steps.long_side = side_in(size, "longest_edge");
  steps.multiple = type == "yolos" ? 16 : stated.value("ensure_multiple_of", 0);
  steps.fit = shortest > 0                               ? Fitting::ShortSide
              : stated.value("keep_aspect_ratio", false) ? Fitting::LeastScaling
                                                         : Fitting::Stretch;
  steps.rounds_down = true;
  if (crops) {
    const json& crop = stated.at("crop_size");
    const int scaled = steps.height;
    steps.height = crop.is_number() ? crop.get<int>() : side_in(crop, "height");
    steps.width = crop.is_number() ? crop.get<int>() : side_in(crop, "width");
    steps.crop_fraction =
        static_cast<float>(std::min(steps.height, steps.width)) / static_cast<float>(scaled);
    steps.fit = shortest > 0 ? Fitting::Crop : Fitting::Stretch;
  } else if (stated.contains("crop_pct") && shortest > 0) {
    // ConvNeXt's processor, which ResNet's is too, stretches from this size on.
    constexpr int least_stretched = 384;
    steps.fit = shortest < least_stretched ? Fitting::Crop : Fitting::Stretch;
    if (shortest < least_stretched)
      steps.crop_fraction =
          static_cast<float>(shortest / std::floor(shortest / stated["crop_pct"].get<double>()));
  }
}

Preprocessing preprocessing_of(const json& stated, const std::string& type) {
  const int resample = stated.value("resample", 2);
  require(resample == 2 || resample == 3,
          "found the filter {}, expected 2 or 3, which are bilinear and bicubic", resample);
  Preprocessing steps{.fit = Fitting::Stretch,
                      .filter = resample == 2 ? ImageFilter::Bilinear : ImageFilter::Bicubic,
                      .antialias = true,
                      .bgr = stated.value("do_flip_channel_order", false)};
  if (stated.value("do_resize", true)) read_sizes(stated, type, steps);
  require(!stated.value("rescale_offset", false) && !stated.value("include_top", false),
          "found EfficientNet's own normalisation, expected a mean and a deviation alone");
  if (stated.value("do_normalize", stated.contains("image_mean"))) {
    steps.mean = by_channel(stated.at("image_mean"));
    steps.deviation = by_channel(stated.at("image_std"));
  }
  const double gain =
      255 * (stated.value("do_rescale", true) ? stated.value("rescale_factor", 1.0 / 255) : 1);
  if (steps.deviation.empty()) steps.deviation = {1};
  for (std::vector<float>* values : {&steps.mean, &steps.deviation})
    for (float& value : *values) value = static_cast<float>(value / gain);
  return steps;
}

std::optional<schema::HeadDef> head_of(const Export& model, const std::string& type) {
  if (is_among(type, {"detr", "yolos", "table-transformer"}) && model.outputs.size() > 1)
    return conventions_of("detr", model.outputs).head;
  if (is_among(type, {"rt_detr", "rt_detr_v2", "d_fine"}))
    return conventions_of("rtdetr", model.outputs).head;
  if (is_among(type, {"deformable_detr", "conditional_detr"})) {
    std::optional<schema::HeadDef> head = conventions_of("rtdetr", model.outputs).head;
    head->max_detections = 100;
    return head;
  }
  if (model.has_output("pred_boxes"))
    return unusable(fmt::format("config.json: found the model type '{}', expected a known one, such as detr, "
                                "yolos, rt_detr or d_fine",
                                type))
        .head;
  const TensorInfo& first = model.outputs[0];
  if (model.has_output("predicted_depth") || (type == "depth_anything" && first.shape.size() == 3))
    return schema::HeadDef{.kind = HeadKind::DepthMap,
                           .outputs = {model.has_output("predicted_depth") ? "predicted_depth" : first.name}};
  if (first.shape.size() == 4 &&
      (first.name == "logits" || (type == "segformer" && first.name != "last_hidden_state")))
    return schema::HeadDef{.kind = HeadKind::ClassMap,
                           .outputs = {first.name},
                           .classes = static_cast<int>(first.shape[1].size)};
  return std::nullopt;
}

}  // namespace

std::optional<Conventions> hugging_face_conventions(const Export& model) {
  // Other models may share the folder.
  if (model.image.name != "pixel_values" && !model.has_output("pred_boxes") &&
      !model.has_output("predicted_depth"))
    return std::nullopt;
  if (model.path.empty()) return std::nullopt;
  const std::filesystem::path own = std::filesystem::absolute(model.path).lexically_normal().parent_path();
  for (const std::filesystem::path& folder : {own, own.parent_path()}) {
    std::error_code ignored;
    const bool has_processor = exists(folder / "preprocessor_config.json", ignored);
    if (!exists(folder / "config.json", ignored) || (!has_processor && !model.has_output("pred_boxes")))
      continue;
    const json config = read_json(model, folder / "config.json");
    const std::string type = config.value("model_type", "");
    Conventions found{.head = with_context("config.json", [&] { return head_of(model, type); })};
    const json processor = read_json(model, folder / "preprocessor_config.json");
    found.preprocessing = with_context("preprocessor_config.json", [&] {
      const Preprocessing steps = preprocessing_of(processor, type);
      check_fit(steps);
      return steps;
    });
    const bool has_classes = found.head ? found.head->kind != HeadKind::DepthMap
                                        : model.outputs.size() == 1 && model.outputs[0].shape.size() == 2 &&
                                              model.outputs[0].name != "pooler_output" &&
                                              !model.outputs[0].name.ends_with("embeds");
    if (has_classes && config.contains("id2label")) found.class_names = names_by_label(config["id2label"]);
    return found;
  }
  return std::nullopt;
}

}  // namespace clarinet::importer
