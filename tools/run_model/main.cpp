#include "clarinet/compare.hpp"
#include "io/json.hpp"
#include "tools/command.hpp"
#include "tools/run_model/progress.hpp"
#include "tools/run_model/run_model.hpp"

namespace clarinet::tools {
namespace {

void declare_options(CLI::App& parser, Arguments& arguments) {
  const auto add = [&](const char* name, const char* word, auto& value, const char* help) {
    return add_option(parser, name, word, value, help);
  };
  CompileOptions& compile = arguments.compile;
  parser.description("Runs a model on an OpenCL device.");
  add("model", "FILE", arguments.model, "A .clnet, .json or .onnx file");
  add("-i,--input", "NAME=FILE", arguments.inputs,
      "A .npy, .npz or .pb file, an image or a folder of images. NAME= may be left out if there is one "
      "input");
  add("-o,--output", "DIR", arguments.output_folder, "Write each output as DIR/NAME.npy");
  add("--shape", "NAME=1x3x224x224", arguments.shapes, "Seeded random values for an input that has no file")
      ->check([](const std::string& text) {
        return parse_shape(text.substr(text.rfind('=') + 1))
                   ? ""
                   : "found '" + text + "', expected NAME=1x3x224x224";
      });
  add("--device", "TEXT", arguments.device, "An index or part of a name. Default: a GPU before a CPU");
  parser.add_flag("--list-devices", arguments.list_devices, "List the OpenCL devices");
  add("--precision", "TYPE", compile.precision, "f16 keeps dense layers in half. Default: the model's types")
      ->transform(named<Precision>({{"f32", Precision::F32}, {"f16", Precision::F16}}));
  add("--keep-f32", "NODE", compile.f32_nodes, "A node to leave out of f16 mode");
  parser.add_flag("--portable", compile.portable, "Allow no vendor's kernel");
  parser.add_flag("--no-hopper{false}", compile.hopper, "Give a Hopper GPU the kernels of other NVIDIA GPUs");
  add("--cache-dir", "DIR", compile.cache_dir, "Where built programs are kept. Default: the user's cache");
  add("--cache-bytes", "SIZE", compile.cache_bytes, "The most that the cache keeps, such as 200MB")
      ->transform(CLI::AsSizeValue{true})
      ->capture_default_str();
  add("--queues", "N", arguments.session.queues, "Queues for independent branches")
      ->check(CLI::Range(1, 16))
      ->capture_default_str();
  add("--score-threshold", "X", compile.detection.score_threshold, "Keep detections that score above this");
  add("--nms-iou", "X", compile.detection.iou_threshold, "Drop a box that overlaps a better one by more")
      ->check(CLI::Range(0.0, 1.0));
  add("--max-detections", "N", compile.detection.max_detections, "The most detections for each image")
      ->check(CLI::PositiveNumber);
  add_unpasted_masks_flag(parser, arguments.unpasted_masks);
  add("--draw", "FILE", arguments.drawing, "Write the input image with its detections as a PNG")
      ->check([](const std::string& path) {
        return extension_of(path) == ".png" ? "" : "found '" + path + "', expected a .png file";
      });
  CLI::Option* coco = add("--coco", "FILE", arguments.coco, "Write a folder's detections as COCO results");
  add("--annotations", "FILE", arguments.annotations, "COCO's ids for the images and classes")->needs(coco);
  add("--category-ids", "ID,...", arguments.category_ids, "The category id of each label, from label 0")
      ->delimiter(',')
      ->needs(coco);
  add("--profile", "FILE", arguments.trace, "Print the costliest launches, and write a trace for Perfetto");
  parser.add_flag("--compare", arguments.compare, "Name the first node that leaves the host reference");
  parser.add_flag("--bench", arguments.bench, "Warm up, then print percentiles of each part of a run");
  add("--report", "FILE", arguments.report, "Write the run's figures as JSON");
  parser.add_flag("--describe", arguments.describe, "Print the compiled graph as JSON");
  add("--graphviz", "FILE", arguments.graphviz, "Write the compiled graph for Graphviz");
}

void list_devices() {
  const std::vector<Device> devices = Device::all();
  if (devices.empty()) Device::best();
  for (std::size_t i = 0; i < devices.size(); ++i) {
    fmt::print("{}: {} ({}), {}, {} MiB\n", i, devices[i].name(), devices[i].platform(),
               devices[i].is_gpu() ? "GPU" : "CPU", devices[i].memory_bytes() >> 20);
  }
}

CompiledModel compile_with_progress(const Model& model, const Device& device, CompileOptions options) {
  Progress progress{"building programs"};
  options.progress = [&](int done, int total) { progress.update(done, total); };
  return compile(model, device, options);
}

Json report_of(const Device& device, const CompiledModel& model, const RunStatistics& run,
               const Timings& timings) {
  Json report{{"device", device.name()},          {"programs_built", model.programs_built()},
              {"launches", run.launches},         {"host_waits", run.host_waits},
              {"device_bytes", run.device_bytes}, {"activation_bytes", run.activation_bytes}};
  for (const auto& [name, times] : timings.parts) {
    report[name + "_ms"] = {
        {"min", times.min}, {"median", times.median}, {"p90", times.p90}, {"p99", times.p99}};
  }
  return report;
}

Model open(const Arguments& arguments, FileUses& files) {
  const RecognitionOptions recognition{.paste_masks = !arguments.unpasted_masks};
  files.read(arguments.model);
  if (!is_onnx(arguments.model)) return open_model(arguments.model, recognition);
  return import_onnx(arguments.model,
                     {.recognition = recognition,
                      .inputs = names_fed(arguments),
                      .on_data_file = [&](const std::filesystem::path& path) { files.read(path); }});
}

void run(const Arguments& arguments) {
  FileUses uses;
  const Model model = open(arguments, uses);
  for (const std::string& path : input_paths(arguments, model.inputs())) uses.read(path);
  const auto choose_device = [&] {
    return arguments.device.empty() ? Device::best() : Device::find(arguments.device);
  };
  const auto compile_for = [&](const Device& device) {
    return with_context(arguments.model,
                        [&] { return compile_with_progress(model, device, arguments.compile); });
  };
  if (const auto folder = folder_of(arguments, model)) {
    require(!arguments.bench && !arguments.compare && !arguments.describe && arguments.shapes.empty() &&
                (arguments.drawing + arguments.report + arguments.graphviz + arguments.trace).empty(),
            "{}: found a folder, expected one input for --bench, --compare, --describe, --draw, --graphviz, "
            "--profile, "
            "--report or --shape",
            folder->string());
    return run_on_folder(*folder, arguments, model, uses, [&] { return compile_for(choose_device()); });
  }
  require(arguments.coco.empty(), "found --coco with no folder, expected -i FOLDER for a model of one input");
  const bool only_describes = (arguments.describe || !arguments.graphviz.empty()) &&
                              arguments.inputs.empty() && arguments.shapes.empty() && !arguments.bench &&
                              !arguments.compare && arguments.output_folder.empty() &&
                              arguments.report.empty() && arguments.trace.empty();
  const TensorMap inputs = only_describes ? TensorMap{} : gather_inputs(arguments, model.inputs());
  const Tensor canvas = arguments.drawing.empty() ? Tensor{} : canvas_of(arguments, model);
  if (!arguments.output_folder.empty()) claim_outputs(arguments.output_folder, model, uses);
  if (std::error_code reported_later; !arguments.output_folder.empty())
    std::filesystem::create_directories(arguments.output_folder, reported_later);
  for (const std::string& path : {arguments.drawing, arguments.report, arguments.graphviz, arguments.trace})
    uses.try_writing(path);
  const Device device = choose_device();
  const CompiledModel compiled = compile_for(device);

  // No file takes its name until all are written.
  std::list<PendingFile> files;
  const auto stage = [&](const std::string& path, const std::string& text) {
    files.emplace_back(path, std::initializer_list<std::string_view>{text});
  };
  // They are safe before anything is printed, which may fail too.
  const auto commit = [&] {
    for (PendingFile& file : files) file.commit();
  };
  if (arguments.describe) fmt::print("{}", describe_as_json(compiled));
  if (!arguments.graphviz.empty()) stage(arguments.graphviz, describe_for_graphviz(compiled));
  if (!only_describes) {
    Session session{compiled, arguments.session};
    const TensorMap outputs = with_context(arguments.model, [&] { return session.run(inputs); });
    const Timings timings = arguments.bench ? benchmark(session, inputs) : Timings{};
    if (!arguments.output_folder.empty()) stage_outputs(arguments.output_folder, outputs, files);
    if (!arguments.report.empty())
      stage(arguments.report, to_text(report_of(device, compiled, session.statistics(), timings)) + "\n");
    if (!arguments.drawing.empty())
      stage(arguments.drawing, to_png(draw_detections(canvas, detections_of(model, outputs), model)));
    const std::vector<LaunchTime> launches =
        arguments.trace.empty() ? std::vector<LaunchTime>{} : profile_of(compiled, arguments.session, inputs);
    if (!arguments.trace.empty()) stage(arguments.trace, trace_of(launches));
    commit();
    fmt::print("device: {}\n", device.name());
    print_summary(model, outputs);
    if (arguments.bench) print_timings(timings);
    if (!arguments.trace.empty()) print_costliest(launches);
  }
  commit();
  if (!arguments.compare) return;
  if (const std::optional<Difference> found = first_difference(model, device, arguments.compile, inputs))
    fail(ErrorKind::Device, "{}: node '{}' leaves the reference: {}", arguments.model, found->node,
         found->detail);
  fmt::print("every node agrees with the reference\n");
}

}  // namespace
}  // namespace clarinet::tools

int main(int argc, char** argv) {
  using namespace clarinet::tools;
  Arguments arguments;
  return run_command("run_model", argc, argv, [&](CLI::App& parser) {
    declare_options(parser, arguments);
    return [&] {
      if (arguments.list_devices) return list_devices();
      if (arguments.model.empty()) throw CLI::RequiredError{"model"};
      return run(arguments);
    };
  });
}
