#include "clarinet/coco.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/heads.hpp"
#include "io/json.hpp"

namespace clarinet {
namespace {

/// From the fourth on, a run is written as its difference from the second before it. A number takes five bits
/// a letter, lowest first, with a sixth that says whether more follow.
std::string compressed(const Shape& runs) {
  std::string text;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    std::int64_t rest = runs[i] - (i > 2 ? runs[i - 2] : 0);
    for (bool goes_on = true; goes_on;) {
      const std::int64_t bits = rest & 31;
      rest >>= 5;
      goes_on = rest != (bits >= 16 ? -1 : 0);
      text += static_cast<char>('0' + bits + (goes_on ? 32 : 0));
    }
  }
  return text;
}

/// The runs of uncovered and covered pixels, down each column in turn.
Shape runs_of(const Detection& detection, const Shape& size) {
  Shape runs{0};
  std::int64_t end = 0;
  const MaskArea area{detection, size[0], size[1]};
  const auto [left, top, right, bottom] = area.bounds();
  for (std::int64_t x = left; x < right; ++x) {
    for (std::int64_t y = top; y < bottom; ++y) {
      if (!area.covers(static_cast<double>(x) + 0.5, static_cast<double>(y) + 0.5)) continue;
      const std::int64_t place = x * size[0] + y;
      if (end == 0)
        runs = {place, 0};
      else if (place > end)
        runs.insert(runs.end(), {place - end, 0});
      ++runs.back();
      end = place + 1;
    }
  }
  if (end == 0) runs.clear();
  if (end < size[0] * size[1]) runs.push_back(size[0] * size[1] - end);
  return runs;
}

double rounded(double value, double steps) { return std::round(value * steps) / steps; }

/// The upright box around a detection, and for a rotated one its own sides and corners too.
void add_boxes(Json& row, const Detection& detection) {
  std::array<double, 4> hull{INFINITY, INFINITY, -INFINITY, -INFINITY};
  std::vector<double> polygon;
  for (const std::array<float, 2>& corner : corners_of(detection)) {
    for (int axis = 0; axis < 2; ++axis) {
      hull[axis] = std::fmin(hull[axis], polygon.emplace_back(rounded(corner[axis], 100)));
      hull[2 + axis] = std::fmax(hull[2 + axis], polygon.back());
    }
  }
  row["bbox"] = {hull[0], hull[1], rounded(hull[2] - hull[0], 100), rounded(hull[3] - hull[1], 100)};
  if (!detection.angle) return;
  const auto [left, top, right, bottom] = detection.box;
  row["rbox"] = {rounded((left + right) / 2, 100), rounded((top + bottom) / 2, 100),
                 rounded(right - left, 100), rounded(bottom - top, 100), rounded(*detection.angle, 1e6)};
  row["poly"] = polygon;
}

}  // namespace

struct CocoResults::Ids {
  void read_annotations(const Model& model);
  Json image_id(const std::filesystem::path& name, const Shape& size) const;
  /// Null for a class that the annotations lack.
  Json category_id(const Model& model, std::int64_t label) const;

  CocoOptions options;
  /// Each one's whole entry.
  std::map<std::string, Json> images;
  std::map<std::string, Json> categories;
};

void CocoResults::Ids::read_annotations(const Model& model) {
  try {
    const auto is_wanted = [](int depth, nlohmann::json::parse_event_t event, const nlohmann::json& key) {
      return depth != 1 || event != nlohmann::json::parse_event_t::key || key != "annotations";
    };
    const nlohmann::json file = nlohmann::json::parse(read_file(options.annotations).text(), is_wanted);
    for (const auto& image : file.at("images")) {
      images[image.at("file_name")] = {{"id", image.at("id")},
                                       {"height", image.value("height", 0.0)},
                                       {"width", image.value("width", 0.0)}};
    }
    for (const auto& category : file.at("categories")) {
      // A model without class names calls each class by its number.
      categories[model.class_names().empty() ? category.at("id").dump()
                                             : category.at("name").get<std::string>()] = category.at("id");
    }
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::File, "expected COCO annotations with images and categories, but: {}", error.what());
  }
  const std::int64_t count =
      model.class_names().empty() ? model.class_count().value_or(0) : std::ssize(model.class_names());
  bool has_match = count == 0 && !categories.empty();
  for (std::int64_t label = 0; label < count; ++label)
    has_match |= categories.contains(class_name(model, label));
  if (!has_match && options.category_ids.empty()) {
    fail(ErrorKind::Input,
         "found no category among its {} that is one of the model's classes, such as '{}', expected the same "
         "names, or else category ids",
         categories.size(), class_name(model, std::max<std::int64_t>(count - 1, 0)));
  }
}

Json CocoResults::Ids::image_id(const std::filesystem::path& name, const Shape& size) const {
  if (!options.annotations.empty()) {
    const auto found = images.find(name.generic_string());
    if (found == images.end())
      fail(ErrorKind::Input, "found no image '{}' in {}, expected it as a file_name", name.generic_string(),
           options.annotations.string());
    const auto [width, height] = std::pair<double, double>{found->second["width"], found->second["height"]};
    if (width * height != 0 &&
        (width != static_cast<double>(size[1]) || height != static_cast<double>(size[0]))) {
      fail(ErrorKind::Input, "the upright image is {}x{}, expected the {}x{} that {} gives it", size[1],
           size[0], width, height, options.annotations.string());
    }
    return found->second["id"];
  }
  const std::string stem = std::filesystem::path{name}.replace_extension().generic_string();
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(stem.data(), stem.data() + stem.size(), number);
  return error == std::errc{} && end == stem.data() + stem.size() ? Json(number)
                                                                  : Json(name.generic_string());
}

Json CocoResults::Ids::category_id(const Model& model, std::int64_t label) const {
  if (const Shape& given = options.category_ids; !given.empty()) {
    require(label >= 0 && label < std::ssize(given),
            "found the label {}, expected one of the {} that have a category id", label, given.size());
    return given[label];
  }
  if (options.annotations.empty()) return label;
  const auto found = categories.find(class_name(model, label));
  return found == categories.end() ? Json() : found->second;
}

CocoResults::CocoResults(Model model, CocoOptions options) : model_{std::move(model)} {
  require(model_.task() == Task::Detection,
          "found no outputs with the roles of boxes, labels and scores, expected a detector for COCO "
          "results, or its head: {}",
          known_heads);
  const auto given = std::ssize(options.category_ids);
  require(given == 0 || given == model_.class_count().value_or(given),
          "found {} category ids, expected one for each of the {} labels, from label 0", given,
          model_.class_count().value_or(0));
  Ids ids{std::move(options)};
  if (!ids.options.annotations.empty())
    with_context(ids.options.annotations.string(), [&] { ids.read_annotations(model_); });
  ids_ = std::make_shared<const Ids>(std::move(ids));
}

std::string CocoResults::entry(const std::filesystem::path& name, const Tensor& image,
                               const TensorMap& outputs) const {
  const Fit fit = fit_of(image, model_.inputs().at(0));
  Prediction prediction{image.shape()[0], image.shape()[1], detections_of(model_, outputs)};
  const auto move = [&](float& x, float& y) {
    std::tie(x, y) = std::pair{static_cast<float>(fit.left + fit.step * x),
                               static_cast<float>(fit.top + fit.step_down * y)};
  };
  for (Detection& detection : prediction.detections) {
    const bool is_pasted = detection.mask.shape() == Shape{fit.height, fit.width};
    detection.mask_area = detection.mask_area.value_or(
        is_pasted ? std::array<float, 4>{0, 0, static_cast<float>(fit.width), static_cast<float>(fit.height)}
                  : detection.box);
    for (std::array<float, 4>* box : {&detection.box, &*detection.mask_area}) {
      move((*box)[0], (*box)[1]);
      move((*box)[2], (*box)[3]);
    }
    for (auto& [x, y, score] : detection.keypoints) move(x, y);
  }
  return entry(name, prediction);
}

std::string CocoResults::entry(const std::filesystem::path& name, const Prediction& prediction) const {
  const Shape size{prediction.height, prediction.width};
  const Json id = ids_->image_id(name, size);
  Json rows = Json::array();
  Json left_out = Json::array();
  for (const Detection& detection : prediction.detections) {
    Json row{{"image_id", id}, {"category_id", ids_->category_id(model_, detection.label)}};
    if (row["category_id"].is_null()) {
      left_out.push_back(class_name(model_, detection.label));
      continue;
    }
    add_boxes(row, detection);
    row["score"] = rounded(detection.score, 1e7);
    if (detection.mask.size() > 0) {
      row["segmentation"] = {{"size", size}, {"counts", compressed(runs_of(detection, size))}};
    }
    for (const auto& [x, y, score] : detection.keypoints) {
      for (const double value : {rounded(x, 100), rounded(y, 100), rounded(score, 1e4)})
        row["keypoints"].push_back(value);
    }
    // As text, so that add(), which one thread does for all images, has little to parse.
    rows.push_back(to_text(row, -1));
  }
  return to_text({{"name", name.string()}, {"id", id}, {"rows", rows}, {"left_out", left_out}}, -1);
}

void CocoResults::add(const std::string& entry) {
  try {
    const Json image = Json::parse(entry);
    const std::vector<std::string> rows = image.at("rows");
    const std::vector<std::string> left_out = image.at("left_out");
    const auto [known, is_new] = names_by_id_.try_emplace(image.at("id").dump(), image.at("name"));
    if (!is_new)
      fail(ErrorKind::Input, "found the image id {} of '{}' again, expected each once", known->first,
           known->second);
    for (const std::string& row : rows) rows_.append(rows_.empty() ? "\n" : ",\n").append(row);
    for (const std::string& name : left_out) ++left_out_[name];
  } catch (const Json::exception& error) {
    fail(ErrorKind::Input, "expected text from entry(), but: {}", error.what());
  }
}

void CocoResults::save(const std::filesystem::path& path) const {
  FileUses files;
  files.read(ids_->options.annotations);
  files.write(path);
  write_file(path, {"[", rows_, "\n]\n"});
}

}  // namespace clarinet
