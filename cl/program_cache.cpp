#include "cl/program_cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <future>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "base/log.hpp"
#include "cl/device.hpp"
#include "cl/digest.hpp"

namespace clarinet::ocl {
namespace fs = std::filesystem;
namespace {

/// Covers the entry's name too, so that one entry copied over another is noticed.
std::string checksum(const fs::path& file, std::string_view binary) {
  return digest(file.filename().string() + digest(binary));
}

/// Keeps the user's other processes from one program, whatever their caches. Each has a byte of one empty
/// file.
class ProgramLock {
 public:
  explicit ProgramLock(const std::string& key) {
    std::error_code if_missing;
    const fs::path path = fs::temp_directory_path(if_missing) / fmt::format("clarinet-{}.lock", geteuid());
    file_ =
        if_missing ? -1 : open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    struct flock range{.l_type = F_WRLCK,
                       .l_whence = SEEK_SET,
                       .l_start = std::stol(key.substr(0, 7), nullptr, 16),
                       .l_len = 1};
    if (struct stat status{}; fstat(file_, &status) == 0 && status.st_uid == geteuid())
      fcntl(file_, F_OFD_SETLKW, &range);
  }
  ProgramLock(const ProgramLock&) = delete;
  ProgramLock& operator=(const ProgramLock&) = delete;
  ~ProgramLock() {
    if (file_ >= 0) close(file_);
  }

 private:
  int file_;
};

void store(const fs::path& file, const cl::Program& program, const cl::Device& device) {
  try {
    // It has an entry for each device of its context.
    const std::vector<cl::Device> devices = program.getInfo<CL_PROGRAM_DEVICES>();
    const auto own = std::ranges::find(devices, device(), [](const cl::Device& each) { return each(); });
    const std::vector<unsigned char> binary =
        program.getInfo<CL_PROGRAM_BINARIES>().at(own - devices.begin());
    const std::string_view bytes{reinterpret_cast<const char*>(binary.data()), binary.size()};
    fs::create_directories(file.parent_path());
    write_file(file, {checksum(file, bytes), bytes});
  } catch (const std::exception& error) {
    log_info(fmt::format("a program was not cached: {}", error.what()));
  }
}

}  // namespace

void trim_cache(const fs::path& folder, std::size_t most_bytes) {
  // Other processes may be adding and removing entries meanwhile.
  std::error_code error;
  std::multimap<fs::file_time_type, fs::path, std::greater<>> by_use;
  for (fs::directory_iterator entry{folder, error}; entry != fs::end(entry); entry.increment(error)) {
    const fs::path& file = entry->path();
    if ((file.extension() == ".program" && file.stem().string().size() == digest_length) ||
        PendingFile::is_temporary(file))
      by_use.emplace(entry->last_write_time(error), file);
  }
  std::size_t total = 0;
  for (const auto& [time, file] : by_use) {
    const std::size_t size = fs::file_size(file, error);
    if (error) continue;
    total += size;
    if (total > most_bytes) fs::remove(file, error);
  }
}

std::string expanded_source(const ProgramSpec& spec) {
  std::string source;
  for (const auto& [name, value] : spec.defines) source += fmt::format("#define {} {}\n", name, value);
  for (const std::string_view piece : spec.source->pieces) source += piece;
  return source;
}

std::string ProgramCache::key_of(std::span<const ProgramSpec> units) const {
  std::string inputs = device_.info().identity();
  for (const ProgramSpec& unit : units)
    inputs += fmt::format("\n{}\n{}", unit.options, expanded_source(unit));
  return digest(inputs);
}

bool ProgramCache::holds(const ProgramSpec& spec, const fs::path& folder) {
  const std::string key = key_of({&spec, 1});
  const std::scoped_lock lock{mutex_};
  std::error_code if_unreadable;
  return programs_.contains(key) ||
         (!folder.empty() && fs::exists(folder / (key + ".program"), if_unreadable));
}

ProgramCache::Result ProgramCache::get(std::span<const ProgramSpec> units, const fs::path& folder) {
  const ProgramSpec& spec = units[0];
  const std::string key = key_of(units);
  {
    const std::scoped_lock lock{mutex_};
    if (const auto found = programs_.find(key); found != programs_.end()) return {found->second};
  }
  const fs::path file = folder / (key + ".program");
  std::optional<ProgramLock> alone;
  if (device_.info().builds_collide) alone.emplace(key);
  const std::optional<cl::Program> loaded = folder.empty() ? std::nullopt : load(file, spec.options);
  const cl::Program program = loaded ? *loaded : units.size() > 1 ? link(units) : build(spec, false);
  if (!loaded && !folder.empty()) store(file, program, device_.handle());
  const std::scoped_lock lock{mutex_};
  return {programs_.try_emplace(key, program).first->second, !loaded};
}

std::optional<cl::Program> ProgramCache::load(const fs::path& file, const std::string& options) {
  try {
    const Bytes entry = read_file(file);
    const std::string_view binary = entry.text().substr(std::min(digest_length, entry.size));
    // Drivers may crash on a damaged binary, so they never see one.
    if (entry.text().substr(0, digest_length) != checksum(file, binary)) {
      log_info(fmt::format("{} is damaged and will be rebuilt", file.string()));
      return std::nullopt;
    }
    cl::Program program{
        device_.context(), {device_.handle()}, cl::Program::Binaries{{binary.begin(), binary.end()}}};
    program.build({device_.handle()}, options.c_str());
    std::error_code if_read_only;
    fs::last_write_time(file, fs::file_time_type::clock::now(), if_read_only);
    return program;
  } catch (const std::exception& error) {
    log_debug(fmt::format("{}: {}", file.string(), error.what()));
    return std::nullopt;
  }
}

cl::Program ProgramCache::link(std::span<const ProgramSpec> units) {
  constexpr std::size_t threads = 8;
  std::vector<cl::Program> compiled(units.size());
  std::array<std::future<void>, threads> shares;
  for (std::size_t first = 0; first < threads; ++first) {
    shares[first] = std::async(std::launch::async, [&, first] {
      for (std::size_t i = first; i < units.size(); i += threads) compiled[i] = build(units[i], true);
    });
  }
  for (std::future<void>& share : shares) share.get();
  std::vector<cl_program> handles(units.size());
  std::ranges::transform(compiled, handles.begin(), [](const cl::Program& each) { return each(); });
  cl_int result = CL_SUCCESS;
  cl_device_id device = device_.handle()();
  cl::Program program{clLinkProgram(device_.context()(), 1, &device, "", static_cast<cl_uint>(handles.size()),
                                    handles.data(), nullptr, nullptr, &result)};
  if (result != CL_SUCCESS) {
    fail(ErrorKind::Device, "the kernel {} did not link on {}: {}\n{}", units[0].source->name,
         device_.info().name, to_error({result, "clLinkProgram"}).what(),
         program() != nullptr ? program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_.handle()) : "");
  }
  return program;
}

cl::Program ProgramCache::build(const ProgramSpec& spec, bool only_compiles) {
  static std::mutex compiler;
  std::unique_lock alone{compiler, std::defer_lock};
  if (!device_.info().can.build_in_parallel) alone.lock();
  return checked([&] {
    cl::Program program{device_.context(), expanded_source(spec)};
    try {
      only_compiles ? program.compile(spec.options.c_str())
                    : program.build({device_.handle()}, spec.options.c_str());
    } catch (const cl::BuildError& error) {
      fail(ErrorKind::Device, "the kernel {} did not build on {} (options '{}'): {}\n{}", spec.source->name,
           device_.info().name, spec.options, to_error(error).what(),
           program.getBuildInfo<CL_PROGRAM_BUILD_LOG>(device_.handle()));
    }
    log_debug(fmt::format("built {}", spec.source->name));
    return program;
  });
}

}  // namespace clarinet::ocl
