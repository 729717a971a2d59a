#include "ops/core/epilogue.hpp"

namespace clarinet::ops {

Epilogue Epilogue::of(const NodeView& node) {
  Epilogue epilogue{node.output().device};
  if (node.output().live_rows != no_value) epilogue.live = {node.value(node.output().live_rows).device};
  for (const Step& step : node.node().epilogue) {
    BoundStep& bound = epilogue.steps.emplace_back(BoundStep{step});
    if (step.operand == no_value) continue;
    const DeviceTensor& operand = node.value(step.operand).device;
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
  for (const auto& [step, operand] : steps) {
    if (step.is_scaled) scales.append(step.alpha).append(step.beta);
  }
  if (!scales.empty()) launch.pass(scales);
  if (live) launch.read_flat(live->count).pass(Int{live->scale});
  return std::move(launch.pass_status());
}

}  // namespace clarinet::ops
