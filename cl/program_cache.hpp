#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "cl/opencl.hpp"
#include "cl/program_spec.hpp"

namespace clarinet::ocl {

class Device;

/// Built programs, kept in memory and on disk. A damaged or unwritable entry costs a build and nothing else.
class ProgramCache {
 public:
  struct Result {
    cl::Program program;
    bool was_built = false;
  };

  explicit ProgramCache(Device& device) : device_{device} {}

  /// An empty `folder` keeps the program in memory only.
  Result get(const ProgramSpec& spec, const std::filesystem::path& folder) { return get({&spec, 1}, folder); }
  /// Several units are compiled apart, and linked into one program.
  Result get(std::span<const ProgramSpec> units, const std::filesystem::path& folder);
  /// Whether either cache has an entry for it.
  bool holds(const ProgramSpec& spec, const std::filesystem::path& folder);

 private:
  std::string key_of(std::span<const ProgramSpec> units) const;
  std::optional<cl::Program> load(const std::filesystem::path& file, const std::string& options);
  cl::Program build(const ProgramSpec& spec, bool only_compiles);
  cl::Program link(std::span<const ProgramSpec> units);

  Device& device_;
  std::mutex mutex_;
  std::unordered_map<std::string, cl::Program> programs_;
};

/// Removes the entries that were used longest ago until the rest fit. It leaves all other files.
void trim_cache(const std::filesystem::path& folder, std::size_t most_bytes);

/// The text that the driver compiles: the defines, then the source.
std::string expanded_source(const ProgramSpec& spec);

}  // namespace clarinet::ocl
