#include "runtime/tune/tuner.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "clarinet/kernel_sources.hpp"
#include "runtime/graph/inference.hpp"

namespace clarinet::runtime {
namespace {

using ops::Fit;
using ops::Offer;

/// The values with a size for each name: 1 for a batch, and else the side of a usual photo. Those that depend
/// on data keep their names.
Values at_usual_sizes(const Graph& graph) {
  constexpr std::int64_t side = 640;
  Values values = graph.values();
  std::map<std::string, std::int64_t> named;
  std::vector<Shape> shapes;
  for (const auto& [info, id] : graph.inputs()) {
    Shape& shape = shapes.emplace_back();
    for (const Axis& axis : info.shape) {
      const bool is_map = info.shape.size() >= 3 && shape.size() + 2 >= info.shape.size();
      shape.push_back(axis.name.empty() ? axis.size
                                        : named.try_emplace(axis.name, is_map ? side : 1).first->second);
    }
  }
  if (named.empty()) return values;
  bind_inputs(graph, shapes, values);
  for (const Node& node : graph.nodes()) {
    if (node.segment > 0 || node.def->ends_segment) break;
    if (graph.origin(node.outputs[0]) == Origin::Constant) continue;
    for (const Node* stage : node.stages()) infer_types(*stage, values);
    if (graph.origin(node.outputs[0]) == Origin::Host) evaluate(node, values);
  }
  return values;
}

/// Nothing unless its sizes are known.
std::optional<Layer> layer_of(const Node& node, const Values& values) {
  Layer layer{node.op, {}, node.numerics.input, values[node.inputs[1]].is_constant};
  for (const ValueId id : std::span{node.inputs}.first(2)) {
    if (!ops::all_fixed(values[id].shape) || ops::product(values[id].shape) == 0) return std::nullopt;
    layer.shapes.push_back(ops::to_shape(values[id].shape));
  }
  return layer;
}

/// Variants that differ only in their numbers are one kernel, among whose tiles the cost model is a fair
/// guide.
std::string kind_of(std::string variant) {
  std::erase_if(variant, [](char letter) { return letter >= '0' && letter <= '9'; });
  return variant;
}

}  // namespace

void log_giving_way(const std::string& kernel, const std::string& fault) {
  log_warning(fmt::format("the kernel {} gives way to the next on this device: {}", kernel,
                          fault.substr(0, fault.find('\n'))));
  log_debug(fault);
}

Tuner::Tuner(const std::shared_ptr<ocl::Device>& device, const Settings& settings)
    : device_{device}, options_{settings.options}, bench_{device, settings} {
  if (!(options_.tuning_seconds >= 0))
    fail(ErrorKind::Input, "found {} seconds for tuning, expected at least 0", options_.tuning_seconds);
}

bool Tuner::passes_trial(const std::string& kernel, DType dtype) {
  if (const auto known = passed_.find({kernel, dtype}); known != passed_.end()) return known->second;
  const std::string question = fmt::format("{} check {} {}", kernels::digest, kernel, to_string(dtype));
  std::optional<std::string> fault = device_->answers().find(question, options_.cache_dir);
  if (!fault) try {
      const std::string found = bench_.fault_of(kernel, dtype);
      log_debug(
          fmt::format("checked {} in {}: {}", kernel, to_string(dtype), found.empty() ? "right" : found));
      fault = device_->answers().store(question, found, options_.cache_dir);
    } catch (const Error& error) {
      // It is not stored, since the cause may pass, as a lack of memory does.
      fault = error.what();
    }
  if (!fault->empty()) log_giving_way(kernel, *fault);
  return passed_[{kernel, dtype}] = fault->empty();
}

Prepared Tuner::prepare(Graph graph, Settings settings, bool is_body) {
  settings.passes_trial = [&](const std::string& kernel, const ops::Numerics& numerics) {
    return passes_trial(kernel, numerics.input);
  };
  if (settings.told(device_->info()).is_known)
    return runtime::prepare(std::move(graph), device_->info(), settings, is_body);
  Settings survey = settings;
  survey.keeps_offers = true;
  Prepared surveyed = runtime::prepare(std::move(graph), device_->info(), survey, is_body);
  settings.forced_variants = choose_variants(surveyed, settings);
  return set_up(std::move(surveyed.graph), device_->info(), settings, is_body);
}

std::map<std::string, std::string> Tuner::choose_variants(const Prepared& prepared,
                                                          const Settings& settings) {
  Values values = prepared.graph.values();
  try {
    values = at_usual_sizes(prepared.graph);
  } catch (const Error& error) {
    log_info(fmt::format("layers of free sizes are not tuned: {}", error.what()));
  }
  std::map<std::string, int> namesakes;
  for (const Prepared::RunningNode& running : prepared.nodes)
    namesakes[running.node->name] += running.offers.empty() ? 0 : 1;
  std::map<std::string, Question> by_text;
  for (const Prepared::RunningNode& running : prepared.nodes) {
    const Node& node = *running.node;
    const std::optional<Layer> layer =
        running.offers.empty() || namesakes[node.name] > 1 ? std::nullopt : layer_of(node, values);
    if (!layer) continue;
    // Layouts may rule out some variants for one node of a layer, and not for another.
    std::string text = fmt::format("{} time {} {}", kernels::digest, node.family->name, layer->description());
    for (const Offer& offer : offers_of(running)) text += " " + offer.variant;
    Question& question = by_text.try_emplace(text, Question{*layer, node.family->name}).first->second;
    question.nodes.push_back(&running);
    question.work += host_work(node, values);
  }
  std::vector<std::pair<std::string, Question>> questions{by_text.begin(), by_text.end()};
  std::ranges::stable_sort(questions, std::greater{}, [](const auto& each) { return each.second.work; });

  std::map<std::string, std::string> variants;
  for (int done = 0; const auto& [text, question] : questions) {
    ++done;
    std::optional<std::string> answer = device_->answers().find(text, options_.cache_dir);
    if (!answer && options_.tuning_seconds > 0 && ocl::TuningCache::can_store(options_.cache_dir)) {
      answer = device_->answers().store(text, fastest(question, settings, true), options_.cache_dir);
      if (options_.tuning_progress) options_.tuning_progress(done, static_cast<int>(questions.size()));
    }
    if (!answer || !settings.admits(question.family + "/" + *answer, question.nodes[0]->node->numerics,
                                    !answer->empty()))
      answer = fastest(question, settings, false);
    for (const Prepared::RunningNode* running : question.nodes) {
      if (!answer->empty()) variants[running->node->name] = *answer;
    }
  }
  return variants;
}

std::string Tuner::fastest(const Question& question, const Settings& settings, bool may_time) {
  const auto start = std::chrono::steady_clock::now();
  const auto built_before = bench_.build_time;
  const auto spent = [&] {
    return spent_ + (std::chrono::steady_clock::now() - start) - (bench_.build_time - built_before);
  };
  const auto kernel_of = [&](const Offer& offer) { return question.family + "/" + offer.variant; };
  const auto key_of = [&](const Offer& offer) {
    return kernel_of(offer) + " " + to_string(question.layer.dtype);
  };
  const auto admits = [&](const Offer& offer) {
    return settings.admits(kernel_of(offer), question.nodes[0]->node->numerics, true);
  };
  std::vector<Offer> offers = bench_.offers(question.layer, question.family);
  std::erase_if(offers, [own = offers_of(*question.nodes[0])](const Offer& offer) {
    return offer.fit == Fit::Poorly || !std::ranges::contains(own, offer.variant, &Offer::variant);
  });
  std::ranges::stable_sort(offers, {},
                           [](const Offer& offer) { return std::pair{offer.fit != Fit::Well, offer.cost}; });

  // What the kernel took on the layers before this one tells how its costs are to be read.
  const auto expected = [&](const Offer& offer) -> double {
    const auto known = measured_.find(key_of(offer));
    return known == measured_.end() || !may_time ? INFINITY
                                                 : offer.cost * known->second.first / known->second.second;
  };
  constexpr int tiles_of_a_kind = 2;
  constexpr double hopeless = 3;
  std::map<std::string, int> tried;
  std::pair<double, std::string> best{INFINITY, ""};
  double longest_trial = 0;
  for (const Offer& offer : offers) {
    const double before = spent().count();
    if (!may_time || before + longest_trial >= options_.tuning_seconds) break;
    if (tried[kind_of(offer.variant)] == tiles_of_a_kind || !admits(offer)) continue;
    ++tried[kind_of(offer.variant)];
    if (std::isfinite(expected(offer)) && expected(offer) > hopeless * best.first) continue;
    try {
      const double time = bench_.microseconds(question.layer, kernel_of(offer));
      log_debug(
          fmt::format("{} takes {:.1f} us for {}", kernel_of(offer), time, question.layer.description()));
      auto& [times, costs] = measured_[key_of(offer)];
      std::tie(times, costs) = std::pair{times + time, costs + offer.cost};
      best = std::min(best, {time, offer.variant});
    } catch (const Error& error) {
      log_info(fmt::format("{} was not timed: {}", kernel_of(offer), error.what()));
    }
    longest_trial = std::max(longest_trial, spent().count() - before);
  }
  if (best.second.empty()) {
    std::ranges::stable_sort(offers, {}, expected);
    if (const auto first = std::ranges::find_if(offers, admits); first != offers.end())
      best.second = first->variant;
  }
  spent_ = spent();
  return best.second;
}

}  // namespace clarinet::runtime
