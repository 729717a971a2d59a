#include "ops/core/epilogue.hpp"

#include <cmath>

#include "base/text.hpp"

namespace clarinet::ops {
namespace {

using schema::Function;
using Steps = std::span<const Epilogue::BoundStep>;

bool undoes(const Step& later, const Step& step) {
  return later.function == Function::Dequantise && later.alpha == step.alpha && later.beta == step.beta;
}

/// Whether the steps start by adding two tensors of levels into a third.
bool adds_levels(Steps steps) {
  return steps.size() >= 3 && steps[0].step.function == Function::Dequantise &&
         steps[1].step.function == Function::Add && steps[1].step.is_scaled &&
         steps[2].step.function == Function::Quantise;
}

/// The sum as the third tensor's level, before it is rounded. ONNX Runtime rounds at the same points.
Epilogue::Call sum_of_levels(Steps steps) {
  const auto& [a, b, sum] = std::tie(steps[0].step, steps[1].step, steps[2].step);
  const float of_a = a.alpha / sum.alpha;
  const float of_b = b.alpha / sum.alpha;
  return {
      "STEP_SUM_OF_LEVELS", "", &steps[1], {of_a, of_b, sum.beta - std::fma(of_a, a.beta, of_b * b.beta)}};
}

}  // namespace

Epilogue Epilogue::of(const NodeView& node) {
  Epilogue epilogue{node.output().device};
  if (node.output().live_rows != no_value) epilogue.live = {node.value(node.output().live_rows).device};
  for (const Step& step : node.node().epilogue) {
    BoundStep& bound = epilogue.steps.emplace_back(BoundStep{step});
    if (step.operand == no_value) continue;
    DeviceTensor operand = node.value(step.operand).device;
    if (step.looks_up()) operand.layout = operand.layout.sliced(0, 0, 1).picked({});
    bound.operand = step.upsample_log2 > 0 ? operand : operand.broadcast_to(epilogue.shape());
  }
  return epilogue;
}

Epilogue Epilogue::after(const Step& step, const std::optional<DeviceTensor>& operand) const {
  Epilogue result = *this;
  result.steps.insert(result.steps.begin(),
                      {step, operand ? std::optional{operand->broadcast_to(shape())} : std::nullopt});
  return result;
}

Epilogue Epilogue::viewed(const std::function<Layout(const Layout&)>& change) const {
  Epilogue result = *this;
  result.output.layout = change(output.layout);
  for (BoundStep& bound : result.steps) {
    if (bound.operand) bound.operand->layout = change(bound.operand->layout);
  }
  return result;
}

Epilogue Epilogue::picked(const std::vector<int>& axes) const {
  return viewed([&](const Layout& layout) { return layout.picked(axes); });
}

std::vector<Epilogue::Call> Epilogue::calls() const {
  std::vector<Call> calls;
  for (Steps rest = steps; !rest.empty(); rest = rest.subspan(1)) {
    Step step = rest[0].step;
    if (adds_levels(rest)) {
      calls.push_back(sum_of_levels(rest));
      rest = rest.subspan(2);
      step = rest[0].step;
      step.alpha = 1;
      step.beta = 0;
    }
    const auto call = [&](const char* macro, const std::string& function) {
      calls.push_back({macro, function, rest.data()});
      if (step.is_scaled) calls.back().scales = {step.alpha, step.beta};
    };
    const std::string function = snake_case(schema::EnumNameFunction(step.function));
    const bool is_stored = rest.size() == 1 && step.gives == output.dtype && size_of(output.dtype) == 1;
    if (step.function == Function::Quantise) {
      calls.push_back({"STEP_SCALED",
                       step.alpha == 1 ? "unscaled" : "scaled_down",
                       nullptr,
                       {step.alpha, 1 / step.alpha}});
      if (step.looks_up()) {
        call("STEP_LOOK_UP", "");
      } else if (rest.size() > 1 && undoes(rest[1].step, step) && !adds_levels(rest.subspan(1))) {
        call("STEP_SCALED", "nearest_level");
        rest = rest.subspan(1);
      } else {
        call("STEP_SCALED", is_stored ? "level_for_store" : "level");
      }
    } else if (!step.is_scaled) {
      call(!rest[0].operand ? "STEP" : step.operand_first ? "STEP_AFTER" : "STEP_WITH", function);
    } else if (rest[0].operand) {
      call("STEP_WITH_LEVELS", function);
    } else if (step.function != Function::Dequantise || step.alpha != 1 || step.beta != 0) {
      // Integers become floats as they are read, and saturate as they are stored.
      call("STEP_SCALED", function + (is_stored ? "_for_store" : ""));
    }
  }
  return calls;
}

bool Epilogue::has_scales() const {
  return std::ranges::any_of(steps, [](const BoundStep& bound) { return bound.step.is_scaled; });
}

void Epilogue::pass_operands_to(Launch& launch) const {
  for (const BoundStep& bound : steps) {
    if (bound.operand) launch.read(*bound.operand);
  }
}

Launch&& Epilogue::pass_to(Launch& launch) const {
  pass_operands_to(launch.write(output));
  Words scales;
  for (const Call& call : calls()) {
    for (const float scale : call.scales) scales.append(scale);
  }
  if (!scales.empty()) launch.pass(scales);
  if (live) launch.read_flat(live->count).pass(Int{live->scale});
  return std::move(launch.pass_status());
}

}  // namespace clarinet::ops
