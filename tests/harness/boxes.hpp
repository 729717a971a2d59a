#pragma once

#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {

/// Boxes of `shape` plus a last axis of 4, with corners from about 0 to `extent` and sides over five octaves.
Tensor seeded_boxes(Shape shape, double extent, unsigned seed = 0);

/// From 0 to 1 in steps of 1/512, which half holds exactly. Many are equal.
Tensor seeded_scores(const Shape& shape, unsigned seed = 0);

/// An operand that keeps its type.
inline Operand as_given(const Tensor& tensor) { return {tensor, false, false}; }

/// In a Case, an optional input that is left out.
inline Operand left_out() { return {.is_absent = true}; }

}  // namespace clarinet::tests
