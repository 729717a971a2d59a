#pragma once

#include <cstddef>
#include <string>

namespace clarinet::ocl {

/// What a device can do beyond OpenCL 1.2. Kernels ask for these, never for a vendor.
struct Capabilities {
  /// Work-items run in lockstep and share fast local memory, as on a GPU.
  bool simt = false;
  /// Rounds a quotient correctly when asked to.
  bool divide_exactly = false;
  /// The inline PTX of sm_80: mma.sync, cp.async, ldmatrix and shuffles.
  bool mma_sync = false;
  /// That of sm_90a: wgmma and TMA, with 228 KB of local memory.
  bool wgmma = false;
  /// Buffers never move, so a launch may get an address in place of one.
  bool keep_addresses = false;
  /// Any kernel may have the largest work-group, whatever its registers.
  bool fill_groups = false;
  bool build_in_parallel = false;

  Capabilities portable() const { return {.simt = simt, .divide_exactly = divide_exactly}; }
};

/// One of them, or null for none.
using Capability = bool Capabilities::*;
struct DeviceInfo {
  std::string name;
  std::string platform;
  std::string driver;
  Capabilities can;
  int compute_units = 1;
  int max_group_size = 1;
  /// Floats in one of a CPU's vector registers.
  int float_lanes = 1;
  std::size_t local_bytes = 0;
  std::size_t global_bytes = 0;
  std::size_t max_buffer_bytes = 0;
  /// PoCL loads a kernel again whenever its grid is wider than before, and aborts if the narrower one is
  /// still running. It does not count a grid's depth, so there the work-groups lie along the third axis.
  bool groups_in_depth = false;
  /// PoCL's own cache is not safe for two processes that build the same program: one fails or crashes.
  bool builds_collide = false;

  bool has(Capability capability) const { return capability == nullptr || can.*capability; }
};

}  // namespace clarinet::ocl
