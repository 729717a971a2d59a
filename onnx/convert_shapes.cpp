// Constants, shapes, and operators that only move data.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Value constant(NodeImport& node) {
  if (node.has("sparse_value")) return node.constant(node.tensor("sparse_value"));
  if (node.has("value_float")) return node.builder().scalar(node.real("value_float", 0));
  if (node.has("value_int"))
    return node.constant(Tensor::of<std::int64_t>({}, {node.integer("value_int", 0)}));
  if (node.has("value_ints")) return node.builder().integers(node.integers("value_ints"));
  const std::vector<float> reals = node.reals("value_floats");
  return node.constant(node.has("value_floats") ? Tensor::of({std::ssize(reals)}, reals)
                                                : node.tensor("value"));
}

Value constant_of_shape(NodeImport& node) {
  const Tensor value = node.has("value") ? node.tensor("value").reshaped({}) : Tensor{DType::F32, {}};
  return node.add(ExpandDef{}, {node.builder().constant(value), node.input(0)});
}

Value shape(NodeImport& node) {
  const Value sizes = node.add(ShapeOfDef{}, {node.input(0)});
  return node.has("start") || node.has("end")
             ? node.slice(sizes, node.integer("start", 0), node.integer("end", to_the_end))
             : sizes;
}

Value reshape(NodeImport& node) {
  return node.add(ReshapeDef{.allow_zero = node.flag("allowzero")},
                  {node.input(0), node.integers_value("shape", 1)});
}

Value slice(NodeImport& node) {
  return node.add(SliceDef{},
                  {node.input(0), node.integers_value("starts", 1), node.integers_value("ends", 2),
                   node.integers_value("axes", 3), node.optional_input(4)});
}

std::vector<Value> split(NodeImport& node) {
  const int axis = node.axis(0);
  const Value given = node.integers_value("split", 1);
  const bool has_sizes = !given.name.empty() && node.builder().info(node.flat(given)).shape[0].size > 0;
  const Value sizes = has_sizes ? node.builder().on_host(given) : Value{};
  require(!has_sizes || node.builder().info(sizes).shape.size() == 1,
          "its sizes are no vector, expected one");
  if (has_sizes) {
    const std::int64_t count = node.builder().info(sizes).shape[0].size;
    require(count == node.output_count(), "found {} sizes, expected one for each of its {} outputs", count,
            node.output_count());
  }
  // Exporters split rows that only a run can count into one part.
  if (node.output_count() == 1 && !(has_sizes && node.builder().contents(sizes))) return {node.input(0)};
  const Value x = has_sizes ? checked_for_split(node, sizes, axis) : Value{node.input(0)};
  std::vector<Value> parts;
  Expression start = node.vector({0});
  for (int i = 0; i < node.output_count(); ++i) {
    const Expression end =
        start + (has_sizes ? node.slice(sizes, i, i + 1)
                           : (node.size_of(x, axis) + (node.output_count() - 1)) / node.output_count());
    parts.push_back(node.output_count() == 1 ? x : Value{node.slice(x, start, end, axis)});
    start = end;
  }
  return parts;
}

/// Pads for all axes, from pads for the listed ones.
Expression pads_for_all_axes(NodeImport& node, const Value& pads, const Expression& axes) {
  const Expression starts = axes % node.rank(0);
  return node.add(ScatterElementsDef{},
                  {node.vector(Shape(std::size_t{2} * node.rank(0))),
                   node.joined({starts, starts + node.rank(0)}), node.builder().on_host(pads)});
}

Value center_crop_pad(NodeImport& node) {
  Shape listed = node.integers("axes");
  for (int axis = 0; !node.has("axes") && axis < node.rank(0); ++axis) listed.push_back(axis);
  const Expression added = node.sizes(1) - node.gather(node.shape_of(node.input(0)), node.vector(listed));
  return node.add(
      PadDef{}, {node.input(0),
                 pads_for_all_axes(node, node.joined({added / 2, added - added / 2}), node.vector(listed))});
}

/// With no axes it drops those that are 1 in every run, since a tensor's rank is fixed.
Value squeeze(NodeImport& node) {
  SqueezeDef op{.axes = node.small_integers("axes")};
  if (!op.axes.empty() || node.has_input(1)) return node.add(op, {node.input(0), node.optional_input(1)});
  const std::vector<clarinet::Axis> shape = node.info(0).shape;
  for (int axis = 0; axis < node.rank(0); ++axis) {
    if (shape[axis].name.empty() && shape[axis].size == 1) op.axes.push_back(axis);
  }
  return op.axes.empty() ? node.input(0) : node.add(op, {node.input(0)});
}

Value tile(NodeImport& node) {
  const Expression more = node.shape_of(node.input(0)) * (node.sizes(1) - 1);
  const Value pads = node.joined({node.vector(Shape(node.rank(0))), more});
  return node.add(PadDef{.mode = PadMode::Wrap}, {node.input(0), pads});
}

Value range(NodeImport& node) {
  Builder& builder = node.builder();
  const DType dtype = node.info(0).dtype;
  const DType wide = is_float(dtype) ? DType::F32 : DType::I64;
  const auto given = [&](int input) { return node.as(wide, builder.on_host(node.input(input))); };
  const auto is = [&](int input, double value) {
    return node.contents(input) && node.contents(input)->real(0) == value;
  };
  Expression count = is(0, 0) ? given(1) : given(1) - given(0);
  if (is_float(dtype)) count = node.as(DType::I64, (count / given(2))(Function::Ceil));
  if (!is_float(dtype) && !is(2, 1)) count = (count + (given(2) - given(2)(Function::Sign))) / given(2);
  Expression values = node.as(wide, node.iota(count));
  if (!is(2, 1)) values = values * given(2);
  return node.as(dtype, is(0, 0) ? values : values + given(0));
}

/// DepthToSpace, or with `to_depth` its inverse.
Converter blocks(bool to_depth) {
  return [to_depth](NodeImport& node) {
    const Value x = node.input(0);
    const std::int64_t side = node.small_integer("blocksize", 0);
    require(side >= 1 && node.rank(0) == 4, "found blocksize {} and rank {}, expected at least 1 and 4", side,
            node.rank(0));
    const auto size = [&](int axis) { return node.size_of(x, axis); };
    const Expression block = node.vector({side});
    const bool blocks_first = node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}});
    if (to_depth) {
      const Value split = node.reshape(x, {size(0), size(1), size(2) / block, block, size(3) / block, block});
      const auto order = blocks_first ? std::vector{0, 3, 5, 1, 2, 4} : std::vector{0, 1, 3, 5, 2, 4};
      return node.reshape(node.transpose(split, order),
                          {size(0), size(1) * block * block, size(2) / block, size(3) / block});
    }
    const Value depth = size(1) / (block * block);
    const Value map = node.slice(node.shape_of(x), 2);
    const Value spread =
        blocks_first
            ? node.transpose(node.reshape(x, {size(0), block, block, depth, map}), {0, 3, 4, 1, 5, 2})
            : node.transpose(node.reshape(x, {size(0), depth, block, block, map}), {0, 1, 4, 2, 5, 3});
    return node.reshape(spread, {size(0), depth, size(2) * block, size(3) * block});
  };
}

Value concat(NodeImport& node) {
  return node.input_count() == 1 ? node.input(0) : node.joined(node.inputs(), node.small_integer("axis", 1));
}

Value size(NodeImport& node) {
  return node.add(ReduceDef{.kind = ReduceKind::Product, .keep_axes = false}, {node.shape_of(node.input(0))});
}

Value pad(NodeImport& node) {
  const auto mode = node.choice<PadMode>("mode", {{"constant", PadMode::Constant},
                                                  {"reflect", PadMode::Reflect},
                                                  {"edge", PadMode::Edge},
                                                  {"wrap", PadMode::Wrap}});
  Expression pads = node.with(node.integers_value(node.opset() < 2 ? "paddings" : "pads", 1));
  if (node.has_input(3)) pads = pads_for_all_axes(node, pads, node.sizes(3));
  const Value fill =
      node.has("value")
          ? node.builder().constant(Tensor::of<float>({}, {node.real("value", 0)}).cast(node.info(0).dtype))
          : node.optional_input(2);
  if (mode != PadMode::Wrap && mode != PadMode::Reflect)
    return node.add(PadDef{.mode = mode}, {node.input(0), pads, fill});
  // What negative pads remove is not repeated.
  pads = node.with(node.builder().on_host(pads));
  const Expression removed = min(pads, 0);
  const std::optional<Tensor> any = node.builder().contents(node.reduce(ReduceKind::Min, removed, {}));
  if (any && any->integer(0) == 0) return node.add(PadDef{.mode = mode}, {node.input(0), pads});
  return node.add(PadDef{.mode = mode}, {node.add(PadDef{}, {node.input(0), removed}), max(pads, 0)});
}

}  // namespace

Value checked_for_split(NodeImport& node, const Value& sizes, int axis) {
  const Expression x = node.input(0);
  const std::optional<Tensor> known = node.builder().contents(sizes);
  for (std::int64_t i = 0; known && i < known->size(); ++i)
    require(known->integer(i) >= 0, "found the size {}, expected none below 0", known->integer(i));
  // One sum after another stays a polynomial in the inputs' sizes, as a reduction would not.
  Expression total = node.vector({0});
  for (std::int64_t i = 0; !known && i < node.builder().info(sizes).shape[0].size; ++i)
    total = total + node.slice(sizes, i, i + 1);
  if (known) total = node.reduce(ReduceKind::Sum, sizes, {});
  const std::optional<Tensor> gap = node.builder().contents(node.size_of(x, axis) - total);
  if (gap && gap->integer(0) == 0) return node.input(0);
  return node.add(SliceDef{.spans = true}, {x, node.vector({0}), total, node.vector({axis})});
}

void add_shape_converters(Converters& converters) {
  converters.insert({
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Shape", shape},
      {"Reshape", reshape},
      {"Flatten",
       [](NodeImport& node) {
         return node.add(FlattenDef{.axis = node.small_integer("axis", 1)}, node.inputs());
       }},
      {"Squeeze", squeeze},
      {"Unsqueeze",
       [](NodeImport& node) {
         return node.add(UnsqueezeDef{.axes = node.small_integers("axes")}, node.inputs());
       }},
      {"CenterCropPad", center_crop_pad},
      {"Transpose",
       [](NodeImport& node) {
         return node.add(TransposeDef{.order = node.small_integers("perm")}, node.inputs());
       }},
      {"Expand", [](NodeImport& node) { return node.add(ExpandDef{}, node.inputs()); }},
      {"Slice", slice},
      {"Split", split},
      {"Concat", concat},
      {"Size", size},
      {"Tile", tile},
      {"Range", range},
      {"DepthToSpace", blocks(false)},
      {"SpaceToDepth", blocks(true)},
      {"Pad", pad},
  });
}

}  // namespace clarinet::importer
