#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/onnx.hpp"
#include "tools/command.hpp"

namespace {

using namespace clarinet;

struct Arguments {
  std::string source;
  std::string destination;
  std::vector<std::string> inputs;
  tools::DescriptionArguments description;
  bool half_weights = false;
  bool unpasted_masks = false;
};

void run(const Arguments& arguments) {
  FileUses files;
  for (const std::string& path : {arguments.source, arguments.description.classes}) files.read(path);
  const ImportOptions options{.half_weights = arguments.half_weights,
                              .recognition = {.paste_masks = !arguments.unpasted_masks},
                              .inputs = arguments.inputs,
                              .on_data_file = [&](const std::filesystem::path& path) { files.read(path); }};
  const Model model = arguments.description.open(arguments.source, options, true);
  for (const std::string& name : arguments.inputs) {
    require(std::ranges::contains(model.inputs(), name, &TensorInfo::name),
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
    arguments.description.add_to(parser);
    tools::add_option(parser, "--input", "NAME", arguments.inputs, "An initialiser that runs will feed");
    parser.add_flag("--half-weights", arguments.half_weights,
                    "Store large weights as f16, which halves the file");
    tools::add_unpasted_masks_flag(parser, arguments.unpasted_masks);
    return [&] { run(arguments); };
  });
}
