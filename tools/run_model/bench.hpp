#pragma once

#include <map>

#include "clarinet/session.hpp"

namespace clarinet::tools {

/// In milliseconds.
struct Percentiles {
  double min = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
};

struct Timings {
  /// Latency first: from the first enqueue to the last kernel's end, with inputs and outputs on the device.
  std::vector<std::pair<std::string, Percentiles>> parts;
  int runs = 0;
};

Timings benchmark(Session& session, const TensorMap& inputs);

void print_timings(const Timings& timings);

}  // namespace clarinet::tools
