#pragma once

#include <filesystem>
#include <initializer_list>
#include <limits>
#include <map>
#include <memory>
#include <string_view>

#include "clarinet/error.hpp"

namespace CLARINET_API clarinet {

/// Shared bytes, aligned for any element type and followed by a zero byte if they came from a file.
struct Bytes {
  std::shared_ptr<std::byte> data;
  std::size_t size = 0;

  /// Their contents are undefined, so memory is taken only as they are filled.
  static Bytes with_room(std::size_t count);

  std::string_view text() const { return {reinterpret_cast<const char*>(data.get()), size}; }
  /// A pointer into the bytes that keeps all of them alive.
  std::shared_ptr<std::byte> share(const void* inside) const {
    return {data, data.get() + (static_cast<const std::byte*>(inside) - data.get())};
  }
};

/// Errors do not name the file: callers add it, once.
Bytes read_file(const std::filesystem::path& path, std::size_t most_bytes = std::numeric_limits<int>::max());
/// The first bytes of a file, or all if it has fewer.
Bytes read_start(const std::filesystem::path& path, std::size_t count);

/// A file written in full beside its destination, which it replaces only on commit().
class PendingFile {
 public:
  PendingFile(std::filesystem::path destination, std::initializer_list<std::string_view> pieces);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  void commit();
  /// The same, unless the destination exists. Of several writers, only one succeeds.
  bool commit_if_first();

  /// Whether a file is one that is being written, or that a killed process left.
  static bool is_temporary(const std::filesystem::path& file);

 private:
  [[noreturn]] void give_up(const std::string& reason);

  std::filesystem::path destination_;
  std::filesystem::path temporary_;
};

inline void write_file(const std::filesystem::path& path, std::initializer_list<std::string_view> pieces) {
  PendingFile{path, pieces}.commit();
}

/// The files of one job, so that no output replaces an input or another output, by whatever path or link.
class FileUses {
 public:
  void read(const std::filesystem::path& path);
  /// Throws if the file has another use. An empty path is none.
  void write(const std::filesystem::path& path);
  /// The same, and throws if it cannot be written.
  void try_writing(const std::filesystem::path& path);

 private:
  /// By canonical path, whether it is written.
  std::map<std::filesystem::path, bool> uses_;
};

/// The extension in lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

}  // namespace CLARINET_API clarinet
