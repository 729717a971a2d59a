// A transposed convolution takes a launch for each phase of its stride. As filters of one convolution, with a
// gather that interleaves their results, all phases take two.
#include "ops/core/window.hpp"
#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

/// Past this, the gather costs more than the launches that it saves.
constexpr std::int64_t most_results = 6 << 20;
constexpr std::int64_t most_pixels = 1 << 18;

/// Output `o` is phase `(o + pad) % stride` of the convolution's position `(o + pad) / stride`.
struct PhasedAxis {
  std::int64_t stride;
  std::int64_t pad;
  std::int64_t taps;
  std::int64_t positions;
  std::int64_t pad_end;

  PhasedAxis(const ops::WindowAxis& window, std::int64_t input, std::int64_t output)
      : stride{window.stride},
        pad{window.pad_start.value()},
        taps{ops::pieces(window.taps, stride)},
        positions{std::max(ops::pieces(pad + output, stride), input)},
        pad_end{positions - input} {}
};

/// From [channel, filter, tap_y, tap_x] to [(phase_y, phase_x, filter), channel, tap_y, tap_x].
ValueId phased_filters(Edit& edit, ValueId filters, const Shape& shape, const PhasedAxis& y,
                       const PhasedAxis& x) {
  const Shape pads{0, 0, 0, 0, 0, 0, y.taps * y.stride - shape[2], x.taps * x.stride - shape[3]};
  const ValueId split = edit.reshape(edit.compute(schema::PadDef{}, {filters, edit.integers(pads)}),
                                     {shape[0], shape[1], y.taps, y.stride, x.taps, x.stride});
  const ValueId last = edit.integers({-1, -1});
  const ValueId reversed =
      edit.compute(schema::SliceDef{},
                   {split, last, edit.integers({-y.taps - 1, -x.taps - 1}), edit.integers({2, 4}), last});
  return edit.reshape(edit.compute(schema::TransposeDef{.order = {3, 5, 1, 0, 2, 4}}, {reversed}),
                      {-1, shape[0], y.taps, x.taps});
}

/// For each output pixel, its place among [position_y, position_x, phase_y, phase_x].
Tensor places(const PhasedAxis& y, const PhasedAxis& x, std::int64_t height, std::int64_t width) {
  Tensor result{DType::I32, {height, width}};
  for (std::int64_t i = 0; i < result.size(); ++i) {
    const auto [row, phase_y] = std::div(i / width + y.pad, y.stride);
    const auto [column, phase_x] = std::div(i % width + x.pad, x.stride);
    result.set_integer(i, ((row * x.positions + column) * y.stride + phase_y) * x.stride + phase_x);
  }
  return result;
}

}  // namespace

std::optional<Edit> merge_phases(const Graph& graph, const Node& node) {
  const schema::ConvTransposeDef* op = node.op.AsConvTranspose();
  const ops::NodeView view = graph.view(node);
  if (op == nullptr || op->groups != 1 || op->padding != schema::Padding::Explicit ||
      !op->output_size.empty() || view.input(0).rank() != 4 || !view.input(1).is_constant ||
      !ops::all_fixed(view.input(0).shape))
    return std::nullopt;
  const Shape input = ops::to_shape(view.input(0).shape);
  const Shape filters = ops::to_shape(view.input(1).shape);
  const Shape output = ops::to_shape(view.output().shape);
  const ops::Window window = ops::window_of(*op, {filters[2], filters[3]});
  const auto suits = [](const ops::WindowAxis& axis) {
    return axis.dilation == 1 && axis.taps >= axis.stride && axis.pad_start.value() >= 0 &&
           axis.pad_start.value() < axis.taps;
  };
  const std::int64_t phases = window[0].stride * window[1].stride;
  if (phases <= 2 || !std::ranges::all_of(window, suits) || input[0] == 0 ||
      element_count(output) > most_results || output[2] * output[3] > most_pixels)
    return std::nullopt;

  const PhasedAxis y{window[0], input[2], output[2]};
  const PhasedAxis x{window[1], input[3], output[3]};
  Edit edit{graph, node};
  Node conv = node;
  const Shape pads{y.taps - 1, x.taps - 1, y.pad_end, x.pad_end};
  conv.op = Builder::to_union(schema::ConvDef{.pads = {pads.begin(), pads.end()}});
  conv.inputs[1] = phased_filters(edit, node.inputs[1], filters, y, x);
  if (view.has_input(2))
    conv.inputs[2] =
        edit.reshape(edit.compute(schema::ExpandDef{}, {node.inputs[2], edit.integers({phases, 1})}), {-1});
  const ValueId phased = edit.compute(std::move(conv));
  const ValueId pixels = edit.reshape(edit.compute(schema::TransposeDef{.order = {0, 2, 3, 1}}, {phased}),
                                      {output[0], -1, output[1]});
  const ValueId gathered =
      edit.compute(schema::GatherDef{.axis = 1}, {pixels, edit.constant(places(y, x, output[2], output[3]))});
  return edit.add(make_node(node.name, Builder::to_union(schema::TransposeDef{.order = {0, 3, 1, 2}}),
                            {gathered}, node.outputs));
}

}  // namespace clarinet::runtime
