#pragma once

#include <list>

#include "base/fail.hpp"
#include "base/files.hpp"
#include "clarinet/coco.hpp"
#include "clarinet/onnx.hpp"
#include "clarinet/predictor.hpp"

// The parts of the command, each in the file of its subject.
namespace clarinet::tools {

struct Arguments {
  std::string model;
  std::vector<std::string> inputs;
  std::vector<std::string> shapes;
  std::string output_folder;
  std::string device;
  std::string report;
  std::string graphviz;
  std::string drawing;
  std::string coco;
  std::string annotations;
  Shape category_ids;
  std::string trace;
  int batch = 0;
  CompileOptions compile;
  SessionOptions session;
  bool list_devices = false;
  bool check_device = false;
  bool bench = false;
  bool compare = false;
  bool unpasted_masks = false;
  bool describe = false;
};

/// The sizes of "1x3x224x224", or of "" for a scalar. Empty if the text is not of that form.
std::optional<Shape> parse_shape(std::string_view text);

/// Every name that -i and --shape may be giving a value.
std::vector<std::string> names_fed(const Arguments& arguments);

/// The files and folders that -i names.
std::vector<std::string> input_paths(const Arguments& arguments, const std::vector<TensorInfo>& declared);

/// The first photo or folder that -i names. It goes through the model's image pipeline.
struct PhotoSource {
  std::string input;
  std::filesystem::path path;
  bool is_folder = false;
};

/// Takes it out of the arguments.
std::optional<PhotoSource> take_photo(Arguments& arguments, const Model& model);

/// The tensors that -i and --shape give. With --bench, an input of fixed shape needs neither.
TensorMap gather_inputs(const Arguments& arguments, const std::vector<TensorInfo>& declared);

/// One line for each output, then the likeliest classes or the detections.
void print_summary(const Model& model, const Prediction& prediction);

/// The photo with the results on it.
Tensor picture_of(const Tensor& photo, const Model& model, const Prediction& prediction);

/// Throws if a file that stage_outputs() would write has another use, or cannot be written.
void claim_outputs(const std::filesystem::path& folder, const Model& model, FileUses& files,
                   const std::vector<TensorInfo>& claimed = {});

/// Writes each output as a .npy file, which takes its name only when committed.
void stage_outputs(const std::filesystem::path& folder, const TensorMap& outputs,
                   std::list<PendingFile>& files);

/// Empty results, if --coco is given.
std::optional<CocoResults> coco_results_for(const Arguments& arguments, const Model& model);
void print_left_out(const Arguments& arguments, const CocoResults& results);

/// Runs the model on each image below a folder. One that fails is reported, and this throws once the others
/// are done and their results are written. A run that is stopped keeps the results that it has.
void run_on_folder(const std::filesystem::path& folder, const Arguments& arguments, const Model& model,
                   FileUses& uses, const std::function<Predictor(std::size_t images)>& predictor_for);

/// In milliseconds.
struct Percentiles {
  double min = 0;
  double median = 0;
  double p90 = 0;
  double p99 = 0;
};

struct Timings {
  /// Latency first: from the first enqueue to the last kernel's end, with inputs and outputs on the device.
  std::vector<std::pair<std::string, Percentiles>> parts;
  int runs = 0;
};

Timings benchmark(Session& session, const TensorMap& inputs);

void print_timings(const Timings& timings);

/// The launches of one warm run.
std::vector<LaunchTime> profile_of(const CompiledModel& model, SessionOptions options,
                                   const TensorMap& inputs);

void print_costliest(std::vector<LaunchTime> launches);

/// JSON in the Trace Event Format, with a track for each queue.
std::string trace_of(const std::vector<LaunchTime>& launches);

/// Prints what check_device() finds, and writes it as JSON. Throws after that if a kernel failed.
void report_device(const Device& device, CompileOptions options, const std::filesystem::path& file);

/// A JSON array with one node on each line.
std::string describe_as_json(const CompiledModel& model);

std::string describe_for_graphviz(const CompiledModel& model);

}  // namespace clarinet::tools
