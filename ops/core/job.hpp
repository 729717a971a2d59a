#pragma once

#include "ops/core/op.hpp"
#include "ops/core/program.hpp"

namespace clarinet::ops {

using NamedTensors = std::vector<std::pair<std::string, DeviceTensor>>;

/// One launch of a kernel that gives each work-item, or partition of a work-group, a place in a domain
/// (walk.clh). Its parameters are the inputs, the flat inputs, the other outputs, the struct of `parameters`
/// if any, the Domain, the Partition if any, and the epilogue.
struct Job {
  /// All of the output's rank.
  NamedTensors inputs;
  /// Tables and scratch, each passed as a pointer and an offset.
  std::vector<DeviceTensor> flat_inputs;
  NamedTensors other_outputs;
  Epilogue epilogue;
  Words parameters;
  /// Empty means the output's shape.
  Dims domain;
  /// For a kernel that uses group_reduce.clh: how many elements a partition shares, and whether they are
  /// adjacent.
  std::optional<Dim> partition_work;
  bool partition_work_adjacent = false;
  /// If not 0, a power of two: the partition's size, as far as a work-group allows.
  int partition_size = 0;
  /// Whether the kernel computes in floats even on integers, which are then small enough.
  bool in_floats = false;
};

/// The order in which work-items take places.
struct Walk {
  /// From fastest to slowest.
  std::vector<int> order;
  int lanes = 1;
  /// The axis that vectors lie along, if not the fastest.
  std::optional<int> across = std::nullopt;

  int lane_axis() const { return across.value_or(order[0]); }

  /// One element for each work-item, with the last axis fastest.
  static Walk in_logical_order(std::size_t rank);
  /// Follows the memory of the node's output. Vectors never lie along one of `scalar_axes`.
  static Walk over_output(const NodeView& node, const Setup& setup,
                          const std::vector<bool>& scalar_axes = {});
};

class JobKernel {
 public:
  /// `example` has the types and layouts of every job to come.
  JobKernel(Program program, const Job& example, Walk walk, Setup& setup);

  void record(const Job& job, Recorder& recorder) const;

 private:
  Walk walk_;
  ProgramId program_;
  /// How many work-items keep the device busy, if partitions have more than one.
  std::int64_t items_to_fill_ = 0;
};

/// A program with the usual work-group size for jobs.
Program job_program(const ocl::KernelSource& source, const Setup& setup);

/// The kernel of an operator that is one job.
Kernel single_job(const NodeView& node, Setup& setup, const Program& program, const Walk& walk,
                  const std::function<Job(const NodeView&)>& describe);

/// The forms of a kernel that uses group_reduce.clh: "subgroups" and "cooperative" for GPUs, and the general
/// "serial".
std::vector<KernelFamily> reduction_kernels(Kernel (*prepare)(const NodeView&, Setup&, Program&),
                                            const ocl::KernelSource& source);

}  // namespace clarinet::ops
