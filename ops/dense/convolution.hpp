#pragma once

#include <array>

#include "ops/core/job.hpp"
#include "ops/core/variant.hpp"
#include "ops/core/window.hpp"
#include "ops/dense/dense_args.clh"

namespace clarinet::ops {

class PackedFilters;

/// The one problem that every dense kernel solves. A convolution is one of these, a transposed convolution
/// is one for each phase of its stride, and a matrix product is one with a single tap.
struct Convolution {
  enum FilterAxis : std::uint8_t { SetN, SetY, Group, Filter, Channel, TapY, TapX };

  /// [n, channel, y, x]
  DeviceTensor input;
  /// By FilterAxis. A batched matrix product has one set of filters for each n and y; all else has one set.
  DeviceTensor filters;
  /// Along y, then x. Padding may be negative.
  std::array<WindowAxis, 2> window;
  /// [n, filter, y, x]
  Epilogue epilogue;
  bool constant_filters = false;
  Numerics numerics;
  /// What lies outside a quantised input.
  std::int64_t pad_value = 0;
  /// Whether the input may be broadcast along n or y, which a descriptor cannot express.
  bool repeats_input = false;
  /// If set, the input is never stored: it is this convolution's result. That is a depthwise one, whose own
  /// input may come from a pointwise one, its expansion.
  std::shared_ptr<Convolution> producer = nullptr;
  /// If set, each pixel's sums are still to be divided by the deviation of its channels.
  std::optional<schema::NormalizeDef> norm = std::nullopt;
  /// In a plan: the filters as the kernel reads them.
  DeviceTensor packed;
  /// If not 0, the filters still have their 3x3 taps, and packing gives them Winograd's transform for output
  /// tiles of this side.
  int winograd_side = 0;
  /// If set, the variants that want the same packing share it.
  std::shared_ptr<std::map<std::string, PackedFilters>> packings = nullptr;

  std::int64_t count(FilterAxis axis) const { return filters.shape()[axis].value(); }
  Dim sets() const { return filters.shape()[SetN] * filters.shape()[SetY]; }
  Dim pixels() const { return epilogue.shape()[0] * epilogue.shape()[2] * epilogue.shape()[3]; }
  bool is_pointwise() const;
  Convolution* expansion() const { return producer ? producer->producer.get() : nullptr; }
  /// The input of the first of its producers, or else its own.
  const DeviceTensor& stored_input() const { return producer ? producer->stored_input() : input; }
  bool is_sized() const { return pixels().fixed() && pixels() != 0; }
  Geometry geometry() const;
  /// K of the implicit GEMM.
  std::int64_t terms() const { return count(Channel) * window[0].taps * window[1].taps; }
  /// What kernels read in place of a pixel that lies outside the map.
  DeviceTensor padding_pixel(Setup& setup) const;
};

/// How an operator becomes convolutions.
struct Lowering {
  /// Empty if this node cannot.
  std::vector<Convolution> (*convolutions)(const NodeView&);
  /// The axis of input 0 and of the output that holds channels: 1, or -1 for the last.
  int channel_axis;
  /// Whether it gives one convolution, which can be another's prologue.
  bool fuses = false;
};

/// Its layouts are of input 0 alone, whose contiguous axis is the channels'.
using DenseFamily = KernelFamilyFor<Convolution>;

DenseFamily depthwise_family();
DenseFamily first_layer_family();
DenseFamily few_channels_family();
DenseFamily tensor_core_family();
DenseFamily tiled_family();
DenseFamily blocked_family();
DenseFamily direct_family();

/// All of those, best first, for the operator that `lowering` belongs to.
std::vector<KernelFamily> dense_kernels(Lowering lowering);

/// NHWC is faster for this family, though any layout works.
inline LayoutRequest prefers_channels_last(const Convolution& /*problem*/) { return {{{.required = false}}}; }

/// Filters in the order that a kernel reads them: packed at load if they are constant, else in every run.
class PackedFilters {
 public:
  /// Gives the packing job. Its epilogue is packed_output(), whose memory is filled in here.
  using Describe = std::function<Job(const Convolution&)>;

  PackedFilters(const Convolution& problem, Setup& setup, const Program& program, Walk walk,
                Describe describe);

  /// [set_n, set_y, group, block, tap_y, tap_x, channel, filter in block], with zeros past the last filter
  /// and channel.
  struct Blocks {
    std::int64_t filters;
    /// Those that are packed at once.
    int lanes = 1;
    /// The channels are padded to a multiple of this.
    int channel_step = 1;
    /// If more than 1, this many channels share a row of the block: side by side for each filter, or else in
    /// the order of a matrix unit's lanes.
    int interleaved = 1;
    std::string matrix_unit = {};
  };
  static PackedFilters in_blocks(const Convolution& problem, Setup& setup, const Blocks& blocks);

  static Epilogue packed_output(const Convolution& problem, const Dims& shape);

  DeviceTensor get(const Convolution& problem, Recorder& recorder) const;
  /// Gives each problem its packed filters, and then runs it.
  Run<Convolution> before(Run<Convolution> run) const;

 private:
  Describe describe_;
  JobKernel kernel_;
  std::optional<DeviceTensor> constant_;
};

}  // namespace clarinet::ops
