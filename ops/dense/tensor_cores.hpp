#pragma once

#include "ops/dense/convolution.hpp"

// What the kernels for NVIDIA's tensor cores share: one form of the problem, and one packing of its filters.
namespace clarinet::ops::tensor_cores {

/// The input's rows start at multiples of 16 bytes.
inline constexpr int lanes = 8;
inline constexpr int filter_block = 32;

/// How a convolution is put to the tensor cores. It depends on no size that changes between runs.
struct Form {
  /// Small groups are merged, with zeros between them, until they fill whole blocks.
  std::int64_t merged_groups = 1;
  /// With few channels, a row of the window is read as one long pixel from a padded copy of the input.
  /// This is that copy's channel count, or 0.
  std::int64_t folded_channels = 0;
  /// The rows that share a pixel of the copy. With a stride of 2, two leave a stride of 1 and half the taps.
  std::int64_t folded_rows = 1;
  std::int64_t groups = 1;
  std::int64_t group_filters = 0;
  std::int64_t group_channels = 0;
  std::int64_t taps_y = 1;
  std::int64_t taps_x = 1;
  /// The channels of a packed row.
  int chunk = 64;
  /// Of the epilogue's vectors: the most that one instruction stores.
  int result_lanes = lanes;

  explicit Form(const Convolution& problem, int longest_chunk = 64);

  std::int64_t chunks() const { return pieces(group_channels, chunk); }
  std::int64_t packed_rows() const { return pieces(groups * group_filters, filter_block) * filter_block; }
  /// Whether tiles of this many filters stay within a group, and are mostly used.
  bool suits(int tile_filters, bool is_forced) const;
  /// With the lanes, the target and the defines of fragments.clh.
  Program& define(Program& program, const Target& target, int tile_filters) const;
};

/// A problem in its form, at the sizes of one plan.
struct Sized {
  const Convolution& problem;
  const Form& form;
  int compute_units = 1;
  /// The output's [n, filter, y, x].
  Shape output = to_shape(problem.target.shape());
  std::int64_t sets = problem.sets().value();

  std::int64_t taps() const { return problem.window[0].taps * problem.window[1].taps; }
  /// For the Geometry of geometry.clh.
  Dims geometry() const;
  /// What the epilogue reads and writes for each result.
  double result_bytes() const;
  /// The same for all results, with the input.
  double memory_bytes() const;
};

/// The most that a thread may have, if this many warps are to share a compute unit.
int registers_for(int warps);

inline double real(std::int64_t value) { return static_cast<double>(value); }

/// How long stretches of work take that mostly run beside each other.
double overlapped(std::initializer_list<double> times);

/// The packed filters, and those of the convolutions that make the input, if any.
struct Filters {
  DeviceTensor packed;
  Dim set_pitch;
  std::optional<DeviceTensor> depthwise;
  std::optional<DeviceTensor> expansion;
};

using Run = std::function<void(const Sized&, const Filters&, PlanRecorder&)>;

/// One kernel with one shape of tile.
struct Variant {
  std::function<bool(const Convolution&, const Form&, bool is_forced)> suits;
  /// By a model that is fitted to each variant's times within whole runs on the H100. Infinite if these sizes
  /// rule it out.
  std::function<double(const Sized&)> nanoseconds;
  std::function<Run(const Convolution&, const Form&, Setup&)> prepare;
  /// The chunk that it is fastest with.
  int longest_chunk = 64;
};

std::vector<Variant> hopper_variants();
/// Beside Hopper's, only those that may be faster than they.
std::vector<Variant> mma_variants(bool beside_hopper);

}  // namespace clarinet::ops::tensor_cores
