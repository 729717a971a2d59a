#pragma once

#include <compare>
#include <map>
#include <span>
#include <string>
#include <string_view>

namespace clarinet::ocl {

/// An embedded .cl file with its includes resolved. Its one kernel has the file's name.
struct KernelSource {
  std::string_view name;
  /// Its text, cut at each include, so that the kernels share one copy of a header.
  std::span<const std::string_view> pieces;
  /// Whether it ends with task_entry.clh.
  bool can_be_task = false;
};

struct ProgramSpec {
  const KernelSource* source = nullptr;
  std::map<std::string, std::string> defines;
  std::string options;

  auto operator<=>(const ProgramSpec&) const = default;
};

}  // namespace clarinet::ocl
