#include "tools/run_model/coco.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/fail.hpp"
#include "base/files.hpp"

namespace clarinet::tools {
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
Shape runs_of(const Detection& detection, const Fit& fit, const std::array<double, 4>& box,
              const Shape& size) {
  // A pasted mask may reach a little past its box.
  const double margin = 2 + 0.05 * std::max(box[2] - box[0], box[3] - box[1]);
  const auto bound = [](double at, std::int64_t end) {
    return std::llround(std::fmin(std::fmax(at, 0), end));
  };
  Shape runs{0};
  std::int64_t end = 0;
  for (std::int64_t x = bound(box[0] - margin, size[1]); x < bound(box[2] + margin, size[1]); ++x) {
    for (std::int64_t y = bound(box[1] - margin, size[0]); y < bound(box[3] + margin, size[0]); ++y) {
      if (!covers(detection, fit.height, fit.width, (static_cast<double>(x) + 0.5 - fit.left) / fit.step,
                  (static_cast<double>(y) + 0.5 - fit.top) / fit.step))
        continue;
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

}  // namespace

CocoResults::CocoResults(const Arguments& arguments, const Model& model)
    : arguments_{arguments}, model_{model} {
  require(is_detector(model),
          "{}: found no outputs with the roles of boxes, labels and scores, expected a detector for --coco",
          arguments.model);
  if (!arguments.annotations.empty()) with_context(arguments.annotations, [&] { read_annotations(); });
}

void CocoResults::read_annotations() {
  try {
    const auto is_wanted = [](int depth, nlohmann::json::parse_event_t event, const nlohmann::json& key) {
      return depth != 1 || event != nlohmann::json::parse_event_t::key || key != "annotations";
    };
    const nlohmann::json file = nlohmann::json::parse(read_file(arguments_.annotations).text(), is_wanted);
    for (const auto& image : file.at("images")) image_ids_[image.at("file_name")] = image.at("id");
    for (const auto& category : file.at("categories")) {
      // A model without class names calls each class by its number.
      category_ids_[model_.class_names().empty() ? category.at("id").dump()
                                                 : category.at("name").get<std::string>()] =
          category.at("id");
    }
  } catch (const nlohmann::json::exception& error) {
    fail(ErrorKind::File, "expected COCO annotations with images and categories, but: {}", error.what());
  }
}

Json CocoResults::image_id(const std::filesystem::path& name) const {
  if (!arguments_.annotations.empty()) {
    const auto found = image_ids_.find(name.generic_string());
    if (found == image_ids_.end())
      fail(ErrorKind::Input, "found no image '{}' in {}, expected it as a file_name", name.generic_string(),
           arguments_.annotations);
    return found->second;
  }
  const std::string stem = std::filesystem::path{name}.replace_extension().generic_string();
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(stem.data(), stem.data() + stem.size(), number);
  return error == std::errc{} && end == stem.data() + stem.size() ? Json(number)
                                                                  : Json(name.generic_string());
}

Json CocoResults::category_id(std::int64_t label) const {
  if (const Shape& given = arguments_.category_ids; !given.empty()) {
    require(label >= 0 && label < std::ssize(given),
            "found the label {}, expected one of the {} that --category-ids covers", label, given.size());
    return given[label];
  }
  if (arguments_.annotations.empty()) return label;
  const auto found = category_ids_.find(class_name(model_, label));
  return found == category_ids_.end() ? Json() : found->second;
}

void CocoResults::add(const std::filesystem::path& name, const Tensor& image,
                      const std::vector<Detection>& detections) {
  const Json id = image_id(name);
  if (const auto [entry, is_new] = names_by_id_.try_emplace(id, name); !is_new)
    fail(ErrorKind::Input, "found the image id {} of '{}' again, expected each once", id.dump(),
         entry->second.string());
  const Fit fit = fit_of(image, model_.inputs()[0]);
  for (const Detection& detection : detections) {
    Json row{{"image_id", id}, {"category_id", category_id(detection.label)}};
    if (row["category_id"].is_null()) {
      ++left_out_[class_name(model_, detection.label)];
      continue;
    }
    std::array<double, 4> box{};
    for (std::size_t i = 0; i < box.size(); ++i)
      box[i] = rounded((i % 2 == 0 ? fit.left : fit.top) + fit.step * detection.box[i], 100);
    row["bbox"] = {box[0], box[1], rounded(box[2] - box[0], 100), rounded(box[3] - box[1], 100)};
    row["score"] = rounded(detection.score, 1e7);
    if (detection.mask.size() > 0) {
      row["segmentation"] = {{"size", {image.shape()[0], image.shape()[1]}},
                             {"counts", compressed(runs_of(detection, fit, box, image.shape()))}};
    }
    rows_ += (rows_.empty() ? "\n" : ",\n") + to_text(row, -1);
  }
}

}  // namespace clarinet::tools
