#include "ops/gather/indexing.hpp"

namespace clarinet::ops {
namespace {

constexpr int unit = Layout::unit_axis;

void add_axis(Indexing& indexing, const NodeView& node, int data_axis, int index_axis) {
  const DType dtype = node.input(1).dtype;
  node.expect(1, dtype == DType::I64 || dtype == DType::I32, "i64 or i32 indices");
  indexing.shape.push_back(index_axis == unit ? node.input(0).shape[data_axis]
                                              : node.input(1).shape[index_axis]);
  indexing.data_axes.push_back(data_axis);
  indexing.index_axes.push_back(index_axis);
}

}  // namespace

Indexing Indexing::along_axis(const NodeView& node, int axis) {
  Indexing indexing{.addressed = {checked_axis(axis, node.input(0).shape.size())}};
  node.expect(1, !is_float(node.input(1).dtype), "i64 or i32 indices");
  for (int i = 0; i < indexing.addressed[0]; ++i) add_axis(indexing, node, i, unit);
  for (int i = 0; i < node.input(1).rank(); ++i) add_axis(indexing, node, unit, i);
  for (int i = indexing.addressed[0] + 1; i < node.input(0).rank(); ++i) add_axis(indexing, node, i, unit);
  return indexing;
}

Indexing Indexing::by_element(const NodeView& node, int axis) {
  const Value& data = node.input(0);
  Indexing indexing{.addressed = {checked_axis(axis, data.shape.size())}};
  node.expect(1, node.input(1).rank() == data.rank(), "rank {}", data.rank());
  for (int i = 0; i < data.rank(); ++i) {
    const bool is_addressed = i == indexing.addressed[0];
    node.expect(1, is_addressed || !below(data.shape[i] - node.input(1).shape[i], 0), "at most {} on axis {}",
                to_string(data.shape[i]), i);
    add_axis(indexing, node, is_addressed ? unit : i, i);
  }
  return indexing;
}

Indexing Indexing::by_tuple(const NodeView& node, int batch_axes) {
  const Value& data = node.input(0);
  const Value& indices = node.input(1);
  node.expect(1,
              batch_axes >= 0 && indices.rank() > batch_axes && indices.shape.back().fixed() &&
                  indices.shape.back().value() >= 1 &&
                  indices.shape.back().value() <= data.rank() - batch_axes,
              "{} batch axes, and 1 to {} coordinates on the last", batch_axes, data.rank() - batch_axes);
  Indexing indexing{.has_tuples = true};
  for (int i = 0; i < indices.shape.back().value(); ++i) indexing.addressed.push_back(batch_axes + i);
  for (int i = 0; i < indices.rank() - 1; ++i) {
    node.expect(1, i >= batch_axes || !differ(indices.shape[i], data.shape[i]), "the batch axes of '{}'",
                data.name);
    add_axis(indexing, node, i < batch_axes ? i : unit, i);
  }
  for (int i = indexing.addressed.back() + 1; i < data.rank(); ++i) add_axis(indexing, node, i, unit);
  return indexing;
}

std::int64_t Indexing::source_of(const NodeView& node, const Shape& at) const {
  const Shape& data = data_of(node, 0).shape();
  const Tensor& indices = data_of(node, 1);
  Shape in_data(data.size());
  Shape in_indices(indices.shape().size());
  for (std::size_t axis = 0; axis < at.size(); ++axis) {
    if (data_axes[axis] != unit) in_data[data_axes[axis]] = at[axis];
    if (index_axes[axis] != unit) in_indices[index_axes[axis]] = at[axis];
  }
  std::int64_t entry = position_of(in_indices, indices.shape());
  for (const int axis : addressed) {
    const std::int64_t index = indices.integer(entry++);
    require(index >= -data[axis] && index < data[axis], "found the index {}, expected {} to {}", index,
            -data[axis], data[axis] - 1);
    in_data[axis] = index < 0 ? index + data[axis] : index;
  }
  return position_of(in_data, data);
}

DeviceTensor Indexing::data_view(const DeviceTensor& data) const {
  DeviceTensor view = data.picked(data_axes);
  view.layout.shape = shape;
  return view;
}

DeviceTensor Indexing::index_view(const NodeView& node) const {
  return node.input(1).device.picked(index_axes).broadcast_to(shape);
}

IndexedAxes Indexing::parameters(const NodeView& node, const Layout& data) const {
  IndexedAxes axes{has_tuples ? node.input(1).device.layout.pitches.back() : 0};
  std::ranges::transform(addressed, axes.size, [&](int axis) { return data.shape[axis]; });
  std::ranges::transform(addressed, axes.pitch, [&](int axis) { return data.pitches[axis]; });
  return axes;
}

std::vector<bool> Indexing::varying_axes() const {
  std::vector<bool> varies(index_axes.size());
  for (std::size_t axis = 0; axis < varies.size(); ++axis) varies[axis] = index_axes[axis] != unit;
  return varies;
}

}  // namespace clarinet::ops
