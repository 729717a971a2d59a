#pragma once

#include <array>

#include "ops/core/job.hpp"
#include "ops/core/window.hpp"

namespace clarinet::ops {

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
  Target target;
  bool constant_filters = false;
  bool in_half = false;
  /// Whether the input may be broadcast along n or y, which a descriptor cannot express.
  bool repeats_input = false;
  /// If set, the input is never stored: it is this convolution's result. That is a depthwise one, whose own
  /// input may come from a pointwise one, its expansion.
  std::shared_ptr<const Convolution> producer = nullptr;

  std::int64_t count(FilterAxis axis) const { return filters.shape()[axis].value(); }
  Dim sets() const { return filters.shape()[SetN] * filters.shape()[SetY]; }
  Dim pixels() const { return target.shape()[0] * target.shape()[2] * target.shape()[3]; }
  bool is_pointwise() const;
  const Convolution* expansion() const { return producer ? producer->producer.get() : nullptr; }
  /// The input of the first of its producers, or else its own.
  const DeviceTensor& stored_input() const { return producer ? producer->stored_input() : input; }
  /// For the Geometry of geometry.clh.
  Dims geometry() const;
};

/// How an operator becomes convolutions.
struct Lowering {
  /// Empty if this node cannot.
  std::vector<Convolution> (*convolutions)(const NodeView&);
  /// The axis of input 0 and of the output that holds channels: 1, or -1 for the last.
  int channel_axis;
};

using ConvolutionKernel = std::function<void(const Convolution&, PlanRecorder&)>;

/// A way to solve a Convolution.
struct Method {
  std::string name;
  Tier tier = Tier::Any;
  bool (*fits)(const Convolution&, const ocl::DeviceInfo&) = nullptr;
  /// How the input should be stored. Its contiguous axis is the channels'.
  std::optional<Need> (*need)(const Convolution&) = nullptr;
  ConvolutionKernel (*prepare)(const Convolution&, Setup&) = nullptr;
  int variants = 1;
  /// Whether it can compute its stored input, if that is the result of the second problem. Null means never.
  bool (*takes_producer)(const Convolution&, const Convolution&) = nullptr;
};

Method depthwise_method();
Method hopper_method();
Method mma_method();
Method tiled_method();
Method blocked_method();
Method direct_method();

/// Every method, best first, as candidates of the operator that `lowering` belongs to.
std::vector<Candidate> dense_candidates(Lowering lowering);

/// Channels-last is faster for this method, though any layout works.
std::optional<Need> prefers_channels_last(const Convolution& problem);

/// Filters in the order that a kernel reads them: packed at load if they are constant, else in every run.
class PackedFilters {
 public:
  /// Gives the packing job. Its target is packed_target(), whose memory is filled in here.
  using Describe = std::function<Job(const Convolution&)>;

  PackedFilters(const Convolution& problem, Setup& setup, const ocl::KernelSource& source, Walk walk,
                Describe describe);

  /// In blocks of `block` filters: [set_n, set_y, group, block, tap_y, tap_x, channel, filter in block],
  /// with zeros past the last filter and up to a multiple of `channel_step` channels.
  static PackedFilters in_blocks(const Convolution& problem, Setup& setup, std::int64_t block, int lanes,
                                 int channel_step);

  static Target packed_target(const Convolution& problem, const Dims& shape);
  static DType dtype_for(const Convolution& problem) { return problem.in_half ? DType::F16 : DType::F32; }

  DeviceTensor get(const Convolution& problem, Recorder& recorder) const;

 private:
  Describe describe_;
  JobKernel kernel_;
  std::optional<DeviceTensor> constant_;
};

/// The variants that a kernel must build: the forced one, the one that `choose` takes for a fixed size, or
/// all.
std::vector<int> variants_to_build(std::vector<int> allowed, const Convolution& problem, const Setup& setup,
                                   const std::function<int(const std::vector<int>&)>& choose);

}  // namespace clarinet::ops
