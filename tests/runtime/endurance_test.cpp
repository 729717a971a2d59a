// What a program that runs for months needs: threads, no leaks, and recovery from a full device.
#include <dlfcn.h>
#include <malloc.h>

#include <atomic>
#include <future>

#include "cl/device.hpp"
#include "tests/harness/models.hpp"

namespace {

/// The allocation that takes this to 0 fails.
std::atomic<int> allocations_left = -1;

}  // namespace

// The library finds this before the driver's.
// NOLINTNEXTLINE(readability-identifier-naming): OpenCL gives the name.
cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host_ptr,
                      cl_int* errcode_ret) {
  static auto* const real = reinterpret_cast<decltype(&clCreateBuffer)>(dlsym(RTLD_NEXT, "clCreateBuffer"));
  if (--allocations_left != 0) return real(context, flags, size, host_ptr, errcode_ret);
  *errcode_ret = CL_MEM_OBJECT_ALLOCATION_FAILURE;
  return nullptr;
}

namespace clarinet::tests {
namespace {

Model small_network() {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 8, "height", "width"});
  b.output("y", b.add(SoftmaxDef{.axis = 1},
                      {b.add(Function::Add, {conv(b, conv(b, x, 16, 3), 16), conv(b, x, 16)})}));
  return b.build();
}

TensorMap inputs_of_size(int number) { return {{"x", seeded({1, 8, 2 + number % 7, 2 + number / 7})}}; }

std::vector<double> result_of(Session& session, int number) {
  return numbers_of(session.run(inputs_of_size(number)).at("y"));
}

TEST_CASE("eight threads from a cold cache give one thread's results") {
  const TemporaryFolder cache;
  const Model model = small_network();
  const Device fresh = Device::find(device().name());
  const auto work = [&](int number) {
    Session session{compile(model, fresh, {.cache_dir = cache.path()})};
    for (int other = 0; other < 8; ++other) result_of(session, other);
    return result_of(session, number);
  };
  std::vector<std::future<std::vector<double>>> threads(8);
  for (int number = 0; auto& thread : threads) thread = std::async(std::launch::async, work, number++);
  for (const auto& thread : threads) thread.wait();
  for (int number = 0; auto& thread : threads) CHECK(thread.get() == work(number++));
}

TEST_CASE("a failed allocation at any point is an error, and the next try works") {
  const Model model = small_network();
  Session clean{compile(model, device())};
  const std::array expected{result_of(clean, 0), result_of(clean, 40)};
  int failures = 0;
  for (int point = 1; failures == point - 1; ++point) {
    allocations_left = point;
    const auto twice_if_needed = [&](const std::function<void()>& work) {
      const std::string message = error_of(work);
      if (message.empty()) return;
      check_mentions(message, {"allocating"});
      ++failures;
      work();
    };
    std::optional<Session> session;
    twice_if_needed([&] { session.emplace(compile(model, device())); });
    std::array<std::vector<double>, 2> found;
    for (const int larger : {0, 1})
      twice_if_needed([&] { found[larger] = result_of(*session, 40 * larger); });
    CHECK(found == expected);
  }
  allocations_left = -1;
  CHECK(failures >= 5);
}

TEST_CASE("many runs and loads leave memory and OpenCL objects flat") {
  const Model model = small_network();
  const int runs = static_cast<int>(setting("RUNS", 1000));
  // Queues, buffers and programs hold a reference to their context. Other objects show in the heap.
  const auto objects = [] { return device().internal()->context().getInfo<CL_CONTEXT_REFERENCE_COUNT>(); };
  const auto check_flat = [&](int times, const std::function<std::size_t(int)>& work) {
    std::size_t device_bytes = 0;
    for (int i = 0; i < 100; ++i) device_bytes = work(i);
    const std::int64_t objects_before = objects();
    const std::size_t heap_before = mallinfo2().uordblks;
    for (int i = 0; i < times; ++i) work(i);
    CHECK(work(99) == device_bytes);
    // The driver's threads may not have let go of the last launches yet.
    CHECK(objects() <= objects_before + 8);
    CHECK(mallinfo2().uordblks < heap_before + (256 << 10));
    MESSAGE(fmt::format("{} times: objects {} to {}, heap {} to {}", times, objects_before, objects(),
                        heap_before, mallinfo2().uordblks));
  };
  // A build in the background would show in the heap.
  Session session{compile(model, device(), {.defer_builds = false}), {.most_plans = 40}};
  const auto run = [](Session& on, int number) {
    result_of(on, number % 50);
    return on.statistics().device_bytes;
  };
  check_flat(runs, [&](int number) { return run(session, number); });
  check_flat(200, [&](int number) {
    Session loaded{compile(model, device())};
    return run(loaded, number);
  });
}

TEST_CASE("a session outlives its model and its device, even as a static") {
  static Session session{compile(small_network(), Device::find(device().name()))};
  Session other{compile(small_network(), device())};
  CHECK(result_of(session, 3) == result_of(other, 3));
  session.enqueue();
}

}  // namespace
}  // namespace clarinet::tests
