#include "cl/tuning_cache.hpp"

#include <unistd.h>

#include "base/files.hpp"
#include "base/log.hpp"
#include "cl/digest.hpp"

namespace clarinet::ocl {
namespace fs = std::filesystem;
namespace {

/// The answer and its digest, each on a line. Anything else is damage.
std::optional<std::string> read_answer(const fs::path& file) try {
  const std::string text{read_file(file).text()};
  const std::string answer = text.substr(0, text.find('\n'));
  return text == answer + "\n" + digest(answer) + "\n" ? std::optional{answer} : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace

fs::path TuningCache::file_for(const std::string& question, const fs::path& folder) const {
  return folder / (digest(device_ + "\n" + question) + ".answer");
}

std::optional<std::string> TuningCache::find(const std::string& question, const fs::path& folder) {
  const fs::path file = file_for(question, folder);
  if (auto stored = folder.empty() ? std::nullopt : read_answer(file)) return stored;
  const std::scoped_lock lock{mutex_};
  const auto found = answers_.find(file);
  return found != answers_.end() ? std::optional{found->second} : std::nullopt;
}

std::string TuningCache::store(const std::string& question, const std::string& answer,
                               const fs::path& folder) {
  const fs::path file = file_for(question, folder);
  if (can_store(folder)) try {
      PendingFile pending{file, {answer, "\n", digest(answer), "\n"}};
      if (pending.commit_if_first()) return answer;
      if (const auto first = read_answer(file)) return *first;
      pending.commit();
      return answer;
    } catch (const Error& error) {
      log_info(fmt::format("an answer was not cached: {}", error.what()));
    }
  const std::scoped_lock lock{mutex_};
  return answers_.try_emplace(file, answer).first->second;
}

bool TuningCache::can_store(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  return !error && access(folder.c_str(), W_OK) == 0;
}

}  // namespace clarinet::ocl
