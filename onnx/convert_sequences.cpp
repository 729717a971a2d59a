#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Sequence sequence_of(NodeImport& node) {
  const Sequence* sequence = node.has_input(0) ? node.scope().find_sequence(node.proto().input(0)) : nullptr;
  require(sequence != nullptr, "input 0 is no sequence, expected one");
  return *sequence;
}

std::vector<Value> give(NodeImport& node, Sequence sequence) {
  require(node.output_count() == 1, "found {} outputs, expected 1", node.output_count());
  node.scope().sequences[node.proto().output(0)] = std::move(sequence);
  return {};
}

void append(NodeImport& node, Sequence& sequence, const Value& item) {
  const auto rank = static_cast<int>(node.builder().info(item).shape.size());
  require(sequence.rank < 0 || sequence.rank == rank, "an item has rank {}, expected the others' {}", rank,
          sequence.rank);
  sequence.rank = rank;
  sequence.elements = node.joined({sequence.elements, node.flat(item)});
  sequence.shapes = node.joined({sequence.shapes, node.vector({1}), node.shape_of(item)});
}

Value shape_table(NodeImport& node, const Sequence& sequence) {
  require(sequence.rank >= 0, "the sequence has no item yet, expected one before it is read");
  return node.reshape(sequence.shapes, {node.vector({-1, sequence.rank + 1})});
}

Value packed_item(NodeImport& node, const Sequence& sequence, const Value& index) {
  const Value table = shape_table(node, sequence);
  const auto of_item = [&](const Value& list) {
    return node.builder().on_host(node.flat(node.add(GatherDef{}, {list, index})));
  };
  const Value sizes = node.add(ReduceDef{.kind = ReduceKind::Product, .axes = {1}}, {table});
  const Value end = of_item(node.add(CumSumDef{}, {sizes, node.vector({0})}));
  const Value elements =
      node.add(SliceDef{}, {sequence.elements, node.add(Function::Sub, {end, of_item(sizes)}), end});
  return node.reshape(elements, {node.slice(of_item(table), 1)});
}

/// A constant position among `count`, counted from either end.
std::optional<std::int64_t> known_position(const NodeImport& node, int input, std::int64_t count,
                                           std::int64_t last) {
  const std::optional<Tensor> given = node.contents(input);
  if (!given) return std::nullopt;
  require(given->integer(0) >= -count && given->integer(0) <= last,
          "found the position {}, expected {} to {}", given->integer(0), -count, last);
  return given->integer(0) + (given->integer(0) < 0 ? count : 0);
}

std::vector<Value> insert(NodeImport& node) {
  Sequence sequence = sequence_of(node);
  require(!sequence.part, "the sequence is a split into an unknown number of parts, expected a fixed number");
  const auto count = std::ssize(sequence.items);
  if (sequence.is_packed()) {
    require(!node.has_input(2), "it inserts into a sequence of unknown length, expected at its end");
    append(node, sequence, node.input(1));
  } else {
    const std::optional<std::int64_t> position =
        node.has_input(2) ? known_position(node, 2, count, count) : count;
    require(position.has_value(), "the position is computed in the run, expected a constant");
    sequence.items.insert(sequence.items.begin() + position.value_or(count), node.input(1));
  }
  return give(node, std::move(sequence));
}

Value at(NodeImport& node) {
  const Sequence sequence = sequence_of(node);
  if (sequence.part) return sequence.part(node, node.input(1));
  const auto count = std::ssize(sequence.items);
  const std::optional<std::int64_t> position =
      sequence.is_packed() ? std::nullopt : known_position(node, 1, count, count - 1);
  return position ? sequence.items[*position] : packed_item(node, packed(node, sequence), node.input(1));
}

std::vector<Value> erase(NodeImport& node) {
  Sequence sequence = sequence_of(node);
  require(!sequence.part && !sequence.is_packed() && !sequence.items.empty(),
          "the sequence's length is unknown or 0, expected a fixed one");
  const auto count = std::ssize(sequence.items);
  const std::optional<std::int64_t> position =
      node.has_input(1) ? known_position(node, 1, count, count - 1) : count - 1;
  require(position.has_value(), "the position is computed in the run, expected a constant");
  sequence.items.erase(sequence.items.begin() + position.value_or(0));
  return give(node, std::move(sequence));
}

Value length(NodeImport& node) {
  const Sequence sequence = sequence_of(node);
  Value count = sequence.part ? sequence.part_count : Value{node.vector({std::ssize(sequence.items)})};

  if (sequence.is_packed()) count = node.size_of(shape_table(node, sequence), 0);
  return node.reshape(count, {node.vector({})});
}

std::vector<Value> split(NodeImport& node) {
  const int axis = node.axis(0);
  const bool by_list = node.has_input(1) && node.rank(1) == 1;
  const bool drops_axis = !node.has_input(1) && node.integer("keepdims", 1) == 0;
  const Value sizes = node.has_input(1) ? node.sizes(1) : node.vector({1});
  const Value x = by_list ? checked_for_split(node, sizes, axis) : Value{node.input(0)};
  const Value whole = node.size_of(x, axis);
  const Value count =
      by_list
          ? node.shape_of(sizes)
          : node.add(Function::Div,
                     {node.add(Function::Add, {whole, node.add(Function::Sub, {sizes, node.vector({1})})}),
                      sizes});
  Sequence sequence{.dtype = node.info(0).dtype, .part_count = count};
  sequence.part = [=](NodeImport& reader, const Value& given) {
    const Value index = reader.add(
        Function::Mod, {reader.flat(reader.as(DType::I64, reader.builder().on_host(given))), count});
    const Value size = by_list ? reader.add(GatherDef{}, {sizes, index}) : sizes;
    const Value start =
        by_list ? reader.add(GatherDef{},
                             {reader.add(CumSumDef{.exclusive = true}, {sizes, reader.vector({0})}), index})
                : reader.add(Function::Mul, {index, size});
    const Value part =
        reader.add(SliceDef{}, {x, start, reader.add(Function::Add, {start, size}), reader.vector({axis})});
    return drops_axis ? reader.add(SqueezeDef{.axes = {axis}}, {part}) : part;
  };
  constexpr std::int64_t most_listed = 4096;
  if (const std::optional<Tensor> known = node.builder().contents(count);
      known && known->integer(0) <= most_listed) {
    for (std::int64_t i = 0; i < known->integer(0); ++i)
      sequence.items.push_back(sequence.part(node, node.vector({i})));
    sequence.part = nullptr;
  }
  return give(node, std::move(sequence));
}

/// Items of unequal sizes on a later axis are joined one iteration at a time.
Value joined_in_iteration(NodeImport& node, const Sequence& sequence, int axis) {
  Builder& outer = node.builder();
  const Value first = packed_item(node, sequence, node.vector({0}));
  Builder body;
  GraphImport scope{node.scope().model, body};
  onnx::NodeProto proto;
  proto.set_name(node.name());
  NodeImport inner{scope, proto};
  const Value iteration = body.input("iteration", DType::I64, {});
  const Value so_far = input_like(body, "joined", outer.info(first));
  Sequence own = sequence;
  own.elements = input_like(body, "elements", outer.info(sequence.elements));
  own.shapes = input_like(body, "shapes", outer.info(sequence.shapes));
  body.output(
      "joined",
      inner.joined(
          {so_far, packed_item(inner, own, inner.add(Function::Add, {iteration, inner.vector({1})}))}, axis));
  std::vector<Builder> bodies;
  bodies.push_back(std::move(body));
  const Value iterations =
      node.add(Function::Sub, {node.size_of(shape_table(node, sequence), 0), node.vector({1})});
  return outer.add_node(Builder::to_union(LoopDef{.carried = 1}),
                        {iterations, {}, first, sequence.elements, sequence.shapes}, node.name(), {},
                        std::move(bodies))[0];
}

Value concat(NodeImport& node) {
  Sequence sequence = sequence_of(node);
  require(!sequence.part, "the sequence is a split into an unknown number of parts, expected a fixed number");
  const bool stacks = node.flag("new_axis");
  const int given = node.small_integer("axis", 0);
  if (!sequence.is_packed()) {
    for (Value& item : sequence.items) item = stacks ? node.add(UnsqueezeDef{.axes = {given}}, {item}) : item;
    return node.joined(sequence.items, given);
  }
  const Value table = shape_table(node, sequence);
  const int rank = sequence.rank + (stacks ? 1 : 0);
  require(given >= -rank && given < rank, "found axis {}, expected {} to {}", given, -rank, rank - 1);
  const int axis = (given + rank) % rank;
  if (!stacks && axis > 0) return joined_in_iteration(node, sequence, axis);
  // The first row's sum over no rows is zeros, so an empty sequence gives an empty tensor.
  const auto summed = [&](const Value& rows) {
    return node.builder().on_host(
        node.add(ReduceDef{.kind = ReduceKind::Sum, .axes = {0}, .keep_axes = false}, {rows}));
  };
  const int leading = stacks ? 0 : 1;
  const Value whole =
      node.reshape(sequence.elements, {node.slice(summed(table), leading, leading + 1),
                                       node.slice(summed(node.slice(table, 0, 1)), leading + 1)});
  std::vector<int> order = axis_order(Format::Bfyx, rank);
  std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
  return node.transpose(whole, order);
}

std::vector<Value> identity(NodeImport& node) {
  const Sequence* sequence = node.has_input(0) ? node.scope().find_sequence(node.proto().input(0)) : nullptr;
  return sequence != nullptr ? give(node, *sequence) : std::vector<Value>{node.input(0)};
}

}  // namespace

Sequence packed(NodeImport& node, const Sequence& sequence) {
  if (sequence.is_packed()) return sequence;
  require(!sequence.part, "the sequence is a split into an unknown number of parts, expected a fixed number");
  const DType dtype = sequence.items.empty() ? sequence.dtype : node.builder().info(sequence.items[0]).dtype;
  Sequence result{.dtype = dtype, .elements = node.constant({dtype, {0}}), .shapes = node.vector({})};
  for (const Value& item : sequence.items) append(node, result, item);
  return result;
}

void add_sequence_converters(Converters& converters) {
  converters.insert({
      {"SequenceEmpty",
       [](NodeImport& node) {
         return give(node, {dtype_from_onnx(node.integer("dtype", onnx::TensorProto::FLOAT))});
       }},
      {"SequenceConstruct", [](NodeImport& node) { return give(node, {node.info(0).dtype, node.inputs()}); }},
      {"SequenceInsert", insert},
      {"SequenceAt", at},
      {"SequenceErase", erase},
      {"SequenceLength", length},
      {"SplitToSequence", split},
      {"ConcatFromSequence", concat},
      {"Identity", identity},
  });
}

}  // namespace clarinet::importer
