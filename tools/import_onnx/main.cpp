#include <sstream>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/onnx.hpp"
#include "tools/command.hpp"

namespace {

using namespace clarinet;

struct Arguments {
  std::string source;
  std::string destination;
  std::string classes;
  std::vector<int> size;
  Preprocessing preprocessing;
  bool half_weights = false;
  bool unpasted_masks = false;
};

std::vector<std::string> read_lines(const std::string& path) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  const Bytes file = read_file(path);
  const std::string_view text =
      file.text().substr(file.text().starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
  require(text.find('\0') == std::string_view::npos,
          "found zero bytes, as in UTF-16, expected UTF-8 text with one name a line");
  std::vector<std::string> lines;
  std::istringstream stream{std::string{text}};
  for (std::string line; std::getline(stream, line);) lines.push_back(CLI::detail::trim_copy(line));
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

/// A list with a header or a missing line would name every class wrongly.
void check_class_count(const Model& model, const std::string& path) {
  const auto count = std::ssize(model.class_names());
  if (model.outputs().size() != 1 || model.outputs()[0].shape.size() != 2) return;
  const Axis& classes = model.outputs()[0].shape[1];
  require(!classes.name.empty() || classes.size == count,
          "{}: found {} class names, expected the {} of output '{}'", path, count, classes.size,
          model.outputs()[0].name);
}

void run(const Arguments& arguments) {
  ImportOptions options{.half_weights = arguments.half_weights,
                        .recognition = {.paste_masks = !arguments.unpasted_masks}};
  Preprocessing steps = arguments.preprocessing;
  if (!arguments.size.empty()) {
    steps.height = arguments.size.front();
    steps.width = arguments.size.back();
  }
  if (!arguments.size.empty() || !steps.mean.empty() || !steps.deviation.empty() ||
      steps.crop_fraction != 1) {
    options.preprocessing = steps;
  }
  if (!arguments.classes.empty())
    options.class_names = with_context(arguments.classes, [&] { return read_lines(arguments.classes); });
  std::error_code ignored;
  require(!std::filesystem::equivalent(arguments.source, arguments.destination, ignored),
          "{}: it is both the source and the destination, expected two files", arguments.source);
  const Model model = import_onnx(arguments.source, options);
  if (!arguments.classes.empty()) check_class_count(model, arguments.classes);
  model.save(arguments.destination);
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  return tools::run_command("import_onnx", argc, argv, [&](CLI::App& parser) {
    parser.description("Converts an ONNX model to clarinet's format.");
    parser.add_option("in", arguments.source, "The ONNX model")->required();
    parser.add_option("out", arguments.destination, "The .clnet file to write, or a .json file")->required();
    const auto add_list = [&](const char* name, auto& values, char separator, const char* help) {
      parser.add_option(name, values, help)->delimiter(separator)->allow_extra_args(false);
    };
    add_list("--size", arguments.size, 'x', "Scale photos to this size: 224, or HEIGHTxWIDTH");
    add_list("--mean", arguments.preprocessing.mean, ',',
             "Subtract this from pixels in 0 to 1: one value, or R,G,B");
    add_list("--std,--deviation", arguments.preprocessing.deviation, ',',
             "Then divide by this: one value, or R,G,B");
    parser.add_option("--crop-fraction", arguments.preprocessing.crop_fraction,
                      "Keep this share of the photo's side, about its centre: 0.875 is 224 out of 256");
    parser.add_option("--classes", arguments.classes, "A text file with one class name a line");
    parser.add_flag("--half-weights", arguments.half_weights,
                    "Store large weights as f16, which halves the file");
    tools::add_unpasted_masks_flag(parser, arguments.unpasted_masks);
    return [&] {
      if (arguments.size.size() > 2) throw CLI::ValidationError{"--size", "expected 224, or HEIGHTxWIDTH"};
      run(arguments);
    };
  });
}
