// Dense layers, pools, norms and reductions.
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

Value conv(NodeImport& node) {
  return node.add(with_window(node, ConvDef{.groups = node.small_integer("group", 1)}), node.inputs());
}

Value conv_transpose(NodeImport& node) {
  ConvTransposeDef op{.groups = node.small_integer("group", 1),
                      .output_padding = node.small_integers("output_padding"),
                      .output_size = node.small_integers("output_shape")};
  // Some exporters give the batch and channels too.
  if (std::ssize(op.output_size) == node.rank(0) && node.rank(0) > 2) {
    op.output_size.erase(op.output_size.begin(), op.output_size.begin() + 2);
  }
  return node.add(with_window(node, op), node.inputs());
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

Converter pool(PoolKind kind) {
  return single([kind](NodeImport& node) {
    const PoolDef op{.kind = kind,
                     .window = node.small_integers("kernel_shape"),
                     .ceil_mode = node.integer("ceil_mode", 0) != 0,
                     .count_padding = node.integer("count_include_pad", 0) != 0};
    return node.add(with_window(node, op), {node.input(0)});
  });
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
      .kind = kind, .axes = node.small_integers("axes", 1), .keep_axes = node.integer("keepdims", 1) != 0};
  return op.axes.empty() && node.integer("noop_with_empty_axes", 0) != 0 ? x : node.add(op, {x});
}

Converter reduce(ReduceKind kind) {
  return single([kind](NodeImport& node) { return reduced(node, kind, node.input(0)); });
}

Value reduce_l2(NodeImport& node) {
  // Squares overflow half long before the norm does.
  const Value x = node.as(DType::F32, node.input(0));
  return node.as(node.info(0).dtype,
                 node.add(Function::Sqrt, {reduced(node, ReduceKind::Sum, node.add(Function::Mul, {x, x}))}));
}

Value batch_norm(NodeImport& node) {
  require(node.integer("training_mode", 0) == 0,
          "it is in training mode, expected a model exported for inference");
  return node.add(BatchNormDef{.epsilon = node.real("epsilon", BatchNormDef{}.epsilon)}, node.inputs());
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
      {"MaxPool", pool(PoolKind::Max)},
      {"AveragePool", pool(PoolKind::Average)},
      {"GlobalMaxPool", global_pool(ReduceKind::Max)},
      {"GlobalAveragePool", global_pool(ReduceKind::Mean)},
      {"ReduceMean", reduce(ReduceKind::Mean)},
      {"ReduceSum", reduce(ReduceKind::Sum)},
      {"ReduceMax", reduce(ReduceKind::Max)},
      {"ReduceMin", reduce(ReduceKind::Min)},
      {"ReduceProd", reduce(ReduceKind::Product)},
      {"ReduceL2", single(reduce_l2)},
      {"BatchNormalization", single(batch_norm)},
      {"Softmax", softmax(false)},
      {"LogSoftmax", softmax(true)},
  });
}

}  // namespace clarinet::importer
