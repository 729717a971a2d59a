#pragma once

#include <compare>
#include <map>
#include <string>
#include <string_view>

namespace clarinet::ocl {

/// An embedded .cl file with its includes resolved. Its one kernel has the file's name.
struct KernelSource {
  std::string_view name;
  std::string_view text;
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
