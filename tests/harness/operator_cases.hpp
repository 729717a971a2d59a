#pragma once

#include "tests/harness/harness.hpp"

namespace clarinet::tests {

/// One input of the node under test.
struct Operand {
  Tensor tensor;
  bool is_constant = false;
  /// Whether it takes the type under test, with values seeded for that type if it is no float.
  bool follows_type = true;
  bool is_absent = false;
};

inline Operand fed(const Shape& shape, unsigned seed = 0) { return {seeded(shape, DType::F32, seed)}; }
inline Operand weights(const Shape& shape, double scale = 0.25) {
  return {seeded(shape, DType::F32, 9, scale), true};
}
inline Operand integers(const Shape& values) {
  return {Tensor::of({std::ssize(values)}, values), true, false};
}

inline Operand indices(const Shape& shape, const Shape& values) {
  return {Tensor::of(shape, values), false, false};
}

struct Case {
  template <class Op>
  Case(std::string reason, Op attributes, std::vector<Operand> inputs, bool with_epilogue = false)
      : why{std::move(reason)},
        op{Builder::to_union(std::move(attributes))},
        operands{std::move(inputs)},
        fuses{with_epilogue} {}

  std::string why;
  OpUnion op;
  std::vector<Operand> operands;
  /// Whether a residual sum and a ReLU follow the node.
  bool fuses;
};

inline const std::vector<DType> float_types{DType::F32, DType::F16};
inline const std::vector<DType> number_types{DType::F32, DType::F16, DType::I64,
                                             DType::I32, DType::I8,  DType::U8};
inline const std::vector<DType> all_types{DType::F32, DType::F16, DType::I64, DType::I32,
                                          DType::I8,  DType::U8,  DType::Bool};

/// Whether to run every combination, each of which costs PoCL a second or two. SWEEP says; a GPU does by
/// default.
bool sweeps();

/// Checks a kernel family against the reference, and fails if it never ran. "family/prefix" takes some of its
/// variants. Each variant runs the first case in
/// every type, and variant 0 runs it in every layout too: the four formats, and a crop with an offset and
/// wider pitches. The other cases take types, layouts and variants in turn, since each combination costs a
/// build. On a CPU the first case's layouts and variants take the types in turn too, unless SWEEP=1.
void check_kernel(const std::string& kernel, const std::vector<DType>& types, const std::vector<Case>& cases);

/// The reference's result for a node whose operands are all given.
std::vector<double> reference_of(const Case& node);

}  // namespace clarinet::tests
