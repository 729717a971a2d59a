#include <algorithm>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/io.hpp"

namespace clarinet {

namespace fs = std::filesystem;

std::vector<fs::path> images_in(const fs::path& folder) {
  std::vector<fs::path> names;
  try {
    for (fs::recursive_directory_iterator entry{folder}; entry != fs::end(entry); ++entry) {
      // Hidden ones are no photos: they are thumbnails and resource forks.
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (std::ranges::count(std::array{".jpg", ".jpeg", ".png"}, extension_of(entry->path())) > 0) {
        names.push_back(entry->path().lexically_relative(folder));
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::File, "{}: cannot read the folder: {}", folder.string(), error.code().message());
  }
  if (names.empty())
    fail(ErrorKind::Input, "{}: found no JPEG or PNG, expected at least one", folder.string());
  std::ranges::sort(names);
  return names;
}

}  // namespace clarinet
