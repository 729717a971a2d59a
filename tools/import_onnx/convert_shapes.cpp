// Constants, shapes, and operators that only move data.
#include "tools/import_onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Value constant(NodeImport& node) {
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
  return node.add(ReshapeDef{.allow_zero = node.integer("allowzero", 0) != 0},
                  {node.input(0), node.integers_value("shape", 1)});
}

Value slice(NodeImport& node) {
  return node.add(SliceDef{},
                  {node.input(0), node.integers_value("starts", 1), node.integers_value("ends", 2),
                   node.integers_value("axes", 3), node.optional_input(4)});
}

std::vector<Value> split(NodeImport& node) {
  if (node.output_count() == 1) return {node.input(0)};
  Builder& builder = node.builder();
  const Value axis = builder.integers({node.integer("axis", 0)});
  const Value given = node.integers_value("split", 1);
  const Value sizes = given.name.empty() ? given : builder.on_host(given);
  Value equal_size;
  if (sizes.name.empty()) {
    const Value whole = node.add(GatherDef{}, {node.add(ShapeOfDef{}, {node.input(0)}), axis});
    const Value rounded = node.add(Function::Add, {whole, builder.integers({node.output_count() - 1})});
    equal_size = node.add(Function::Div, {rounded, builder.integers({node.output_count()})});
  }
  std::vector<Value> parts;
  Value start = builder.integers({0});
  for (int i = 0; i < node.output_count(); ++i) {
    const Value end =
        node.add(Function::Add, {start, sizes.name.empty() ? equal_size : node.slice(sizes, i, i + 1)});
    parts.push_back(node.add(SliceDef{}, {node.input(0), start, end, axis}));
    start = end;
  }
  return parts;
}

/// Pads for all axes, from pads for the listed ones.
Value pads_for_all_axes(NodeImport& node, const Value& pads) {
  Builder& builder = node.builder();
  const Value rank = node.vector({node.rank(0)});
  const Value starts = node.add(Function::Mod, {node.as(DType::I64, builder.on_host(node.input(3))), rank});
  return node.add(ScatterElementsDef{},
                  {node.vector(Shape(std::size_t{2} * node.rank(0))),
                   node.joined({starts, node.add(Function::Add, {starts, rank})}), builder.on_host(pads)});
}

Value tile(NodeImport& node) {
  const Value more = node.add(Function::Sub, {node.builder().on_host(node.input(1)), node.vector({1})});
  const Value pads = node.joined(
      {node.vector(Shape(node.rank(0))), node.add(Function::Mul, {node.shape_of(node.input(0)), more})});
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
  const Value span = is(0, 0) ? given(1) : node.add(Function::Sub, {given(1), given(0)});
  Value count = span;
  if (is_float(dtype)) {
    count = node.as(DType::I64, node.add(Function::Ceil, {node.add(Function::Div, {span, given(2)})}));
  } else if (!is(2, 1)) {
    const Value rounding = node.add(Function::Sub, {given(2), node.add(Function::Sign, {given(2)})});
    count = node.add(Function::Div, {node.add(Function::Add, {span, rounding}), given(2)});
  }
  Value values = node.as(wide, node.add(IotaDef{}, {count}));
  if (!is(2, 1)) values = node.add(Function::Mul, {values, given(2)});
  return node.as(dtype, is(0, 0) ? values : node.add(Function::Add, {values, given(0)}));
}

/// DepthToSpace, or with `to_depth` its inverse.
Converter blocks(bool to_depth) {
  return single([to_depth](NodeImport& node) {
    const Value x = node.input(0);
    const std::int64_t side = node.small_integer("blocksize", 0);
    require(side >= 1 && node.rank(0) == 4, "found blocksize {} and rank {}, expected at least 1 and 4", side,
            node.rank(0));
    const auto scaled = [&](int axis, Function function, std::int64_t by) {
      return node.add(function, {node.size_of(x, axis), node.vector({by})});
    };
    const Value batch = node.size_of(x, 0);
    const Value block = node.vector({side});
    if (to_depth) {
      const Value height = scaled(2, Function::Div, side);
      const Value width = scaled(3, Function::Div, side);
      const Value split = node.reshape(x, {batch, node.size_of(x, 1), height, block, width, block});
      return node.reshape(node.transpose(split, {0, 3, 5, 1, 2, 4}),
                          {batch, scaled(1, Function::Mul, side * side), height, width});
    }
    const Value depth = scaled(1, Function::Div, side * side);
    const Value map = node.slice(node.shape_of(x), 2);
    const Value spread =
        node.choice<bool>("mode", {{"DCR", true}, {"CRD", false}})
            ? node.transpose(node.reshape(x, {batch, block, block, depth, map}), {0, 3, 4, 1, 5, 2})
            : node.transpose(node.reshape(x, {batch, depth, block, block, map}), {0, 1, 4, 2, 5, 3});
    return node.reshape(spread,
                        {batch, depth, scaled(2, Function::Mul, side), scaled(3, Function::Mul, side)});
  });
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
  const Value pads = node.integers_value("pads", 1);
  const Value fill =
      node.has("value")
          ? node.builder().constant(Tensor::of<float>({}, {node.real("value", 0)}).cast(node.info(0).dtype))
          : node.optional_input(2);
  return node.add(PadDef{.mode = mode},
                  {node.input(0), node.has_input(3) ? pads_for_all_axes(node, pads) : pads, fill});
}

template <class Op>
Value with_axes(NodeImport& node) {
  return node.add(Op{.axes = node.small_integers("axes")}, {node.input(0), node.optional_input(1)});
}

}  // namespace

void add_shape_converters(Converters& converters) {
  converters.insert({
      {"Constant", single(constant)},
      {"ConstantOfShape", single(constant_of_shape)},
      {"Shape", single(shape)},
      {"Reshape", single(reshape)},
      {"Flatten", single([](NodeImport& node) {
         return node.add(FlattenDef{.axis = node.small_integer("axis", 1)}, node.inputs());
       })},
      {"Squeeze", single(with_axes<SqueezeDef>)},
      {"Unsqueeze", single(with_axes<UnsqueezeDef>)},
      {"Transpose", single([](NodeImport& node) {
         return node.add(TransposeDef{.order = node.small_integers("perm")}, node.inputs());
       })},
      {"Expand", single([](NodeImport& node) { return node.add(ExpandDef{}, node.inputs()); })},
      {"Slice", single(slice)},
      {"Split", split},
      {"Concat", single(concat)},
      {"Size", single(size)},
      {"Tile", single(tile)},
      {"Range", single(range)},
      {"DepthToSpace", blocks(false)},
      {"SpaceToDepth", blocks(true)},
      {"Pad", single(pad)},
  });
}

}  // namespace clarinet::importer
