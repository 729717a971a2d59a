#pragma once

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cstdio>

namespace clarinet::tools {

inline void add_unpasted_masks_flag(CLI::App& parser, bool& flag) {
  parser.add_flag("--unpasted-masks", flag, "Leave an ONNX Mask R-CNN's masks over their boxes, at 28x28");
}

/// The frame of every command: 0 if done, 1 with one message for a fault, 2 for bad usage.
/// `declare` adds the options to a parser and returns the work to do once they are parsed.
template <class Declare>
int run_command(const char* name, int argc, char** argv, const Declare& declare) noexcept {
  try {
    CLI::App parser{"", name};
    const auto work = declare(parser);
    try {
      parser.parse(argc, argv);
      work();
    } catch (const CLI::ParseError& error) {
      return parser.exit(error) == 0 ? 0 : 2;
    }
    return 0;
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "%s: the host is out of memory\n", name);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name, error.what());
  }
  return 1;
}

}  // namespace clarinet::tools
