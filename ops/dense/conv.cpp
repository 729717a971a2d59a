// Conv and ConvTranspose, over one or two spatial axes.
#include <numeric>

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

using schema::ConvDef;
using schema::ConvTransposeDef;

constexpr int unit = Layout::unit_axis;
constexpr std::int64_t most_phases = 4096;

Shape taps_of(const NodeView& node) {
  return to_shape({node.input(1).shape.begin() + 2, node.input(1).shape.end()});
}

bool is_quantised(const NodeView& node) {
  return node.node().op.type == schema::Op::Conv && is_level_type(node.input(0).dtype);
}

std::int64_t pad_value(const NodeView& node) {
  return is_quantised(node) && node.input(0).dtype == DType::I8 ? node.attributes<ConvDef>().pad_value : 0;
}

/// The checks that both operators share. Gives the filters' sizes.
Shape checked_filters(const NodeView& node, int groups) {
  const Value& input = is_quantised(node) ? node.input(0) : node.float_input(0, 3, 4);
  const Value& filters = is_quantised(node) ? node.input(1) : node.float_input(1, input.rank(), input.rank());
  node.expect(0, input.rank() == 3 || input.rank() == 4, "rank 3 or 4");
  node.expect(1,
              !is_quantised(node) ||
                  (filters.dtype == input.dtype && filters.rank() == input.rank() && !node.has_input(2)),
              "{0} of rank {1} and no bias, for an {0} map", to_string(input.dtype), input.rank());
  node.expect(1, all_fixed(filters.shape) && product(filters.shape) != 0, "fixed sizes of at least 1");
  require(groups >= 1, "groups is {}, expected at least 1", groups);
  node.expect(1, filters.shape[0].multiple_of(groups), "a first size that is a multiple of the {} groups",
              groups);
  for (int axis = 2; axis < input.rank(); ++axis)
    node.expect(0, input.shape[axis] != 0, "a map that is not empty");
  return to_shape(filters.shape);
}

TensorType checked_output(const NodeView& node, std::int64_t channels, std::int64_t filters,
                          const Window& window) {
  const Value& input = node.input(0);
  node.expect(0, !differ(input.shape[1], channels), "the {} channels of the filters '{}'", channels,
              node.input(1).name);
  if (node.has_input(2))
    node.expect(2, node.float_input(2).shape == Dims{filters}, "the shape [{}]", filters);
  return {is_quantised(node) ? Numerics::of_levels(input.dtype).accumulator : input.dtype,
          windowed_shape(input.shape[0], filters, window)};
}

/// The node's input, output and bias as a Convolution. One spatial axis becomes x.
Convolution tensors_of(const NodeView& node) {
  const std::vector<int> axes =
      node.input(0).rank() == 3 ? std::vector{0, 1, unit, 2} : std::vector{0, 1, 2, 3};
  Convolution problem{.input = node.input(0).device.picked(axes),
                      .filters = node.input(1).device.picked(axes),
                      .epilogue = Epilogue::of(node).picked(axes),
                      .constant_filters = node.input(1).is_constant,
                      .numerics = node.node().numerics,
                      .pad_value = pad_value(node)};
  if (node.has_input(2)) {
    problem.epilogue =
        problem.epilogue.after({schema::Function::Add}, node.input(2).device.picked({0, unit, unit}));
  }
  return problem;
}

Window along_y_and_x(Window window) {
  if (window.size() == 1) window.insert(window.begin(), {.positions = 1});
  return window;
}

double bias_of(const NodeView& node, std::int64_t filter) {
  return node.has_input(2) ? data_of(node, 2).real(filter) : 0;
}

std::vector<float> floats_of(const NodeView& node, int input) {
  const Tensor floats = data_of(node, input).cast(DType::F32);
  return {floats.values<float>().begin(), floats.values<float>().end()};
}

/// The sizes of a map with one or two spatial axes.
struct MapSizes {
  std::int64_t batch, channels, height, width;

  explicit MapSizes(const Shape& shape)
      : batch{shape[0]}, channels{shape[1]}, height{shape.size() == 4 ? shape[2] : 1}, width{shape.back()} {}
  std::int64_t position(std::int64_t n, std::int64_t channel, std::int64_t y, std::int64_t x) const {
    return ((n * channels + channel) * height + y) * width + x;
  }
};

/// Calls `visit(wide, narrow, weight)` with the positions that each product of a convolution joins: one in
/// the map that the window slides over, one in the map of its places, and one in the filters.
template <class Visit>
void for_each_product(const MapSizes& wide, const MapSizes& narrow, const MapSizes& filters,
                      const Window& window, const Visit& visit) {
  const WindowAxis& down = window[0];
  const WindowAxis& across = window[1];
  const std::int64_t group_filters = filters.batch / (wide.channels / filters.channels);
  for_each_coordinate(
      {narrow.batch, narrow.channels, narrow.height, narrow.width}, [&](const Shape& at, std::int64_t place) {
        const std::int64_t first_channel = at[1] / group_filters * filters.channels;
        for (std::int64_t tap_y = 0; tap_y < down.taps; ++tap_y) {
          for (std::int64_t tap_x = 0; tap_x < across.taps; ++tap_x) {
            const std::int64_t y = at[2] * down.stride - down.pad_start.value() + tap_y * down.dilation;
            const std::int64_t x = at[3] * across.stride - across.pad_start.value() + tap_x * across.dilation;
            if (y < 0 || y >= wide.height || x < 0 || x >= wide.width) continue;
            for (std::int64_t channel = 0; channel < filters.channels; ++channel) {
              visit(wide.position(at[0], first_channel + channel, y, x), place,
                    filters.position(at[1], channel, tap_y, tap_x));
            }
          }
        }
      });
}

/// A transposed convolution has the products of a convolution from its output to its input.
void sum_products(const NodeView& node, const Window& window, bool transposed, Tensor& output) {
  std::vector<float> input = floats_of(node, 0);
  const std::vector<float> weights = floats_of(node, 1);
  const MapSizes in{data_of(node, 0).shape()};
  const MapSizes out{output.shape()};
  std::vector<double> sums(output.size());
  // Less its pad value, the map is padded with zeros. Each sum then lacks that value times all its weights.
  std::vector<double> lacking(out.channels);
  if (const auto padding = static_cast<float>(pad_value(node)); padding != 0) {
    for (float& value : input) value -= padding;
    for (std::size_t i = 0; i < weights.size(); ++i)
      lacking[i / (weights.size() / out.channels)] += padding * weights[i];
  }
  for_each_product(transposed ? out : in, transposed ? in : out, MapSizes{data_of(node, 1).shape()},
                   along_y_and_x(window), [&](std::int64_t wide, std::int64_t narrow, std::int64_t weight) {
                     sums[transposed ? wide : narrow] +=
                         double{input[transposed ? narrow : wide]} * weights[weight];
                   });
  for (std::int64_t i = 0; i < output.size(); ++i) {
    const std::int64_t filter = i / (out.height * out.width) % out.channels;
    output.set_real(i, sums[i] + lacking[filter] + bias_of(node, filter));
  }
}

Window conv_window(const NodeView& node) {
  const auto& op = node.attributes<ConvDef>();
  return slide(window_of(op, taps_of(node)), node.input(0).shape, op.padding);
}

std::vector<TensorType> infer_conv(const NodeView& node) {
  const int groups = node.attributes<ConvDef>().groups;
  const Shape filters = checked_filters(node, groups);
  return {checked_output(node, filters[1] * groups, filters[0], conv_window(node))};
}

void conv_reference(const NodeView& node, std::span<Tensor> outputs) {
  sum_products(node, conv_window(node), false, outputs[0]);
}

std::vector<Convolution> lower_conv(const NodeView& node) {
  Convolution problem = tensors_of(node);
  const Dim group_filters = floor_div(problem.filters.shape()[0], node.attributes<ConvDef>().groups);
  problem.filters.layout = problem.filters.layout.split(0, group_filters).picked({unit, unit, 0, 1, 2, 3, 4});
  std::ranges::copy(along_y_and_x(conv_window(node)), problem.window.begin());
  if (const Node* producer = node.node().prologue.get())
    problem.producer = std::make_shared<Convolution>(lower_conv(node.of(*producer))[0]);
  return {problem};
}

/// The window of the convolution that this one transposes, but with the output's sizes as its positions.
Window transposed_window(const NodeView& node) {
  const auto& op = node.attributes<ConvTransposeDef>();
  Window window = window_of(op, taps_of(node));
  const std::vector<int> extra = per_axis("output_padding", op.output_padding, window.size(), 0);
  const std::vector<int> given = per_axis("output_size", op.output_size, window.size(), 1);
  for (std::size_t i = 0; i < window.size(); ++i) {
    WindowAxis& axis = window[i];
    const Dim& size = node.input(0).shape[2 + i];
    const Dim unpadded = (size - 1) * axis.stride + axis.span() + extra[i];
    if (op.output_size.empty() && op.padding == schema::Padding::Explicit) {
      axis.positions = unpadded - axis.pad_start - axis.pad_end;
    } else {
      axis.positions = op.output_size.empty() ? size * axis.stride : Dim{given[i]};
      share_padding(axis, max(unpadded - axis.positions, 0), op.padding == schema::Padding::SameUpper);
    }
    node.expect(0, !below(axis.positions, 1), "more on spatial axis {} than the pads remove", i);
  }
  return window;
}

std::vector<TensorType> infer_transposed(const NodeView& node) {
  const int groups = node.attributes<ConvTransposeDef>().groups;
  const Shape filters = checked_filters(node, groups);
  const Window window = along_y_and_x(transposed_window(node));
  require(window[0].stride * window[1].stride <= most_phases,
          "the strides multiply to {}, expected at most {}", window[0].stride * window[1].stride,
          most_phases);
  return {checked_output(node, filters[0], filters[1] * groups, transposed_window(node))};
}

void transposed_reference(const NodeView& node, std::span<Tensor> outputs) {
  sum_products(node, transposed_window(node), true, outputs[0]);
}

/// Narrows `problem` to the outputs of one spatial axis whose padded index is `phase` modulo the stride.
/// Only some taps reach those, and they do so as a plain convolution with the taps reversed.
Convolution one_phase(Convolution problem, int axis, const WindowAxis& whole, std::int64_t phase) {
  const std::int64_t tap_step = whole.stride / std::gcd(whole.stride, whole.dilation);
  std::int64_t last_tap = whole.taps - 1;
  while (last_tap >= 0 && last_tap * whole.dilation % whole.stride != phase) --last_tap;
  const Dim skipped = ceil_div(whole.pad_start - phase, whole.stride);
  const Dim first_output = skipped * whole.stride + phase - whole.pad_start;

  WindowAxis& window = problem.window[axis];
  if (last_tap < 0) {
    // No tap reaches this phase, so its one tap reads past the end of the input.
    window = {.pad_start = Dim{0} - problem.input.shape()[2 + axis]};
    last_tap = 0;
  } else {
    window = {.taps = last_tap / tap_step + 1,
              .dilation = tap_step * whole.dilation / whole.stride,
              .pad_start = Dim{(last_tap * whole.dilation - phase) / whole.stride} - skipped};
  }
  problem.filters.layout =
      problem.filters.layout.sliced(Convolution::TapY + axis, last_tap, window.taps, -tap_step);
  problem.epilogue = problem.epilogue.viewed([&](const Layout& layout) {
    return layout.sliced(2 + axis, first_output, ceil_div(whole.positions - first_output, whole.stride),
                         whole.stride);
  });
  return problem;
}

std::vector<Convolution> lower_transposed(const NodeView& node) {
  Convolution whole = tensors_of(node);
  const Dim group_channels = floor_div(whole.filters.shape()[0], node.attributes<ConvTransposeDef>().groups);
  whole.filters.layout = whole.filters.layout.split(0, group_channels).picked({unit, unit, 0, 2, 1, 3, 4});
  const Window window = along_y_and_x(transposed_window(node));
  std::vector<Convolution> phases;
  for (std::int64_t y = 0; y < window[0].stride; ++y) {
    const Convolution rows = one_phase(whole, 0, window[0], y);
    for (std::int64_t x = 0; x < window[1].stride; ++x) phases.push_back(one_phase(rows, 1, window[1], x));
  }
  return phases;
}

double work(const NodeView& node) {
  const Dims& filters = node.input(1).shape;
  return std::max(count_of(node.input(0).shape), count_of(node.output().shape)) *
         count_of({filters.begin() + 1, filters.end()});
}

std::optional<int> transposed_filter_axis(const NodeView& node) {
  return node.attributes<ConvTransposeDef>().groups == 1 ? std::optional{1} : std::nullopt;
}

}  // namespace

DEFINE_OPERATOR(Conv) {
  return {.inputs = {.fewest = 2, .most = 3, .data = {0b011}},
          .semantics = {infer_conv, conv_reference, work},
          .flow = Flow::Dense,
          .takes_epilogue = true,
          .kernels = dense_kernels({lower_conv, 1, true}),
          .filter_axis = [](const NodeView& /*node*/) { return std::optional{0}; },
          .rows_read = rows_of_first_input};
}

DEFINE_OPERATOR(ConvTranspose) {
  OpDef transposed = define<schema::Op::Conv>();
  transposed.semantics.infer = infer_transposed;
  transposed.semantics.reference = transposed_reference;
  transposed.kernels = dense_kernels({lower_transposed, 1});
  transposed.filter_axis = transposed_filter_axis;
  return transposed;
}

}  // namespace clarinet::ops
