#include "onnx/quantised.hpp"

#include <algorithm>
#include <cmath>

namespace clarinet::importer {
namespace {

using namespace schema;
using onnx::TensorProto;

std::int64_t rank_of(NodeImport& node, const Value& x) { return std::ssize(node.builder().info(x).shape); }

bool is_single(NodeImport& node, const Value& x) {
  return std::ranges::all_of(node.builder().info(x).shape, [](const auto& axis) { return axis.size == 1; });
}

/// A scale or a zero point in f32, so that it broadcasts with `x`. Sets the axis that it varies along.
Value spread(NodeImport& node, int input, const Value& x, int axis, std::int64_t block, Quantisation& steps) {
  Expression given = node.as(DType::F32, node.input(input));
  if (is_single(node, given)) return node.reshape(given, {node.vector({})});
  const std::int64_t rank = rank_of(node, x);
  require(axis >= -rank && axis < rank, "found axis {}, expected {} to {}", axis, -rank, rank - 1);
  steps.axis = node.rank(input) == 1 && block == 0 ? (axis + rank) % rank : Quantisation::several_axes;
  if (block > 0) {
    const Expression count = node.squeeze(node.size_of(x, axis), 0);
    return node.gather(given, node.iota(count) / static_cast<double>(block), axis);
  }
  if (node.rank(input) > 1) return given;
  Shape sizes(rank - *steps.axis, 1);
  sizes[0] = -1;
  return node.reshape(given, {node.vector(sizes)});
}

/// The number that a constant holds throughout.
std::optional<float> uniform_value(NodeImport& node, int input) {
  const std::optional<Tensor> known = node.contents(input);
  if (!known || known->size() == 0) return std::nullopt;
  for (std::int64_t i = 1; i < known->size(); ++i) {
    if (known->real(i) != known->real(0)) return std::nullopt;
  }
  return static_cast<float>(known->real(0));
}

void add_zero_point(NodeImport& node, const Value& x, int input, int axis, std::int64_t block,
                    Quantisation& steps) {
  steps.fixed_zero = node.has_input(input) ? uniform_value(node, input) : 0;
  steps.zero = steps.fixed_zero ? node.builder().scalar(*steps.fixed_zero)
                                : spread(node, input, x, axis, block, steps);
}

Expression less_zero(NodeImport& node, const Expression& x, const Quantisation& steps) {
  return steps.fixed_zero == 0 ? x : x - node.with(steps.zero);
}

/// The elements that follow each entry of an axis.
std::int64_t inner_count(const Shape& shape, std::int64_t axis) {
  return element_count({shape.begin() + axis + 1, shape.end()});
}

/// Some tools keep weights as floats behind a QuantizeLinear. They are stored as its levels.
std::optional<Tensor> constant_levels(NodeImport& node, const Value& x, const Quantisation& steps,
                                      DType dtype, float shift) {
  const std::optional<Tensor> weights = node.builder().contents(x);
  if (!weights || !steps.scales || !steps.fixed_zero || steps.axis == Quantisation::several_axes ||
      (steps.axis && steps.scales->size() != weights->shape()[*steps.axis]))
    return std::nullopt;
  const Tensor given = weights->cast(DType::F32).in_format(Format::Bfyx);
  Tensor levels{DType::F32, given.shape()};
  const std::int64_t inner = steps.axis ? inner_count(given.shape(), *steps.axis) : 1;
  const std::span<const float> scales = steps.scales->values<float>();
  std::int64_t i = 0;
  std::ranges::transform(given.values<float>(), levels.values<float>().begin(), [&](float weight) {
    const float level = weight / scales[i++ / inner % scales.size()];
    if (dtype == DType::F8) return level + *steps.fixed_zero;
    return std::fmax(std::nearbyint(level) + *steps.fixed_zero - shift, -128.0F);
  });
  return levels.cast(dtype);
}

/// The sums over all axes but one of constant levels, or else over `axes` of any, in the shape of a
/// reduction.
Expression totals(NodeImport& node, const Value& levels, const std::vector<int>& axes, DType dtype) {
  const std::optional<Tensor> known = node.builder().contents(levels);
  if (!known || known->size() == 0 || known->shape().size() != axes.size() + 1)
    return node.as(dtype, node.reduce(ReduceKind::Sum, node.as(DType::I32, levels), axes));
  Shape shape = known->shape();
  for (const int axis : axes) shape[(axis + shape.size()) % shape.size()] = 1;
  Tensor sums{DType::I32, shape};
  const std::span<std::int32_t> each = sums.values<std::int32_t>();
  const std::int64_t inner = inner_count(known->shape(), std::ranges::max_element(shape) - shape.begin());
  const Tensor dense = known->in_format(Format::Bfyx);
  const std::span<const std::int8_t> all = dense.values<std::int8_t>();
  for (std::size_t i = 0; i < all.size(); ++i) each[i / inner % each.size()] += all[i];
  return node.with(node.builder().constant(sums.cast(dtype)));
}

/// Unlike a cast, this can be a step of a dense layer's epilogue.
Expression sums_as(DType dtype, const Expression& sums) {
  return dtype == DType::F32 ? sums(Function::Dequantise, 1, 0) : sums;
}

Expression ones_like(NodeImport& node, const Value& levels, const Value& shape) {
  return node.expand(node.number(1, levels), shape);
}

/// Nothing unless the value was dequantised, as a whole or along `axis`.
const Quantised* levels_behind(NodeImport& node, const Value& x,
                               std::optional<std::int64_t> axis = std::nullopt) {
  const auto found = node.scope().dequantised.find(x.name);
  return found != node.scope().dequantised.end() && (!found->second.axis || found->second.axis == axis)
             ? &found->second
             : nullptr;
}

bool have_one_type(NodeImport& node, const Quantised* a, const Quantised* b) {
  return a != nullptr && b != nullptr &&
         node.builder().info(a->levels).dtype == node.builder().info(b->levels).dtype;
}

/// As one entry for each channel of a map of this rank.
Expression by_channel(NodeImport& node, const Value& values, std::int64_t rank) {
  Shape sizes(rank - 1, 1);
  sizes[0] = -1;
  return node.reshape(values, {node.vector(sizes)});
}

}  // namespace

Quantisation quantisation_of(NodeImport& node, const Value& x, int scale, int axis, std::int64_t block) {
  require(block >= 0, "block_size is {}, expected at least 0", block);
  Quantisation steps;
  steps.scale = spread(node, scale, x, axis, block, steps);
  if (const std::optional<Tensor> known = node.contents(scale)) steps.scales = known->cast(DType::F32);
  add_zero_point(node, x, scale + 1, axis, block, steps);
  return steps;
}

Quantisation zero_point_of(NodeImport& node, const Value& x, int zero, int axis) {
  Quantisation steps{.scale = node.builder().scalar(1)};
  add_zero_point(node, x, zero, axis, 0, steps);
  return steps;
}

int level_type(NodeImport& node, int zero) {
  if (!node.has_input(zero)) return TensorProto::UINT8;
  for (const GraphImport* scope = &node.scope(); scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->narrow_types.find(node.proto().input(zero));
        found != scope->narrow_types.end())
      return found->second;
  }
  const DType dtype = node.info(zero).dtype;
  require(dtype == DType::I8 || dtype == DType::U8, "its zero point is {}, expected i8, u8, 4 bits or e4m3",
          to_string(dtype));
  return dtype == DType::I8 ? TensorProto::INT8 : TensorProto::UINT8;
}

Expression quantised(NodeImport& node, const Expression& x, const Quantisation& steps, int type) {
  const auto in_steps = [&] { return node.as(DType::F32, x) / node.with(steps.scale); };
  if (type == float8_e4m3) {
    const std::optional<Tensor> constant = constant_levels(node, x, steps, DType::F8, 0);
    const bool is_plain = steps.is_fixed() && steps.fixed_zero == 0;
    const Expression levels = constant   ? node.constant(*constant)
                              : is_plain ? x(Function::QuantiseFp8, steps.scales->values<float>()[0])
                                         : (in_steps() + node.with(steps.zero))(Function::QuantiseFp8, 1);
    const Expression values = levels(Function::Dequantise, 1, 0);
    node.scope().signed_levels[values.name] = levels;
    return values;
  }
  const auto rounded = [&] { return in_steps()(Function::Round) + node.with(steps.zero); };
  if (type == int4) return node.as(DType::I8, rounded()(Function::Clip, -8, 7));
  if (type == uint4) return node.as(DType::U8, rounded()(Function::Clip, 0, 15));
  require(type == TensorProto::INT8 || type == TensorProto::UINT8,
          "it quantises to the element type {}, expected INT8, UINT8, INT4, UINT4 or FLOAT8E4M3FN", type);
  const float shift = type == TensorProto::UINT8 ? 128 : 0;
  const std::optional<Tensor> constant = constant_levels(node, x, steps, DType::I8, shift);
  const Expression levels =
      constant ? node.constant(*constant)
      : steps.is_fixed()
          ? (is_float(node.builder().info(x).dtype) ? x : node.as(DType::F32, x))(
                Function::Quantise, steps.scales->values<float>()[0], *steps.fixed_zero - shift)
          : rounded()(Function::Quantise, 1, -shift);
  return shift == 0 ? levels : as_unsigned(node, levels);
}

Expression as_unsigned(NodeImport& node, const Expression& levels) {
  const Expression shifted = node.as(DType::U8, levels(Function::Dequantise, 1, -128));
  node.scope().signed_levels[shifted.name] = levels;
  return shifted;
}

Quantised as_signed(NodeImport& node, const Value& levels, Quantisation steps) {
  const DType dtype = node.builder().info(levels).dtype;
  require(dtype == DType::I8 || dtype == DType::U8, "'{}' is {}, expected i8 or u8", levels.name,
          to_string(dtype));
  if (dtype == DType::I8) return {steps, levels};
  if (steps.fixed_zero) *steps.fixed_zero -= 128;
  steps.zero = node.with(steps.zero) - 128;
  Value& shifted = node.scope().signed_levels[levels.name];
  if (!shifted.name.empty()) return {steps, shifted};
  if (const std::optional<Tensor> known = node.builder().contents(levels)) {
    const Tensor dense = known->in_format(Format::Bfyx);
    const Tensor flipped{DType::I8, dense.shape()};
    std::transform(dense.data(), dense.data() + dense.size(), flipped.data(),
                   [](std::byte level) { return level ^ std::byte{0x80}; });
    shifted = node.builder().constant(flipped, levels.name);
  } else {
    shifted = node.with(levels)(Function::Dequantise, 1, 128)(Function::Quantise, 1, 0);
  }
  return {steps, shifted};
}

Expression dequantised(NodeImport& node, const Value& levels, const Quantisation& steps) {
  const DType dtype = node.builder().info(levels).dtype;
  const bool is_integer = dtype == DType::I8 || dtype == DType::U8;
  const auto behind = node.scope().signed_levels.find(levels.name);
  const bool is_behind = behind != node.scope().signed_levels.end();
  if (!is_integer && (steps.fixed_zero != 0 || (dtype != DType::F8 && !is_behind)))
    return less_zero(node, node.as(DType::F32, levels), steps) * node.with(steps.scale);
  const Quantised x =
      is_integer ? as_signed(node, levels, steps) : Quantised{steps, is_behind ? behind->second : levels};
  const Expression result =
      x.is_fixed() ? node.with(x.levels)(Function::Dequantise, x.scales->values<float>()[0], *x.fixed_zero)
                   : less_zero(node, node.with(x.levels)(Function::Dequantise, 1, 0), x) * node.with(x.scale);
  node.scope().dequantised[result.name] = x;
  return result;
}

// Both expand (x - a)(w - b) into the products of the levels, and of each with ones.
Expression summed(NodeImport& node, ConvDef op, const Quantised& x, const Quantised& filters, DType dtype) {
  require(!x.axis, "its input has a zero point for each entry of an axis, expected one in all");
  const std::int64_t rank = rank_of(node, filters.levels);
  require(rank == 3 || rank == 4, "its filters have rank {}, expected 3 or 4", rank);
  op.pad_value = static_cast<std::int8_t>(x.fixed_zero.value_or(0));
  const bool pads = op.padding != Padding::Explicit || std::ranges::count(op.pads, 0) < std::ssize(op.pads);
  const auto less_zero_point = [&](const Value& weights) {
    Expression sums = sums_as(dtype, node.add(op, {x.levels, weights}));
    if (x.fixed_zero == 0) return sums;
    // Padding cannot hold a zero point that only the run knows, so there the border's windows have fewer
    // terms.
    const Expression of_ones =
        pads && !x.fixed_zero
            ? sums_as(dtype, node.add(op, {ones_like(node, x.levels, node.shape_of(x.levels)), weights}))
            : by_channel(node,
                         totals(node, weights, rank == 3 ? std::vector{1, 2} : std::vector{1, 2, 3}, dtype),
                         rank);
    return sums - of_ones * node.as(dtype, x.zero);
  };
  Expression sums = less_zero_point(filters.levels);
  if (filters.fixed_zero == 0) return sums;
  const Value sizes = node.shape_of(filters.levels);
  Expression windows = less_zero_point(
      ones_like(node, filters.levels, node.joined({node.vector({op.groups}), node.slice(sizes, 1)})));
  if (op.groups > 1) {
    const Expression count = node.squeeze(node.size_of(filters.levels, 0), 0);
    windows = node.gather(windows, node.iota(count) / (count / op.groups), 1);
  }
  return sums - windows * by_channel(node, node.as(dtype, filters.zero), rank);
}

Expression summed(NodeImport& node, bool transpose_b, const Quantised& a, const Quantised& b, DType dtype) {
  const auto zero_of = [&](const Quantised& each, DType type) { return node.as(type, each.zero); };
  if (rank_of(node, a.levels) < 2 || rank_of(node, b.levels) < 2) {
    return node.as(dtype, node.mat_mul(node.as(DType::I32, a.levels) - zero_of(a, DType::I32),
                                       node.as(DType::I32, b.levels) - zero_of(b, DType::I32), transpose_b));
  }
  const auto as_row = [&](const Expression& values) { return transpose_b ? node.flat(values) : values; };
  Expression sums = sums_as(dtype, node.add(MatMulDef{.transpose_b = transpose_b}, {a.levels, b.levels}));
  if (a.fixed_zero != 0)
    sums = sums - as_row(totals(node, b.levels, {transpose_b ? -1 : -2}, dtype)) * zero_of(a, dtype);
  if (b.fixed_zero == 0) return sums;
  const Expression rows =
      totals(node, a.levels, {-1}, dtype) - zero_of(a, dtype) * node.as(dtype, node.size_of(a.levels, -1));
  return sums - rows * as_row(zero_of(b, dtype));
}

std::optional<Expression> quantised_conv(NodeImport& node, const ConvDef& op) {
  const Quantised* x = levels_behind(node, node.input(0));
  const Quantised* filters = levels_behind(node, node.input(1), 0);
  const int rank = node.rank(0);
  if (!have_one_type(node, x, filters) || rank < 3 || rank > 4) return std::nullopt;
  const Expression scales = by_channel(node, node.with(filters->scale) * node.with(x->scale), rank);
  const Expression result = summed(node, op, *x, *filters, DType::F32) * scales;
  return node.as(node.info(0).dtype,
                 node.has_input(2) ? result + by_channel(node, node.input(2), rank) : result);
}

std::optional<Expression> quantised_product(NodeImport& node, const Value& x, bool transpose_b) {
  const Quantised* a = levels_behind(node, x);
  const Quantised* b = levels_behind(node, node.input(1), transpose_b ? 0 : 1);
  if (!have_one_type(node, a, b) || node.rank(1) != 2) return std::nullopt;
  const Expression scales = node.flat(node.with(b->scale) * node.with(a->scale));
  return node.as(node.info(0).dtype, summed(node, transpose_b, *a, *b, DType::F32) * scales);
}

}  // namespace clarinet::importer
