// Resize, and Upsampling as one form of it.
#include <algorithm>
#include <cmath>

#include "ops/core/job.hpp"
#include "ops/resize/resize_args.clh"
#include "ops/resize/taps.hpp"

namespace clarinet::ops {
namespace {

using schema::Aspect;
using schema::Interpolation;
using schema::ResizeDef;
using schema::UpsamplingDef;

constexpr std::size_t most_blended_axes = 3;

struct Resizing {
  ResizeDef op;
  /// Those that may change.
  std::vector<ResizedAxis> axes;
  /// Applied to the result.
  std::optional<Step> activation;
};

bool is_given(const NodeView& node, int input) {
  return node.has_input(input) && product(node.input(input).shape) != 0;
}

/// Element `index` of a float input that the host reads, or nothing if only a run can tell.
std::optional<double> real_of(const NodeView& node, int input, std::size_t index) {
  const Value& value = node.input(input);
  return value.data ? std::optional{value.data->real(static_cast<std::int64_t>(index))} : std::nullopt;
}

void set_scale(ResizedAxis& axis, double scale, bool rounds) {
  require(scale > 0 && scale < 1e9, "the scale of axis {} is {}, expected more than 0", axis.axis, scale);
  axis.numerator = scale;
  if (scale == std::floor(scale)) {
    axis.output = axis.input * std::llround(scale);
  } else if (axis.input.fixed()) {
    // In f32 as ONNX Runtime does it, where 5 times 0.6 is 3.
    const auto size = static_cast<double>(axis.input.value());
    axis.output = std::llround(rounds ? size * scale
                                      : std::floor(static_cast<float>(size) * static_cast<float>(scale)));
  } else {
    axis.output = Dim::opaque("scaled", {axis.input, std::bit_cast<std::int32_t>(static_cast<float>(scale))});
  }
}

void apply_sizes(const NodeView& node, std::vector<ResizedAxis>& axes) {
  const Aspect aspect = node.attributes<ResizeDef>().aspect;
  const Dims sizes = node.input(1).sizes();
  std::vector<double> scales;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    ResizedAxis& axis = axes[i];
    axis.output = aspect == Aspect::Stretch
                      ? sizes[i]
                      : Dim::opaque("fitted", {node.node().inputs[0], node.node().inputs[1], axis.axis});
    if (!axis.input.fixed() || !sizes[i].fixed()) continue;
    axis.numerator = static_cast<double>(sizes[i].value());
    axis.denominator = static_cast<double>(axis.input.value());
    scales.push_back(axis.numerator / axis.denominator);
  }
  if (aspect == Aspect::Stretch || scales.size() < axes.size()) return;
  for (ResizedAxis& axis : axes) {
    axis.denominator = 1;
    set_scale(axis, aspect == Aspect::NotLarger ? std::ranges::min(scales) : std::ranges::max(scales), true);
  }
}

Resizing general(const NodeView& node) {
  Resizing resizing{node.attributes<ResizeDef>()};
  const Value& input = resizing.op.mode == Interpolation::Nearest ? node.input(0) : node.float_input(0);
  const std::vector<int> listed =
      resizing.op.axes.empty() ? axis_order(Format::Bfyx, input.shape.size()) : resizing.op.axes;
  axis_mask(listed, input.shape.size());
  require(is_given(node, 1) != is_given(node, 2), "expected sizes or scales, and not both");
  const int given = is_given(node, 1) ? 1 : 2;
  node.expect(given, node.input(given).shape == Dims{std::ssize(listed)}, "one value for each of {} axes",
              listed.size());
  const bool crops = resizing.op.coordinates == schema::Coordinates::CropAndResize;
  if (crops)
    node.expect(3, node.input(3).shape == Dims{2 * std::ssize(listed)},
                "a start and an end for each of {} axes", listed.size());

  for (std::size_t i = 0; i < listed.size(); ++i) {
    const int index = checked_axis(listed[i], input.shape.size());
    ResizedAxis& axis = resizing.axes.emplace_back(ResizedAxis{index, input.shape[index]});
    if (crops) {
      axis.region_start = real_of(node, 3, i).value_or(std::nan(""));
      axis.region_end = real_of(node, 3, listed.size() + i).value_or(std::nan(""));
    }
    if (given == 1) continue;
    axis.output = Dim::opaque("scaled", {axis.input, node.node().inputs[2], index});
    if (const std::optional<double> scale = real_of(node, 2, i)) set_scale(axis, *scale, false);
  }
  if (given == 1) apply_sizes(node, resizing.axes);
  // Scales that change no size change nothing, in PyTorch and in ONNX Runtime.
  if (std::ranges::all_of(resizing.axes, [](const ResizedAxis& axis) { return axis.input == axis.output; })) {
    for (ResizedAxis& axis : resizing.axes) axis.numerator = axis.denominator;
  }
  return resizing;
}

Resizing upsampling(const NodeView& node) {
  const auto& op = node.attributes<UpsamplingDef>();
  const bool bilinear = op.sample_type == schema::SampleType::Bilinear;
  const bool repeats_levels =
      is_level_type(node.input(0).dtype) && node.input(0).rank() == 4 && !bilinear && !op.with_activation;
  const Value& input = repeats_levels ? node.input(0) : node.float_input(0, 4, 4);
  require(op.scale >= 1, "scale is {}, expected at least 1", op.scale);
  node.expect(0, !bilinear || op.num_filter == 0 || !differ(input.shape[1], op.num_filter),
              "the {} channels of num_filter", op.num_filter);
  Resizing resizing{bilinear ? ResizeDef{.mode = Interpolation::Linear, .border = schema::Border::Zero}
                             : ResizeDef{.coordinates = schema::Coordinates::Asymmetric,
                                         .rounding = schema::Rounding::Floor}};
  for (const int axis : {2, 3})
    set_scale(resizing.axes.emplace_back(ResizedAxis{axis, input.shape[axis]}), op.scale, false);
  if (op.with_activation) resizing.activation = {schema::Function::LeakyRelu, op.negative_slope};
  return resizing;
}

Resizing resizing_of(const NodeView& node) {
  return node.node().op.AsResize() != nullptr ? general(node) : upsampling(node);
}

bool is_unchanged(const ResizedAxis& axis) {
  return axis.input == axis.output && axis.numerator == axis.denominator && axis.region_start == 0 &&
         axis.region_end == 1;
}

std::vector<TensorType> infer(const NodeView& node) {
  TensorType result = node.input(0);
  for (const ResizedAxis& axis : resizing_of(node).axes) {
    node.expect(0, axis.input != 0 || !differ(axis.output, 0), "values to resize on axis {}", axis.axis);
    result.shape[axis.axis] = axis.output;
  }
  return {result};
}

/// One axis after another, which is the same sum as the kernel's in another order.
void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Resizing resizing = resizing_of(node);
  const bool blends = resizing.op.mode != Interpolation::Nearest;
  Tensor current = blends ? data_of(node, 0).cast(DType::F32) : data_of(node, 0);
  std::vector<bool> outside(current.size());
  for (const ResizedAxis& axis : resizing.axes) {
    if (is_unchanged(axis)) continue;
    const Taps list{resizing.op, axis};
    Shape shape = current.shape();
    shape[axis.axis] = axis.output.value();
    Tensor next{current.dtype(), shape};
    std::vector<bool> next_outside(next.size());
    for_each_coordinate(shape, [&](Shape at, std::int64_t position) {
      double sum = 0;
      std::int64_t source = 0;
      for (const auto& [index, weight] :
           std::span{list.taps}.subspan(at[axis.axis] * list.count, list.count)) {
        at[axis.axis] = std::max(index, 0);
        source = position_of(at, current.shape());
        sum += weight * current.real(source);
        next_outside[position] = index < 0 || outside[source];
      }
      blends ? next.set_real(position, sum) : copy_element(current, source, next, position);
    });
    current = next;
    outside = next_outside;
  }
  for (std::int64_t i = 0; i < current.size(); ++i) {
    copy_element(current, i, outputs[0], i);
    if (outside[i]) outputs[0].set_real(i, resizing.op.extrapolation);
    if (resizing.activation && current.real(i) < 0)
      outputs[0].set_real(i, resizing.activation->alpha * current.real(i));
  }
}

double work(const NodeView& node) {
  Dims largest = node.input(0).shape;
  for (std::size_t axis = 0; axis < largest.size(); ++axis)
    largest[axis] = max(largest[axis], node.output().shape[axis]);
  return 8 * count_of(largest);
}

Job job_without_lists(const NodeView& node, const Resizing& resizing) {
  const Epilogue epilogue = Epilogue::of(node);
  return {.inputs = {{"SRC", node.input(0).device}},
          .epilogue = resizing.activation ? epilogue.after(*resizing.activation, {}) : epilogue,
          .in_floats = is_level_type(node.input(0).dtype)};
}

Kernel prepare(const NodeView& node, Setup& setup) {
  const Resizing resizing = resizing_of(node);
  std::vector<bool> resized(node.output().shape.size());
  std::int64_t mask = 0;
  std::size_t axis_count = 0;
  for (const ResizedAxis& axis : resizing.axes) {
    if (is_unchanged(axis)) continue;
    resized[axis.axis] = true;
    mask |= 1 << axis.axis;
    ++axis_count;
  }
  // With more axes, unrolling every tap would make a huge program.
  const int taps =
      fixed_tap_count(resizing.op) > 1 && axis_count > most_blended_axes ? 0 : fixed_tap_count(resizing.op);
  const Program program =
      job_program(kernels::resize, setup)
          .define("RESIZED", mask)
          .define("TAPS", taps)
          .define("ALL_TAPS", element_count(Shape(axis_count, taps)))
          .define("EXTRAPOLATES", resizing.op.coordinates == schema::Coordinates::CropAndResize);
  const JobKernel kernel{program, job_without_lists(node, resizing), Walk::over_output(node, setup, resized),
                         setup};
  return [kernel, resized](const NodeView& planned, PlanRecorder& recorder) {
    if (product(planned.output().shape) == 0) return;
    const Resizing sized = resizing_of(planned);
    Job job = job_without_lists(planned, sized);
    TapLists lists{.count = {1, 1, 1, 1, 1, 1, 1, 1}, .extrapolation = sized.op.extrapolation};
    std::vector<std::int32_t> table;
    for (const ResizedAxis& axis : sized.axes) {
      if (!resized[axis.axis]) continue;
      const Taps list{sized.op, axis};
      lists.start[axis.axis] = std::ssize(table) / 2;
      lists.count[axis.axis] = list.count;
      for (const auto& [index, weight] : list.taps)
        table.insert(table.end(), {index, std::bit_cast<std::int32_t>(weight)});
    }
    job.parameters = lists;
    job.flat_inputs = {recorder.table(Tensor::of({std::ssize(table)}, table))};
    kernel.record(job, recorder);
  };
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  const auto mixes_rows = [](const ResizedAxis& axis) { return axis.axis == 0 && !is_unchanged(axis); };
  return input == 0 && std::ranges::none_of(resizing_of(node).axes, mixes_rows) ? output_rows : no_value;
}

int upsample_log2(const NodeView& node) {
  using schema::Coordinates;
  using schema::Rounding;
  const auto [op, axes, activation] = resizing_of(node);
  const bool centres =
      op.coordinates == Coordinates::HalfPixel || op.coordinates == Coordinates::PytorchHalfPixel;
  const bool repeats =
      centres ? op.rounding == Rounding::PreferFloor || op.rounding == Rounding::PreferCeil
              : (op.coordinates == Coordinates::Asymmetric || op.coordinates == Coordinates::TfHalfPixel) &&
                    op.rounding == Rounding::Floor;
  if (op.mode != Interpolation::Nearest || !repeats || activation || node.output().rank() != 4) return 0;
  for (const int times : {1, 2, 3}) {
    const auto factor = [&](int axis) { return axis < 2 ? 1 : 1 << times; };
    Dims doubled = node.input(0).shape;
    for (const int axis : {2, 3}) doubled[axis] = doubled[axis] * factor(axis);
    // A scale such as 2.1 may give the same sizes. The ratio of named sizes is not filled in yet.
    const auto is_whole = [&](const ResizedAxis& axis) {
      return axis.numerator == axis.denominator || axis.numerator == axis.denominator * factor(axis.axis);
    };
    if (doubled == node.output().shape && std::ranges::all_of(axes, is_whole)) return times;
  }
  return 0;
}

OpDef resizing_op(int fewest_inputs, int most_inputs) {
  return {.inputs = {.fewest = fewest_inputs, .most = most_inputs, .host = {0b1110}, .data = {0b1}},
          .semantics = {infer, reference, work},
          .flow = Flow::Averages,
          .takes_epilogue = true,
          .kernels = {{.name = "resize", .prepare = prepare}},
          .upsample_log2 = upsample_log2,
          .rows_read = rows_read};
}

}  // namespace

DEFINE_OPERATOR(Resize) { return resizing_op(2, 4); }

DEFINE_OPERATOR(Upsampling) { return resizing_op(1, 1); }

}  // namespace clarinet::ops
