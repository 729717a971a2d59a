#include "runtime/graph/graph.hpp"

#include <algorithm>

#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {
namespace {

void remove_one(std::vector<const Node*>& readers, const Node* node) {
  readers.erase(std::ranges::find(readers, node));
}

void check_preprocessing(const Preprocessing& steps, const TensorInfo& input) {
  require(steps.height >= 0 && steps.width >= 0 && (steps.height == 0) == (steps.width == 0),
          "the photo's size is {}x{}, expected two positive sizes or none", steps.height, steps.width);
  require(steps.crop_fraction >= 0.1F && steps.crop_fraction <= 1,
          "the crop fraction is {}, expected 0.1 to 1", steps.crop_fraction);
  require(input.shape.size() == 3 || input.shape.size() == 4,
          "it has preprocessing and rank {}, expected rank 3 or 4", input.shape.size());
  for (const std::vector<float>* values : {&steps.mean, &steps.deviation}) {
    require(values->size() <= 1 || values->size() == 3, "a mean or deviation has {} values, expected 1 or 3",
            values->size());
  }
  for (const float value : steps.deviation)
    require(value > 0, "a deviation is {}, expected more than 0", value);
}

/// Looks through views, and through the sum with a bias.
bool holds_logits(const Graph& graph, ValueId id) {
  const Node* node = graph.producer(id);
  for (; node != nullptr && node->def->flow != ops::Flow::Dense; node = graph.producer(id)) {
    const schema::ElementwiseDef* op = node->op.AsElementwise();
    const bool adds = op != nullptr && op->function == schema::Function::Add;
    if (!adds && node->def->view == nullptr) return false;
    id = node->inputs[adds && graph.value(node->inputs[0]).is_constant ? 1 : 0];
  }
  return node != nullptr && node->epilogue.empty();
}

}  // namespace

std::vector<ValueId> Node::reads() const {
  std::vector<ValueId> ids = inputs;
  for (const ops::Step& step : epilogue) ids.push_back(step.operand);
  std::erase(ids, no_value);
  return ids;
}

Node make_node(std::string name, schema::OpUnion op, std::vector<ValueId> inputs,
               std::vector<ValueId> outputs) {
  Node node;
  node.name = std::move(name);
  node.op = std::move(op);
  node.inputs = std::move(inputs);
  node.outputs = std::move(outputs);
  return node;
}

std::vector<Axis> to_axes(const ops::Dims& dims) {
  std::vector<Axis> axes;
  axes.reserve(dims.size());
  for (const ops::Dim& dim : dims) axes.push_back(dim.fixed() ? Axis{dim.value()} : Axis{formula_of(dim)});
  return axes;
}

std::vector<TensorInfo> output_infos(const Graph& graph) {
  std::vector<TensorInfo> infos;
  for (const Output& output : graph.outputs()) {
    const ops::Value& value = graph.value(output.value);
    infos.push_back({output.name, value.dtype, to_axes(value.shape), output.format, std::nullopt, output.role,
                     holds_logits(graph, output.value)});
    if (output.count != no_value) infos.back().shape[0] = graph.value(output.count).name;
  }
  return infos;
}

ValueId Graph::add_value(std::string name) {
  values_.emplace_back().name = std::move(name);
  links_.emplace_back();
  return static_cast<ValueId>(values_.size()) - 1;
}

ValueId Graph::add_input(const TensorInfo& info) {
  return with_context(fmt::format("input '{}'", info.name), [&] {
    ops::TensorType type{info.dtype};
    for (const Axis& axis : info.shape)
      type.shape.push_back(axis.name.empty() ? axis.size : ops::Dim::named(axis.name));
    check_limits(type);
    const ops::Arrangement arrangement = ops::Arrangement::of(info.format, type.shape.size());
    if (info.preprocessing) check_preprocessing(*info.preprocessing, info);
    const ValueId id = add_value(info.name);
    static_cast<ops::TensorType&>(values_[id]) = type;
    values_[id].arrangement = arrangement;
    links_[id].origin = Origin::Input;
    inputs_.push_back({info, id});
    return id;
  });
}

ValueId Graph::add_constant(std::string name, const Tensor& contents) {
  const ValueId id = add_value(std::move(name));
  make_constant(id, contents);
  // Weights pass through several folds on their way into a layer.
  constexpr double folds = 16;
  fold_budget += folds * static_cast<double>(contents.size());
  return id;
}

bool Graph::comes_before(const Node& first, const Node& second) const {
  const std::list<Node>::const_iterator start = links_[first.outputs[0]].producer.value_or(Position{});
  return std::any_of(std::next(start), nodes_.end(), [&](const Node& node) { return &node == &second; });
}

void Graph::make_constant(ValueId id, const Tensor& contents) {
  set_contents(values_[id], contents.in_format(Format::Bfyx));
  values_[id].is_constant = true;
  links_[id].origin = Origin::Constant;
}

void Graph::add_output(const Output& output) {
  with_context(fmt::format("output '{}'", output.name), [&] {
    require(!output.name.empty(), "it has no name, expected one");
    require(std::ranges::count(outputs_, output.name, &Output::name) == 0,
            "the name is used twice, expected once");
    axis_order(output.format, values_[output.value].shape.size());
    if (output.count == no_value) return;
    const ops::Value& count = values_[output.count];
    require(count.dtype == DType::I32 && ops::product(count.shape) == 1 && values_[output.value].rank() > 0,
            "its count {}, expected one i32 that counts axis 0", count.describe());
    ++links_[output.count].times_returned;
  });
  ++links_[output.value].times_returned;
  outputs_.push_back(output);
}

void Graph::set_format(const std::string& name, Format format) {
  const auto input = std::ranges::find(inputs_, name, [](const Input& each) { return each.info.name; });
  const auto output = std::ranges::find(outputs_, name, &Output::name);
  with_context(fmt::format("the format of '{}'", name), [&] {
    require(input != inputs_.end() || output != outputs_.end(),
            "found no such name, expected an input's or an output's");
    if (input != inputs_.end()) {
      values_[input->value].arrangement = ops::Arrangement::of(format, input->info.shape.size());
      input->info.format = format;
    }
    if (output != outputs_.end()) {
      axis_order(format, values_[output->value].shape.size());
      output->format = format;
    }
  });
}

Graph::Position Graph::insert(Position before, Node node) {
  const Origin origin = with_node_context(node, [&] {
    node.def = &ops::definition_of(node.op.type);
    node.results = results_of(node, values_);
    infer_types(node, values_);
    return resolve_on_host(node);
  });
  const auto position = nodes_.insert(before, std::move(node));
  for (const ValueId id : position->reads()) {
    links_[id].readers.push_back(&*position);
    if (const Node* earlier = producer(id)) position->depth = std::max(position->depth, earlier->depth + 1);
  }
  for (const ValueId id : position->outputs) {
    links_[id].producer = position;
    links_[id].origin = origin;
    values_[id].is_constant = origin == Origin::Constant;
  }
  return position;
}

/// Small results of constants and shapes are worked out at once, since later shapes may depend on them.
Origin Graph::resolve_on_host(const Node& node) {
  const std::vector<ValueId> reads = node.reads();
  const auto all_reads = [&](auto holds) { return std::ranges::all_of(reads, holds); };
  if (!node.bodies.empty()) return Origin::Device;
  constexpr double most_eager_work = 1 << 20;
  const bool is_host_work =
      node.def->reads_shapes_only || node.def->ends_segment ||
      (all_reads([&](ValueId id) { return origin(id) == Origin::Constant || origin(id) == Origin::Host; }) &&
       std::ranges::all_of(node.outputs, [&](ValueId id) { return is_small(values_[id]); }) &&
       host_work(node, values_) <= most_eager_work);
  if (!is_host_work) return Origin::Device;
  if (all_reads([&](ValueId id) {
        return node.def->reads_shapes_only ? ops::all_fixed(values_[id].shape)
                                           : origin(id) == Origin::Constant;
      })) {
    evaluate(node, values_);
    return Origin::Constant;
  }
  return infer_elements(node, values_) ? Origin::Constant : Origin::Host;
}

Graph::Position Graph::erase(const Node& node) {
  const Position position = links_[node.outputs[0]].producer.value_or(nodes_.end());
  for (const ValueId id : node.reads()) remove_one(links_[id].readers, &node);
  for (const ValueId id : node.outputs) links_[id].producer.reset();
  return nodes_.erase(position);
}

void Graph::move_to_device(const Node& node) {
  for (const ValueId id : node.outputs) {
    links_[id].origin = Origin::Device;
    values_[id].is_constant = false;
  }
}

void Graph::replace_input(Node& node, int index, ValueId id) {
  remove_one(links_[node.inputs[index]].readers, &node);
  node.inputs[index] = id;
  links_[id].readers.push_back(&node);
}

void Graph::redirect_output(std::size_t index, ValueId from, ValueId to) {
  for (ValueId* returned : {&outputs_[index].value, &outputs_[index].count}) {
    if (*returned != from) continue;
    *returned = to;
    --links_[from].times_returned;
    ++links_[to].times_returned;
  }
}

}  // namespace clarinet::runtime
