#include "integrations/options.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <ranges>

namespace clarinet::integrations {
namespace {

Error refusal(const std::string& key, const std::string& value, const std::string& expected) {
  return {ErrorKind::Input, fmt::format("the option {} is '{}', expected {}", key, value, expected)};
}

}  // namespace

std::optional<std::string> TextOptions::text(const std::string& key) {
  known_.push_back(key);
  auto entry = given_.extract(key);
  return entry ? std::optional{std::move(entry.mapped())} : std::nullopt;
}

template <class Number>
std::optional<Number> TextOptions::number(const std::string& key) {
  const std::optional<std::string> given = text(key);
  if (!given) return std::nullopt;
  Number value{};
  const auto [end, error] = std::from_chars(given->data(), given->data() + given->size(), value);
  if (error != std::errc{} || *end != '\0')
    throw refusal(key, *given, std::is_integral_v<Number> ? "a whole number" : "a number");
  return value;
}

bool TextOptions::flag(const std::string& key, bool otherwise) {
  const std::optional<std::string> given = text(key);
  if (given && given != "0" && given != "1") throw refusal(key, *given, "0 or 1");
  return given ? given == "1" : otherwise;
}

Device TextOptions::device() {
  const std::optional<std::string> name = text("device");
  return name ? Device::find(*name) : Device::best();
}

CompileOptions TextOptions::compile_options() {
  CompileOptions options;
  const std::map<std::string, Precision> precisions{
      {"model", Precision::Model}, {"f32", Precision::F32}, {"f16", Precision::F16}};
  const std::string precision = text("precision").value_or("model");
  if (!precisions.contains(precision)) throw refusal("precision", precision, "model, f32 or f16");
  options.precision = precisions.at(precision);
  for (const std::string names = text("f32_nodes").value_or("");
       const auto name : std::views::split(names, ','))
    options.f32_nodes.emplace_back(name.begin(), name.end());
  options.portable = flag("portable", options.portable);
  options.defer_builds = flag("defer_builds", options.defer_builds);
  options.chains = flag("chains", options.chains);
  options.cache_dir = text("cache_dir").value_or(options.cache_dir);
  options.cache_bytes = number<std::size_t>("cache_bytes").value_or(options.cache_bytes);
  options.tuning_seconds = number<double>("tuning_seconds").value_or(options.tuning_seconds);
  options.detection = {number<float>("score_threshold"), number<float>("iou_threshold"),
                       number<int>("max_detections")};
  return options;
}

SessionOptions TextOptions::session_options() {
  SessionOptions options;
  options.queues = number<int>("queues").value_or(options.queues);
  options.most_plans = number<int>("most_plans").value_or(options.most_plans);
  options.most_turns = number<std::int64_t>("most_turns").value_or(options.most_turns);
  options.sleeps = flag("sleeps", options.sleeps);
  return options;
}

void TextOptions::finish() const {
  if (given_.empty()) return;
  throw Error{ErrorKind::Input, fmt::format("found the option '{}', expected one of {}",
                                            given_.begin()->first, fmt::join(known_, ", "))};
}

}  // namespace clarinet::integrations
