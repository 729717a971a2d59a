#pragma once

#include "runtime/exec/binding.hpp"

namespace clarinet::runtime {

/// A chain's layers as chain.cl reads them.
struct ChainTable {
  ChainTable(std::span<const NodeLaunch> launches, const Dependencies& waits, const Compiled& model,
             const Locate& locate, const cl::Buffer& status);

  ops::Words words;
  /// Those that the arguments name by their place here.
  std::vector<cl::Buffer> buffers;
  int tasks = 0;
};

}  // namespace clarinet::runtime
