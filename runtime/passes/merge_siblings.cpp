// Dense layers that read one tensor become one layer, and slices of its result: queries, keys and values, or
// the heads of a map. That saves launches, and reads the tensor once.
#include <algorithm>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

/// A convolution or a product in floats, whose weights, bias and fused operands are constants by channel.
struct Layer {
  Use result;

  const Node& node() const { return *result.node(); }
  bool is_conv() const { return node().op.type == Op::Conv; }
  int channel_axis() const { return is_conv() ? 1 : result.value().rank() - 1; }
  int filter_axis() const { return is_conv() || result.attributes<MatMulDef>().transpose_b ? 0 : 1; }
  std::int64_t filters() const { return result.shape()[channel_axis()].value(); }
  const ops::Value& weights() const { return result.input(1).value(); }

  bool is_by_channel(ValueId id) const {
    if (id == ops::no_value) return true;
    const ops::Value& operand = result.graph->value(id);
    const int axis = channel_axis() + operand.rank() - result.value().rank();
    return operand.is_constant && is_float(operand.dtype) &&
           ops::product(operand.shape) == (axis >= 0 ? operand.shape[axis] : 1);
  }

  bool is_plain() const {
    const bool has_one_matrix = is_conv() ? result.attributes<ConvDef>().groups == 1
                                          : node().op.type == Op::MatMul && weights().rank() == 2;
    return has_one_matrix && weights().is_constant && size_of(weights().dtype) > 1 &&
           is_float(result.value().dtype) && result.graph->origin(result.id) == Origin::Device &&
           (!result.input(2) || result.input(2).value().is_constant) &&
           std::ranges::all_of(node().epilogue, [&](const ops::Step& step) {
             return !step.is_scaled && is_by_channel(step.operand);
           });
  }

  /// Whether only their filters differ.
  bool is_like(const Layer& other) const {
    const auto but_filters = [](const Layer& layer) {
      Dims shape = layer.weights().shape;
      shape[layer.filter_axis()] = 1;
      return std::tuple{shape, layer.weights().dtype, layer.node().inputs[0], layer.node().numerics,
                        layer.result.value().device.dtype};
    };
    const auto but_operand = [](const ops::Step& step) {
      return std::tuple{step.function, step.alpha, step.beta, step.operand_first, step.gives};
    };
    const auto window = [](const Layer& layer) {
      const ConvDef op = layer.is_conv() ? layer.result.attributes<ConvDef>() : ConvDef{};
      return std::tuple{layer.filter_axis(), op.strides, op.dilations, op.pads, op.padding};
    };
    return window(*this) == window(other) && but_filters(*this) == but_filters(other) &&
           std::ranges::equal(node().epilogue, other.node().epilogue, {}, but_operand, but_operand);
  }
};

/// Whether a value can lie in this layout without a copy. One that is concatenated or returned has its own
/// place.
bool suits(const Graph& graph, ValueId root, const ops::Layout& root_layout) {
  for (std::vector pending{std::pair{root, root_layout}}; !pending.empty();) {
    const auto [id, layout] = std::move(pending.back());
    pending.pop_back();
    if (graph.is_returned(id)) return false;
    for (const Node* reader : graph.readers(id)) {
      if (reader->def->place_input != nullptr || reader->def->ends_segment) return false;
      if (reader->def->view == nullptr) continue;
      std::optional<ops::Layout> view = reader->def->view(graph.view(*reader), layout);
      if (!view || reader->inputs[0] != id) return false;
      pending.emplace_back(reader->outputs[0], std::move(*view));
    }
  }
  return true;
}

/// Its channels stay aligned, and fill whole lines of memory.
bool can_be_slice(const Layer& layer) {
  const int axis = layer.channel_axis();
  Dims wider = layer.result.shape();
  wider[axis] = wider[axis] * 2;
  const ops::Layout whole = ops::Layout::dense(wider, ops::Arrangement::with_inner(axis, wider.size()));
  return layer.filters() % 32 == 0 &&
         suits(*layer.result.graph, layer.result.id, whole.sliced(axis, 0, layer.filters()));
}

/// Its readers take any layout as it comes.
bool is_head(const Layer& layer) {
  const Graph& graph = *layer.result.graph;
  return !graph.is_returned(layer.result.id) &&
         std::ranges::all_of(graph.readers(layer.result.id),
                             [](const Node* reader) { return reader->def->flow == ops::Flow::Other; });
}

/// The root, and the siblings that `accepts`, while they have no more than `most_filters` together.
std::vector<Layer> family_of(Rewriter& out, const Layer& root, bool (*accepts)(const Layer&),
                             std::int64_t most_filters) {
  if (!accepts(root)) return {};
  std::vector family{root};
  std::int64_t filters = root.filters();
  for (const Node* reader : out.graph.readers(root.node().inputs[0])) {
    const Layer sibling{out.use(reader->outputs[0])};
    if (reader == &root.node() || !sibling.is_plain() || !sibling.is_like(root) || !accepts(sibling) ||
        filters + sibling.filters() > most_filters)
      continue;
    filters += sibling.filters();
    family.push_back(sibling);
  }
  return family;
}

Use merged(Rewriter& out, const std::vector<Layer>& family, std::int64_t filters) {
  const Layer& root = family[0];
  const auto joined = [&](DType dtype, const Shape& shape, int axis, const auto& part_of) {
    Tensor whole{dtype, shape};
    for (std::int64_t start = 0; const Layer& layer : family) {
      whole.cropped(axis, start, layer.filters()).copy_from(part_of(layer));
      start += layer.filters();
    }
    return whole;
  };
  // A scalar is repeated, and what is left out is zero.
  const auto by_channel = [&](const auto& id_of) {
    return joined(DType::F32, {filters}, 0, [&](const Layer& layer) {
      Tensor part{DType::F32, {layer.filters()}};
      if (const ValueId id = id_of(layer); id != ops::no_value) {
        const Tensor& given = out.graph.value(id).data.value_or(Tensor{});
        for (std::int64_t i = 0; i < part.size(); ++i) part.set_real(i, given.real(i % given.size()));
      }
      return part;
    });
  };

  Node node = root.node();
  for (const Layer& layer : family | std::views::drop(1)) node = absorbing(std::move(node), layer.node());
  Shape shape = ops::to_shape(root.weights().shape);
  shape[root.filter_axis()] = filters;
  node.inputs = {
      node.inputs[0],
      out.constant(joined(root.weights().dtype, shape, root.filter_axis(),
                          [](const Layer& layer) { return layer.weights().data.value_or(Tensor{}); }))
          .id};
  if (root.is_conv())
    node.inputs.push_back(
        out.constant(by_channel([](const Layer& layer) { return layer.result.input(2).id; })).id);
  Shape along_channels(root.result.value().rank() - root.channel_axis(), 1);
  along_channels[0] = filters;
  for (const auto& [i, step] : std::views::enumerate(node.epilogue)) {
    if (step.operand == ops::no_value) continue;
    const Tensor operand = by_channel([&](const Layer& layer) { return layer.node().epilogue[i].operand; });
    step.operand = out.constant(operand.reshaped(along_channels)).id;
  }
  const Use all = out.add_all(std::move(node))[0];
  out.graph.values()[all.id].device.dtype = root.result.value().device.dtype;
  return all;
}

}  // namespace

Edit merge_siblings(Rewriter& out, const Use& root) {
  const Layer layer{root};
  if (!layer.is_plain() || out.graph.readers(root.input(0).id).size() < 2) return {};
  // All results exist at once, so large ones are joined no further than attention needs them together.
  const bool is_small = ops::below(root.count(), 1 << 22);
  std::vector family = family_of(out, layer, can_be_slice, layer.filters() * (is_small ? 16 : 3));
  // So few that reading the input is all the cost.
  if (family.size() < 2) family = family_of(out, layer, is_head, 64);
  if (family.size() < 2) return {};

  std::int64_t filters = 0;
  for (const Layer& each : family) filters += each.filters();
  const Use all = merged(out, family, filters);
  Edit edit;
  for (std::int64_t start = 0; const Layer& each : family) {
    const Use slice = out.add_like(runtime::make_node(each.node().name, SliceDef{}),
                                   {all, out.integers({start}), out.integers({start + each.filters()}),
                                    out.integers({layer.channel_axis()})});
    edit.changes.emplace_back(each.result.id, slice.id);
    start += each.filters();
  }
  return edit;
}

}  // namespace clarinet::rules
