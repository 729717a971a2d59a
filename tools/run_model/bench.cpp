#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

template <class Work>
double milliseconds(const Work& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>{Clock::now() - start}.count();
}

/// At least `fewest` times, and then until the time is spent.
template <class Work>
void repeat(int fewest, Clock::duration time, const Work& work) {
  const Clock::time_point end = Clock::now() + time;
  for (int done = 0; done < fewest || Clock::now() < end; ++done) work();
}

Percentiles percentiles_of(std::vector<double> times) {
  std::ranges::sort(times);
  const auto at = [&](std::size_t percent) { return times[times.size() * percent / 100]; };
  return {at(0), at(50), at(90), at(99)};
}

}  // namespace

Timings benchmark(Session& session, const TensorMap& inputs) {
  std::vector<double> upload;
  std::vector<double> download;
  std::vector<double> enqueue;
  std::vector<double> device;
  std::vector<double> latency;
  // The transfers are timed first, which also warms the device up.
  repeat(3, 200ms, [&] {
    upload.push_back(milliseconds([&] {
      session.upload(inputs);
      session.wait();
    }));
    session.enqueue();
    session.wait();
    download.push_back(milliseconds([&] { session.download(); }));
  });
  repeat(10, 500ms, [&] {
    enqueue.push_back(milliseconds([&] { session.enqueue(); }));
    device.push_back(milliseconds([&] { session.wait(); }));
    latency.push_back(enqueue.back() + device.back());
  });
  session.download();
  return {{{"latency", percentiles_of(latency)},
           {"enqueue", percentiles_of(enqueue)},
           {"device", percentiles_of(device)},
           {"upload", percentiles_of(upload)},
           {"download", percentiles_of(download)}},
          static_cast<int>(latency.size())};
}

void print_timings(const Timings& timings) {
  fmt::print("{:<10}{:>10}{:>10}{:>10}{:>10}\n", "ms", "min", "median", "p90", "p99");
  for (const auto& [name, times] : timings.parts) {
    fmt::print("{:<10}{:>10.3f}{:>10.3f}{:>10.3f}{:>10.3f}\n", name, times.min, times.median, times.p90,
               times.p99);
  }
  fmt::print("{} runs. Latency is enqueue plus device, the wait that is left after the last enqueue.\n",
             timings.runs);
}

}  // namespace clarinet::tools
