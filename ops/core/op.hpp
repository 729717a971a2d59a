#pragma once

#include <limits>

#include "ops/core/launch.hpp"

namespace clarinet::ops {

/// How a kernel wants one of its inputs stored.
struct Need {
  int input = 0;
  /// The axis that should be contiguous.
  int inner_axis = 0;
  /// Every row should start at a multiple of this many elements.
  int alignment = 1;
  std::optional<DType> dtype;
  /// If so, an input stored otherwise is reordered first. If not, it is only slower.
  bool required = true;
};

/// Every kernel can write any layout, so for outputs there is only a preference.
struct Wishes {
  std::vector<Need> inputs;
  std::optional<Arrangement> output;
};

/// The devices that a candidate is offered to: Ampere is every NVIDIA GPU from sm_80. Those tuned for GPUs or
/// CPUs still run on either.
enum class Tier : std::uint8_t { Hopper, Ampere, Gpu, Cpu, Any };

/// One way to run an operator.
struct Candidate {
  std::string name;
  Tier tier = Tier::Any;
  /// Decided from types and shapes, before layouts are. Empty means always.
  std::function<bool(const NodeView&, const ocl::DeviceInfo&)> fits;
  /// Empty means that any layout will do.
  std::function<Wishes(const NodeView&)> wishes;
  std::function<Kernel(const NodeView&, Setup&)> prepare;
  /// How many tile shapes it chooses among.
  int variants = 1;
  /// Whether its kernel can do the work of the node that makes input 0, so that nothing is stored between.
  /// Once it does, it is asked about that node's producer.
  std::function<bool(const NodeView& node, const NodeView& producer)> takes_producer = nullptr;
};

/// What an operator does to the values in its data inputs. It decides what may be stored in half.
enum class Flow : std::uint8_t {
  Other,
  Copies,      ///< each result is one of the values, or 0
  Averages,    ///< results stay within the values' range
  Arithmetic,  ///< results may leave that range
  Dense,       ///< a convolution or matrix product
};

/// A set of input positions. The highest bit stands for all later ones too.
struct InputSet {
  std::uint32_t bits = 0;

  bool has(int index) const { return (bits >> std::min(index, 31) & 1) != 0; }
};

/// Everything that the runtime knows about an operator. Passes ask for these traits, never for its name.
struct OpDef {
  int fewest_inputs = 1;
  int most_inputs = 1;
  /// Inputs that decide sizes. The host reads them, and no kernel does.
  InputSet host_inputs;
  InputSet data_inputs{~0U};
  Flow flow = Flow::Other;
  bool takes_epilogue = false;

  /// Validates the node and gives its outputs' types.
  std::vector<TensorType> (*infer)(const NodeView&) = nullptr;
  /// The plain host implementation. Inputs carry data; outputs are row-major zeros.
  void (*reference)(const NodeView&, std::span<Tensor>) = nullptr;
  /// About how many steps the reference takes, if that may be far more than its tensors have elements.
  double (*work)(const NodeView&) = nullptr;
  /// Best first. The last one is general.
  std::vector<Candidate> candidates;

  /// The output as a view of input 0. If there is none, a candidate runs or, failing that, the input is
  /// made row-major first.
  std::optional<Layout> (*view)(const NodeView&, const Layout&) = nullptr;
  /// Where one input lies within the output, if its producer may write it there.
  Layout (*place_input)(const NodeView&, int input, const Layout& output) = nullptr;
  /// Shape arithmetic on sizes that are not yet numbers.
  std::optional<Dims> (*elements)(const NodeView&) = nullptr;
  /// The node as a step on the given input.
  Step (*as_step)(const NodeView&, int input) = nullptr;
  /// The axis of input 1 that matches the output's channels, for operators whose input 2 is a bias.
  std::optional<int> (*filter_axis)(const NodeView&) = nullptr;
  /// If the node only repeats a map's pixels: how often that doubles its height and width. Otherwise 0.
  int (*doublings)(const NodeView&) = nullptr;
  /// The count of an input's rows that the node reads, given that of its output's rows that are read.
  /// no_value means all.
  ValueId (*rows_read)(const NodeView&, int input, ValueId output_rows) = nullptr;
  /// Applies the user's options, if this is a detector's last suppression step.
  void (*adjust)(schema::OpUnion&, const DetectionOptions&) = nullptr;
  /// Whether the output depends on the inputs' shapes alone. The host then computes it, whatever its size.
  bool reads_shapes_only = false;
  /// Whether the host runs the node between two stretches of launches: Readback, If and Loop.
  bool ends_segment = false;
};

inline constexpr int any_number = std::numeric_limits<int>::max();

/// For rows_read: each row of the output comes from the same row of input 0.
inline ValueId rows_of_first_input(const NodeView& node, int input, ValueId output_rows) {
  const Dims& shape = node.input(0).shape;
  return input == 0 && !shape.empty() && shape[0] == node.output().shape[0] ? output_rows : no_value;
}

/// For rows_read: the same for an operand that broadcasts, if it has the output's rows.
inline ValueId rows_of_operand(const Value& operand, const Value& output, ValueId output_rows) {
  return operand.rank() == output.rank() && operand.shape[0] == output.shape[0] ? output_rows : no_value;
}

/// For `work`: the values decide it, so nothing bounds it.
inline double work_by_data(const NodeView& /*node*/) { return std::numeric_limits<double>::infinity(); }

/// The preference of a kernel that works on vectors of channels.
inline Need channels_last(int input) { return {.input = input, .inner_axis = 1, .required = false}; }

/// Throws for a type that has no operator.
const OpDef& definition_of(schema::Op type);

}  // namespace clarinet::ops
