// Reductions, and the operators that are built on them.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;
using enum Function;

Converter global_pool(const std::function<Expression(NodeImport&, const std::vector<int>& axes)>& pooled) {
  return [pooled](NodeImport& node) {
    std::vector<int> axes;
    for (int axis = 2; axis < node.rank(0); ++axis) axes.push_back(axis);
    return axes.empty() ? node.input(0) : pooled(node, axes);
  };
}

Converter global_pool(ReduceKind kind) {
  return global_pool([kind](NodeImport& node, const std::vector<int>& axes) {
    return node.reduce(kind, node.input(0), axes);
  });
}

/// Over the node's own axes.
Expression reduced(NodeImport& node, ReduceKind kind, const Expression& x, bool always_keeps = false) {
  const ReduceDef op{.kind = kind,
                     .axes = node.small_integers("axes"),
                     .keep_axes = always_keeps || node.flag("keepdims", true)};
  const bool has_axes =
      node.has_input(1) ? node.rank(1) == 0 || node.info(1).shape[0].size > 0 : !op.axes.empty();
  return !has_axes && node.flag("noop_with_empty_axes") ? x : node.add(op, {x, node.optional_input(1)});
}

Expression sum(NodeImport& node, const Expression& x) { return reduced(node, ReduceKind::Sum, x); }

Converter reduce(ReduceKind kind) {
  return [kind](NodeImport& node) {
    const DType dtype = node.info(0).dtype;
    // The least of no bools is 255, which is true.
    return node.as(
        dtype, reduced(node, kind, dtype == DType::Bool ? node.as(DType::U8, node.input(0)) : node.input(0)));
  };
}

/// Squares and exponentials overflow half long before the result does.
Converter in_f32(Expression (*lower)(NodeImport&, const Expression&)) {
  return [lower](NodeImport& node) {
    return node.exactly_as(node.info(0).dtype, lower(node, node.exactly_as(DType::F32, node.input(0))));
  };
}

Value sum_of_squares(NodeImport& node) {
  const DType dtype = node.info(0).dtype;
  const Expression x = node.as(is_float(dtype) ? DType::F32 : dtype, node.input(0));
  return node.as(dtype, sum(node, x * x));
}

Value l2_norm(NodeImport& node) {
  const DType dtype = node.info(0).dtype;
  const Expression x = node.as(DType::F32, node.input(0));
  const Expression norm = sum(node, x * x)(Sqrt);
  if (is_float(dtype)) return node.as(dtype, norm);
  // One step of Newton's method in integers gives the root rounded down, or one more.
  const Expression whole = node.as(DType::I64, node.input(0));
  const Expression squares = sum(node, whole * whole);
  const Expression guess = max(node.exactly_as(DType::I64, norm), 1);
  const Expression root = (guess + squares / guess) / 2;
  return node.as(dtype, root - node.as(DType::I64, squares < root * root));
}

Expression log_sum_exp(NodeImport& node, const Expression& x) {
  const Expression largest = reduced(node, ReduceKind::Max, x, true);
  const Expression shift = node.where(largest(IsInf, 1, 1), node.number(0, x), largest);
  const Expression rest = sum(node, (x - shift)(Exp))(Log);
  return rest + node.reshape(shift, {node.shape_of(rest)});
}

Converter arg_reduce(ReduceKind kind) {
  return [kind](NodeImport& node) {
    return importer::arg_reduce(node, node.input(0), kind, node.axis(0), node.flag("select_last_index"),
                                node.flag("keepdims", true));
  };
}

/// Softmax and its kin. Before opset 13 a row is the axis and all that follow it.
Converter by_row(const std::function<Expression(const Expression& x, int axis, int rank)>& lower) {
  return [lower](NodeImport& node) {
    const bool takes_one_axis = node.opset() >= 13;
    const int axis = node.small_integer("axis", takes_one_axis ? -1 : 1);
    if (takes_one_axis || axis == -1 || axis == node.rank(0) - 1)
      return lower(node.input(0), axis, node.rank(0));
    return node.reshape(lower(node.add(FlattenDef{.axis = axis}, {node.input(0)}), -1, 2),
                        {node.shape_of(node.input(0))});
  };
}

Converter softmax(bool log) {
  return by_row([log](const Expression& x, int axis, int /*rank*/) {
    return x.emitter->add(SoftmaxDef{.axis = axis, .log = log}, {x});
  });
}

Expression hardmax(const Expression& x, int axis, int rank) {
  Emitter& node = *x.emitter;
  require(axis >= -rank && axis < rank, "found axis {}, expected {} to {}", axis, -rank, rank - 1);
  axis = (axis + rank) % rank;
  const Expression best = importer::arg_reduce(node, x, ReduceKind::Max, axis, false, true);
  return node.as(node.builder().info(x).dtype,
                 equal(node.iota(node.size_of(x, axis), rank - 1 - axis), best));
}

Expression global_lp_pool(NodeImport& node, const std::vector<int>& axes) {
  const auto p = static_cast<double>(node.integer("p", 2));
  const Expression powers = apply(Pow, node.as(DType::F32, node.input(0))(Abs), p);
  return node.as(node.info(0).dtype, apply(Pow, node.reduce(ReduceKind::Sum, powers, axes), 1 / p));
}

}  // namespace

Expression arg_reduce(Emitter& node, const Expression& x, ReduceKind kind, int axis, bool takes_last,
                      bool keeps) {
  const TensorInfo info = node.builder().info(x);
  Expression is_best = equal(x, node.reduce(kind, x, {axis}));
  if (is_float(info.dtype)) is_best = is_best | x(IsNan);
  const Expression places =
      node.as(DType::I32, node.iota(node.size_of(x, axis), static_cast<int>(info.shape.size()) - 1 - axis));
  const Expression chosen =
      node.where(is_best, places, node.number(takes_last ? -1 : std::numeric_limits<int>::max(), places));
  return node.as(DType::I64,
                 node.reduce(takes_last ? ReduceKind::Max : ReduceKind::Min, chosen, {axis}, keeps));
}

void add_reduce_converters(Converters& converters) {
  converters.insert({
      {"GlobalMaxPool", global_pool(ReduceKind::Max)},
      {"GlobalAveragePool", global_pool(ReduceKind::Mean)},
      {"GlobalLpPool", global_pool(global_lp_pool)},
      {"ReduceMean", reduce(ReduceKind::Mean)},
      {"ReduceSum", reduce(ReduceKind::Sum)},
      {"ReduceMax", reduce(ReduceKind::Max)},
      {"ReduceMin", reduce(ReduceKind::Min)},
      {"ReduceProd", reduce(ReduceKind::Product)},
      {"ArgMax", arg_reduce(ReduceKind::Max)},
      {"ArgMin", arg_reduce(ReduceKind::Min)},
      {"ReduceL1", [](NodeImport& node) { return sum(node, node.input(0)(Abs)); }},
      {"ReduceL2", l2_norm},
      {"ReduceSumSquare", sum_of_squares},
      {"ReduceLogSum", in_f32([](NodeImport& node, const Expression& x) { return sum(node, x)(Log); })},
      {"ReduceLogSumExp", in_f32(log_sum_exp)},
      {"Softmax", softmax(false)},
      {"LogSoftmax", softmax(true)},
      {"Hardmax", by_row(hardmax)},
  });
}

}  // namespace clarinet::importer
