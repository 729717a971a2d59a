#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/conventions.hpp"
#include "base/image_input.hpp"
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
  add("--device", "TEXT", arguments.device,
      "An index, a UUID, a PCI address or part of a name. Default: the best");
  parser.add_flag("--check-device", arguments.check_device,
                  "Check and time every kernel variant, and write a report");
  parser.add_flag("--list-devices", arguments.list_devices, "List the OpenCL devices");
  add("--precision", "TYPE", compile.precision, "f16 keeps dense layers in half. Default: the model's types")
      ->transform(named<Precision>({{"f32", Precision::F32}, {"f16", Precision::F16}}));
  add("--keep-f32", "NODE", compile.f32_nodes, "A node to leave out of f16 mode");
  parser.add_flag("--portable", compile.portable, "Allow no vendor's kernel");
  parser.add_flag("--no-hopper{false}", compile.hopper, "Give a Hopper GPU the kernels of other NVIDIA GPUs");
  parser.add_flag("--no-chains{false}", compile.chains,
                  "Launch each layer by itself: slower runs, and a shorter first compile");
  add("--cache-dir", "DIR", compile.cache_dir, "Where built programs are kept. Default: the user's cache");
  add("--cache-bytes", "SIZE", compile.cache_bytes, "The most that the cache keeps, such as 200MB")
      ->transform(CLI::AsSizeValue{true})
      ->capture_default_str();
  add("--tune", "SECONDS", compile.tuning_seconds,
      "The most for timing kernels, on a GPU that has no cost model")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  add("--queues", "N", arguments.session.queues, "Queues for independent branches")
      ->check(CLI::Range(1, 16))
      ->capture_default_str();
  add("--score-threshold", "X", compile.detection.score_threshold, "Keep detections that score above this");
  add("--nms-iou", "X", compile.detection.iou_threshold, "Drop a box that overlaps a better one by more")
      ->check(CLI::Range(0.0, 1.0));
  add("--max-detections", "N", compile.detection.max_detections, "The most detections for each image")
      ->check(CLI::PositiveNumber);
  add("--batch", "N", arguments.batch, "A folder's images in one run, where the model allows a choice")
      ->check(CLI::Range(1, 1024));
  add_unpasted_masks_flag(parser, arguments.unpasted_masks);
  add("--draw", "FILE", arguments.drawing, "Write the photo with its results as a PNG")
      ->check([](const std::string& path) {
        return extension_of(path) == ".png" ? "" : "found '" + path + "', expected a .png file";
      });
  CLI::Option* coco = add("--coco", "FILE", arguments.coco, "Write the detections as COCO results");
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
    const Device& device = devices[i];
    fmt::print("{}: {} ({}), {}, {} MiB{}\n", i, device.name(), device.platform(),
               device.is_gpu() ? "GPU" : "CPU", device.memory_bytes() >> 20,
               device.pci_address().empty() ? "" : ", at " + device.pci_address());
  }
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

Model open(const Arguments& arguments, const DescriptionArguments& description, FileUses& files) {
  for (const std::string& path : {arguments.model, description.classes}) files.read(path);
  return description.open(arguments.model,
                          {.recognition = {.paste_masks = !arguments.unpasted_masks},
                           .inputs = names_fed(arguments),
                           .on_data_file = [&](const std::filesystem::path& path) { files.read(path); }},
                          is_onnx(arguments.model));
}

Device device_for(const Arguments& arguments) {
  return arguments.device.empty() ? Device::best() : Device::find(arguments.device);
}

/// `make` takes the options to compile with.
template <class Make>
auto with_progress(const Arguments& arguments, const Make& make) {
  Progress progress{"building programs"};
  Progress tuning{"tuning layers"};
  CompileOptions options = arguments.compile;
  options.tuning_progress = [&](int done, int total) { tuning.update(done, total); };
  options.progress = [&](int done, int total) {
    tuning.erase();
    progress.update(done, total);
  };
  return with_context(arguments.model, [&] { return make(options); });
}

/// For a folder of `images`, or with 0 for one photo.
Predictor predictor_for(const Arguments& arguments, const Model& model, const Device& device,
                        const std::string& input, std::size_t images) {
  // A wider batch costs other programs, which a small folder does not repay.
  constexpr std::size_t many_images = 256;
  constexpr int wide_batch = 8;
  const bool shows_outputs =
      images == 0 && !std::ranges::contains(model.outputs(), Role::Masks, &TensorInfo::role);
  const PredictorOptions options{.batch = images == 0 ? 1
                                          : arguments.batch == 0 && images >= many_images && device.is_gpu()
                                              ? wide_batch
                                              : arguments.batch,
                                 .own_outputs = shows_outputs || !arguments.output_folder.empty(),
                                 .input = input,
                                 .session = arguments.session};
  return with_progress(arguments, [&](const CompileOptions& compile_options) {
    return Predictor{model, device, compile_options, options};
  });
}

void run_folder(const Arguments& arguments, const Model& model, const PhotoSource& folder, FileUses& uses) {
  require(!arguments.bench && !arguments.compare && !arguments.describe && arguments.shapes.empty() &&
              arguments.inputs.empty() &&
              (arguments.drawing + arguments.report + arguments.graphviz + arguments.trace).empty(),
          "{}: found a folder, expected one input for --bench, --compare, --describe, --draw, --graphviz, "
          "--profile, --report or --shape",
          folder.path.string());
  run_on_folder(folder.path, arguments, model, uses, [&](std::size_t images) {
    return predictor_for(arguments, model, device_for(arguments), folder.input, images);
  });
}

/// A cache that is made ahead must also serve photos and folders.
void build_image_programs(const Arguments& arguments, const Model& model, const Device& device) {
  for (const std::size_t images : {0, 1}) try {
      predictor_for(arguments, model, device, "", images);
    } catch (const Error& error) {
      // The model takes no images.
      if (error.kind() == ErrorKind::Device) throw;
    }
}

void run(Arguments arguments, const DescriptionArguments& description, bool names_cache) {
  FileUses uses;
  const Model given = open(arguments, description, uses);
  const std::optional<PhotoSource> source = take_photo(arguments, given);
  if (source) uses.read(source->path);
  if (source) with_context(arguments.model, [&] { check_description(given); });
  for (const std::string& path : input_paths(arguments, given.inputs())) uses.read(path);
  // Builds would only slow a folder or a timing down.
  arguments.compile.defer_builds =
      !(source && source->is_folder) && !arguments.bench && arguments.trace.empty();
  if (source && source->is_folder) return run_folder(arguments, given, *source, uses);
  require(arguments.coco.empty() || source, "found --coco with no photo, expected -i PHOTO or -i FOLDER");
  uses.read(arguments.annotations);
  std::optional<CocoResults> coco = coco_results_for(arguments, given);
  require(arguments.drawing.empty() || given.task() > Task::Classification,
          "{}: found no outputs with the roles of boxes, labels and scores, expected a detector for --draw, "
          "or its --head: {}",
          arguments.model, known_heads);
  if (!source && !arguments.drawing.empty())
    fail(ErrorKind::Input, "found no image among the inputs, expected one for --draw");
  const bool only_describes = (arguments.describe || !arguments.graphviz.empty()) && !source &&
                              arguments.inputs.empty() && arguments.shapes.empty() && !arguments.bench &&
                              !arguments.compare && arguments.output_folder.empty() &&
                              arguments.report.empty() && arguments.trace.empty();
  // No run follows that would build the rest.
  if (only_describes) arguments.compile.defer_builds = false;
  const Tensor photo = source ? load_image(source->path) : Tensor{};
  std::vector<TensorInfo> fed = given.inputs();
  std::erase_if(fed, [&](const TensorInfo& input) {
    return source && (input.name == source->input || follows_from_image(input));
  });
  TensorMap inputs =
      only_describes
          ? TensorMap{}
          : gather_inputs(arguments,
                          source && !arguments.inputs.empty() && fed.empty() ? given.inputs() : fed);
  if (source && inputs.contains(source->input))
    fail(ErrorKind::Input, "input '{}' is given twice, expected once", source->input);
  if (!arguments.output_folder.empty()) claim_outputs(arguments.output_folder, given, uses);
  if (std::error_code reported_later; !arguments.output_folder.empty())
    std::filesystem::create_directories(arguments.output_folder, reported_later);
  for (const std::string& path :
       {arguments.drawing, arguments.coco, arguments.report, arguments.graphviz, arguments.trace})
    uses.try_writing(path);
  const Device device = device_for(arguments);
  const std::optional<Predictor> predictor =
      source ? std::optional{predictor_for(arguments, given, device, source->input, 0)} : std::nullopt;
  const DetectionOptions& thresholds = arguments.compile.detection;
  const bool needs_head =
      given.task() == Task::Detection &&
      (thresholds.score_threshold || thresholds.iou_threshold || thresholds.max_detections);
  const Model model = predictor ? predictor->model() : needs_head ? with_head(given) : given;
  const CompiledModel compiled =
      predictor ? predictor->compiled() : with_progress(arguments, [&](const CompileOptions& options) {
        return compile(model, device, options);
      });
  if (predictor)
    inputs.merge(with_context(source->path.string(), [&] { return predictor->inputs_of(photo); }));
  if (only_describes && names_cache) build_image_programs(arguments, given, device);
  if (!arguments.output_folder.empty()) claim_outputs(arguments.output_folder, model, uses, given.outputs());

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
    const Prediction found = predictor
                                 ? predictor->prediction_of(photo, outputs)
                                 : Prediction{.detections = is_detector(model) ? detections_of(model, outputs)
                                                                               : std::vector<Detection>{},
                                              .outputs = outputs};
    const Timings timings = arguments.bench ? benchmark(session, inputs) : Timings{};
    if (!arguments.output_folder.empty()) stage_outputs(arguments.output_folder, found.outputs, files);
    if (!arguments.report.empty())
      stage(arguments.report, to_text(report_of(device, compiled, session.statistics(), timings)) + "\n");
    if (!arguments.drawing.empty()) stage(arguments.drawing, to_png(picture_of(photo, model, found)));
    const std::vector<LaunchTime> launches =
        arguments.trace.empty() ? std::vector<LaunchTime>{} : profile_of(compiled, arguments.session, inputs);
    if (!arguments.trace.empty()) stage(arguments.trace, trace_of(launches));
    if (coco) {
      with_context(source->path.string(), [&] { coco->add(coco->entry(source->path.filename(), found)); });
      coco->save(arguments.coco);
    }
    commit();
    fmt::print("device: {}\n", device.name());
    print_summary(model, found);
    if (coco) print_left_out(arguments, *coco);
    if (arguments.bench) print_timings(timings);
    if (!arguments.trace.empty()) print_costliest(launches);
  }
  commit();
  // The results are out. With the rest in the cache, a later start at any size builds nothing.
  std::fflush(stdout);
  if (!arguments.compile.cache_dir.empty()) compiled.finish_builds();
  if (!arguments.compare) return;
  // A pixel's level may round either way, so both sides start from the host's.
  const bool starts_on_host = source && given.inputs().size() == 1;
  if (starts_on_host) inputs = {{source->input, preprocess(photo, given.inputs()[0])}};
  const Model compared = !starts_on_host ? model : needs_head ? with_head(given) : given;
  if (const std::optional<Difference> found = first_difference(compared, device, arguments.compile, inputs))
    fail(ErrorKind::Device, "{}: node '{}' leaves the reference: {}", arguments.model, found->node,
         found->detail);
  fmt::print("every node agrees with the reference\n");
}

}  // namespace
}  // namespace clarinet::tools

int main(int argc, char** argv) {
  using namespace clarinet::tools;
  Arguments arguments;
  DescriptionArguments description;
  return run_command("run_model", argc, argv, [&](CLI::App& parser) {
    declare_options(parser, arguments);
    description.add_to(parser);
    const auto log = spdlog::stderr_logger_mt("clarinet");
    log->set_pattern("run_model: %v");
    log->set_level(spdlog::level::warn);
    return [&] {
      if (arguments.list_devices) return list_devices();
      if (arguments.check_device && !arguments.model.empty())
        throw CLI::ValidationError{"--check-device", "found a model too, expected none"};
      if (arguments.check_device)
        return report_device(device_for(arguments), arguments.compile,
                             arguments.report.empty() ? "clarinet-device.json" : arguments.report);
      if (arguments.model.empty()) throw CLI::RequiredError{"model"};
      return run(arguments, description, parser.count("--cache-dir") > 0);
    };
  });
}
