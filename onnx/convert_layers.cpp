// Dense layers and pools.
#include "onnx/quantised.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

/// The attributes that convolutions and pools share.
template <class Op>
Op with_window(const NodeImport& node, Op op) {
  op.strides = node.small_integers("strides");
  op.dilations = node.small_integers("dilations");
  op.padding = node.choice<Padding>("auto_pad", {{"NOTSET", Padding::Explicit},
                                                 {"VALID", Padding::Explicit},
                                                 {"SAME_UPPER", Padding::SameUpper},
                                                 {"SAME_LOWER", Padding::SameLower}});
  if (node.text("auto_pad", "NOTSET") == "NOTSET") op.pads = node.small_integers("pads");
  return op;
}

/// A convolution over three axes, as a sum of those over two: each tap along the depth reads its own slices,
/// which join the batch.
template <class Op>
Expression by_slices(NodeImport& node, Op op, const Value& x, int stride, int dilation, bool flips) {
  const auto without_depth = [](std::vector<int>& values, std::size_t each) {
    require(values.empty() || values.size() == 3 * each, "found {} values for the window, expected {}",
            values.size(), 3 * each);
    for (std::size_t i = each; i-- > 0 && !values.empty();)
      values.erase(values.begin() + static_cast<std::ptrdiff_t>(3 * i));
  };
  without_depth(op.strides, 1);
  without_depth(op.dilations, 1);
  without_depth(op.pads, 2);

  const std::int64_t taps = node.info(1).shape[2].size;
  Value sum;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const std::int64_t end = (tap + 1 - taps) * dilation;
    const Value slices = node.transpose(
        node.add(SliceDef{}, {x, node.vector({tap * dilation}), node.vector({end == 0 ? to_the_end : end}),
                              node.vector({2}), node.vector({stride})}),
        {0, 2, 1, 3, 4});
    const Value filters = node.add(
        GatherDef{.axis = 2},
        {node.input(1), node.constant(Tensor::of<std::int64_t>({}, {flips ? taps - 1 - tap : tap}))});
    const Value maps =
        node.add(op, {node.reshape(slices, {node.vector({-1}), node.slice(node.shape_of(slices), 2)}),
                      filters, tap == 0 ? node.optional_input(2) : Value{}});
    const Value part =
        node.reshape(maps, {node.slice(node.shape_of(slices), 0, 2), node.slice(node.shape_of(maps), 1)});
    sum = tap == 0 ? part : Value{node.add(Function::Add, {sum, part})};
  }
  return node.transpose(sum, {0, 2, 1, 3, 4});
}

int entry(const std::vector<int>& values, std::size_t index, int otherwise) {
  return index < values.size() ? values[index] : otherwise;
}

Value pad_depth(NodeImport& node, const Value& x, const Expression& before, const Expression& after) {
  return node.add(
      PadDef{},
      {x, node.joined({node.vector({0, 0}), before, node.vector({0, 0, 0, 0}), after, node.vector({0, 0})})});
}

/// The pads before and after the depth: the attribute's, or else shares of `total`.
template <class Op>
std::pair<Expression, Expression> depth_pads(NodeImport& node, const Op& op,
                                             const std::optional<Expression>& total) {
  if (!total) return {node.vector({entry(op.pads, 0, 0)}), node.vector({entry(op.pads, 3, 0)})};
  const Expression before = (max(*total, 0) + (op.padding == Padding::SameUpper ? 0 : 1)) / 2;
  return {before, max(*total, 0) - before};
}

/// Along the depth, a transposed convolution is a plain one with zeros between the slices.
Value transposed_by_slices(NodeImport& node, ConvTransposeDef op) {
  const int stride = entry(op.strides, 0, 1);
  const int dilation = entry(op.dilations, 0, 1);
  const Value sizes = node.shape_of(node.input(0));
  const Value spaced = node.add(PadDef{}, {node.unsqueeze(node.input(0), {3}),
                                           node.vector({0, 0, 0, 0, 0, 0, 0, 0, 0, stride - 1, 0, 0})});
  const double reach = static_cast<double>(node.info(1).shape[2].size - 1) * dilation;
  const Expression depth = node.size_of(node.input(0), 2);
  const Expression unpadded = (depth - 1) * stride + (reach + 1 + entry(op.output_padding, 0, 0));
  std::optional<Expression> wanted;
  if (op.padding != Padding::Explicit) wanted = depth * stride;
  if (!op.output_size.empty()) wanted = node.vector({op.output_size[0]});
  const auto [before, after] =
      depth_pads(node, op, wanted ? std::optional{unpadded - *wanted} : std::nullopt);
  const Value x =
      pad_depth(node, node.reshape(spaced, {node.slice(sizes, 0, 2), depth * stride, node.slice(sizes, 3)}),
                reach - before, wanted.value_or(unpadded - before - after) + before - depth * stride);
  for (std::vector<int>* values : {&op.output_padding, &op.output_size}) {
    if (!values->empty()) values->erase(values->begin());
  }
  return by_slices(node, op, x, 1, dilation, true);
}

Value conv_transpose(NodeImport& node) {
  ConvTransposeDef op{.groups = node.small_integer("group", 1),
                      .output_padding = node.small_integers("output_padding"),
                      .output_size = node.small_integers("output_shape")};
  // Some exporters give the batch and channels too.
  if (std::ssize(op.output_size) == node.rank(0) && node.rank(0) > 2) {
    op.output_size.erase(op.output_size.begin(), op.output_size.begin() + 2);
  }
  op = with_window(node, op);
  return node.rank(0) == 5 && node.rank(1) == 5 ? transposed_by_slices(node, op)
                                                : Value{node.add(op, node.inputs())};
}

Expression pooled(NodeImport& node, PoolKind kind, const Value& x) {
  const PoolDef op{.kind = kind,
                   .window = node.small_integers("kernel_shape"),
                   .ceil_mode = node.flag("ceil_mode"),
                   .count_padding = node.flag("count_include_pad")};
  return node.add(with_window(node, op), {x});
}

/// Row-major positions in x, renumbered with its spatial axes reversed.
Value in_column_order(NodeImport& node, const Value& positions) {
  Expression rest = node.with(positions);
  Expression reversed = node.vector({0});
  Expression area = node.vector({1});
  for (int axis = node.rank(0) - 1; axis >= 2; --axis) {
    const Expression size = node.size_of(node.input(0), axis);
    std::tie(reversed, rest, area) = std::tuple{reversed * size + rest % size, rest / size, area * size};
  }
  return rest * area + reversed;
}

std::vector<Value> max_pool(NodeImport& node) {
  const DType dtype = node.info(0).dtype;
  if ((dtype == DType::I8 || dtype == DType::U8) && node.output_count() < 2) {
    const Value levels = as_signed(node, node.input(0), {.zero = node.builder().scalar(0)}).levels;
    const Expression largest = pooled(node, PoolKind::Max, levels);
    return {dtype == DType::I8 ? largest : as_unsigned(node, largest)};
  }
  const Value x = is_float(dtype) ? node.input(0) : node.as(DType::F32, node.input(0));
  const Value largest = node.as(dtype, pooled(node, PoolKind::Max, x));
  if (node.output_count() < 2) return {largest};
  const Value positions = pooled(node, PoolKind::MaxIndex, x);
  return {largest, node.flag("storage_order") ? in_column_order(node, positions) : positions};
}

Value lp_pool(NodeImport& node) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Expression powers = apply(Function::Pow, node.as(DType::F32, node.input(0))(Function::Abs), p);
  return node.as(node.info(0).dtype, apply(Function::Pow, pooled(node, PoolKind::Sum, powers), 1 / p));
}

Expression product(NodeImport& node, const Value& a, bool transpose_b) {
  const std::optional<Expression> on_levels = quantised_product(node, a, transpose_b);
  return on_levels ? *on_levels : node.mat_mul(a, node.input(1), transpose_b);
}

Value max_roi_pool(NodeImport& node) {
  const std::vector<int> size = node.small_integers("pooled_shape");
  require(size.size() == 2, "pooled_shape has {} values, expected 2", size.size());
  return node.add(
      RoiPoolDef{.pooled_h = size[0], .pooled_w = size[1], .scale = node.real("spatial_scale", 1)},
      node.inputs());
}

}  // namespace

ConvDef conv_attributes(const NodeImport& node) {
  return with_window(node, ConvDef{.groups = node.small_integer("group", 1)});
}

Expression conv(NodeImport& node) {
  const ConvDef op = conv_attributes(node);
  if (const std::optional<Expression> on_levels = quantised_conv(node, op)) return *on_levels;
  if (node.rank(0) != 5 || node.rank(1) != 5)
    return node.add(op, {node.input(0), node.input(1), node.optional_input(2)});
  const int stride = entry(op.strides, 0, 1);
  const int dilation = entry(op.dilations, 0, 1);
  std::optional<Expression> total;
  if (op.padding != Padding::Explicit)
    total = (node.size_of(node.input(1), 2) - 1) * dilation - (node.size_of(node.input(0), 2) - 1) % stride;
  const auto [before, after] = depth_pads(node, op, total);
  return by_slices(node, op, pad_depth(node, node.input(0), before, after), stride, dilation, false);
}

Expression gemm(NodeImport& node) {
  require((node.rank(0) == 2 || node.opset() >= 29) && node.rank(1) == 2,
          "found inputs of rank {} and {}, expected two matrices", node.rank(0), node.rank(1));
  const auto scaled = [&](const Expression& value, const char* attribute) {
    const float factor = node.real(attribute, 1);
    require(is_float(node.info(0).dtype) || factor == std::floor(factor),
            "{} is {}, expected a whole number for integers", attribute, factor);
    return factor == 1 ? value : value * factor;
  };
  const Value a =
      node.flag("transA") && node.rank(0) > 1 ? node.move_axis(node.input(0), -1, -2) : node.input(0);
  const Expression result = scaled(product(node, a, node.flag("transB")), "alpha");
  return node.has_input(2) && node.real("beta", 1) != 0 ? result + scaled(node.input(2), "beta") : result;
}

void add_layer_converters(Converters& converters) {
  converters.insert({
      {"Conv", conv},
      {"ConvTranspose", conv_transpose},
      {"Gemm", gemm},
      {"MatMul", [](NodeImport& node) { return product(node, node.input(0), false); }},
      {"MaxPool", max_pool},
      {"AveragePool", [](NodeImport& node) { return pooled(node, PoolKind::Average, node.input(0)); }},
      {"LpPool", lp_pool},
      {"MaxRoiPool", max_roi_pool},
  });
}

}  // namespace clarinet::importer
