// Constants, shapes, and operators that only move data.
#include <limits>

#include "tools/import_onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

constexpr std::int64_t to_the_end = std::numeric_limits<std::int64_t>::max();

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
  Builder& builder = node.builder();
  const Value axis = builder.integers({node.integer("axis", 0)});
  const Value sizes = node.integers_value("split", 1);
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
  const Shape axes = node.integers("axes", 3);
  const std::int64_t rank = node.rank(0);
  // The entry past the given pads is a 0.
  Shape sources(2 * rank, 2 * std::ssize(axes));
  for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
    require(axes[i] >= -rank && axes[i] < rank, "found axis {}, expected {} to {}", axes[i], -rank, rank - 1);
    sources[(axes[i] + rank) % rank] = i;
    sources[(axes[i] + rank) % rank + rank] = i + std::ssize(axes);
  }
  return node.add(GatherDef{}, {node.add(ConcatDef{}, {pads, node.builder().integers({0})}),
                                node.builder().integers(sources)});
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
Converter with_axis(int otherwise) {
  return single([otherwise](NodeImport& node) {
    return node.add(Op{.axis = node.small_integer("axis", otherwise)}, node.inputs());
  });
}

template <class Op>
Value with_axes(NodeImport& node) {
  return node.add(Op{.axes = node.small_integers("axes", 1)}, {node.input(0)});
}

}  // namespace

void add_shape_converters(Converters& converters) {
  converters.insert({
      {"Constant", single(constant)},
      {"ConstantOfShape", single(constant_of_shape)},
      {"Shape", single(shape)},
      {"Reshape", single(reshape)},
      {"Flatten", with_axis<FlattenDef>(1)},
      {"Squeeze", single(with_axes<SqueezeDef>)},
      {"Unsqueeze", single(with_axes<UnsqueezeDef>)},
      {"Transpose", single([](NodeImport& node) {
         return node.add(TransposeDef{.order = node.small_integers("perm")}, node.inputs());
       })},
      {"Expand", single([](NodeImport& node) { return node.add(ExpandDef{}, node.inputs()); })},
      {"Slice", single(slice)},
      {"Split", split},
      {"Concat", with_axis<ConcatDef>(1)},
      {"Gather", with_axis<GatherDef>(0)},
      {"Pad", single(pad)},
  });
}

}  // namespace clarinet::importer
