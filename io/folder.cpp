#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/io.hpp"

namespace clarinet {

namespace fs = std::filesystem;

FolderListing list_folder(const fs::path& folder) {
  constexpr std::array extensions{".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"};
  FolderListing listing;
  try {
    // Links come last, so that a folder goes by its own name if it has one.
    std::set<std::pair<int, fs::path>> pending{{0, ""}};
    std::set<fs::path> listed;
    while (!pending.empty()) {
      const auto [links, below] = std::move(pending.extract(pending.begin()).value());
      if (!listed.insert(fs::canonical(folder / below)).second) {
        listing.skipped.push_back(below);
        continue;
      }
      for (const fs::directory_entry& entry : fs::directory_iterator{folder / below}) {
        const fs::path name = below / entry.path().filename();
        // Hidden ones are no photos: they are thumbnails and resource forks.
        const bool is_hidden = name.filename().string().starts_with('.');
        if (std::error_code if_dangling; !is_hidden && entry.is_directory(if_dangling)) {
          pending.emplace(links + (entry.is_symlink() ? 1 : 0), name);
        } else {
          (!is_hidden && std::ranges::contains(extensions, extension_of(name)) ? listing.images
                                                                               : listing.skipped)
              .push_back(name);
        }
      }
    }
  } catch (const fs::filesystem_error& error) {
    fail(ErrorKind::File, "{}: cannot read the folder: {}", error.path1().string(), error.code().message());
  }
  if (listing.images.empty())
    fail(ErrorKind::Input, "{}: found no JPEG, PNG, BMP, WebP or TIFF, expected at least one",
         folder.string());
  std::ranges::sort(listing.images);
  std::ranges::sort(listing.skipped);
  return listing;
}

}  // namespace clarinet
