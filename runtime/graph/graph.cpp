#include "runtime/graph/graph.hpp"

#include <algorithm>
#include <ranges>

#include "base/image_input.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {
namespace {

void remove_one(std::vector<const Node*>& all, const Node* node) { all.erase(std::ranges::find(all, node)); }

void check_preprocessing(const Preprocessing& steps, const TensorInfo& input) {
  require((steps.height == 0) == (steps.width == 0),
          "the photo's size is {}x{}, expected two positive sizes or none", steps.height, steps.width);
  check_fit(steps);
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
    const bool adds = node->def->as_step != nullptr &&
                      node->def->as_step(graph.view(*node), 0).function == schema::Function::Add;
    if (!adds && node->def->view == nullptr) return false;
    id = node->inputs[adds && graph.value(node->inputs[0]).is_constant ? 1 : 0];
  }
  return node != nullptr && node->epilogue.empty();
}

}  // namespace

std::vector<ValueId> Node::reads() const {
  std::vector<ValueId> ids = prologue ? static_cast<const Node&>(*prologue).reads() : std::vector<ValueId>{};
  ids.insert(ids.end(), inputs.begin() + (prologue ? 1 : 0), inputs.end());
  for (const ops::Step& step : epilogue) ids.push_back(step.operand);
  std::erase(ids, no_value);
  return ids;
}

std::vector<const Node*> Node::stages() const {
  std::vector<const Node*> nodes;
  for (const ops::Node* each = this; each != nullptr; each = each->prologue.get())
    nodes.insert(nodes.begin(), static_cast<const Node*>(each));
  return nodes;
}

std::vector<const Node*> live_nodes(const Graph& graph,
                                    const std::function<bool(const Node&)>& reads_inputs) {
  std::vector<const Node*> live;
  std::vector<bool> is_read(graph.values().size());
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return is_read[id] || graph.is_returned(id); }))
      continue;
    live.push_back(&node);
    for (const ValueId id : reads_inputs(node) ? node.reads() : std::vector<ValueId>{}) is_read[id] = true;
  }
  return {live.rbegin(), live.rend()};
}

const Node* sole_producer(const Graph& graph, ValueId id) {
  return graph.use_count(id) == 1 && graph.origin(id) == Origin::Device ? graph.producer(id) : nullptr;
}

std::vector<Axis> to_axes(const ops::Dims& dims) {
  std::vector<Axis> axes;
  axes.reserve(dims.size());
  for (const ops::Dim& dim : dims) axes.push_back(dim.fixed() ? Axis{dim.value()} : Axis{formula_of(dim)});
  return axes;
}

std::vector<TensorInfo> input_infos(const Graph& graph) {
  std::vector<TensorInfo> infos(graph.inputs().size());
  std::ranges::transform(graph.inputs(), infos.begin(), &Input::info);
  return infos;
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

Graph::Graph(const Graph& other)
    : fold_budget{other.fold_budget},
      nodes_{other.nodes_},
      values_{other.values_},
      links_{other.links_},
      inputs_{other.inputs_},
      outputs_{other.outputs_},
      ids_{other.ids_} {
  for (Links& links : links_) links.readers.clear();
  for (auto node = nodes_.begin(); node != nodes_.end(); ++node) {
    link(node);
    for (std::shared_ptr<Graph>& body : node->bodies) body = std::make_shared<Graph>(*body);
  }
}

ValueId Graph::find(const std::string& name) const {
  const auto found = ids_.find(name);
  return found == ids_.end() ? no_value : found->second;
}

std::string Graph::unused_name(const std::string& wanted) const {
  std::string name = wanted;
  for (std::size_t number = ids_.size(); ids_.contains(name); ++number)
    name = fmt::format("{}_{}", wanted, number);
  return name;
}

ValueId Graph::add_value(const std::string& name) {
  values_.emplace_back().name = unused_name(name);
  links_.emplace_back();
  return ids_[values_.back().name] = static_cast<ValueId>(values_.size()) - 1;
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

ValueId Graph::add_constant(const std::string& name, const Tensor& contents) {
  const ValueId id = add_value(name);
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
    require(!std::ranges::contains(outputs_, output.name, &Output::name),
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

std::vector<Input> Graph::take_inputs() {
  for (const Input& input : inputs_) ids_.erase(input.info.name);
  return std::exchange(inputs_, {});
}

std::vector<Output> Graph::take_outputs() {
  for (Links& links : links_) links.times_returned = 0;
  return std::exchange(outputs_, {});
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

void Graph::set_preprocessing(const std::string& input, const Preprocessing& steps) {
  TensorInfo& info = std::ranges::find(inputs_, find(input), &Input::value)->info;
  with_context(fmt::format("input '{}'", input), [&] { check_preprocessing(steps, info); });
  info.preprocessing = steps;
}

std::vector<ValueId> Graph::add(Node node, const std::vector<std::string>& output_names) {
  node.outputs.clear();
  const std::size_t count = with_node_context(node, [&] {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != no_value && ops::definition_of(node.op.type).inputs.host.has(i))
        node.inputs[i] = on_host(node.inputs[i]);
    }
    node.results = results_of(node, values_);
    return output_types(node, values_).size();
  });
  for (std::size_t i = 0; i < count; ++i)
    node.outputs.push_back(
        add_value(i < output_names.size() && !output_names[i].empty() ? output_names[i] : node.name));
  return insert(cursor.value_or(nodes_.end()), std::move(node))->outputs;
}

ValueId Graph::on_host(ValueId id) {
  if (origin(id) == Origin::Constant || origin(id) == Origin::Host) return id;
  if (!readbacks_.contains(id) || producer(readbacks_[id]) == nullptr)
    readbacks_[id] = add(make_node(values_[id].name + ":host", schema::ReadbackDef{}, {id}))[0];
  return readbacks_[id];
}

Graph::Position Graph::insert(Position before, Node node) {
  infer(node);
  for (const ValueId id : node.reads()) {
    if (const Node* earlier = producer(id)) node.depth = std::max(node.depth, earlier->depth + 1);
  }
  const auto position = nodes_.insert(before, std::move(node));
  link(position);
  return position;
}

void Graph::link(Position node) {
  for (const ValueId id : node->reads()) links_[id].readers.push_back(&*node);
  for (const ValueId id : node->outputs) links_[id].producer = node;
}

void Graph::infer(Node& node) {
  for (const ValueId id : node.outputs) {
    values_[id].data.reset();
    values_[id].elements.reset();
  }
  const Origin origin = with_node_context(node, [&] {
    node.def = &ops::definition_of(node.op.type);
    node.results = results_of(node, values_);
    infer_types(node, values_);
    return resolve_on_host(node);
  });
  for (const ValueId id : node.outputs) {
    links_[id].origin = origin;
    values_[id].is_constant = origin == Origin::Constant;
  }
}

/// Small results of constants and shapes are worked out at once, since later shapes may depend on them.
Origin Graph::resolve_on_host(const Node& node) {
  const std::vector<ValueId> reads = node.reads();
  const auto all_reads = [&](auto holds) { return std::ranges::all_of(reads, holds); };
  if (!node.bodies.empty() || !node.epilogue.empty()) return Origin::Device;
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

void Graph::erase_if_unused(ValueId id) {
  const auto is_unused = [&](ValueId each) { return use_count(each) == 0; };
  for (std::vector pending{id}; !pending.empty();) {
    id = pending.back();
    pending.pop_back();
    // Weights that were folded into others would otherwise stay in memory.
    if (is_unused(id)) values_[id].data.reset();
    const std::optional<Position> node = links_[id].producer;
    if (!node || !std::ranges::all_of((*node)->outputs, is_unused)) continue;
    for (const ValueId read : (*node)->reads()) {
      remove_one(links_[read].readers, &**node);
      pending.push_back(read);
    }
    for (const ValueId output : (*node)->outputs) links_[output].producer.reset();
    if (cursor == node) ++*cursor;
    nodes_.erase(*node);
  }
}

void Graph::redirect(ValueId from, ValueId to) {
  for (const Node* reader : std::exchange(links_[from].readers, {})) {
    Node& node = **links_[reader->outputs[0]].producer;
    std::ranges::replace(node.inputs, from, to);
    for (ops::Step& step : node.epilogue) step.operand = step.operand == from ? to : step.operand;
    links_[to].readers.push_back(reader);
  }
  for (std::size_t i = 0; is_returned(from); ++i) redirect_output(i, from, to);
}

void Graph::swap_producers(ValueId first, ValueId second) {
  ops::Value& a = values_[first];
  ops::Value& b = values_[second];
  const auto inferred = [&](ops::Value& value, Links& links) {
    return std::tie(value.dtype, value.shape, value.data, value.is_constant, value.elements, links.origin,
                    links.producer);
  };
  auto other = inferred(b, links_[second]);
  inferred(a, links_[first]).swap(other);
  for (const auto& [now, before] : {std::pair{first, second}, std::pair{second, first}}) {
    if (links_[now].producer) std::ranges::replace((*links_[now].producer)->outputs, before, now);
  }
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
