// Sizes that data decides become capacities, with a count on the device. Shape arithmetic then works on the
// capacities by itself. A node that takes entries one by one stays as it is, and the few that would see the
// entries past the count get those masked.
#include <set>

#include "base/emitter.hpp"
#include "base/log.hpp"
#include "runtime/api/builder_state.hpp"
#include "vision/recognition.hpp"

namespace clarinet::vision {
namespace {

using namespace schema;
using ops::no_value;
using runtime::Graph;
using runtime::Node;

/// Of one tensor and of one of its rows. Beyond these the padding would cost more than a wait.
constexpr std::int64_t most_padded_elements = 1 << 24;
constexpr std::int64_t most_row_elements = 512;

class Padder : Emitter {
 public:
  Padder(Builder& builder, const Graph& original)
      : Emitter{builder, ""}, old_{original}, graph_{builder.internal().graph} {}

  /// Throws at a node that it cannot pad.
  void run() {
    for (auto node = graph_.nodes().begin(); node != graph_.nodes().end(); ++node) {
      const auto follows_data = [&](ValueId id) { return follows_data_.contains(id); };
      if (node->def->ends_segment) {
        require(node->op.type == Op::Readback, "it has a subgraph");
        follows_data_.insert(node->outputs[0]);
        continue;
      }
      if (std::ranges::none_of(node->reads(), follows_data) || old_.value(node->outputs[0]).is_constant)
        continue;
      graph_.cursor = node;
      name_ = node->name;
      runtime::with_node_context(*node, [&] { pad(*node); });
    }
    graph_.cursor.reset();
    for (runtime::Output output : graph_.take_outputs()) {
      if (const std::optional<Counted> rows = counted_axis(output.value)) {
        require(rows->axis == 0 && output.count == no_value && is_on_device(output.value),
                "an output has a size that is no count of rows");
        output.count = id_of(as(DType::I32, rows->count));
      }
      require(is_on_device(output.value) || !follows_data_.contains(output.value), "an output holds sizes");
      graph_.add_output(output);
    }
  }

 private:
  struct Counted {
    int axis = 0;
    /// i64 [1]
    Expression count;
  };

  ValueId id_of(const Value& value) const { return graph_.find(value.name); }
  Expression value_of(ValueId id) const { return with(builder_.internal().named(id)); }
  bool is_on_device(ValueId id) const { return old_.origin(id) != Origin::Host; }

  /// The count behind a value that the host read back.
  std::optional<Expression> count_read(ValueId id) {
    const Node* node = id == no_value ? nullptr : old_.producer(id);
    if (node == nullptr || node->op.type != Op::Readback || ops::product(old_.value(id).shape) != 1 ||
        is_float(old_.value(id).dtype))
      return std::nullopt;
    return as(DType::I64, flat(value_of(node->inputs[0])));
  }

  /// The one axis of a value whose size was data's to decide, and which padding has changed.
  std::optional<Counted> counted_axis(ValueId id) {
    std::optional<Counted> found;
    const Dims& shape = old_.value(id).shape;
    for (int axis = 0; follows_data_.contains(id) && axis < std::ssize(shape); ++axis) {
      if (shape[axis].fixed() || static_sizes_.contains(formula_of(shape[axis]))) continue;
      const auto base = std::ranges::find_if(counts_, [&](const auto& known) {
        const Dim factor = floor_div(shape[axis], known.first);
        return factor.fixed() && factor * known.first == shape[axis];
      });
      require(!found && base != counts_.end(), "it has a size that is no multiple of a count");
      const std::int64_t factor = floor_div(shape[axis], base->first).value();
      found = {axis, factor == 1 ? base->second : base->second * static_cast<double>(factor)};
    }
    return found;
  }

  /// With `fill` in the entries past the count.
  Expression masked(const Value& value, const Counted& rows, const Value& fill) {
    const auto after = static_cast<int>(builder_.info(value).shape.size()) - 1 - rows.axis;
    return where(iota(size_of(value, rows.axis), after) < rows.count, value, fill);
  }

  void replace(Node& node, int input, const Value& value) { graph_.replace_input(node, input, id_of(value)); }

  /// The count of a node that takes the first entries of axis 0, or makes them.
  std::optional<Expression> start_count(Node& node) {
    const ops::NodeView view = old_.view(*old_.producer(node.outputs[0]));
    if (node.op.type == Op::Iota) {
      // NonZero counts up to the last of its running sums, which is at most their number.
      Terms terms{old_};
      terms.first_new = 0;
      const Node* total = old_.producer(old_.producer(node.inputs[0])->inputs[0]);
      Slot sums;
      const Pattern is_true =
          made_by({Op::Cast},
                  {anything().such_that([](const Use& mask) { return mask.value().dtype == DType::Bool; })});
      require(count_read(node.inputs[0]) && total != nullptr && total->op.type == Op::Reduce &&
                  total->op.AsReduce()->kind == ReduceKind::Sum &&
                  made_by({Op::Slice}, {made_by({Op::CumSum}, {is_true}).into(sums), -1})
                      .matches(terms.use(old_, total->inputs[0])) &&
                  sums.value().rank() == 1,
              "it counts to no known bound");
      Expression count = *count_read(node.inputs[0]);
      replace(node, 0, size_of(value_of(sums.id), 0));
      return count;
    }
    if (node.op.type != Op::Slice || view.input(1).elements != Dims{0} ||
        (view.has_input(4) && view.input(4).elements != Dims{1}))
      return std::nullopt;
    const Dim axis = view.has_input(3) ? view.input(3).sizes()[0] : 0;
    if (const std::optional<Expression> count = count_read(node.inputs[2])) {
      const Node* source = old_.producer(old_.producer(node.inputs[2])->inputs[0]);
      require(
          axis == 0 && source != nullptr && source->def->suppresses && source->outputs[0] == node.inputs[0],
          "its end is no count of kept rows");
      replace(node, 2, vector({to_the_end}));
      return count;
    }
    const std::optional<Counted> rows = counted_axis(node.inputs[0]);
    const Dim end = view.input(2).sizes()[0];
    if (!rows || axis != rows->axis || !end.fixed() || end.value() < 0 || end.value() > INT32_MAX)
      return std::nullopt;
    return min(rows->count, static_cast<double>(end.value()));
  }

  /// Indices past the count become 0. Those into counted entries wrap at that count, and stay wrong beyond
  /// it.
  void pad_gather(Node& node) {
    const std::optional<Counted> entries = counted_axis(node.inputs[0]);
    const std::optional<Counted> rows = counted_axis(node.inputs[1]);
    const bool is_by_row = node.op.type == Op::GatherNd;
    const int axis =
        is_by_row ? 0 : ops::checked_axis(node.op.AsGather()->axis, old_.value(node.inputs[0]).shape.size());
    require(!is_by_row || (node.op.AsGatherNd()->batch_axes == 0 &&
                           (!entries || old_.value(node.inputs[1]).shape.back() == 1)),
            "it takes tuples");
    const bool wraps = entries && entries->axis == axis;
    if (!wraps && !rows) return;
    Value& safe =
        safe_indices_[{node.inputs[1], wraps ? formula_of(old_.value(node.inputs[0]).shape[axis]) : ""}];
    if (safe.name.empty()) {
      Expression indices = as(DType::I64, value_of(node.inputs[1]));
      if (wraps) {
        const Expression count = reshape(entries->count, {vector({})});
        indices = where(indices < 0, indices + count, indices);
        indices = where((0 <= indices) & (indices < count), indices, number(INT32_MAX, indices));
      }
      safe = rows ? masked(indices, *rows, number(0, indices)) : indices;
    }
    replace(node, 1, safe);
  }

  /// Whether a node treats the entries along each counted axis one by one, and keeps their order.
  bool maps_entries(const Node& node) {
    const ops::NodeView view = old_.view(*old_.producer(node.outputs[0]));
    const std::optional<Counted> result = counted_axis(node.outputs[0]);
    const auto size = [&](ValueId id, const Counted& rows) { return old_.value(id).shape[rows.axis]; };
    const auto outer = [&](ValueId id, const Counted& rows) {
      return ops::product({old_.value(id).shape.begin(), old_.value(id).shape.begin() + rows.axis});
    };
    for (int i = 0; result && i < view.input_count(); ++i) {
      const std::optional<Counted> rows =
          view.has_input(i) && !node.def->inputs.host.has(i) ? counted_axis(node.inputs[i]) : std::nullopt;
      if (!rows) continue;
      const bool reshapes = node.op.type == Op::Reshape || node.op.type == Op::Flatten;
      if (reshapes ? outer(node.inputs[i], *rows) != outer(node.outputs[0], *result)
                   : size(node.inputs[i], *rows) != size(node.outputs[0], *result))
        return false;
      if (node.op.type == Op::Slice &&
          (rows->axis != 0 || node.def->rows_read(view, i, node.outputs[0]) == no_value) &&
          (view.has_input(4) && view.input(4).elements != Dims(view.input(4).sizes().size(), 1)))
        return false;
    }
    const auto is = [&](auto... types) { return ((node.op.type == types) || ...); };
    if (const CastDef* cast = node.op.AsCast()) return !cast->exact;
    if (is(Op::Search)) return !counted_axis(node.inputs[0]);
    return result && is(Op::Elementwise, Op::Where, Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze,
                        Op::Transpose, Op::Expand, Op::Slice, Op::Concat, Op::Reduce);
  }

  void pad_on_device(Node& node) {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == no_value || !follows_data_.contains(node.inputs[i]) ||
          is_on_device(node.inputs[i]))
        continue;
      const Op type = node.op.type;
      require(i == 1 && (type == Op::Reshape || type == Op::Expand || type == Op::Pad),
              "it computes with a size");
    }
    if (node.op.type == Op::Gather || node.op.type == Op::GatherNd) return pad_gather(node);
    if (node.op.type == Op::ClassNms) {
      const std::optional<Counted> rows = counted_axis(node.inputs[1]);
      require(rows && rows->axis == 2, "its classes or images are counted");
      return replace(node, 1, masked(value_of(node.inputs[1]), *rows, number(NAN, value_of(node.inputs[1]))));
    }
    if (const PadDef* op = node.op.AsPad()) {
      const std::optional<Counted> rows = counted_axis(node.inputs[0]);
      const Dims pads = old_.value(node.inputs[1]).sizes();
      const auto is_end = [&](const Dim& pad) {
        return &pad == &pads[pads.size() / 2 + rows->axis] || pad == 0;
      };
      require(rows && op->mode == PadMode::Constant && std::ranges::all_of(pads, is_end) &&
                  ops::all_fixed(old_.value(node.outputs[0]).shape),
              "it does not fill up to a size");
      const Value entries = value_of(node.inputs[0]);
      return replace(node, 0,
                     masked(entries, *rows,
                            graph_.view(node).has_input(2) ? reshape(value_of(node.inputs[2]), {vector({})})
                                                           : number(0, entries)));
    }
    require(maps_entries(node), "it mixes the counted entries");
  }

  void pad(Node& node) {
    const ValueId result = node.outputs[0];
    for (const ValueId id : node.reads()) {
      for (const Dim& size : follows_data_.contains(id) ? Dims{} : old_.value(id).shape)
        static_sizes_.insert(formula_of(size));
    }
    follows_data_.insert(result);
    if (!is_on_device(result)) {
      require(std::ranges::none_of(node.inputs, [&](ValueId id) { return count_read(id).has_value(); }),
              "it computes with a count");
      return graph_.infer(node);
    }
    const Dims& shape = old_.value(result).shape;
    if (const std::optional<Expression> count = start_count(node)) {
      const auto is_new = [&](const Dim& size) {
        return !size.fixed() && !static_sizes_.contains(formula_of(size));
      };
      require(std::ranges::count_if(shape, is_new) == 1, "it has no one counted axis");
      counts_.emplace_back(*std::ranges::find_if(shape, is_new), *count);
    } else {
      pad_on_device(node);
    }
    graph_.infer(node);
    if (node.def->suppresses) return;
    const std::optional<Counted> rows = counted_axis(result);
    if (!rows) return void(follows_data_.erase(result));
    Dims row = graph_.value(result).shape;
    const Dim capacity = std::exchange(row[rows->axis], 1);
    require(ops::below(ops::product(row), most_row_elements + 1) &&
                (!capacity.fixed() || ops::below(capacity * ops::product(row), most_padded_elements)),
            "its padding is too large");
  }

  const Graph& old_;
  Graph& graph_;
  /// The values whose sizes, or on the host whose contents, depend on data.
  std::set<ValueId> follows_data_;
  std::set<std::string> static_sizes_;
  /// By the size in the original graph.
  std::vector<std::pair<Dim, Expression>> counts_;
  std::map<std::pair<ValueId, std::string>, Value> safe_indices_;
};

bool makes_host_wait(const Graph& graph) {
  return std::ranges::any_of(runtime::live_nodes(graph, [](const Node& /*node*/) { return true; }),
                             [](const Node* node) { return node->def->ends_segment; });
}

}  // namespace

std::optional<runtime::Graph> without_readbacks(const runtime::Graph& graph) try {
  if (!makes_host_wait(graph)) return std::nullopt;
  Builder builder;
  runtime::Graph& padded = builder.internal().graph = runtime::Graph{graph};
  Rewriter{padded}.run({});
  const runtime::Graph original{padded};
  Padder{builder, original}.run();
  return makes_host_wait(padded) ? std::nullopt : std::optional{std::move(padded)};
} catch (const Error& error) {
  log_debug(fmt::format("the host will wait for counts: {}", error.what()));
  return std::nullopt;
}

}  // namespace clarinet::vision
