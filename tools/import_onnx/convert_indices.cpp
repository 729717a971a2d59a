// Operators that take or give indices.
#include "tools/import_onnx/node_import.hpp"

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

Update update_of(const NodeImport& node) {
  return node.choice<Update>("reduction", {{"none", Update::Replace},
                                           {"add", Update::Add},
                                           {"mul", Update::Mul},
                                           {"max", Update::Max},
                                           {"min", Update::Min}});
}

Value scatter_elements(NodeImport& node) {
  return node.add(ScatterElementsDef{.axis = node.axis(0), .update = update_of(node)}, node.inputs());
}

std::vector<Value> top_k(NodeImport& node) {
  const Value k = node.has("k") ? node.vector({node.integer("k", 0)}) : node.input(1);
  return node.builder().add_node(
      Builder::to_union(TopKDef{.axis = node.axis(-1), .largest = node.integer("largest", 1) != 0}),
      {node.input(0), k}, node.name());
}

Value cum_sum(NodeImport& node) {
  return node.add(
      CumSumDef{.exclusive = node.integer("exclusive", 0) != 0, .reverse = node.integer("reverse", 0) != 0},
      node.inputs());
}

/// The host reads only the count. The place of the j-th is where the running count first reaches j + 1.
Value non_zero(NodeImport& node) {
  const Value x = node.input(0);
  const Value counts =
      node.add(CumSumDef{}, {node.as(DType::I32, node.flat(node.as(DType::Bool, x))), node.vector({0})});
  const Value count = node.add(ReduceDef{.kind = ReduceKind::Sum}, {node.slice(counts, -1)});
  const Value ranks = node.add(Function::Add, {node.add(IotaDef{}, {count}), node.vector({1})});
  Value rest = node.add(UnsqueezeDef{.axes = {0}}, {node.add(SearchDef{}, {counts, ranks})});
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
  if (node.integer("center_point_box", 0) != 0) {
    const Value reach = node.add(Function::Mul, {far, node.number(0.5, far)});
    far = node.add(Function::Add, {near, reach});
    near = node.add(Function::Sub, {near, reach});
  }
  // Any two opposite corners will do.
  const Value boxes =
      node.joined({node.add(Function::Min, {near, far}), node.add(Function::Max, {near, far})}, 2);
  const std::vector<Value> found = node.builder().add_node(
      Builder::to_union(ClassNmsDef{}),
      {boxes, node.input(1), node.has_input(2) ? node.input(2) : node.vector({0}),
       node.has_input(3) ? node.input(3) : node.builder().scalar(0), node.optional_input(4)},
      node.name());
  return node.add(SliceDef{}, {found[0], node.vector({0}), found[1]});
}

}  // namespace

void add_index_converters(Converters& converters) {
  converters.insert({
      {"Gather", single(gather)},
      {"GatherElements", single([](NodeImport& node) {
         return node.add(GatherElementsDef{.axis = node.axis(0)}, node.inputs());
       })},
      {"GatherND", single([](NodeImport& node) {
         return node.add(GatherNdDef{.batch_axes = node.small_integer("batch_dims", 0)}, node.inputs());
       })},
      {"Scatter", single(scatter_elements)},
      {"ScatterElements", single(scatter_elements)},
      {"ScatterND", single([](NodeImport& node) {
         return node.add(ScatterNdDef{.update = update_of(node)}, node.inputs());
       })},
      {"TopK", top_k},
      {"CumSum", single(cum_sum)},
      {"NonZero", single(non_zero)},
      {"NonMaxSuppression", single(non_max_suppression)},
  });
}

}  // namespace clarinet::importer
