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
  bool half_math = false;
  /// The lanes of a subgroup can exchange values.
  bool shuffles = false;
  /// Intel's subgroups of 16, with their block reads.
  bool block_reads = false;
  /// Matrix units: Intel's on subgroups of 8 and of 16, and AMD's.
  bool dpas8 = false;
  bool dpas16 = false;
  bool wmma_rdna3 = false;
  bool wmma_rdna4 = false;
  bool mfma = false;
  /// The inline PTX of sm_80: mma.sync, cp.async, ldmatrix and shuffles.
  bool mma_sync = false;
  /// That of sm_90a: wgmma and TMA, with 228 KB of local memory.
  bool wgmma = false;
  /// A running work-group keeps running while another waits for it, and has all of a compute unit's
  /// registers.
  bool chains = false;
  /// That of sm_61: the dot product of four bytes.
  bool dp4a = false;
  /// Buffers never move, so a launch may get an address in place of one.
  bool keep_addresses = false;
  /// Any kernel may have the largest work-group, whatever its registers and whatever the driver says of it.
  bool fill_groups = false;
  bool build_in_parallel = false;
  /// Two queues may write one buffer at once, which OpenCL leaves undefined.
  bool share_buffers = false;

  Capabilities portable() const {
    return {.simt = simt, .divide_exactly = divide_exactly, .half_math = half_math, .dp4a = dp4a};
  }
};

/// One of them, or null for none.
using Capability = bool Capabilities::*;

struct DeviceInfo {
  std::string name;
  std::string platform;
  std::string driver;
  /// In lower case, as 8-4-4-4-12 digits and as domain:bus:device.function. Empty if the driver gives none.
  std::string uuid;
  std::string pci_address;
  /// What it lacks that every kernel needs, if anything.
  std::string shortcoming;
  Capabilities can;
  /// Whether the cost models were fitted, and the kernels tested, on its kind: a CPU or one of NVIDIA's GPUs.
  bool is_known = true;
  bool is_discrete = false;
  /// Roughly, in millions of multiply-adds a second. It only ranks devices.
  double peak = 0;
  int compute_units = 1;
  int max_group_size = 1;
  /// The 32-bit values that a work-item can keep in registers.
  int item_registers = 256;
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

  /// The compiler is Mesa's. base.clh says what that changes.
  bool driver_inlines = false;
  /// The option for the OpenCL C that has Khronos's subgroups and dot products, if 1.2 does not.
  std::string later_language;

  bool has(Capability capability) const { return capability == nullptr || can.*capability; }
  /// What the caches tell devices apart by.
  std::string identity() const { return name + "\n" + platform + "\n" + driver; }
};

}  // namespace clarinet::ocl
