// Rules that make one dense layer of two, so that a map crosses memory less often.
#include <algorithm>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

/// A convolution that treats each pixel by itself, with constant weights and nothing fused after it.
Pattern pointwise(Slot& result) {
  return made_by({Op::Conv}).into(result).such_that([](const Use& use) {
    const auto& op = use.attributes<ConvDef>();
    const Dims filters = use.input(1).shape();
    return op.groups == 1 && is_float(use.value().dtype) && use.node()->epilogue.empty() &&
           filters.size() == 4 && filters[2] * filters[3] == 1 &&
           std::ranges::count(op.strides, 1) == std::ssize(op.strides) &&
           std::ranges::count(op.pads, 0) == std::ssize(op.pads) && use.input(1).value().is_constant &&
           (!use.input(2) || use.input(2).value().is_constant);
  });
}

std::int64_t filter_count(const Use& conv) { return conv.shape()[1].value(); }

Use as_f32(Rewriter& out, const Use& x) { return out.add(CastDef{.to = DType::F32}, {x}); }

Use bias_of(Rewriter& out, const Use& conv) {
  return conv.input(2) ? as_f32(out, conv.input(2)) : out.constant({DType::F32, {filter_count(conv)}});
}

Use joined_filters(Rewriter& out, const Use& first, const Use& second, int axis) {
  return out.add(ConcatDef{.axis = axis}, {as_f32(out, first.input(1)), as_f32(out, second.input(1))});
}

}  // namespace

Edit merge_summed_layers(Rewriter& out, const Use& root) {
  Slot first;
  Slot second;
  // The two inputs must be free to write into one tensor, with their vectors still aligned.
  const auto can_move = [&](const Use& x) {
    return x.node() != nullptr && x.node()->def->takes_epilogue && x.shape()[1].multiple_of(16) &&
           x.value().dtype == root.value().dtype;
  };
  if (!root.is(Function::Add) || !root.is_computed() ||
      !(pointwise(first).used_once() + pointwise(second).used_once()).matches(root) ||
      first.shape() != second.shape() || !can_move(first.input(0)) || !can_move(second.input(0)) ||
      first.input(0).id == second.input(0).id)
    return {};
  return out.add_like(absorbing(absorbing(*first.node(), *second.node()), *root.node()),
                      {out.add(ConcatDef{.axis = 1}, {first.input(0), second.input(0)}),
                       joined_filters(out, first, second, 1),
                       out.add(Function::Add, {bias_of(out, first), bias_of(out, second)})});
}

Edit merge_narrow_siblings(Rewriter& out, const Use& root) {
  // So few that reading the input is all the cost.
  constexpr std::int64_t most_filters = 64;
  // A layer that follows would want its channels aligned, and a view would want them adjacent.
  const auto is_head = [&](const Use& use) {
    Slot conv;
    return pointwise(conv).matches(use) && !out.graph.is_returned(use.id) &&
           std::ranges::all_of(out.graph.readers(use.id),
                               [](const Node* reader) { return reader->def->flow == ops::Flow::Other; });
  };
  if (!is_head(root)) return {};
  for (const Node* reader : out.graph.readers(root.input(0).id)) {
    const Use sibling = out.use(reader->outputs[0]);
    if (sibling.id == root.id || !is_head(sibling) || sibling.input(0).id != root.input(0).id ||
        filter_count(root) + filter_count(sibling) > most_filters)
      continue;
    const Use both = out.add_like(absorbing(*root.node(), *reader),
                                  {root.input(0), joined_filters(out, root, sibling, 0),
                                   out.add(ConcatDef{}, {bias_of(out, root), bias_of(out, sibling)})});
    const auto part = [&](const Use& own, std::int64_t start) {
      return out.add_like(
          runtime::make_node(own.node()->name, SliceDef{}),
          {both, out.integers({start}), out.integers({start + filter_count(own)}), out.integers({1})});
    };
    return {{root.id, sibling.id}, {part(root, 0), part(sibling, filter_count(root))}};
  }
  return {};
}

Edit project_own_class(Rewriter& out, const Use& root) {
  Slot conv;
  if (!root.is(Op::SelectMasks) || !made_by({Op::SelectMasks}, {pointwise(conv).used_once()}).matches(root))
    return {};
  Node projection = absorbing(*conv.node(), *root.node());
  projection.op.Set(ProjectMasksDef{});
  return out.add_like(projection, {conv.input(0), root.input(1), conv.input(1), bias_of(out, conv)});
}

}  // namespace clarinet::rules
