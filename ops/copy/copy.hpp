#pragma once

#include "ops/core/job.hpp"

namespace clarinet::ops {

/// A job for copy.cl. The source is broadcast to the target's shape.
inline Job copy_job(const DeviceTensor& source, const Target& target) {
  return {.inputs = {{"SRC", source.broadcast_to(target.shape())}}, .target = target};
}

/// The candidate of an operator that is one such job.
Candidate copy_candidate(Job (*describe)(const NodeView&));

}  // namespace clarinet::ops
