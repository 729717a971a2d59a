#pragma once

#include "ops/core/job.hpp"
#include "ops/selection/selection_args.clh"

namespace clarinet::ops {

/// The host's side of select.clh.
class Selector {
 public:
  /// With `together`, a work-group has many items. Without, it has one, which suits a CPU.
  Selector(Setup& setup, bool together);

  /// A program that includes select.clh.
  Program program(const ocl::KernelSource& source) const;
  /// The `wanted` largest keys, in order, of each row of `keys` [lists, length].
  DeviceTensor best_of(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const;
  /// The same where `keys` is [lists, runs, length], and each run is in order already.
  DeviceTensor merged(const DeviceTensor& keys, const Dim& wanted, Recorder& recorder) const;
  /// The most keys that one step of a selection holds.
  int batch() const { return batch_; }
  bool works_together() const { return group_size_ > 1; }

 private:
  int group_size_;
  int batch_;
  ProgramId best_keys_;
  std::optional<JobKernel> merge_keys_;
};

/// The two candidates of an operator that selects: "cooperative" for GPUs, and the general "serial".
std::vector<KernelFamily> selection_kernels(Kernel (*prepare)(const NodeView&, Setup&, const Selector&));

}  // namespace clarinet::ops
