#pragma once

#include <functional>

#include "clarinet/device.hpp"
#include "clarinet/model.hpp"

namespace clarinet::runtime {
class Compiled;
}

namespace CLARINET_API clarinet {

enum class Precision : std::uint8_t {
  Model,  ///< the types that the model states
  F32,    ///< f32 throughout, even where the model says f16
  F16,    ///< dense layers' weights and activations in half; sums and all else as the model states
};

/// $XDG_CACHE_HOME/clarinet or ~/.cache/clarinet. Empty if neither variable is set.
std::filesystem::path default_cache_dir();

struct CompileOptions {
  Precision precision = Precision::Model;
  /// Allows no vendor's kernel.
  bool portable = false;
  DetectionOptions detection = {};
  /// Where built programs are kept between starts. Empty keeps them in memory only.
  std::filesystem::path cache_dir = default_cache_dir();
  /// Called on the compiling thread after each program is ready.
  std::function<void(int done, int total)> progress = nullptr;
  /// If not, a Hopper GPU gets the kernels that other NVIDIA GPUs get.
  bool hopper = true;
  /// Nodes that f16 mode leaves out, with their results and the dense layers that read those.
  std::vector<std::string> f32_nodes = {};
  /// After a build, the programs in `cache_dir` that were used longest ago go until the rest fit this.
  std::size_t cache_bytes = std::size_t{1} << 30;
  /// For inputs and outputs by name, in place of the model's own.
  std::map<std::string, Format> formats = {};
  /// On a GPU that has no cost model, the most that timing kernels on the model's layers may take, beyond
  /// building them. The answers stay in `cache_dir`. With 0, or a cache that cannot be written, nothing is
  /// timed.
  double tuning_seconds = 15;
  /// Called on the compiling thread after each layer is tuned.
  std::function<void(int done, int total)> tuning_progress = nullptr;
  /// If not, a Hopper GPU gets a launch for each layer. Runs are slower, and the first compile is shorter.
  bool chains = true;
  /// On NVIDIA's GPUs, a layer whose sizes are not fixed has many programs. Those that no cache holds are
  /// left to the first run, which builds what it needs, and a thread then builds the rest. If not, compile()
  /// does.
  bool defer_builds = true;
};

/// A tensor of the compiled graph. Sizes that change between runs appear as formulas.
struct TensorDescription {
  std::string name;
  /// As stored on the device.
  DType dtype = DType::F32;
  std::vector<Axis> shape;
  std::vector<Axis> pitches;
  Axis offset = 0;
  /// A format's name, or "strided" if the layout is none of them.
  std::string format;
};

struct NodeDescription {
  std::string name;
  std::string op;
  /// A JSON object.
  std::string attributes;
  std::vector<std::string> inputs;
  std::vector<TensorDescription> outputs;
  /// The chosen kernel family, or "view", "fused" or "host" for a node that launches nothing.
  std::string kernel;
  /// The nodes that were folded or fused into this one.
  std::vector<std::string> fused;
  /// Whether the host waits for the device here, to read a count or a condition.
  bool waits = false;
  /// The graphs that an If or a Loop runs.
  std::vector<std::vector<NodeDescription>> bodies;
  /// The family's variants that were built for it. With several, each input size takes one.
  std::vector<std::string> variants;
  /// What a dense layer multiplies in.
  std::optional<DType> multiplies;
};

/// A model with its kernels built and its weights on a device. It is immutable, and threads may share it.
class CompiledModel {
 public:
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// How many programs were in no cache, and have been built so far.
  int programs_built() const;
  /// Waits until the programs that `defer_builds` left out are built, and in the cache.
  void finish_builds() const;
  /// The nodes in the order that they run.
  std::vector<NodeDescription> describe() const;

  explicit CompiledModel(std::shared_ptr<const runtime::Compiled> compiled)
      : compiled_{std::move(compiled)} {}
  const std::shared_ptr<const runtime::Compiled>& internal() const { return compiled_; }

 private:
  std::shared_ptr<const runtime::Compiled> compiled_;
};

/// Builds the programs for inputs of any size, but for those that `defer_builds` leaves until later.
CompiledModel compile(const Model& model, const Device& device, const CompileOptions& options = {});

}  // namespace CLARINET_API clarinet
