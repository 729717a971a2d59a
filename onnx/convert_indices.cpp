// Operators that take or give indices.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Value gather(NodeImport& node) {
  const int axis = node.axis(0);
  const std::optional<Tensor> indices = node.contents(1);
  const clarinet::Axis size = node.info(0).shape[axis];
  // One constant index into a fixed axis is a view. A vector is left alone, as it may be shape arithmetic.
  if (!indices || indices->size() != 1 || indices->shape().size() > 1 || node.rank(0) == 1 ||
      !size.name.empty() || indices->integer(0) < -size.size || indices->integer(0) >= size.size) {
    return node.add(GatherDef{.axis = axis}, node.inputs());
  }
  const std::int64_t index = (indices->integer(0) + size.size) % size.size;
  const Value slice = node.add(
      SliceDef{}, {node.input(0), node.vector({index}), node.vector({index + 1}), node.vector({axis})});
  return indices->shape().empty() ? node.add(SqueezeDef{.axes = {axis}}, {slice}) : slice;
}

template <class Op>
Value scatter(NodeImport& node, Op op) {
  op.update = node.choice<Update>("reduction", {{"none", Update::Replace},
                                                {"add", Update::Add},
                                                {"mean", Update::Add},
                                                {"mul", Update::Mul},
                                                {"max", Update::Max},
                                                {"min", Update::Min}});
  if (node.text("reduction", "") != "mean") return node.add(op, node.inputs());
  const DType dtype = node.info(0).dtype;
  const DType wide = is_float(dtype) ? DType::F32 : DType::I64;
  const Expression sums =
      node.add(op, {node.as(wide, node.input(0)), node.input(1), node.as(wide, node.input(2))});
  const auto ones = [&](int input) {
    return node.expand(node.number(1, sums), node.shape_of(node.input(input)));
  };
  const Expression counts = node.add(op, {ones(0), node.input(1), ones(2)});
  return node.as(dtype, (is_float(dtype) ? sums : sums - sums % counts) / counts);
}

Value scatter_elements(NodeImport& node) { return scatter(node, ScatterElementsDef{.axis = node.axis(0)}); }

std::vector<Value> top_k(NodeImport& node) {
  const Value k = node.has("k") ? node.vector({node.integer("k", 0)}) : node.input(1);
  return node.add_all(TopKDef{.axis = node.axis(-1), .largest = node.flag("largest", true)},
                      {node.input(0), k});
}

Value cum_sum(NodeImport& node) {
  return node.add(CumSumDef{.exclusive = node.flag("exclusive"), .reverse = node.flag("reverse")},
                  node.inputs());
}

Value compress(NodeImport& node) {
  const Expression places = places_of_non_zero(node, node.input(1));
  return node.has("axis") ? node.gather(node.input(0), places, node.axis(0))
                          : node.gather(node.flat(node.input(0)), places);
}

/// The order that sorts the rows of a matrix: a stable sort by each column, from the last.
Expression sorted_order(NodeImport& node, const Expression& rows) {
  const DType dtype = node.builder().info(rows).dtype;
  // Adding 0 makes -0 equal to 0. TopK is quick only for 32 bits, so an i64 is two columns.
  Expression keys = is_float(dtype) ? rows + 0 : node.as(DType::I32, rows);
  if (dtype == DType::I64) {
    const Expression low = rows % 0x1p32;
    const Expression halves =
        node.joined({node.unsqueeze((rows - low) / 0x1p32, {2}), node.unsqueeze(low - 0x1p31, {2})}, 2);
    keys = node.as(DType::I32, node.add(FlattenDef{}, {halves}));
  }
  const auto step = [&](NodeImport& body, const Expression& index,
                        const std::vector<Value>& order) -> std::vector<Value> {
    const Expression column = body.gather(body.gather(body.scope().capture(keys), -1 - index, 1), order[0]);
    return {
        body.gather(order[0], body.add_all(TopKDef{.largest = false}, {column, body.shape_of(column)})[1])};
  };
  constexpr int step_nodes = 2000;
  return node.with(
      counted_loop(node, node.size_of(keys, 1), {node.iota(node.size_of(rows, 0))}, step_nodes, step)[0]);
}

std::vector<Value> unique(NodeImport& node) {
  const Expression x = node.has("axis") ? node.input(0) : node.flat(node.input(0));
  const int axis = node.has("axis") ? node.axis(0) : 0;
  const Expression rows = node.add(FlattenDef{}, {node.move_axis(x, axis, 0)});
  const Expression order = sorted_order(node, rows);
  const Expression places = node.iota(node.shape_of(order));
  const Expression matches =
      equal(node.gather(rows, order), node.gather(rows, node.gather(order, places - 1)));
  const Expression is_first =
      equal(node.reduce(ReduceKind::Min, node.as(DType::U8, matches), {1}, false), 0) | equal(places, 0);
  const Expression starts = places_of_non_zero(node, is_first);
  Expression firsts = node.gather(order, starts);
  Expression counts = node.slice(node.joined({starts, node.shape_of(order)}), 1) - starts;
  const auto inverted = [&](const Value& permutation, const Value& values) {
    return node.add(ScatterElementsDef{}, {values, permutation, values});
  };
  Expression inverse =
      inverted(order, node.add(CumSumDef{}, {node.as(DType::I64, is_first), node.vector({0})}) - 1);
  if (node.integer("sorted", 1) == 0) {
    const Expression by_place = sorted_order(node, node.as(DType::I32, node.unsqueeze(firsts, {1})));
    firsts = node.gather(firsts, by_place);
    counts = node.gather(counts, by_place);
    inverse = node.gather(inverted(by_place, node.iota(node.shape_of(by_place))), inverse);
  }
  return {node.gather(x, firsts, axis), firsts, inverse, counts};
}

Value reverse_sequence(NodeImport& node) {
  const int time = node.small_integer("time_axis", 0);
  const int batch = node.small_integer("batch_axis", 1);
  require(node.rank(0) >= 2 && (time == 0 || time == 1) && batch == 1 - time,
          "found the time axis {} and the batch axis {} of rank {}, expected the first two", time, batch,
          node.rank(0));
  const Expression x = node.input(0);
  const Expression steps = node.iota(node.size_of(x, time), node.rank(0) - 1 - time);
  const Expression lengths =
      node.gather(node.input(1), node.iota(node.size_of(x, batch), node.rank(0) - 1 - batch));
  const Expression sources = node.where(steps < lengths, lengths - 1 - steps, steps);
  return node.add(GatherElementsDef{.axis = time}, {x, node.expand(sources, node.shape_of(x))});
}

Value non_zero(NodeImport& node) {
  const Value x = node.input(0);
  Value rest = node.unsqueeze(places_of_non_zero(node, x), {0});
  if (node.rank(0) == 0) return node.slice(rest, 0, 0);
  std::vector<Value> coordinates(node.rank(0));
  for (int axis = node.rank(0) - 1; axis > 0; --axis) {
    coordinates[axis] = node.add(Function::Mod, {rest, node.size_of(x, axis)});
    rest = node.add(Function::Div, {rest, node.size_of(x, axis)});
  }
  coordinates[0] = rest;
  return node.rank(0) == 1 ? rest : node.joined(coordinates);
}

Value non_max_suppression(NodeImport& node) {
  const auto corner = [&](std::int64_t first) {
    return node.add(SliceDef{},
                    {node.input(0), node.vector({first}), node.vector({first + 2}), node.vector({2})});
  };
  Value near = corner(0);
  Value far = corner(2);
  if (node.flag("center_point_box")) {
    const Value reach = node.add(Function::Mul, {far, node.number(0.5, far)});
    far = node.add(Function::Add, {near, reach});
    near = node.add(Function::Sub, {near, reach});
  }
  // Any two opposite corners will do.
  const Value boxes =
      node.joined({node.add(Function::Min, {near, far}), node.add(Function::Max, {near, far})}, 2);
  const std::vector<Value> found = node.add_all(
      ClassNmsDef{}, {boxes, node.input(1), node.has_input(2) ? node.input(2) : node.vector({0}),
                      node.has_input(3) ? node.input(3) : node.builder().scalar(0), node.optional_input(4)});
  return node.add(SliceDef{}, {found[0], node.vector({0}), found[1]});
}

}  // namespace

/// The place of the j-th is where the running count first reaches j + 1.
Expression places_of_non_zero(NodeImport& node, const Value& x) {
  const Value counts =
      node.add(CumSumDef{}, {node.as(DType::I32, node.flat(node.as(DType::Bool, x))), node.vector({0})});
  const Value count = node.add(ReduceDef{.kind = ReduceKind::Sum}, {node.slice(counts, -1)});
  return node.add(SearchDef{}, {counts, node.iota(count) + node.vector({1})});
}

void add_index_converters(Converters& converters) {
  converters.insert({
      {"Gather", gather},
      {"GatherElements",
       [](NodeImport& node) { return node.add(GatherElementsDef{.axis = node.axis(0)}, node.inputs()); }},
      {"GatherND",
       [](NodeImport& node) {
         return node.add(GatherNdDef{.batch_axes = node.small_integer("batch_dims", 0)}, node.inputs());
       }},
      {"Scatter", scatter_elements},
      {"ScatterElements", scatter_elements},
      {"ScatterND", [](NodeImport& node) { return scatter(node, ScatterNdDef{}); }},
      {"TopK", top_k},
      {"CumSum", cum_sum},
      {"NonZero", non_zero},
      {"Compress", compress},
      {"Unique", unique},
      {"ReverseSequence", reverse_sequence},
      {"NonMaxSuppression", non_max_suppression},
  });
}

}  // namespace clarinet::importer
