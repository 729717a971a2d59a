#pragma once

#include <any>
#include <functional>
#include <variant>

#include "cl/device_info.hpp"
#include "cl/program_spec.hpp"
#include "ops/core/arguments.hpp"
#include "ops/core/node.hpp"

namespace clarinet::ops {

/// A program among those of a compiled model.
struct ProgramId {
  int index = -1;
  int group_size = 1;
  bool groups_in_depth = false;
  /// If the program is a chain: the kernel's number among its tasks.
  std::optional<int> task = std::nullopt;
};

/// One kernel launch, as data. Arguments are added in the order of the kernel's parameters.
struct Launch {
  /// The buffer that holds a tensor.
  struct Buffer {
    DeviceTensor tensor;
    bool written = false;
  };
  /// Where in that buffer the tensor starts, followed by `words`: a View, or a bare offset.
  struct Placement {
    DeviceTensor tensor;
    Words words;
  };
  /// The status word and the node's number.
  struct Status {};
  /// Where in this memory's buffer the next layer's weights lie: a `long` start and a length in bytes, maybe
  /// 0.
  struct NextWeights {
    MemoryId memory;
  };
  using Argument = std::variant<Buffer, Placement, Status, NextWeights, Words>;

  ProgramId program;
  std::int64_t groups = 0;
  std::vector<Argument> arguments;
  /// For profiles.
  double operations = 0;

  /// Of all its tensors. Elements that a view repeats count once.
  double bytes() const;

  /// For INPUT(T) and OUTPUT(T).
  Launch& read(const DeviceTensor& tensor) { return add_view(tensor, false); }
  Launch& write(const DeviceTensor& tensor) { return add_view(tensor, true); }
  /// For a pointer and a `long` offset in elements.
  Launch& read_flat(const DeviceTensor& tensor) { return add_tensor(tensor, false, {}); }
  Launch& write_flat(const DeviceTensor& tensor) { return add_tensor(tensor, true, {}); }
  /// As read_flat(), and then NextWeights.
  Launch& read_weights(const DeviceTensor& tensor);
  /// For an Int, a float, or a struct of arguments.clh.
  Launch& pass(Words words) { return arguments.emplace_back(std::move(words)), *this; }
  Launch& pass_status() { return arguments.emplace_back(Status{}), *this; }

 private:
  Launch& add_view(const DeviceTensor& tensor, bool written);
  Launch& add_tensor(const DeviceTensor& tensor, bool written, Words words);
};

/// Takes a node's launches, and lends the memory that they need.
class Recorder {
 public:
  virtual ~Recorder() = default;
  /// Row-major memory for this node alone, with undefined contents.
  virtual DeviceTensor scratch(DType dtype, const Dims& shape) = 0;
  /// A launch of no groups is dropped.
  virtual void launch(Launch launch) = 0;
};

class PlanRecorder : public Recorder {
 public:
  /// Its launches run once, when the plan has its memory, and its scratch lasts as long as the plan.
  virtual Recorder& once() = 0;
  /// Uploaded once, for the plan.
  virtual DeviceTensor table(const Tensor& contents) = 0;
  /// Says how many products the node's last launch sums.
  virtual void count_products(const Dims& factors) = 0;
};

enum class Fit : std::uint8_t {
  No,
  Poorly,      ///< not worth a program, unless it is forced or all better ones fail
  IfMeasured,  ///< only a trial on the device can show that it is the fastest
  Well,
};

/// A variant that could run a node.
struct Offer {
  std::string variant;
  Fit fit = Fit::No;
  /// 0 unless the sizes are fixed.
  double cost = 0;
  /// What that is worked out from.
  std::any problem;
};

/// What a kernel may ask for while a model is compiled.
class Setup {
 public:
  virtual ~Setup() = default;
  virtual const ocl::DeviceInfo& device() const = 0;
  /// For tests and tuning: the variant that this node must take, or "", and a record of those that it could.
  virtual std::string forced_variant() const = 0;
  virtual void offer(const std::function<Offer()>& make) = 0;
  /// Whether the device may run this variant of the node's kernel family. The first question may cost a
  /// trial.
  virtual bool admits(const std::string& variant, bool is_untried) = 0;
  /// The programs that follow are this variant's.
  virtual void take(const std::string& variant) = 0;
  /// Whether the node's kernels run in a chain, as far as they can be tasks.
  virtual bool is_chained() const = 0;
  /// Whether a like node has this variant in the chain already, so that it would need no further task.
  virtual bool has_task(const std::string& variant) const = 0;
  virtual int add_program(ocl::ProgramSpec spec) = 0;
  /// Gives the chain's program, and the task's number in it.
  virtual std::pair<int, int> add_task(ocl::ProgramSpec spec) = 0;
  virtual DeviceTensor constant(const Tensor& contents) = 0;
  /// Its launches run once, at load, and its scratch lasts as long as the model. A constant that they read
  /// is not kept on the device for this node.
  virtual Recorder& at_load() = 0;
};

/// Records a node's launches for one set of input sizes. It can only use programs added during set-up,
/// so a new size never costs a build.
template <class Problem>
using Run = std::function<void(const Problem&, PlanRecorder&)>;
using Kernel = Run<NodeView>;

}  // namespace clarinet::ops
