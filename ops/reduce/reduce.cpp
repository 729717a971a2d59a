#include <algorithm>
#include <cmath>
#include <limits>

#include "ops/core/job.hpp"
#include "ops/reduce/reduce_args.clh"

namespace clarinet::ops {
namespace {

using schema::ReduceDef;
using schema::ReduceKind;

std::optional<std::vector<int>> given_axes(const NodeView& node) {
  return node.axes(node.attributes<ReduceDef>().axes);
}

std::vector<bool> reduced_axes(const NodeView& node) {
  const std::vector<int> axes = given_axes(node).value();
  const std::size_t rank = node.input(0).shape.size();
  return axes.empty() ? std::vector<bool>(rank, true) : axis_mask(axes, rank);
}

std::int64_t reduced_mask(const NodeView& node) {
  const std::vector<bool> reduced = reduced_axes(node);
  std::int64_t mask = 0;
  for (std::size_t axis = 0; axis < reduced.size(); ++axis) mask |= reduced[axis] ? 1 << axis : 0;
  return mask;
}

/// For each input axis, its place in the output or unit_axis.
std::vector<int> output_axes(const NodeView& node) {
  const bool keeps_axes = node.attributes<ReduceDef>().keep_axes;
  std::vector<int> axes;
  int next = 0;
  for (const bool reduced : reduced_axes(node))
    axes.push_back(reduced && !keeps_axes ? Layout::unit_axis : next++);
  return axes;
}

/// The input's shape with 1 on the reduced axes, or on the others.
Dims with_ones(const NodeView& node, bool on_reduced) {
  Dims shape = node.input(0).shape;
  const std::vector<bool> reduced = reduced_axes(node);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (reduced[axis] == on_reduced) shape[axis] = 1;
  }
  return shape;
}

std::vector<TensorType> infer(const NodeView& node) {
  node.expect(0, node.input(0).dtype != DType::Bool, "a number type");
  if (!given_axes(node)) {
    const std::int64_t dropped =
        node.attributes<ReduceDef>().keep_axes ? 0 : std::ssize(node.input(1).sizes());
    return {{node.input(0).dtype, node.unknown_shape(node.input(0).rank() - dropped)}};
  }
  const Dims kept = with_ones(node, true);
  const std::vector<int> axes = output_axes(node);
  TensorType result{node.input(0).dtype};
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != Layout::unit_axis) result.shape.push_back(kept[axis]);
  }
  return {result};
}

/// The value that changes nothing, as a real. Integer types saturate it to their own ends.
double neutral_value(ReduceKind kind) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (kind == ReduceKind::Max) return -infinity;
  if (kind == ReduceKind::Min) return infinity;
  return kind == ReduceKind::Product ? 1 : 0;
}

std::int64_t neutral_integer(ReduceKind kind, DType dtype) {
  Tensor saturated{dtype, {}};
  saturated.set_real(0, neutral_value(kind));
  return saturated.integer(0);
}

/// `Arithmetic` is the type of sums and products, which wrap for integers.
template <class Arithmetic, class T>
T combine(ReduceKind kind, T result, T value) {
  const auto is_nan = [](T number) { return std::isnan(static_cast<double>(number)); };
  switch (kind) {
    case ReduceKind::Max: return value > result || is_nan(value) ? value : result;
    case ReduceKind::Min: return value < result || is_nan(value) ? value : result;
    case ReduceKind::Product:
      return static_cast<T>(static_cast<Arithmetic>(result) * static_cast<Arithmetic>(value));
    default: return static_cast<T>(static_cast<Arithmetic>(result) + static_cast<Arithmetic>(value));
  }
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const ReduceKind kind = node.attributes<ReduceDef>().kind;
  const Tensor& input = data_of(node, 0);
  Tensor& output = outputs[0];
  const bool reals = is_float(input.dtype());
  const Shape kept = to_shape(with_ones(node, true));
  std::vector<double> real_results(output.size(), neutral_value(kind));
  Shape integer_results(output.size(), neutral_integer(kind, input.dtype()));
  for_each_coordinate(input.shape(), [&](const Shape& at, std::int64_t position) {
    const std::int64_t i = position_of(at, kept);
    if (reals) {
      real_results[i] = combine<double>(kind, real_results[i], input.real(position));
    } else {
      integer_results[i] = combine<std::uint64_t>(kind, integer_results[i], input.integer(position));
    }
  });
  const std::int64_t divisor = kind == ReduceKind::Mean ? product(with_ones(node, false)).value() : 1;
  for (std::int64_t i = 0; i < output.size(); ++i) {
    if (reals) {
      output.set_real(i, real_results[i] / static_cast<double>(divisor));
    } else {
      output.set_integer(i, divisor == 0 ? 0 : integer_results[i] / divisor);
    }
  }
}

Job job(const NodeView& node) {
  const DeviceTensor& input = node.input(0).device;
  if (!given_axes(node)) {
    const auto unknown = [&](const Layout& /*layout*/) { return Layout::unknown(input.shape().size()); };
    return {.inputs = {{"SRC", input}}, .epilogue = Epilogue::of(node).viewed(unknown)};
  }
  const Dim count = product(with_ones(node, false));
  const std::vector<bool> reduced = reduced_axes(node);
  const auto last = std::find(reduced.rbegin(), reduced.rend(), true);
  return {.inputs = {{"SRC", input}},
          .epilogue = Epilogue::of(node).picked(output_axes(node)),
          .parameters = Reduction{count, reduced_mask(node)},
          .partition_work = count,
          .partition_work_adjacent =
              last != reduced.rend() && input.layout.pitches[reduced.rend() - last - 1] == 1};
}

/// Vectors lie along a kept axis that is contiguous in the input, if there is one.
Walk walk_of(const NodeView& node, const Setup& setup) {
  const DeviceTensor& input = node.input(0).device;
  const Dims kept = given_axes(node) ? with_ones(node, true) : Dims{};
  Walk walk = Walk::in_logical_order(input.shape().size());
  for (int axis = 0; axis < std::ssize(kept); ++axis) {
    if (kept[axis] == 1 || input.layout.pitches[axis] != 1) continue;
    std::ranges::stable_partition(walk.order, [&](int other) { return other == axis; });
    walk.lanes = lanes_for(kept[axis], widest_lanes(setup.device(), input.dtype));
  }
  return walk;
}

Kernel prepare(const NodeView& node, Setup& setup, Program& program) {
  const ReduceKind kind = node.attributes<ReduceDef>().kind;
  const DType dtype = node.input(0).dtype;
  const std::map<ReduceKind, const char*> functions{
      {ReduceKind::Max, "apply_max"}, {ReduceKind::Min, "apply_min"}, {ReduceKind::Product, "apply_mul"}};
  const std::string start =
      is_float(dtype)
          ? fmt::format("as_float({:#x}u)",
                        std::bit_cast<std::uint32_t>(static_cast<float>(neutral_value(kind))))
          : fmt::format("as_long({:#x}ul)", static_cast<std::uint64_t>(neutral_integer(kind, dtype)));
  program.define("COMBINE", functions.contains(kind) ? functions.at(kind) : "apply_add")
      .define("START", start)
      .define("MEAN", kind == ReduceKind::Mean)
      .define("REDUCED", given_axes(node) ? std::to_string(reduced_mask(node)) : "reduction.axes");
  return single_job(node, setup, program, walk_of(node, setup), job);
}

}  // namespace

DEFINE_OPERATOR(Reduce) {
  // Sums and products can leave their input's range, so the result is not stored in half on its account.
  return {.inputs = {.most = 2, .host = {0b10}, .data = {0b01}},
          .semantics = {infer, reference},
          .flow = Flow::Arithmetic,
          .takes_epilogue = true,
          .kernels = reduction_kernels(prepare, kernels::reduce)};
}

}  // namespace clarinet::ops
