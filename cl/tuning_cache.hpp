#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>

namespace clarinet::ocl {

/// What trials on one device and driver have shown, as a line of text for each question. Answers are kept in
/// memory and, beside the programs, on disk. Threads and processes may share them.
class TuningCache {
 public:
  explicit TuningCache(std::string device) : device_{std::move(device)} {}

  std::optional<std::string> find(const std::string& question, const std::filesystem::path& folder);
  /// Gives the first answer that anyone stored, which may not be this one.
  std::string store(const std::string& question, const std::string& answer,
                    const std::filesystem::path& folder);

  static bool can_store(const std::filesystem::path& folder);

 private:
  std::filesystem::path file_for(const std::string& question, const std::filesystem::path& folder) const;

  std::string device_;
  std::mutex mutex_;
  std::map<std::filesystem::path, std::string> answers_;
};

}  // namespace clarinet::ocl
