#pragma once

#include "runtime/exec/binding.hpp"

namespace clarinet::runtime {

/// A model's blocks and constants on the device. They lie in the order of their nodes, in as few buffers as
/// the device allows, so that a kernel can fetch the next layer's ahead.
class Weights {
 public:
  Weights() = default;
  /// Uploads those whose contents are known. The launches at load fill the others.
  Weights(const Prepared& model, ocl::Device& device, const cl::CommandQueue& queue);

  const Address& block(std::size_t index) const { return blocks_[index]; }
  const Address& constant(ValueId id) const { return constants_.at(id); }
  std::size_t bytes() const { return bytes_; }
  /// The start and length of the weights that follow a node's, if they are in this buffer, and few enough to
  /// stay in a cache until they are read.
  std::pair<std::size_t, std::size_t> after(int node, const cl::Buffer& buffer) const;

 private:
  struct Stretch {
    Address start;
    std::size_t bytes = 0;
  };

  std::vector<Address> blocks_;
  std::map<ValueId, Address> constants_;
  std::map<int, Stretch> of_nodes_;
  std::size_t bytes_ = 0;
};

}  // namespace clarinet::runtime
