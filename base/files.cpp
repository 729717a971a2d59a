#include "base/files.hpp"

#include <cerrno>
#include <fstream>
#include <random>

#include "base/fail.hpp"
#include "base/text.hpp"

namespace clarinet {
namespace fs = std::filesystem;
namespace {

std::string last_system_error() { return std::generic_category().message(errno); }

std::size_t size_of_file(const fs::path& path) {
  std::error_code error;
  const std::size_t size = fs::file_size(path, error);
  if (error) fail(ErrorKind::File, "cannot read the file: {}", error.message());
  return size;
}

/// What people have in hand when they think that they have a model or a tensor.
void refuse_stand_in(std::string_view start) {
  const auto refuse_if = [](bool is_it, const char* found, const char* remedy) {
    if (is_it) fail(ErrorKind::File, "found {}: {}", found, remedy);
  };
  refuse_if(start.starts_with("version https://git-lfs"),
            "a Git LFS pointer, expected the file that it stands for", "run 'git lfs pull'");
  refuse_if((start.starts_with("PK\3\4") && start.contains("/data.pkl")) ||
                start.starts_with("\x80\x02\x8a\x0a\x6c\xfc"),
            "a PyTorch checkpoint, which only PyTorch reads",
            "save a model with torch.onnx.export, or a tensor with numpy.save");
  refuse_if(lower_case(std::string{start}).starts_with("<!doctype html"),
            "a web page, expected the file that it offers", "download the raw file");
}

}  // namespace

Bytes Bytes::with_room(std::size_t count) {
  Bytes bytes{
      {static_cast<std::byte*>(::operator new(count + 1)), [](void* block) { ::operator delete(block); }},
      count};
  bytes.data.get()[count] = std::byte{0};
  return bytes;
}

Bytes read_file(const fs::path& path, std::size_t most_bytes) {
  const std::size_t size = size_of_file(path);
  if (size > most_bytes)
    fail(ErrorKind::File, "the file has {} bytes, expected at most {}", size, most_bytes);
  return read_start(path, size);
}

Bytes read_start(const fs::path& path, std::size_t count) {
  const std::size_t size = std::min(size_of_file(path), count);
  Bytes bytes = Bytes::with_room(size);
  std::ifstream file{path, std::ios::binary};
  if (!file.read(reinterpret_cast<char*>(bytes.data.get()), static_cast<std::streamsize>(size))) {
    fail(ErrorKind::File, "cannot read the file: {}", last_system_error());
  }
  refuse_stand_in(bytes.text().substr(0, 256));
  return bytes;
}

PendingFile::PendingFile(fs::path destination, std::initializer_list<std::string_view> pieces)
    : destination_{std::move(destination)} {
  std::error_code error;
  const fs::file_status status = fs::status(destination_, error);
  // Renaming would replace a pipe or a device such as /dev/stdout, so those are written directly.
  if (!fs::exists(status) || fs::is_regular_file(status)) {
    if (fs::exists(status)) destination_ = fs::canonical(destination_);
    std::random_device random;
    temporary_ = destination_.parent_path() / fmt::format(".clarinet-{:08x}{:08x}.tmp", random(), random());
  }
  std::ofstream file{temporary_.empty() ? destination_ : temporary_, std::ios::binary};
  for (const std::string_view piece : pieces)
    file.write(piece.data(), static_cast<std::streamsize>(piece.size()));
  if (file) file.close();
  if (!file) give_up(last_system_error());
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
}

bool PendingFile::commit_if_first() {
  std::error_code error;
  std::filesystem::create_hard_link(temporary_, destination_, error);
  return !error;
}

void PendingFile::commit() {
  std::error_code error;
  if (!temporary_.empty()) fs::rename(temporary_, destination_, error);
  if (error) give_up(error.message());
  temporary_.clear();
}

bool PendingFile::is_temporary(const fs::path& file) {
  return file.filename().string().starts_with(".clarinet-") && file.extension() == ".tmp";
}

void PendingFile::give_up(const std::string& reason) {
  std::error_code ignored;
  fs::remove(temporary_, ignored);
  fail(ErrorKind::File, "{}: cannot write the file: {}", destination_.string(), reason);
}

void FileUses::read(const fs::path& path) {
  std::error_code ignored;
  uses_.try_emplace(fs::weakly_canonical(fs::absolute(path, ignored), ignored), false);
}

void FileUses::write(const fs::path& path) {
  std::error_code error;
  // A pipe or a device loses nothing to a second writer.
  if (path.empty() || fs::is_other(path, error)) return;
  const auto [use, is_new] = uses_.try_emplace(fs::weakly_canonical(fs::absolute(path), error), true);
  if (!is_new && !error) {
    fail(ErrorKind::File, "{}: found it as an output and as {}, expected a file of its own for each output",
         path.string(), use->second ? "another output" : "an input");
  }
}

void FileUses::try_writing(const fs::path& path) {
  write(path);
  std::error_code ignored;
  if (!path.empty() && !fs::is_other(path, ignored)) const PendingFile trial{path, {}};
}

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

}  // namespace clarinet
