// Dense layers, pools and reductions.
#include "tools/import_onnx/node_import.hpp"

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
Value by_slices(NodeImport& node, Op op, const Value& x, int stride, int dilation, bool flips) {
  const auto without_depth = [](std::vector<int>& values, std::size_t each) {
    require(values.empty() || values.size() == 3 * each, "found {} values for the window, expected {}",
            values.size(), 3 * each);
    for (std::size_t i = each; i-- > 0 && !values.empty();)
      values.erase(values.begin() + static_cast<std::ptrdiff_t>(3 * i));
  };
  without_depth(op.strides, 1);
  without_depth(op.dilations, 1);
  without_depth(op.pads, 2);
  require(op.padding == Padding::Explicit, "it has three spatial axes and auto_pad, expected pads");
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
    sum = tap == 0 ? part : node.add(Function::Add, {sum, part});
  }
  return node.transpose(sum, {0, 2, 1, 3, 4});
}

int entry(const std::vector<int>& values, std::size_t index, int otherwise) {
  return index < values.size() ? values[index] : otherwise;
}

Value pad_depth(NodeImport& node, const Value& x, std::int64_t before, std::int64_t after) {
  return node.add(PadDef{}, {x, node.vector({0, 0, before, 0, 0, 0, 0, after, 0, 0})});
}

Value conv(NodeImport& node) {
  const ConvDef op = with_window(node, ConvDef{.groups = node.small_integer("group", 1)});
  if (node.rank(0) != 5 || node.rank(1) != 5) return node.add(op, node.inputs());
  return by_slices(node, op, pad_depth(node, node.input(0), entry(op.pads, 0, 0), entry(op.pads, 3, 0)),
                   entry(op.strides, 0, 1), entry(op.dilations, 0, 1), false);
}

/// Along the depth, a transposed convolution is a plain one with zeros between the slices.
Value transposed_by_slices(NodeImport& node, ConvTransposeDef op) {
  require(op.output_size.empty(), "it has three spatial axes and output_shape, expected pads");
  const int stride = entry(op.strides, 0, 1);
  const int dilation = entry(op.dilations, 0, 1);
  const Value sizes = node.shape_of(node.input(0));
  const Value spaced = node.add(PadDef{}, {node.add(UnsqueezeDef{.axes = {3}}, {node.input(0)}),
                                           node.vector({0, 0, 0, 0, 0, 0, 0, 0, 0, stride - 1, 0, 0})});
  const std::int64_t reach = (node.info(1).shape[2].size - 1) * dilation;
  const Value x = pad_depth(
      node, node.reshape(spaced, {node.slice(sizes, 0, 2), node.vector({-1}), node.slice(sizes, 3)}),
      reach - entry(op.pads, 0, 0),
      reach - entry(op.pads, 3, 0) + entry(op.output_padding, 0, 0) - (stride - 1));
  if (!op.output_padding.empty()) op.output_padding.erase(op.output_padding.begin());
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
                                                : node.add(op, node.inputs());
}

Value gemm(NodeImport& node) {
  require(node.rank(0) == 2 && node.rank(1) == 2, "found inputs of rank {} and {}, expected two matrices",
          node.rank(0), node.rank(1));
  const auto scaled = [&](const Value& value, const char* attribute) {
    const float factor = node.real(attribute, 1);
    return factor == 1 ? value : node.add(Function::Mul, {value, node.builder().scalar(factor)});
  };
  const Value a = node.integer("transA", 0) != 0 ? node.add(TransposeDef{}, {node.input(0)}) : node.input(0);
  const Value product =
      scaled(node.add(MatMulDef{.transpose_b = node.integer("transB", 0) != 0}, {a, node.input(1)}), "alpha");
  return node.has_input(2) ? node.add(Function::Add, {product, scaled(node.input(2), "beta")}) : product;
}

Value pooled(NodeImport& node, PoolKind kind, const Value& x) {
  const PoolDef op{.kind = kind,
                   .window = node.small_integers("kernel_shape"),
                   .ceil_mode = node.integer("ceil_mode", 0) != 0,
                   .count_padding = node.integer("count_include_pad", 0) != 0};
  return node.add(with_window(node, op), {x});
}

/// Row-major positions in x, renumbered with its spatial axes reversed.
Value in_column_order(NodeImport& node, const Value& positions) {
  Value rest = positions;
  Value reversed = node.vector({0});
  Value area = node.vector({1});
  for (int axis = node.rank(0) - 1; axis >= 2; --axis) {
    const Value size = node.size_of(node.input(0), axis);
    reversed = node.add(Function::Add,
                        {node.add(Function::Mul, {reversed, size}), node.add(Function::Mod, {rest, size})});
    rest = node.add(Function::Div, {rest, size});
    area = node.add(Function::Mul, {area, size});
  }
  return node.add(Function::Add, {node.add(Function::Mul, {rest, area}), reversed});
}

std::vector<Value> max_pool(NodeImport& node) {
  const DType dtype = node.info(0).dtype;
  const Value x = is_float(dtype) ? node.input(0) : node.as(DType::F32, node.input(0));
  const Value largest = node.as(dtype, pooled(node, PoolKind::Max, x));
  if (node.output_count() < 2) return {largest};
  const Value positions = pooled(node, PoolKind::MaxIndex, x);
  return {largest, node.integer("storage_order", 0) != 0 ? in_column_order(node, positions) : positions};
}

Converter global_pool(ReduceKind kind) {
  return single([kind](NodeImport& node) {
    ReduceDef op{.kind = kind};
    for (int axis = 2; axis < node.rank(0); ++axis) op.axes.push_back(axis);
    return op.axes.empty() ? node.input(0) : node.add(op, {node.input(0)});
  });
}

Value reduced(NodeImport& node, ReduceKind kind, const Value& x) {
  const ReduceDef op{
      .kind = kind, .axes = node.small_integers("axes"), .keep_axes = node.integer("keepdims", 1) != 0};
  const bool has_axes =
      node.has_input(1) ? node.rank(1) == 0 || node.info(1).shape[0].size > 0 : !op.axes.empty();
  return !has_axes && node.integer("noop_with_empty_axes", 0) != 0
             ? x
             : node.add(op, {x, node.optional_input(1)});
}

Converter reduce(ReduceKind kind) {
  return single([kind](NodeImport& node) {
    const DType dtype = node.info(0).dtype;
    // The least of no bools is 255, which is true.
    return node.as(
        dtype, reduced(node, kind, dtype == DType::Bool ? node.as(DType::U8, node.input(0)) : node.input(0)));
  });
}

/// The first or last place that holds the largest or smallest value.
Converter arg_reduce(ReduceKind kind) {
  return single([kind](NodeImport& node) {
    const Value x = node.input(0);
    const int axis = node.axis(0);
    Value is_best = node.add(Function::Equal, {x, node.add(ReduceDef{.kind = kind, .axes = {axis}}, {x})});
    if (is_float(node.info(0).dtype))
      is_best = node.add(Function::Or, {is_best, node.add(Function::IsNan, {x})});
    Shape along(node.rank(0) - axis, 1);
    along[0] = -1;
    const Value places =
        node.as(DType::I32, node.reshape(node.add(IotaDef{}, {node.size_of(x, axis)}), {node.vector(along)}));
    const bool takes_last = node.integer("select_last_index", 0) != 0;
    const Value chosen =
        node.add(WhereDef{},
                 {is_best, places, node.number(takes_last ? -1 : std::numeric_limits<int>::max(), places)});
    return node.as(DType::I64, node.add(ReduceDef{.kind = takes_last ? ReduceKind::Max : ReduceKind::Min,
                                                  .axes = {axis},
                                                  .keep_axes = node.integer("keepdims", 1) != 0},
                                        {chosen}));
  });
}

Value reduce_l2(NodeImport& node) {
  // Squares overflow half long before the norm does.
  const Value x = node.as(DType::F32, node.input(0));
  return node.as(node.info(0).dtype,
                 node.add(Function::Sqrt, {reduced(node, ReduceKind::Sum, node.add(Function::Mul, {x, x}))}));
}

Converter softmax(bool log) {
  return single([log](NodeImport& node) {
    const bool takes_one_axis = node.opset() >= 13;
    const int axis = node.small_integer("axis", takes_one_axis ? -1 : 1);
    if (takes_one_axis || axis == -1 || axis == node.rank(0) - 1)
      return node.add(SoftmaxDef{.axis = axis, .log = log}, {node.input(0)});
    // Before opset 13 a row is the axis and all that follow it.
    const Value rows =
        node.add(SoftmaxDef{.log = log}, {node.add(FlattenDef{.axis = axis}, {node.input(0)})});
    return node.add(ReshapeDef{.allow_zero = true}, {rows, node.add(ShapeOfDef{}, {node.input(0)})});
  });
}

}  // namespace

void add_layer_converters(Converters& converters) {
  converters.insert({
      {"Conv", single(conv)},
      {"ConvTranspose", single(conv_transpose)},
      {"Gemm", single(gemm)},
      {"MatMul", single([](NodeImport& node) { return node.add(MatMulDef{}, node.inputs()); })},
      {"MaxPool", max_pool},
      {"AveragePool",
       single([](NodeImport& node) { return pooled(node, PoolKind::Average, node.input(0)); })},
      {"GlobalMaxPool", global_pool(ReduceKind::Max)},
      {"GlobalAveragePool", global_pool(ReduceKind::Mean)},
      {"ReduceMean", reduce(ReduceKind::Mean)},
      {"ReduceSum", reduce(ReduceKind::Sum)},
      {"ReduceMax", reduce(ReduceKind::Max)},
      {"ReduceMin", reduce(ReduceKind::Min)},
      {"ReduceProd", reduce(ReduceKind::Product)},
      {"ArgMax", arg_reduce(ReduceKind::Max)},
      {"ArgMin", arg_reduce(ReduceKind::Min)},
      {"ReduceL1", single([](NodeImport& node) {
         return reduced(node, ReduceKind::Sum, node.add(Function::Abs, {node.input(0)}));
       })},
      {"ReduceL2", single(reduce_l2)},
      {"Softmax", softmax(false)},
      {"LogSoftmax", softmax(true)},
  });
}

}  // namespace clarinet::importer
