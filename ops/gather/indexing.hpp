#pragma once

#include "ops/core/job.hpp"
#include "ops/gather/gather_args.clh"

namespace clarinet::ops {

/// How input 1's indices pick elements of input 0, for every gather and scatter. The picked elements have a
/// shape of their own, and each of its axes is an axis of the data, of the indices, or of both.
struct Indexing {
  Dims shape;
  /// For each axis of that shape, or Layout::unit_axis.
  std::vector<int> data_axes;
  std::vector<int> index_axes;
  /// The data's axes that the indices address.
  std::vector<int> addressed;
  /// Whether the indices' last axis holds one value for each of those.
  bool has_tuples = false;

  static Indexing along_axis(const NodeView& node, int axis);
  static Indexing by_element(const NodeView& node, int axis);
  static Indexing by_tuple(const NodeView& node, int batch_axes);

  /// The reference: the position in the data of the element picked for `at`.
  std::int64_t source_of(const NodeView& node, const Shape& at) const;

  /// A tensor of the data's shape, and the indices, as indexed.clh wants them.
  DeviceTensor data_view(const DeviceTensor& data) const;
  DeviceTensor index_view(const NodeView& node) const;
  IndexedAxes parameters(const NodeView& node, const Layout& data) const;
  /// For each axis of the shape, whether the indices vary along it.
  std::vector<bool> varying_axes() const;
};

}  // namespace clarinet::ops
