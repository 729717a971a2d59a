#include "ops/core/program.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

namespace clarinet::ops {
namespace {

const char* access_of(const Layout& layout, Lanes lanes) {
  if (lanes.count == 1 || layout.shape[lanes.axis] == 1) return "ACCESS_STRIDED";
  if (layout.pitches[lanes.axis] == 0) return "ACCESS_SPLAT";
  if (layout.has_rows_along(lanes.axis, lanes.count)) return "ACCESS_ALIGNED";
  return layout.pitches[lanes.axis] == 1 ? "ACCESS_ADJACENT" : "ACCESS_STRIDED";
}

}  // namespace

Program& Program::define(const std::string& name, std::string value) {
  spec_.defines[name] = std::move(value);
  return *this;
}

Program& Program::define(const std::string& name, const Shape& values) {
  return define(name, fmt::format("{}", fmt::join(values, ",")));
}

Program& Program::option(const std::string& text) {
  spec_.options += text + " ";
  return *this;
}

Program& Program::exact_division(const ocl::DeviceInfo& device) {
  divides_exactly_ = device.can.divide_exactly;
  return divides_exactly_ ? option("-cl-fp32-correctly-rounded-divide-sqrt") : *this;
}

Program& Program::lanes(Lanes lanes) {
  lanes_ = lanes;
  return define("LANES", lanes.count).define("LANE_AXIS", lanes.axis);
}

Program& Program::type(const std::string& name, DType dtype) {
  return define(name + "_TYPE", dtype == DType::Bool ? "bit" : to_string(dtype));
}

Program& Program::tensor(const std::string& name, const DeviceTensor& tensor) {
  const Layout& layout = tensor.layout;
  std::int64_t axes = 0;
  for (std::size_t axis = 0; axis < layout.pitches.size(); ++axis)
    axes |= layout.pitches[axis] != 0 ? 1 << axis : 0;
  return type(name, tensor.dtype)
      .define("RANK", std::ssize(layout.shape))
      .define(name + "_ACCESS", access_of(layout, lanes_))
      .define(name + "_RAGGED", !layout.shape[lanes_.axis].multiple_of(lanes_.count))
      .define(name + "_AXES", axes);
}

Program& Program::steps(const std::string& prefix, const Epilogue& epilogue) {
  std::string summands;
  std::string later;
  std::string operands;
  int operand_count = 0;
  std::int64_t scale_count = 0;
  for (const auto& [macro, function, bound, scales] : epilogue.calls()) {
    std::vector<std::string> arguments;
    if (!function.empty()) arguments.push_back("apply_" + function);
    const bool has_operand = bound != nullptr && bound->operand;
    if (has_operand) {
      const std::string& name = arguments.emplace_back(fmt::format("{}OPERAND{}", prefix, operand_count++));
      tensor(name, *bound->operand);
      operands += fmt::format("EACH({}) ", name);
    }
    if (!scales.empty())
      arguments.push_back(std::to_string(scale_count));
    else if (has_operand)
      arguments.push_back(std::to_string(bound->step.upsample_log2));
    else if (bound != nullptr)
      arguments.push_back(fmt::format("{:#x}u,{:#x}u", std::bit_cast<std::uint32_t>(bound->step.alpha),
                                      std::bit_cast<std::uint32_t>(bound->step.beta)));
    scale_count += std::ssize(scales);
    (later.empty() && function == "add" && scales.empty() ? summands : later) +=
        fmt::format("{}({}) ", macro, fmt::join(arguments, ","));
  }
  return define(prefix + "SUMMANDS", summands)
      .define(prefix + "STEPS", later)
      .define(prefix + "SCALES", scale_count)
      .define(prefix + "OPERANDS(EACH)", operands)
      .define(prefix + "CHECK_OVERFLOW", epilogue.output.narrowed);
}

Program& Program::epilogue(const Epilogue& epilogue) {
  return steps("", epilogue)
      .tensor("DST", epilogue.output)
      .define("LIVE_AXIS", epilogue.live ? epilogue.live->axis : -1);
}

ProgramId Program::add_to(Setup& setup) {
  // A kernel's own options would not outlast the linking.
  const bool is_task = setup.is_chained() && spec_.source->can_be_task && !is_alone_ && spec_.options.empty();
  if (registers_ > 0 && !is_task) option(fmt::format("-cl-nv-maxrregcount={}", registers_));
  // Some drivers print a count of warnings to the terminal, even for a constant condition.
  option("-w").define("GROUP", group_size_).define("INLINE_PTX", setup.device().can.mma_sync);
  define("CONVERTS_FP8", setup.device().can.wgmma).define("GROUPS_IN_DEPTH", setup.device().groups_in_depth);
  define("DRIVER_INLINES", setup.device().driver_inlines)
      .define("HALF_TYPE", setup.device().can.half_math && !setup.device().is_known);
  define("ROUGH_DIVISION", setup.device().can.simt && !divides_exactly_);
  if (!is_task) return {setup.add_program(spec_), group_size_, setup.device().groups_in_depth};
  const auto [chain, task] = setup.add_task(spec_);
  return {chain, group_size_, false, task};
}

int group_size_for(const ocl::DeviceInfo& device, int wanted) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::min(wanted, device.max_group_size))));
}

int widest_lanes(const ocl::DeviceInfo& device, DType dtype) {
  if (device.can.simt)
    return std::min(device.item_registers < 128 ? 4 : 8, static_cast<int>(16 / size_of(dtype)));
  return std::clamp(static_cast<int>(std::bit_floor(static_cast<unsigned>(device.float_lanes))), 4, 16);
}

int lanes_to_fill(const ocl::DeviceInfo& device, const Dim& results, int lanes) {
  const std::int64_t items = std::int64_t{512} * device.compute_units;
  while (device.can.simt && lanes > 2 && below(results, items * lanes / 2)) lanes /= 2;
  return lanes;
}

int lanes_for(const Dim& size, int widest) {
  int lanes = widest;
  while (!size.multiple_of(lanes) && below(size, std::int64_t{4} * lanes)) lanes /= 2;
  return lanes;
}

}  // namespace clarinet::ops
