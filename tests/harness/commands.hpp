#pragma once

#include "tests/harness/harness.hpp"

namespace clarinet::tests {

struct Finished {
  int status = 0;
  std::string output;
  std::string errors;
};

/// Runs a shell command in `folder`, with the project's programs on the path.
Finished run_in(const TemporaryFolder& folder, const std::string& command);

}  // namespace clarinet::tests
