#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

constexpr int shown_classes = 5;
constexpr std::int64_t shown_images = 8;

std::string statistics_of(const Tensor& tensor) {
  if (tensor.size() == 0) return "empty";
  double lowest = tensor.real(0);
  double highest = lowest;
  double sum = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.real(i);
    lowest = std::fmin(lowest, value);
    highest = std::fmax(highest, value);
    sum += value;
  }
  return fmt::format("min {:.6g}, max {:.6g}, mean {:.6g}", lowest, highest,
                     sum / static_cast<double>(tensor.size()));
}

void print_classes(const Tensor& scores, const std::vector<std::string>& names, bool are_logits) {
  const auto classes = std::ssize(names);
  const bool is_one_row = scores.size() == classes;
  const bool is_batch = scores.shape().size() >= 2 && scores.shape()[1] == classes &&
                        scores.size() == scores.shape()[0] * classes;
  if (classes == 0 || !is_float(scores.dtype()) || (!is_one_row && !is_batch)) {
    return;
  }
  const Tensor rows = scores.reshaped({scores.size() / classes, classes});
  for (std::int64_t image = 0; image < std::min(rows.shape()[0], shown_images); ++image) {
    if (!is_one_row) fmt::print("  image {}\n", image);
    for (const ClassScore& score : top_classes(rows.cropped(0, image, 1), shown_classes, are_logits)) {
      fmt::print("  {:5.1f}%  {} ({})\n", 100 * score.probability, names[score.index], score.index);
    }
  }
}

void print_detections(const Model& model, const std::vector<Detection>& detections) {
  fmt::print("{} detection{}\n", detections.size(), detections.size() == 1 ? "" : "s");
  const bool is_batch = !detections.empty() && detections.back().image > 0;
  for (const Detection& found : detections) {
    fmt::print("  {}{:5.1f}%  {} ({})  [{:.1f}]", is_batch ? fmt::format("image {}: ", found.image) : "",
               100 * found.score, class_name(model, found.label), found.label, fmt::join(found.box, ", "));
    if (found.angle) fmt::print(" turned by {:.1f} degrees", *found.angle * 180 / std::numbers::pi);
    if (!found.keypoints.empty()) fmt::print("\n          keypoints");
    for (const auto& [x, y, score] : found.keypoints) fmt::print(" ({:.1f}, {:.1f})", x, y);
    fmt::print("\n");
  }
}

void print_class_shares(const Model& model, const Tensor& map) {
  std::map<std::int64_t, double> counts;
  for (std::int64_t i = 0; i < map.size(); ++i) ++counts[map.integer(i)];
  std::vector<std::pair<std::int64_t, double>> shares{counts.begin(), counts.end()};
  std::ranges::stable_sort(shares, std::greater{}, &std::pair<std::int64_t, double>::second);
  for (const auto& [label, count] : shares | std::views::take(shown_classes))
    fmt::print("  {:5.1f}% of the pixels  {} ({})\n", 100 * count / static_cast<double>(map.size()),
               class_name(model, label), label);
}

/// One that no other output's is, and that stays inside its folder whatever the output is called.
std::string file_name_for(const std::string& output, std::size_t index) {
  constexpr std::size_t longest_name = 200;
  std::string name;
  for (const char letter : output) {
    const auto code = static_cast<unsigned char>(letter);
    name += code < ' ' || letter == '/' || letter == '\\' || letter == '%' ? fmt::format("%{:02X}", code)
                                                                           : std::string{letter};
  }
  // No escaped name holds "%_".
  return (name.size() <= longest_name ? name : fmt::format("{}%_{}", name.substr(0, longest_name), index)) +
         ".npy";
}

}  // namespace

void print_summary(const Model& model, const Prediction& prediction) {
  for (const TensorInfo& info : model.outputs()) {
    const Tensor& tensor = prediction.outputs.at(info.name);
    fmt::print("{}: {} {}, {}\n", info.name, to_string(tensor.dtype()), to_string(tensor.shape()),
               statistics_of(tensor));
    if (info.role == Role::None && !is_detector(model))
      print_classes(tensor, model.class_names(), info.holds_logits);
    if (info.role == Role::ClassMap) print_class_shares(model, tensor);
  }
  if (is_detector(model)) print_detections(model, prediction.detections);
}

Tensor picture_of(const Tensor& photo, const Model& model, const Prediction& prediction) {
  for (const TensorInfo& info : model.outputs()) {
    if (info.role == Role::ClassMap || info.role == Role::DepthMap)
      return draw_map(photo, prediction.outputs.at(info.name));
  }
  return draw_detections(photo, prediction.detections, model);
}

void claim_outputs(const std::filesystem::path& folder, const Model& model, FileUses& files,
                   const std::vector<TensorInfo>& claimed) {
  std::set<std::string> names;
  for (const TensorInfo& output : model.outputs()) names.insert(output.name);
  std::filesystem::path existing = std::filesystem::absolute(folder);
  std::error_code ignored;
  while (!exists(existing, ignored) && existing.has_relative_path()) existing = existing.parent_path();
  if (!is_directory(existing) || access(existing.c_str(), W_OK | X_OK) != 0)
    fail(ErrorKind::File, "{}: cannot make the folder, or write in it: {} is no writable folder",
         folder.string(), existing.string());
  for (std::size_t index = 0; const std::string& name : names) {
    const std::filesystem::path file = folder / file_name_for(name, index++);
    if (std::ranges::contains(claimed, name, &TensorInfo::name)) continue;
    is_directory(folder, ignored) ? files.try_writing(file) : files.write(file);
  }
}

void stage_outputs(const std::filesystem::path& folder, const TensorMap& outputs,
                   std::list<PendingFile>& files) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail(ErrorKind::File, "{}: cannot make the folder: {}", folder.string(), error.message());
  for (std::size_t index = 0; const auto& [name, tensor] : outputs) {
    files.emplace_back(folder / file_name_for(name, index++),
                       std::initializer_list<std::string_view>{to_npy(tensor)});
  }
}

}  // namespace clarinet::tools
