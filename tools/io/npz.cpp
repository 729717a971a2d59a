#include <fmt/ranges.h>
#include <zip.h>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "clarinet/io.hpp"
#include "tools/io/npy.hpp"

namespace clarinet {
namespace {

zip_int64_t index_of(zip_t* archive, const std::string& name) {
  const zip_int64_t count = zip_get_num_entries(archive, 0);
  const zip_int64_t index = count == 1 ? 0 : zip_name_locate(archive, (name + ".npy").c_str(), 0);
  if (index >= 0) return index;
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < std::min<zip_int64_t>(count, 20); ++i) {
    if (const char* entry = zip_get_name(archive, i, 0)) names.emplace_back(entry);
  }
  fail(ErrorKind::File, "found the arrays [{}], expected '{}' or only one", fmt::join(names, ", "), name);
}

Bytes read_array(const Bytes& file, const std::string& name) {
  zip_source_t* source = zip_source_buffer_create(file.data.get(), file.size, 0, nullptr);
  const std::unique_ptr<zip_t, void (*)(zip_t*)> archive{zip_open_from_source(source, ZIP_RDONLY, nullptr),
                                                         zip_discard};
  if (!archive) {
    zip_source_free(source);
    fail(ErrorKind::File, "found {} bytes that start {}, expected a whole .npz file", file.size,
         quoted_bytes(file.text().substr(0, 8)));
  }
  const zip_int64_t index = index_of(archive.get(), name);
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry{zip_fopen_index(archive.get(), index, 0),
                                                                zip_fclose};
  zip_stat_t stated{};
  if (!entry || zip_stat_index(archive.get(), index, 0, &stated) != 0)
    fail(ErrorKind::File, "cannot read the array: {}", zip_strerror(archive.get()));
  if (stated.size > most_npy_bytes)
    fail(ErrorKind::File, "the array has {} bytes, expected at most {}", stated.size, most_npy_bytes);
  constexpr std::size_t most_deflation = 1032;
  if (stated.size > most_deflation * file.size)
    fail(ErrorKind::File, "found a damaged array (it claims {} bytes), expected one that {} can hold",
         stated.size, file.size);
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
  return with_context(path.string(),
                      [&] { return parse_npy(read_array(read_file(path, most_npy_bytes), name)); });
}

}  // namespace clarinet
