#include "cl/device.hpp"
#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

namespace fs = std::filesystem;

constexpr std::array answer_text{std::string_view{"kernel void answer(global int* out) { *out = ANSWER; }"}};
const ocl::KernelSource answer{"answer", answer_text};
constexpr std::array caller_text{
    std::string_view{"int part(void); kernel void answer(global int* out) { *out = part(); }"}};
const ocl::KernelSource caller{"answer", caller_text};
constexpr std::array part_text{std::string_view{"int part(void) { return ANSWER; }"}};
const ocl::KernelSource part{"part", part_text};

struct Start {
  bool was_built;
  int answer;
};

/// As a new process would: with nothing in memory.
Start start(const fs::path& folder, const std::string& value = "42", bool is_linked = false) {
  std::vector<ocl::ProgramSpec> units{{is_linked ? &part : &answer, {{"ANSWER", value}}}};
  if (is_linked) units.insert(units.begin(), {&caller});
  ocl::Device fresh{device().internal()->handle()};
  const auto [program, was_built] = fresh.programs().get(units, folder);
  const cl::CommandQueue queue = fresh.make_queue();
  const cl::Buffer buffer = fresh.allocate(sizeof(int), queue);
  cl::Kernel kernel{program, "answer"};
  kernel.setArg(0, buffer);
  queue.enqueueNDRangeKernel(kernel, {}, {1}, {1});
  Start result{was_built, 0};
  queue.enqueueReadBuffer(buffer, CL_TRUE, 0, sizeof(int), &result.answer);
  CHECK_FALSE(fresh.programs().get(units, {}).was_built);
  return result;
}

TEST_CASE("a program is built once for each set of defines") {
  const TemporaryFolder folder;
  CHECK(start(folder.path()).was_built);
  CHECK_FALSE(start(folder.path()).was_built);
  CHECK(start(folder.path(), "7").answer == 7);
  CHECK(start(folder.path()).answer == 42);
}

TEST_CASE("a linked program is built once for each set of its units' defines") {
  const TemporaryFolder folder;
  CHECK(start(folder.path(), "42", true).was_built);
  CHECK_FALSE(start(folder.path(), "42", true).was_built);
  CHECK(start(folder.path(), "7", true).answer == 7);
  CHECK(start(folder.path(), "42", true).answer == 42);
}

TEST_CASE("a damaged cache entry is rebuilt") {
  const TemporaryFolder folder;
  const TemporaryFolder other;
  start(folder.path());
  start(other.path(), "7");
  const fs::path entry = fs::directory_iterator{folder.path()}->path();
  const std::string whole = contents_of(entry);
  std::string altered = whole;
  altered[whole.size() / 2] ^= 1;
  for (const std::string& damaged : {std::string{}, whole.substr(0, whole.size() / 2), altered,
                                     contents_of(fs::directory_iterator{other.path()}->path())}) {
    folder.write(entry.filename(), damaged);
    const Start rebuilt = start(folder.path());
    CHECK(rebuilt.was_built);
    CHECK(rebuilt.answer == 42);
    CHECK_FALSE(start(folder.path()).was_built);
  }
}

TEST_CASE("trimming a cache keeps what was used last, and files that are not its own") {
  const TemporaryFolder folder;
  start(folder.path(), "1");
  const std::size_t size = fs::directory_iterator{folder.path()}->file_size();
  start(folder.path(), "2");
  for (const auto& entry : fs::directory_iterator{folder.path()})
    fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours{1});
  CHECK_FALSE(start(folder.path(), "1").was_built);
  const fs::path foreign = folder.write("my.program", std::string(9 * size, 'x'));
  const fs::path abandoned = folder.write(".clarinet-0123.tmp", std::string(size, 'x'));
  fs::last_write_time(abandoned, fs::last_write_time(abandoned) - std::chrono::hours{2});
  ocl::trim_cache(folder.path(), size + size / 2);
  CHECK_FALSE(fs::exists(abandoned));
  CHECK(fs::exists(foreign));
  CHECK_FALSE(start(folder.path(), "1").was_built);
  CHECK(start(folder.path(), "2").was_built);
}

TEST_CASE("a cache folder that cannot be made costs only time") {
  const TemporaryFolder folder;
  CHECK(start(folder.write("file", "") / "cache").answer == 42);
}

TEST_CASE("a cache on a full disk costs only time") {
  const TemporaryFolder folder;
  start(folder.path());
  const fs::path entry = *fs::directory_iterator{folder.path()};
  fs::remove(entry);
  fs::create_symlink("/dev/full", entry);
  const Start unsaved = start(folder.path());
  CHECK(unsaved.was_built);
  CHECK(unsaved.answer == 42);
}

TEST_CASE("a failed build quotes the compiler") {
  check_mentions(error_of([] { start({}, "no_such_name"); }),
                 {"the kernel answer did not build", "no_such_name"});
}

}  // namespace
}  // namespace clarinet::tests
