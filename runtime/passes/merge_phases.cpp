// A transposed convolution takes a launch for each phase of its stride. As filters of one convolution, with a
// gather that interleaves their results, all phases take two.
#include "ops/core/window.hpp"
#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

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
        taps{ops::ceil_div(window.taps, stride)},
        positions{std::max(ops::ceil_div(pad + output, stride), input)},
        pad_end{positions - input} {}
};

/// From [channel, filter, tap_y, tap_x] to [(phase_y, phase_x, filter), channel, tap_y, tap_x].
Use phased_filters(Rewriter& out, const Use& filters, const PhasedAxis& y, const PhasedAxis& x) {
  const Shape shape = ops::to_shape(filters.shape());
  const Shape pads{0, 0, 0, 0, 0, 0, y.taps * y.stride - shape[2], x.taps * x.stride - shape[3]};
  const Use split = out.reshape(out.add(PadDef{}, {filters, out.integers(pads)}),
                                {shape[0], shape[1], y.taps, y.stride, x.taps, x.stride});
  const Use last = out.integers({-1, -1});
  const Use reversed = out.add(
      SliceDef{}, {split, last, out.integers({-y.taps - 1, -x.taps - 1}), out.integers({2, 4}), last});
  return out.reshape(out.add(TransposeDef{.order = {3, 5, 1, 0, 2, 4}}, {reversed}),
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

Edit merge_phases(Rewriter& out, const Use& root) {
  Slot map;
  Slot filters;
  if (!made_by({Op::ConvTranspose}, {map, constant(filters)}).matches(root)) return {};
  const auto& op = root.attributes<ConvTransposeDef>();
  if (op.groups != 1 || op.padding != Padding::Explicit || !op.output_size.empty() ||
      map.value().rank() != 4 || !ops::all_fixed(map.shape()))
    return {};
  const Shape input = ops::to_shape(map.shape());
  const Shape output = ops::to_shape(root.shape());
  const ops::Window window = ops::window_of(op, ops::to_shape({filters.shape()[2], filters.shape()[3]}));
  const auto suits = [](const ops::WindowAxis& axis) {
    return axis.dilation == 1 && axis.taps >= axis.stride && axis.pad_start.value() >= 0 &&
           axis.pad_start.value() < axis.taps;
  };
  const std::int64_t phases = window[0].stride * window[1].stride;
  if (phases <= 2 || !std::ranges::all_of(window, suits) || input[0] == 0 ||
      element_count(output) > most_results || output[2] * output[3] > most_pixels)
    return {};

  const PhasedAxis y{window[0], input[2], output[2]};
  const PhasedAxis x{window[1], input[3], output[3]};
  Node conv = *root.node();
  const Shape pads{y.taps - 1, x.taps - 1, y.pad_end, x.pad_end};
  conv.op.Set(ConvDef{.pads = {pads.begin(), pads.end()}});
  const Use bias = root.input(2)
                       ? out.reshape(out.add(ExpandDef{}, {root.input(2), out.integers({phases, 1})}), {-1})
                       : Use{};
  const Use phased = out.add_like(conv, {map, phased_filters(out, filters, y, x), bias});
  const Use pixels =
      out.reshape(out.add(TransposeDef{.order = {0, 2, 3, 1}}, {phased}), {output[0], -1, output[1]});
  const Use gathered =
      out.add(GatherDef{.axis = 1}, {pixels, out.constant(places(y, x, output[2], output[3]))});
  return out.add(TransposeDef{.order = {0, 3, 1, 2}}, {gathered});
}

}  // namespace clarinet::rules
