#pragma once

#include "clarinet/session.hpp"

namespace CLARINET_API clarinet {

struct Difference {
  /// The fault may lie with one that was fused into it.
  std::string node;
  /// Which element, what was found and what was expected.
  std::string detail;
};

/// Runs a model on the device and on the operators' plain host code, and gives the first node whose result
/// differs: by over 1e-3 of its standard deviation or, where halves are in use, 0.1. 8-bit levels may be two
/// steps off, and the host then goes on with the device's. An If or a Loop counts as one node. Every result
/// is kept, and the host code is slow, so use a small input.
std::optional<Difference> first_difference(const Model& model, const Device& device,
                                           const CompileOptions& options, const TensorMap& inputs);

}  // namespace CLARINET_API clarinet
