#pragma once

#include <limits>

#include "ops/core/launch.hpp"
#include "ops/core/reference.hpp"

namespace clarinet::ops {

/// How a kernel wants one of its inputs stored.
struct InputLayout {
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
struct LayoutRequest {
  std::vector<InputLayout> inputs;
  std::optional<Arrangement> output;
};

/// Kernels that are tuned for one still run on the other.
enum class Processor : std::uint8_t { Any, Gpu, Cpu };

/// Kernels that take the same layouts. A node gets the first family that fits, before layouts are assigned.
/// One that has several variants then lets choose() pick among them, by the sizes.
template <class Problem>
struct KernelFamilyFor {
  std::string name;
  Processor tuned_for = Processor::Any;
  ocl::Capability needs = nullptr;
  /// Decided from types and shapes. Empty means always.
  std::function<bool(const Problem&, const ocl::DeviceInfo&)> fits;
  /// Empty means that any layout will do.
  std::function<LayoutRequest(const Problem&)> layouts;
  std::function<Run<Problem>(const Problem&, Setup&)> prepare;
  /// Whether its kernel can compute its stored input as a prologue, if the second problem makes that.
  std::function<bool(const Problem&, const Problem&)> takes_producer;
  /// As a Variant's.
  bool is_untried = false;
};

using KernelFamily = KernelFamilyFor<NodeView>;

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

struct Inputs {
  int fewest = 1;
  int most = 1;
  /// Those that decide sizes. The host reads them, and no kernel does.
  InputSet host;
  InputSet data{~0U};
};

struct Semantics {
  /// Validates the node and gives its outputs' types.
  std::vector<TensorType> (*infer)(const NodeView&) = nullptr;
  /// The plain host implementation. Inputs carry data; outputs are row-major zeros.
  void (*reference)(const NodeView&, std::span<Tensor>) = nullptr;
  /// About how many steps the reference takes, if that may be far more than its tensors have elements.
  double (*work)(const NodeView&) = nullptr;
};

/// Everything that the runtime knows about an operator. Passes ask for these traits. Only a rule's pattern,
/// and the code that runs an If or a Loop, name an operator.
struct OpDef {
  Inputs inputs;
  Semantics semantics;
  Flow flow = Flow::Other;
  bool takes_epilogue = false;
  /// Best first. The last one is general.
  std::vector<KernelFamily> kernels;

  /// The output as a view of input 0. If there is none, a kernel runs or, failing that, the input is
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
  int (*upsample_log2)(const NodeView&) = nullptr;
  /// The count of an input's rows that the node reads, given that of its output's rows that are read.
  /// no_value means all.
  ValueId (*rows_read)(const NodeView&, int input, ValueId output_rows) = nullptr;
  /// Applies the user's options, if this is a detector's last suppression step.
  void (*set_thresholds)(schema::OpUnion&, const DetectionOptions&) = nullptr;
  /// Whether it is a non-maximum suppression, even one whose thresholds are inputs.
  bool suppresses = set_thresholds != nullptr;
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
inline InputLayout channels_last(int input) { return {.input = input, .inner_axis = 1, .required = false}; }

/// Each operator of the schema's union has one, in its own file, or the library does not link.
template <schema::Op type>
OpDef define();
#define DEFINE_OPERATOR(type) \
  template <>                 \
  OpDef define<schema::Op::type>()

/// Throws for a type that has no operator.
const OpDef& definition_of(schema::Op type);

}  // namespace clarinet::ops
