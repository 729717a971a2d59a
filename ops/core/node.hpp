#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/fail.hpp"
#include "clarinet/model_generated.h"
#include "clarinet/tensor.hpp"
#include "ops/core/layout.hpp"

namespace clarinet::ops {

using ValueId = int;
inline constexpr ValueId no_value = -1;

/// The most elements of a tensor that takes part in shape arithmetic.
inline constexpr std::int64_t most_small_elements = 256;

/// Names device memory without owning it. Only the executor turns this into a buffer.
struct MemoryId {
  enum class Kind : std::uint8_t {
    Value,    ///< a tensor of the graph
    Model,    ///< filled at load and shared by sessions, such as packed weights
    Plan,     ///< filled once per plan, such as a descriptor
    Scratch,  ///< lives only while its node runs
  };
  Kind kind = Kind::Value;
  int index = no_value;
};

struct DeviceTensor {
  MemoryId memory;
  DType dtype = DType::F32;
  Layout layout;
  /// Stored in half although the model says f32, so an overflow is our fault.
  bool narrowed = false;

  const Dims& shape() const { return layout.shape; }
  DeviceTensor viewed(Layout other) const { return {memory, dtype, std::move(other), narrowed}; }
  DeviceTensor picked(const std::vector<int>& axes) const { return viewed(layout.picked(axes)); }
  DeviceTensor broadcast_to(const Dims& target) const { return viewed(layout.broadcast_to(target)); }
};

struct TensorType {
  DType dtype = DType::F32;
  Dims shape;

  int rank() const { return static_cast<int>(shape.size()); }
};

/// What an operator may know about one of its tensors.
struct Value : TensorType {
  std::string name;
  /// The contents of a constant and, in a plan, of shape arithmetic.
  std::optional<Tensor> data;
  /// Whether the contents are the same in every run.
  bool is_constant = false;
  /// The contents of a small tensor of whole numbers that the host computes, as far as they are known.
  std::optional<Dims> elements;

  /// Set once layouts are assigned. The arrangement does not apply to views.
  DeviceTensor device;
  Arrangement arrangement;
  /// The output of the concatenation that this value's producer writes straight into, if any.
  ValueId written_within = no_value;
  /// If set, the count of rows of axis 0 that anything reads. Kernels skip the others.
  ValueId live_rows = no_value;

  /// For messages: 'name' is f32 [1,3].
  std::string describe() const;
  /// The elements of an integer vector that the host knows.
  Dims sizes() const;
};

/// An elementwise function that a kernel applies to its result before storing it.
struct Step {
  schema::Function function = schema::Function::Relu;
  float alpha = 0;
  float beta = 0;
  ValueId operand = no_value;
  /// Whether the operand is the function's first argument, and the result so far its second.
  bool operand_first = false;
  /// The type of its result, if that is not its argument's.
  std::optional<DType> gives = std::nullopt;
  /// The operand is a map that is read through a nearest upsampling by 2 to this power.
  int upsample_log2 = 0;
  /// Whether alpha and beta are a scale and a zero point: the function's own, or else those of its i8
  /// operand.
  bool is_scaled = false;

  /// A Quantise with an operand looks its level up there, among 256 from that of -128.
  bool looks_up() const { return function == schema::Function::Quantise && operand != no_value; }
};

/// Whether a quantised layer can read this type.
inline bool is_level_type(DType dtype) { return dtype == DType::I8 || dtype == DType::F8; }

/// The types that a dense layer multiplies and accumulates in.
struct Numerics {
  DType input = DType::F32;
  DType weights = DType::F32;
  DType accumulator = DType::F32;

  static Numerics half() { return {DType::F16, DType::F16}; }
  static Numerics int8() { return {DType::I8, DType::I8, DType::I32}; }
  static Numerics fp8() { return {DType::F8, DType::F8}; }
  static Numerics of_levels(DType dtype) { return dtype == DType::F8 ? fp8() : int8(); }
  int input_bytes() const { return static_cast<int>(size_of(input)); }
  bool operator==(const Numerics&) const = default;
};

struct Node {
  std::string name;
  schema::OpUnion op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<Step> epilogue;
  /// For a node that runs other graphs: the types that those return.
  std::vector<TensorType> results;
  Numerics numerics;
  /// For a product: its weights do all that the norm before it did, but to scale each row.
  bool has_folded_norm = false;
  /// The node that made input 0, if this node's kernel does its work too, so that the input is never stored.
  std::shared_ptr<const Node> prologue;
};

/// A node with its tensors: all that an operator sees of a graph.
class NodeView {
 public:
  NodeView(const Node& node, std::span<const Value> values) : node_{&node}, values_{values} {}

  template <class Attributes>
  const Attributes& attributes() const {
    return *static_cast<const Attributes*>(node_->op.value);
  }
  const Node& node() const { return *node_; }
  NodeView of(const Node& other) const { return {other, values_}; }
  const Value& value(ValueId id) const { return values_[id]; }
  int input_count() const { return static_cast<int>(node_->inputs.size()); }
  bool has_input(int index) const { return index < input_count() && node_->inputs[index] != no_value; }
  const Value& input(int index) const;
  const Value& output(int index = 0) const { return values_[node_->outputs[index]]; }

  /// Fails with "'x' is f32 [1,3], expected ..." about one input.
  template <class... Args>
  void expect(int index, bool holds, fmt::format_string<Args...> expected, Args&&... args) const {
    if (holds) return;
    fail(ErrorKind::Model, "{}, expected {}", input(index).describe(),
         fmt::format(expected, std::forward<Args>(args)...));
  }
  /// The axes that input 1 holds if it is there, and else the attribute's. Nothing if only a run can tell.
  std::optional<std::vector<int>> axes(const std::vector<int>& attribute) const;
  /// A shape for the first output of which only the rank is known.
  Dims unknown_shape(std::int64_t rank) const;
  /// The input, checked to be f32 or f16 and of a rank in the given range.
  const Value& float_input(int index, int lowest_rank = 0, int highest_rank = max_rank) const;

 private:
  const Node* node_;
  std::span<const Value> values_;
};

}  // namespace clarinet::ops
