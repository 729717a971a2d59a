#pragma once

#include "ops/core/job.hpp"

namespace clarinet::ops {

/// pad.cl. Its job's parameters are the padding before each axis.
Program pad_program(const Setup& setup, schema::PadMode mode, bool has_fill);

}  // namespace clarinet::ops
