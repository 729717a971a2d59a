#pragma once

#include <map>

#include "clarinet/compile.hpp"
#include "clarinet/tensor.hpp"

namespace clarinet::runtime {
class Executor;
}

namespace CLARINET_API clarinet {

using TensorMap = std::map<std::string, Tensor>;

/// Gives the program's own memory for an output, which is then written dense and in the model's format. With
/// null, the output owns its memory. A run may ask for one output twice.
using OutputPlacer = std::function<void*(const std::string& name, DType dtype, const Shape& shape)>;

struct SessionOptions {
  /// In-order queues, over which independent branches are spread. Only NVIDIA's GPUs and CPUs get more than
  /// one.
  int queues = 2;
  /// Plans kept, one for each set of input shapes. The one used longest ago goes first.
  int most_plans = 256;
  /// A Loop that takes more iterations than this is taken never to end, and is an error.
  std::int64_t most_turns = 100'000;
  /// Whether the device times each launch, which slows a run a little.
  bool profile = false;
  /// Whether a wait sleeps between looks at the device. Some drivers spin a core, which is a little quicker.
  bool sleeps = false;
  /// The program's own queue, which becomes the first and is retained. Every run starts and ends on it.
  cl_command_queue queue = nullptr;
};

/// About the latest run.
struct RunStatistics {
  int launches = 0;
  /// How often the host waited for the device while it enqueued the run.
  int host_waits = 0;
  /// Inputs, outputs and everything between them.
  std::size_t activation_bytes = 0;
  /// All that the session and its model hold on the device.
  std::size_t device_bytes = 0;
};

struct LaunchTime {
  std::string node;
  std::string kernel;
  int queue = 0;
  /// In microseconds after the run's first launch.
  double start = 0;
  double microseconds = 0;
  /// The multiplications and additions of a dense layer or of attention. 0 for others.
  double operations = 0;
  /// Of the tensors that it is given, each counted once and whole.
  double bytes = 0;
};

/// Runs a compiled model. It owns its queues and scratch memory, and belongs to one thread at a time.
class Session {
 public:
  explicit Session(const CompiledModel& model, const SessionOptions& options = {});
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// Inputs may have any format, offset and pitches. Outputs own their memory, unless `place` gives them
  /// some. If a value overflows half in f16 mode, the session keeps its node in f32 from then on, logs that,
  /// and runs again.
  TensorMap run(const TensorMap& inputs);
  TensorMap run_into(const TensorMap& inputs, const OutputPlacer& place);

  /// Starts a run and its transfers, for download() to finish. The inputs are free again when it returns.
  /// While one session computes, the transfers of another overlap.
  void start(const TensorMap& inputs);
  void start_into(const TensorMap& inputs, const OutputPlacer& place);
  /// Whether what start() or write_to() began has ended.
  bool is_ready() const;

  /// The steps of run(), for timing them apart or running again on the same inputs.
  /// upload() plans for new shapes and starts the transfer.
  void upload(const TensorMap& inputs);
  /// Allocates nothing and does not wait, unless the model has sizes or branches that depend on its data.
  void enqueue();
  void wait();
  /// Waits, and throws if a kernel reported a fault.
  TensorMap download();

  /// In place of upload(): copies the inputs on the device, once the events are complete.
  void read_from(const BufferMap& inputs, std::span<const cl_event> after = {});
  /// After enqueue(). Rows that depend on data count as the most that there can be.
  std::map<std::string, Shape> output_shapes() const;
  /// In place of download(): copies any of the outputs on the device, once the events are complete. Gives an
  /// event for the end of the run and these copies, which the caller releases.
  [[nodiscard]] cl_event write_to(const BufferMap& outputs, std::span<const cl_event> after = {});
  /// Waits, and throws if a kernel reported a fault. Otherwise a fault in a run that ends with write_to() is
  /// thrown when later inputs are given.
  void check();

  RunStatistics statistics() const;
  /// Waits for the latest run, and gives its launches in order. Empty unless the options ask for a profile.
  std::vector<LaunchTime> launch_times();

 private:
  std::shared_ptr<runtime::Executor> executor_;
};

}  // namespace CLARINET_API clarinet
