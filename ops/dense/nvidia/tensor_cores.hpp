#pragma once

#include "ops/core/matrix_instruction.hpp"
#include "ops/dense/convolution.hpp"
#include "ops/dense/nvidia/costs.hpp"
#include "ops/dense/nvidia/nvidia_args.clh"

// What the kernels for NVIDIA's tensor cores share: a convolution as an implicit GEMM, where M counts output
// pixels, N filters, and K taps times channels.
namespace clarinet::ops::tensor_cores {

inline constexpr int filter_block = 32;

/// N and K. They depend on no size that changes between runs.
struct GemmShape {
  MatrixInstruction instruction;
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
  /// The stretch of K in a packed row of filters.
  int chunk_bytes = 64;
  /// For wgmma, each block of floats is followed by one of their corrections.
  int planes = 1;
  /// Of the epilogue's vectors: the most that one instruction stores.
  int result_lanes = 8;

  /// Whether the kernels must add what a quantised map's padding does.
  bool has_borders = false;

  explicit GemmShape(const Convolution& problem);

  int chunk() const { return instruction.elements_in(chunk_bytes); }
  std::int64_t chunks() const { return ceil_div(group_channels, chunk()); }
  std::int64_t packed_rows() const { return ceil_div(groups * group_filters, filter_block) * filter_block; }
  /// Tiles of this many filters must stay within a group, and should be mostly used.
  Fit fit(int tile_filters) const;
};

struct Gemm : Convolution {
  GemmShape shape;
  /// Its kernel is a task, and so has the chain's work-items, registers and local memory.
  bool in_chain = false;
  /// In a plan, if the shape has borders: sum_borders.cl's table.
  DeviceTensor border_sums = {};
  Costs costs = {};

  /// Of the output's [n, filter, y, x].
  std::int64_t size(int axis) const { return epilogue.shape()[axis].value(); }
  double results() const { return count_of(epilogue.shape()); }
  std::int64_t taps() const { return window[0].taps * window[1].taps; }
  Dim set_pitch() const { return sets() == 1 ? 0 : packed.layout.pitches[SetY]; }
  /// With the lanes, the epilogue and the defines of fragments.clh.
  Program& define(Program& program, int tile_filters) const;
  /// With the merged groups.
  Geometry gemm_geometry() const;
  /// Adds the arguments for BORDER_PARAMS and EPILOGUE_PARAMS.
  Launch&& pass_epilogue(Launch& launch) const;
  /// What the epilogue reads and writes for each result.
  double result_bytes() const;
  /// The same for all results, with the input.
  double memory_bytes() const;
};

PackedFilters packed_as(const GemmShape& form, const Convolution& example, Setup& setup);

inline double real(std::int64_t value) { return static_cast<double>(value); }

/// How long stretches of work take that mostly run beside each other.
double overlapped(std::initializer_list<double> times);

/// Their costs are nanoseconds within a whole run.
const std::vector<Variant<Gemm>>& variants();
void add_hopper_variants(std::vector<Variant<Gemm>>& table);
void add_mma_variants(std::vector<Variant<Gemm>>& table);

}  // namespace clarinet::ops::tensor_cores
