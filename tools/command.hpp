#pragma once

#include <fmt/format.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <csignal>
#include <cstdio>

#include "base/fail.hpp"
#include "clarinet/io.hpp"
#include "clarinet/onnx.hpp"

namespace clarinet::tools {

/// An option that takes one word each time that it is given.
template <class Value>
CLI::Option* add_option(CLI::App& parser, const char* name, const char* word, Value& value,
                        const char* help) {
  return parser.add_option(name, value, help)->type_name(word)->allow_extra_args(false);
}

/// For an enumeration that is given by name alone.
template <class Enum>
CLI::Validator named(const std::map<std::string, Enum>& values) {
  return CLI::IsMember(values) & CLI::Transformer(values).description("");
}

inline void add_unpasted_masks_flag(CLI::App& parser, bool& flag) {
  parser.add_flag("--unpasted-masks", flag, "Leave an ONNX Mask R-CNN's masks over their boxes, at 28x28");
}

inline void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    fail(ErrorKind::File, "cannot write to standard output: {}", std::generic_category().message(errno));
}

/// Says which file gave the class names, if the importer refuses them.
inline Model import_with_classes(const std::string& path, ImportOptions options, const std::string& classes) {
  if (!classes.empty()) options.class_names = load_class_names(classes);
  try {
    return import_onnx(path, options);
  } catch (const Error& error) {
    if (classes.empty() || error.kind() != ErrorKind::Input || !error.node().empty()) throw;
    throw Error{error.kind(), fmt::format("{}, for {}", classes, error.what())};
  }
}

/// The frame of every command: 0 if done, 1 with one message for a fault, 2 for bad usage.
/// `declare` adds the options to a parser and returns the work to do once they are parsed.
template <class Declare>
int run_command(const char* name, int argc, char** argv, const Declare& declare) noexcept {
  try {
    // A write that fails is then an error like any other, and not the end of the process.
    for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
    CLI::App parser{"", name};
    const auto work = declare(parser);
    try {
      parser.parse(argc, argv);
      work();
    } catch (const CLI::ParseError& error) {
      if (parser.exit(error) != 0) return 2;
    }
    flush_output();
    return 0;
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "%s: the host is out of memory\n", name);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", name, error.what());
  }
  return 1;
}

}  // namespace clarinet::tools
