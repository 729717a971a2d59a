// Rules that make one dense layer of two, so that a map crosses memory less often.
#include <algorithm>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

/// A convolution of maps, with constant weights and nothing fused after it.
Pattern plain_conv(Slot& result) {
  return made_by({Op::Conv}).into(result).such_that([](const Use& use) {
    return size_of(use.input(0).value().dtype) > 1 && use.node()->epilogue.empty() &&
           use.value().rank() == 4 && use.input(1).value().is_constant &&
           (!use.input(2) || use.input(2).value().is_constant);
  });
}

/// One that treats each pixel by itself.
Pattern pointwise(Slot& result) {
  return plain_conv(result).such_that([](const Use& use) {
    const auto& op = use.attributes<ConvDef>();
    const Dims filters = use.input(1).shape();
    return op.groups == 1 && filters[2] * filters[3] == 1 &&
           std::ranges::count(op.strides, 1) == std::ssize(op.strides) &&
           std::ranges::count(op.pads, 0) == std::ssize(op.pads);
  });
}

std::int64_t filter_count(const Use& conv) { return conv.shape()[1].value(); }

Use as_f32(Rewriter& out, const Use& x) { return out.add(CastDef{.to = DType::F32}, {x}); }

Use bias_of(Rewriter& out, const Use& conv) {
  return conv.input(2) ? as_f32(out, conv.input(2)) : out.constant({DType::F32, {filter_count(conv)}});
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
  return out.add_like(
      absorbing(absorbing(*first.node(), *second.node()), *root.node()),
      {out.add(ConcatDef{.axis = 1}, {first.input(0), second.input(0)}),
       out.add(ConcatDef{.axis = 1}, {as_f32(out, first.input(1)), as_f32(out, second.input(1))}),
       out.add(Function::Add, {bias_of(out, first), bias_of(out, second)})});
}

Edit merge_summed_kernels(Rewriter& out, const Use& root) {
  Slot large;
  Slot small;
  if (!root.is(Function::Add) || !root.is_computed() ||
      !(plain_conv(large).used_once() + plain_conv(small).used_once()).matches(root) ||
      large.input(0).id != small.input(0).id || large.shape() != small.shape())
    return {};
  if (large.input(1).count().value() < small.input(1).count().value()) std::swap(large, small);
  const auto& outer = large.attributes<ConvDef>();
  const auto& inner = small.attributes<ConvDef>();
  if (outer.groups != inner.groups || outer.padding != Padding::Explicit ||
      inner.padding != Padding::Explicit)
    return {};
  const auto or_else = [](const std::vector<int>& values, int i, int otherwise) {
    return values.empty() ? otherwise : values[i];
  };
  // The small filters' first tap among the large ones'.
  std::array<int, 2> start{};
  for (const int axis : {0, 1}) {
    const std::int64_t extra_taps =
        (large.input(1).shape()[2 + axis] - small.input(1).shape()[2 + axis]).value();
    const int before = or_else(outer.pads, axis, 0) - or_else(inner.pads, axis, 0);
    const int after = or_else(outer.pads, 2 + axis, 0) - or_else(inner.pads, 2 + axis, 0);
    if (before < 0 || after < 0 || before + after != extra_taps ||
        or_else(outer.strides, axis, 1) != or_else(inner.strides, axis, 1) ||
        or_else(outer.dilations, axis, 1) != 1 || or_else(inner.dilations, axis, 1) != 1)
      return {};
    start[axis] = before;
  }
  const Tensor filters = large.input(1).value().data.value_or(Tensor{}).cast(DType::F32).clone();
  const Tensor added = small.input(1).value().data.value_or(Tensor{});
  Tensor window = filters.cropped(2, start[0], added.shape()[2]).cropped(3, start[1], added.shape()[3]);
  for (std::int64_t i = 0; i < added.size(); ++i) window.set_real(i, window.real(i) + added.real(i));
  return out.add_like(absorbing(absorbing(*large.node(), *small.node()), *root.node()),
                      {large.input(0), out.constant(filters),
                       out.add(Function::Add, {bias_of(out, large), bias_of(out, small)})});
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
