#include "tests/harness/commands.hpp"

#include <sys/wait.h>

#include <cstdlib>

namespace clarinet::tests {

Finished run_in(const TemporaryFolder& folder, const std::string& command) {
  const std::filesystem::path programs = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  const std::string line = fmt::format("cd '{}' && export PATH='{}':\"$PATH\" && ({}) >.output 2>.errors",
                                       folder.path().string(), programs.string(), command);
  // NOLINTNEXTLINE(bugprone-command-processor): the tests use the shell as people do.
  const int status = std::system(line.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, contents_of(folder / ".output"),
          contents_of(folder / ".errors")};
}

}  // namespace clarinet::tests
