#include <fmt/ranges.h>
#include <zip.h>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "clarinet/io.hpp"
#include "io/npy.hpp"

namespace clarinet {
namespace {

using Archive = std::unique_ptr<zip_t, void (*)(zip_t*)>;

/// Only its list of contents is read.
Archive open_archive(const std::filesystem::path& path) {
  const Bytes start = read_start(path, 256);
  Archive archive{zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard};
  if (!archive || start.size == 0) {
    fail(ErrorKind::File, "found {} bytes that start {}, expected a whole .npz file", file_size(path),
         quoted_bytes(start.text().substr(0, 8)));
  }
  return archive;
}

std::vector<std::string> names_in(const Archive& archive) {
  std::vector<std::string> names(zip_get_num_entries(archive.get(), 0));
  for (std::size_t i = 0; i < names.size(); ++i) {
    const char* entry = zip_get_name(archive.get(), i, 0);
    names[i] = entry != nullptr ? entry : "";
    if (names[i].ends_with(".npy")) names[i].resize(names[i].size() - 4);
  }
  return names;
}

Bytes read_array(const std::filesystem::path& path, const std::string& name) {
  const Archive archive = open_archive(path);
  const std::vector<std::string> names = names_in(archive);
  const std::size_t index = names.size() == 1 ? 0 : std::ranges::find(names, name) - names.begin();
  if (index == names.size()) {
    fail(ErrorKind::File, "found the arrays [{}], expected '{}' or only one",
         fmt::join(std::span{names}.first(std::min<std::size_t>(names.size(), 20)), ", "), name);
  }
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry{zip_fopen_index(archive.get(), index, 0),
                                                                zip_fclose};
  zip_stat_t stated{};
  if (!entry || zip_stat_index(archive.get(), index, 0, &stated) != 0)
    fail(ErrorKind::File, "cannot read the array: {}", zip_strerror(archive.get()));
  if (stated.size > most_npy_bytes)
    fail(ErrorKind::File, "the array has {} bytes, expected at most {}", stated.size, most_npy_bytes);
  constexpr std::size_t most_deflation = 1032;
  if (stated.size > most_deflation * file_size(path))
    fail(ErrorKind::File, "found a damaged array (it claims {} bytes), expected one that {} can hold",
         stated.size, file_size(path));
  Bytes bytes = Bytes::with_room(stated.size);
  const auto expect_read = [&](std::byte* into, std::size_t count, std::size_t expected) {
    if (std::cmp_not_equal(zip_fread(entry.get(), into, count), expected))
      fail(ErrorKind::File, "found a damaged array ({}), expected a whole one",
           zip_file_strerror(entry.get()));
  };
  const Bytes start{bytes.data, std::min(bytes.size, npy_start_bytes)};
  expect_read(start.data.get(), start.size, start.size);
  check_npy_start(start);
  expect_read(bytes.data.get() + start.size, bytes.size - start.size, bytes.size - start.size);
  // Its checksum is checked only by a read past the end.
  std::byte past_end{};
  expect_read(&past_end, 1, 0);
  return bytes;
}

}  // namespace

Tensor load_npz(const std::filesystem::path& path, const std::string& name) {
  return with_context(path.string(), [&] { return parse_npy(read_array(path, name)); });
}

std::vector<std::string> names_in_npz(const std::filesystem::path& path) {
  return with_context(path.string(), [&] { return names_in(open_archive(path)); });
}

}  // namespace clarinet
