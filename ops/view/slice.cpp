#include <algorithm>
#include <limits>

#include "ops/copy/copy.hpp"

namespace clarinet::ops {
namespace {

struct Range {
  int axis;
  Dim start;
  Dim size;
  std::int64_t step;
};

constexpr std::int64_t beyond_any_size = std::numeric_limits<std::int32_t>::max();

/// An index counted from either end, clamped to [lowest, highest].
Dim clamp_index(const Dim& index, const Dim& size, const Dim& lowest, const Dim& highest) {
  if (index == size) return highest;
  if (!index.fixed()) return Dim::opaque("index", {index, size, lowest, highest});
  if (index.value() >= beyond_any_size) return highest;
  if (index.value() <= -beyond_any_size) return lowest;
  if (index == 0 && highest == size) return 0;
  return index.value() >= 0 ? min(index, highest) : max(index + size, lowest);
}

/// Whether the axes and steps are known before a run.
bool has_fixed_form(const NodeView& node) {
  return (!node.has_input(3) || all_fixed(node.input(3).sizes())) &&
         (!node.has_input(4) || all_fixed(node.input(4).sizes()));
}

std::vector<Range> ranges_of(const NodeView& node) {
  const Dims& shape = node.input(0).shape;
  const Dims starts = node.input(1).sizes();
  const auto given = [&](int input) {
    Dims values = node.input(input).sizes();
    node.expect(input, values.size() == starts.size(), "{} values, as many as the starts", starts.size());
    return values;
  };
  const Dims ends = given(2);
  std::vector<int> axes;
  std::vector<Range> ranges;
  for (std::size_t i = 0; i < starts.size(); ++i) {
    const int axis =
        checked_axis(node.has_input(3) ? given(3)[i].value() : static_cast<int>(i), shape.size());
    const std::int64_t step =
        node.has_input(4) ? std::clamp(given(4)[i].value(), -beyond_any_size, beyond_any_size) : 1;
    require(step != 0, "the step on axis {} is 0, expected any other", axis);
    const Dim& size = shape[axis];
    if (node.attributes<schema::SliceDef>().spans) {
      node.expect(0, !differ(size, ends[i]), "{} on axis {}, the sum of its parts' sizes", to_string(ends[i]),
                  axis);
      continue;
    }
    const Dim highest = step > 0 ? size : size - 1;
    const Dim start = clamp_index(starts[i], size, 0, highest);
    const Dim end = clamp_index(ends[i], size, step > 0 ? 0 : -1, highest);
    const Dim length = step > 0 ? end - start : start - end;
    const Dim taken = length == size || size == 0 ? size : max(length, 0);
    ranges.push_back({axis, start, ceil_div(taken, std::abs(step)), step});
    axes.push_back(axis);
  }
  axis_mask(axes, shape.size());
  return ranges;
}

std::vector<TensorType> infer(const NodeView& node) {
  TensorType result = node.input(0);
  if (!has_fixed_form(node)) return {{result.dtype, node.unknown_shape(result.rank())}};
  for (const Range& range : ranges_of(node)) result.shape[range.axis] = range.size;
  return {result};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const std::vector<Range> ranges = ranges_of(node);
  copy_by_coordinate(data_of(node, 0), outputs[0], [&](Shape at) {
    for (const Range& range : ranges) at[range.axis] = range.start.value() + at[range.axis] * range.step;
    return at;
  });
}

Layout sliced(const NodeView& node, Layout layout) {
  for (const Range& range : ranges_of(node))
    layout = layout.sliced(range.axis, range.start, range.size, range.step);
  return layout;
}

/// A slice that runs backwards is copied, so that no kernel has to allow for negative pitches.
std::optional<Layout> view(const NodeView& node, const Layout& input) {
  if (!has_fixed_form(node) ||
      std::ranges::any_of(ranges_of(node), [](const Range& range) { return range.step < 0; }))
    return std::nullopt;
  return sliced(node, input);
}

Job job(const NodeView& node) {
  const DeviceTensor& input = node.input(0).device;
  const Layout source =
      has_fixed_form(node) ? sliced(node, input.layout) : Layout::unknown(input.shape().size());
  return copy_job(input.viewed(source), Epilogue::of(node));
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  const bool keeps_rows =
      input == 0 && has_fixed_form(node) && !std::ranges::contains(ranges_of(node), 0, &Range::axis);
  return keeps_rows ? output_rows : no_value;
}

}  // namespace

DEFINE_OPERATOR(Slice) {
  return {.inputs = {.fewest = 3, .most = 5, .host = {0b11110}, .data = {0b1}},
          .semantics = {infer, reference},
          .flow = Flow::Copies,
          .kernels = {copy_kernel(job)},
          .view = view,
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
