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
  std::vector<std::string> inputs;
  Preprocessing preprocessing;
  bool half_weights = false;
  bool unpasted_masks = false;
};

void run(const Arguments& arguments) {
  FileUses files;
  for (const std::string& path : {arguments.source, arguments.classes}) files.read(path);
  ImportOptions options{.half_weights = arguments.half_weights,
                        .recognition = {.paste_masks = !arguments.unpasted_masks},
                        .inputs = arguments.inputs,
                        .on_data_file = [&](const std::filesystem::path& path) { files.read(path); }};
  Preprocessing steps = arguments.preprocessing;
  if (!arguments.size.empty()) {
    steps.height = arguments.size.front();
    steps.width = arguments.size.back();
  }
  if (!arguments.size.empty() || !steps.mean.empty() || !steps.deviation.empty() ||
      steps.crop_fraction != 1) {
    options.preprocessing = steps;
  }
  const Model model = tools::import_with_classes(arguments.source, options, arguments.classes);
  for (const std::string& name : arguments.inputs) {
    require(std::ranges::count(model.inputs(), name, &TensorInfo::name) > 0,
            "{}: found no input '{}', expected one that the file lists", arguments.source, name);
  }
  files.write(arguments.destination);
  model.save(arguments.destination);
}

}  // namespace

int main(int argc, char** argv) {
  Arguments arguments;
  return tools::run_command("import_onnx", argc, argv, [&](CLI::App& parser) {
    parser.description("Converts an ONNX model to clarinet's format.");
    parser.add_option("in", arguments.source, "The ONNX model")->required();
    parser.add_option("out", arguments.destination, "The .clnet file to write, or a .json file")->required();
    const auto add = [&](auto&&... option) { return tools::add_option(parser, option...); };
    add("--size", "224|HEIGHTxWIDTH", arguments.size, "Scale photos to this size")->delimiter('x');
    add("--mean", "X|R,G,B", arguments.preprocessing.mean, "Subtract this from 0 to 1")->delimiter(',');
    add("--std,--deviation", "X|R,G,B", arguments.preprocessing.deviation, "Then divide")->delimiter(',');
    parser.add_option("--crop-fraction", arguments.preprocessing.crop_fraction,
                      "Keep this share of the photo's side, about its centre: 0.875 is 224 out of 256");
    parser.add_option("--classes", arguments.classes, "A text file with one class name a line");
    add("--input", "NAME", arguments.inputs, "An initialiser that runs will feed");
    parser.add_flag("--half-weights", arguments.half_weights,
                    "Store large weights as f16, which halves the file");
    tools::add_unpasted_masks_flag(parser, arguments.unpasted_masks);
    return [&] {
      if (arguments.size.size() > 2) throw CLI::ValidationError{"--size", "expected 224, or HEIGHTxWIDTH"};
      run(arguments);
    };
  });
}
