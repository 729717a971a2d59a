// Every kernel can write any layout, so each value takes the one that costs its readers least, and a reorder
// is needed only where they disagree, or where nothing produces the value.
#include <algorithm>
#include <ranges>

#include "runtime/passes/passes.hpp"

namespace clarinet::runtime {
namespace {

using ops::Arrangement;
using ops::Layout;

/// In the units of one kernel that reads a layout which it does not prefer.
constexpr int reorder_cost = 1000;

bool satisfies(const Layout& layout, const ops::InputLayout& need) {
  return layout.has_rows_along(need.inner_axis, need.alignment);
}

bool is_returnable(const Layout& layout, Format format) {
  return layout.same_places(Layout::dense(layout.shape, Arrangement::of(format, layout.shape.size())));
}

/// Calls `visit(id, layout)` for a value and every view of it. Gives how many views this layout rules out.
/// Those are taken of a row-major copy instead, so that an early one does not hide what the later ones cost.
template <class Visit>
int for_each_view(const Graph& graph, ValueId root, const Layout& root_layout, const Visit& visit) {
  int impossible = 0;
  std::vector<std::pair<ValueId, Layout>> pending{{root, root_layout}};
  while (!pending.empty()) {
    const auto [id, layout] = std::move(pending.back());
    pending.pop_back();
    visit(id, layout);
    for (const Node* reader : graph.readers(id)) {
      if (!reader->is_view || reader->inputs[0] != id) continue;
      std::optional<Layout> view = reader->def->view(graph.view(*reader), layout);
      if (!view) {
        ++impossible;
        view = reader->def->view(graph.view(*reader), Layout::row_major(layout.shape));
      }
      if (view) pending.emplace_back(reader->outputs[0], std::move(*view));
    }
  }
  return impossible;
}

/// What it costs the readers of a value, and of its views, if it has this layout.
int cost_of(const Graph& graph, ValueId root, const Layout& root_layout) {
  int cost = 0;
  const int impossible_views = for_each_view(graph, root, root_layout, [&](ValueId id, const Layout& layout) {
    for (const Node* reader : graph.readers(id)) {
      if (reader->def->ends_segment && !is_returnable(layout, Format::Bfyx)) cost += reorder_cost;
      for (const ops::InputLayout& need : reader->layouts.inputs) {
        if (reader->inputs[need.input] == id && !satisfies(layout, need))
          cost += need.required ? reorder_cost : 1;
      }
    }
    if (!graph.is_returned(id)) return;
    for (const Output& output : graph.outputs()) {
      if (output.value == id && !is_returnable(layout, output.format)) cost += reorder_cost;
      if (output.count == id && layout.offset != 0) cost += reorder_cost;
    }
  });
  return cost + impossible_views * reorder_cost;
}

/// The order of a layout's axes in memory, as far as its pitches show it.
Arrangement like(const Layout& layout) {
  const std::size_t rank = layout.shape.size();
  for (int axis = static_cast<int>(rank) - 1; axis >= 0; --axis) {
    if (layout.shape[axis] != 1 && layout.pitches[axis] == 1) return Arrangement::with_inner(axis, rank);
  }
  return Arrangement::of(Format::Bfyx, rank);
}

/// A kernel with no preference follows its largest input, so that a layout carries on through the graph.
Arrangement preferred(const Graph& graph, const Node& node, const ops::Value& output) {
  if (node.layouts.output && node.layouts.output->order.size() == output.shape.size())
    return *node.layouts.output;
  const ops::Value* followed = nullptr;
  for (const ValueId id : node.reads()) {
    const ops::Value& input = graph.value(id);
    const bool is_better =
        followed == nullptr || (input.shape == output.shape && followed->shape != output.shape);
    if (input.rank() == output.rank() && !input.is_constant && is_better) followed = &input;
  }
  return followed != nullptr ? like(followed->device.layout)
                             : Arrangement::of(Format::Bfyx, output.shape.size());
}

Arrangement cheapest(const Graph& graph, ValueId id, const Arrangement& first_choice) {
  const ops::Dims& shape = graph.value(id).shape;
  Arrangement best = first_choice;
  int lowest = cost_of(graph, id, Layout::dense(shape, best));
  if (lowest == 0) return best;
  int alignment = 1;
  for (const Node& node : graph.nodes()) {
    for (const ops::InputLayout& need : node.layouts.inputs) alignment = std::max(alignment, need.alignment);
  }
  std::vector<std::vector<int>> orders{first_choice.order, axis_order(Format::Bfyx, shape.size())};
  for (int axis = 0; axis < std::ssize(shape); ++axis)
    orders.push_back(Arrangement::with_inner(axis, shape.size()).order);
  // Behind a transpose any order may be the right one.
  for (std::vector<int> order = orders[1]; shape.size() <= 5 && std::ranges::next_permutation(order).found;) {
    orders.push_back(order);
  }
  for (const std::vector<int>& order : orders) {
    for (const Arrangement& option : {Arrangement{order}, Arrangement{order, alignment}}) {
      if (const int cost = lowest > 0 ? cost_of(graph, id, Layout::dense(shape, option)) : 0; cost < lowest) {
        best = option;
        lowest = cost;
      }
    }
  }
  return best;
}

class Assigner {
 public:
  explicit Assigner(Graph& graph) : graph_{graph} {}

  void run() {
    for (const Input& input : graph_.inputs()) arrange(input.value, graph_.value(input.value).arrangement);
    for (auto position = graph_.nodes().begin(); position != graph_.nodes().end(); ++position) {
      if (position->is_view) assign_view(position);
      if (position->family != nullptr) assign_kernel(position);
      if (position->def->ends_segment) make_inputs_plain(position);
    }
    for (std::size_t i = 0; i < graph_.outputs().size(); ++i) {
      make_returnable(i, graph_.outputs()[i].value, graph_.outputs()[i].format);
      if (graph_.outputs()[i].count != no_value) make_returnable(i, graph_.outputs()[i].count, Format::Bfyx);
    }
  }

 private:
  void arrange(ValueId id, const Arrangement& arrangement) {
    ops::Value& value = graph_.values()[id];
    value.device.layout = Layout::dense(value.shape, arrangement);
    value.arrangement = arrangement;
  }

  void assign_view(Graph::Position node) {
    const auto view = [&] {
      return node->def->view(graph_.view(*node), graph_.value(node->inputs[0]).device.layout);
    };
    if (!view()) {
      const ops::Value& input = graph_.value(node->inputs[0]);
      const Arrangement row_major = Arrangement::of(Format::Bfyx, input.shape.size());
      const ValueId copy = reordered(node, node->inputs[0], row_major, input.device.dtype);
      graph_.replace_input(*node, 0, copy);
      // Another order may allow the view too, and suit its readers better.
      if (graph_.use_count(copy) == 1) arrange(copy, cheapest(graph_, copy, row_major));
      if (!view()) arrange(copy, row_major);
    }
    graph_.values()[node->outputs[0]].device.layout = view().value_or(Layout{});
  }

  void assign_kernel(Graph::Position node) {
    for (const ops::InputLayout& need : node->layouts.inputs) {
      const ops::DeviceTensor& input = graph_.value(node->inputs[need.input]).device;
      const DType dtype = need.dtype.value_or(input.dtype);
      if (!need.required || (dtype == input.dtype && satisfies(input.layout, need))) continue;
      const Arrangement wanted =
          Arrangement::with_inner(need.inner_axis, input.shape().size(), need.alignment);
      graph_.replace_input(*node, need.input, reordered(node, node->inputs[need.input], wanted, dtype));
    }
    for (const ValueId id : node->outputs)
      arrange(id, cheapest(graph_, id, preferred(graph_, *node, graph_.value(id))));
  }

  /// The host, and other graphs, take tensors row-major and in their stated types.
  void make_inputs_plain(Graph::Position node) {
    for (int i = 0; i < std::ssize(node->inputs); ++i) {
      if (node->inputs[i] == no_value) continue;
      const ops::Value& value = graph_.value(node->inputs[i]);
      const Origin origin = graph_.origin(root_of(graph_, node->inputs[i]));
      const bool is_in_place = origin == graph_.origin(node->inputs[i]) || origin == Origin::Input;
      if (is_in_place && value.device.dtype == value.dtype &&
          is_returnable(value.device.layout, Format::Bfyx))
        continue;
      graph_.replace_input(
          *node, i,
          reordered(node, node->inputs[i], Arrangement::of(Format::Bfyx, value.shape.size()), value.dtype));
    }
  }

  void make_returnable(std::size_t output, ValueId id, Format format) {
    const ops::Value& value = graph_.value(id);
    const bool is_own_memory = graph_.origin(root_of(graph_, id)) == Origin::Device;
    if (is_own_memory && value.device.dtype == value.dtype && is_returnable(value.device.layout, format))
      return;
    const Arrangement wanted = Arrangement::of(format, value.shape.size());
    graph_.redirect_output(output, id, reordered(graph_.nodes().end(), id, wanted, value.dtype));
  }

  /// A copy of a value, which all readers who want the same one share.
  ValueId reordered(Graph::Position before, ValueId source, const Arrangement& arrangement, DType dtype) {
    for (const ValueId copy : copies_[source]) {
      if (graph_.value(copy).arrangement == arrangement && graph_.value(copy).device.dtype == dtype)
        return copy;
    }
    const ValueId copy = graph_.add_value(graph_.value(source).name + ":reorder");
    // It is part of its reader's work, so an overflow names the node that --keep-f32 must be given.
    const std::string name = before == graph_.nodes().end() ? graph_.value(copy).name : before->name;
    const auto node = graph_.insert(before, make_node(name, schema::ReorderDef{}, {source}, {copy}));
    graph_.move_to_device(*node);
    node->family = &node->def->kernels.back();
    ops::Value& value = graph_.values()[copy];
    value.device = {
        {ops::MemoryId::Kind::Value, copy}, dtype, {}, dtype == DType::F16 && value.dtype == DType::F32};
    arrange(copy, arrangement);
    copies_[source].push_back(copy);
    return copy;
  }

  Graph& graph_;
  std::unordered_map<ValueId, std::vector<ValueId>> copies_;
};

/// The value behind a chain of views that nothing else reads.
ValueId behind_views(const Graph& graph, ValueId id) {
  for (const Node* view = sole_producer(graph, id); view != nullptr && view->is_view;
       view = sole_producer(graph, id))
    id = view->inputs[0];
  return id;
}

/// A value that keeps its own arrangement within each row of a place.
Layout in_rows_of(const Layout& place, const ops::Value& value) {
  Layout layout = Layout::dense(value.shape, value.arrangement);
  layout.offset = place.offset;
  layout.pitches[0] = place.pitches[0];
  return layout;
}

/// Whether a value's views lie exactly in `place` if the value lies in its rows, as a head's map does that is
/// flattened channels-last.
bool fills_rows_of(const Graph& graph, ValueId root, ValueId viewed, const Layout& place) {
  const ops::Value& value = graph.value(root);
  if (value.rank() == 0 || value.shape[0] != place.shape[0] || graph.use_count(root) != 1 ||
      product(value.shape) != product(place.shape))
    return false;
  bool fills = false;
  const int impossible = for_each_view(
      graph, root, in_rows_of(place, value),
      [&](ValueId id, const Layout& layout) { fills |= id == viewed && layout.same_places(place); });
  return fills && impossible == 0;
}

Layout own_layout(const Graph& graph, const Values& values, ValueId id) {
  const ops::Value& value = values[id];
  if (value.written_within == no_value) return Layout::dense(value.shape, value.arrangement);
  const Node& whole = *graph.producer(value.written_within);
  const auto input =
      std::ranges::find_if(whole.inputs, [&](ValueId each) { return behind_views(graph, each) == id; });
  const Layout place = whole.def->place_input({whole, values}, static_cast<int>(input - whole.inputs.begin()),
                                              own_layout(graph, values, value.written_within));
  return *input == id ? place : in_rows_of(place, value);
}

}  // namespace

void assign_layouts(Graph& graph) { Assigner{graph}.run(); }

void concatenate_in_place(Graph& graph) {
  // Backwards, so that a concatenation has its own place before its inputs are given theirs.
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (node.family == nullptr || node.def->place_input == nullptr) continue;
    const ops::Value& whole = graph.value(node.outputs[0]);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const ValueId viewed = node.inputs[i];
      const ValueId id = behind_views(graph, viewed);
      ops::Value& part = graph.values()[id];
      const Node* producer = graph.producer(id);
      if (producer == nullptr || producer->family == nullptr || producer->segment != node.segment ||
          part.written_within != no_value || part.device.dtype != whole.device.dtype ||
          std::ranges::count(node.inputs, viewed) > 1) {
        continue;
      }
      const Layout place = node.def->place_input(graph.view(node), i, whole.device.layout);
      // A function of one tensor transposes as fast as the copy would.
      const bool takes_any_order =
          producer->def->as_step != nullptr && producer->reads().size() == 1 && graph.use_count(id) == 1;
      const bool fits = id == viewed ? (takes_any_order ||
                                        part.arrangement.order.back() == whole.arrangement.order.back()) &&
                                           cost_of(graph, id, place) < reorder_cost
                                     : fills_rows_of(graph, id, viewed, place);
      if (!fits) continue;
      part.written_within = graph.values()[viewed].written_within = node.outputs[0];
      if (id == viewed) part.arrangement = whole.arrangement;
      part.device.layout = id == viewed ? place : in_rows_of(place, part);
    }
  }
  for (const Node& node : graph.nodes()) resolve_layouts(graph, node, graph.values());
}

void resolve_layouts(const Graph& graph, const Node& node, Values& values) {
  for (const ValueId id : node.outputs) {
    if (!node.is_view) {
      values[id].device.layout =
          node.family != nullptr ? own_layout(graph, values, id) : Layout::row_major(values[id].shape);
      continue;
    }
    std::optional<Layout> view = node.def->view({node, values}, values[node.inputs[0]].device.layout);
    if (!view)
      with_node_context(node, [] {
        fail(ErrorKind::Input, "these sizes allow no view, expected those that the model implies");
      });
    values[id].device.layout = std::move(view).value_or(Layout{});
  }
}

ValueId root_of(const Graph& graph, ValueId id) {
  while (graph.producer(id) != nullptr && graph.producer(id)->is_view) id = graph.producer(id)->inputs[0];
  while (graph.value(id).written_within != no_value) id = graph.value(id).written_within;
  return id;
}

}  // namespace clarinet::runtime
