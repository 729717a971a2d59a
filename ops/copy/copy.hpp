#pragma once

#include "ops/core/job.hpp"

namespace clarinet::ops {

/// A job for copy.cl. The source is broadcast to the output's shape.
inline Job copy_job(const DeviceTensor& source, const Epilogue& epilogue) {
  return {.inputs = {{"SRC", source.broadcast_to(epilogue.shape())}}, .epilogue = epilogue};
}

/// One such job, which transposes through registers if the layouts call for it.
Kernel prepare_copy(const std::function<Job(const NodeView&)>& describe, const NodeView& node, Setup& setup);

/// The candidate of an operator that is one such job.
KernelFamily copy_kernel(Job (*describe)(const NodeView&));

}  // namespace clarinet::ops
