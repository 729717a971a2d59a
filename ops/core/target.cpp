#include "ops/core/target.hpp"

namespace clarinet::ops {

Target Target::of(const NodeView& node) {
  Target target{node.output().device};
  if (node.output().live_rows != no_value) target.live = {node.value(node.output().live_rows).device};
  for (const Step& step : node.node().epilogue) {
    BoundStep& bound = target.steps.emplace_back(BoundStep{step});
    if (step.operand == no_value) continue;
    const DeviceTensor& operand = node.value(step.operand).device;
    bound.operand = step.doublings > 0 ? operand : operand.broadcast_to(target.shape());
  }
  return target;
}

Target Target::after(const Step& step, const std::optional<DeviceTensor>& operand) const {
  Target result = *this;
  result.steps.insert(result.steps.begin(),
                      {step, operand ? std::optional{operand->broadcast_to(shape())} : std::nullopt});
  return result;
}

Target Target::viewed(const std::function<Layout(const Layout&)>& change) const {
  Target result = *this;
  result.output.layout = change(output.layout);
  for (BoundStep& bound : result.steps) {
    if (bound.operand) bound.operand->layout = change(bound.operand->layout);
  }
  return result;
}

Target Target::picked(const std::vector<int>& axes) const {
  return viewed([&](const Layout& layout) { return layout.picked(axes); });
}

void Target::pass_operands_to(Launch& launch) const {
  for (const BoundStep& bound : steps) {
    if (bound.operand) launch.read(*bound.operand);
  }
}

void Target::pass_to(Launch& launch) const {
  pass_operands_to(launch.write(output));
  if (live) launch.read_flat(live->count).integers({live->scale});
  launch.arguments.emplace_back(Launch::Status{});
}

}  // namespace clarinet::ops
