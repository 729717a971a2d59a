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

/// What both commands may be told about photos and results.
struct DescriptionArguments {
  std::vector<int> size;
  Preprocessing steps;
  bool no_antialias = false;
  std::string classes;
  std::string head;

  void add_to(CLI::App& parser) {
    const auto add = [&](auto&&... option) { return add_option(parser, option...); };
    add("--head", "NAME", head, "How the outputs become detections. Default: what the model's maker says")
        ->check(CLI::IsMember({"yolo", "yolov5", "yolox", "detr", "rtdetr", "rfdetr", "none"}));
    add("--fit", "NAME", steps.fit, "How a photo gets the input's proportions")
        ->transform(named<Fitting>(
            {{"crop", Fitting::Crop}, {"letterbox", Fitting::Letterbox}, {"stretch", Fitting::Stretch}}));
    add("--filter", "NAME", steps.filter, "What scales it. Default: bilinear")
        ->transform(
            named<ImageFilter>({{"bilinear", ImageFilter::Bilinear}, {"bicubic", ImageFilter::Bicubic}}));
    parser.add_flag("--no-antialias", no_antialias, "Scale as OpenCV does, and not as Pillow");
    parser.add_flag("--bgr", steps.bgr, "The model takes blue first");
    add("--size", "224|HEIGHTxWIDTH", size, "Fit photos to this size")->delimiter('x');
    add("--mean", "X|R,G,B", steps.mean, "Subtract this from 0 to 1")->delimiter(',');
    add("--std,--deviation", "X|R,G,B", steps.deviation, "Then divide")->delimiter(',');
    add("--crop-fraction", "X", steps.crop_fraction,
        "Keep this share of the photo's side, about its centre: 0.875 is 224 out of 256");
    add("--classes", "FILE", classes, "A text file with one class name a line");
  }

  bool has_steps() const {
    return !size.empty() || !steps.mean.empty() || !steps.deviation.empty() || steps.crop_fraction != 1 ||
           steps.fit || steps.filter || no_antialias || steps.bgr;
  }

  Description description() const {
    if (size.size() > 2) throw CLI::ValidationError{"--size", "expected 224, or HEIGHTxWIDTH"};
    Preprocessing given = steps;
    if (!size.empty()) std::tie(given.height, given.width) = std::pair{size.front(), size.back()};
    // Both filters are Pillow's unless the user says otherwise.
    if (no_antialias || steps.filter) given.antialias = !no_antialias;
    return {has_steps() ? std::optional{given} : std::nullopt,
            classes.empty() ? std::vector<std::string>{} : load_class_names(classes), head};
  }

  /// Imports or loads a model with this description, and says which file gave class names that are refused.
  Model open(const std::string& path, ImportOptions options, bool as_onnx) const {
    const Description given = description();
    std::tie(options.preprocessing, options.class_names, options.head) =
        std::tie(given.preprocessing, given.class_names, given.head);
    try {
      if (as_onnx) return import_onnx(path, options);
      const Model stored = open_model(path, options.recognition);
      return has_steps() || !classes.empty() || !head.empty()
                 ? with_context(path, [&] { return described(stored, given); })
                 : stored;
    } catch (const Error& error) {
      if (classes.empty() || error.kind() != ErrorKind::Input || !error.node().empty()) throw;
      throw Error{error.kind(), fmt::format("{}, for {}", classes, error.what())};
    }
  }
};

inline void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    fail(ErrorKind::File, "cannot write to standard output: {}", std::generic_category().message(errno));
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
