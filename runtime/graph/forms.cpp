// Which form each operator's result has.
#include <algorithm>
#include <numeric>

#include "runtime/graph/terms.hpp"

namespace clarinet::rules {
namespace {

using ops::product;
using schema::Function;
using schema::Op;

/// Nothing if the operator has no form here.
using Found = std::optional<std::variant<Term, const Term*>>;

/// A tensor's elements as seen from one axis.
struct AroundAxis {
  Dim outer;
  Dim size;
  Dim inner;

  AroundAxis(const Dims& shape, std::int64_t signed_axis) {
    const auto axis = shape.begin() + ops::checked_axis(signed_axis, shape.size());
    outer = product({shape.begin(), axis});
    size = *axis;
    inner = product({axis + 1, shape.end()});
  }
};

Dims without_ones(Dims shape) {
  std::erase(shape, Dim{1});
  return shape;
}

/// For each axis of `whole` that is not 1, whether `part` has it too: '+' if so, and '.' if it broadcasts.
std::string shared_axes(const Dims& part, const Dims& whole) {
  std::string marks;
  const std::size_t added = whole.size() - part.size();
  for (std::size_t axis = 0; axis < whole.size(); ++axis) {
    if (whole[axis] != 1) marks += axis >= added && part[axis - added] != 1 ? '+' : '.';
  }
  return marks;
}

bool lacks(const std::string& marks, const char* pair) { return !marks.contains(pair); }

Found part_of(const Use& x, const Dim& period, const Dim& start, const Dim& end) {
  if (start == 0 && end == period) return x.term;
  if (!ops::all_fixed({period, start, end})) return std::nullopt;
  return Term{Form::Part, {x}, ops::to_shape({period, start, end})};
}

Found slice(const std::vector<Use>& inputs, const Use& output) {
  const Use& x = inputs[0];
  const auto given = [&](std::size_t input, std::int64_t otherwise) {
    return input < inputs.size() && inputs[input].term != nullptr ? inputs[input].value().sizes()[0]
                                                                  : Dim{otherwise};
  };
  if (inputs[1].count() != 1 || !given(3, 0).fixed() || !given(4, 1).fixed() || given(4, 1).value() < 1)
    return std::nullopt;
  const std::int64_t step = given(4, 1).value();
  const AroundAxis around{x.shape(), given(3, 0).value()};
  const Dim taken = AroundAxis{output.shape(), given(3, 0).value()}.size;
  const Dim start = ops::below(given(1, 0), 0) ? given(1, 0) + around.size : given(1, 0);
  const Dim end = given(2, 0);
  if (taken == around.size) return x.term;
  if (!around.inner.fixed() || ops::below(start, 0) || (start.fixed() && start.value() > INT32_MAX))
    return std::nullopt;
  if (step > 1) {
    const bool is_regular = around.size == taken * step && ops::below(start, step);
    return is_regular ? part_of(x, around.inner * step, around.inner * start, around.inner * (start + 1))
                      : std::nullopt;
  }
  Dim before = 0;
  for (const Use& part : around.outer == 1 ? x.parts() : std::vector<Use>{}) {
    const Dim after = before + part.count();
    if (before == start * around.inner && (!end.fixed() || end.value() <= INT32_MAX) &&
        after == end * around.inner)
      return part.term;
    before = after;
  }
  if (x.count() == around.size && !around.size.fixed() && start == 0 && end.fixed() && end.value() > 0)
    return Term{Form::Head, {x}, {end.value()}};
  return part_of(x, around.size * around.inner, start * around.inner, (start + taken) * around.inner);
}

Found gather(const Use& x, const Use& indices, int axis) {
  const AroundAxis around{x.shape(), axis};
  if (indices.value().is_constant && indices.value().elements && indices.count() != 0) {
    const Shape given = ops::to_shape(indices.value().elements.value_or(Dims{}));
    const auto breaks_run = [](std::int64_t a, std::int64_t b) { return b == INT64_MIN || a != b - 1; };
    if (given[0] >= 0 && around.size.fixed() && given.back() < around.size.value() &&
        std::ranges::adjacent_find(given, breaks_run) == given.end()) {
      return part_of(x, around.size * around.inner, around.inner * given[0],
                     around.inner * (given.back() + 1));
    }
  }
  if (around.outer != 1 || !around.inner.fixed()) return std::nullopt;
  return Term{Form::Rows, {x, indices}, {around.inner.value()}};
}

Found concat(const std::vector<Use>& inputs, int axis) {
  if (inputs.size() == 1) return inputs[0].term;
  if (AroundAxis{inputs[0].shape(), axis}.outer == 1) return Term{Form::Join, inputs};
  Dims runs;
  for (const Use& input : inputs) {
    const AroundAxis around{input.shape(), axis};
    runs.push_back(around.size * around.inner);
  }
  return ops::all_fixed(runs) ? Found{Term{Form::Interleave, inputs, ops::to_shape(runs)}} : std::nullopt;
}

Found transpose(const Use& x, std::vector<int> order) {
  const Dims shape = x.shape();
  if (order.empty()) {
    order.resize(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
  }
  for (int& axis : order) axis = ops::checked_axis(axis, shape.size());
  std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
  const auto descent = std::ranges::is_sorted_until(order);
  if (descent == order.end()) return x.term;
  const Dim rows = product({shape.begin(), shape.begin() + order[0]});
  if (!std::is_sorted(descent, order.end()) || order.back() > order[0] || !rows.fixed()) return std::nullopt;
  return Term{Form::Swap, {x}, {rows.value()}};
}

Found expand(const std::vector<Use>& inputs, const Use& output) {
  if (inputs[0].count() == 1) return Term{Form::Fill, inputs};
  const std::string marks = shared_axes(inputs[0].shape(), output.shape());
  if (without_ones(inputs[0].shape()) == without_ones(output.shape())) return inputs[0].term;
  if (lacks(marks, ".")) return std::nullopt;
  if (lacks(marks, "+.")) return Term{Form::Tile, {inputs[0]}};
  return lacks(marks, ".+") ? Found{Term{Form::Stretch, {inputs[0]}}} : std::nullopt;
}

Found reduce(const runtime::Node& node, const Use& x, const Use& output) {
  const schema::ReduceDef& op = *node.op.AsReduce();
  const std::optional<std::vector<int>> axes = output.graph->view(node).axes(op.axes);
  if (!axes || !std::ranges::is_sorted(ops::axis_mask(*axes, x.shape().size()))) return std::nullopt;
  constexpr std::array forms{Form::Mean, Form::Total, Form::Largest, Form::Least, Form::Product};
  return Term{forms.at(static_cast<std::size_t>(op.kind)), {x}};
}

Found elementwise(Function function, const std::vector<Use>& inputs, const Use& output) {
  for (std::size_t i = 0; function == Function::Add && !is_float(output.value().dtype) && i < 2; ++i) {
    if (inputs[i]->number == 0) return inputs[1 - i].term;
  }
  const auto follows_rows = [&](const Use& input) {
    return lacks(shared_axes(input.shape(), output.shape()), ".+");
  };
  return Term{.kind = function, .arguments = inputs, .is_rowwise = std::ranges::all_of(inputs, follows_rows)};
}

Found cast(const Use& x, DType to) {
  if (x.value().dtype == to) return x.term;
  if (to == DType::F32) return Term{Form::ToFloat, {x}};
  return to == DType::I64 || to == DType::I32 ? Found{Term{Form::ToInteger, {x}}} : std::nullopt;
}

Found form_of(const runtime::Node& node, const std::vector<Use>& inputs, const Use& output) {
  const schema::OpUnion& op = node.op;
  switch (op.type) {
    case Op::Reshape:
    case Op::Flatten:
    case Op::Squeeze:
    case Op::Unsqueeze:
    case Op::Readback: return inputs[0].term;
    case Op::Cast: return cast(inputs[0], op.AsCast()->to);
    case Op::Slice: return slice(inputs, output);
    case Op::Gather: return gather(inputs[0], inputs[1], op.AsGather()->axis);
    case Op::GatherNd:
      return op.AsGatherNd()->batch_axes == 0 && inputs[1].shape().back() == 1
                 ? gather(inputs[0], inputs[1], 0)
                 : std::nullopt;
    case Op::Concat: return concat(inputs, op.AsConcat()->axis);
    case Op::Transpose: return transpose(inputs[0], op.AsTranspose()->order);
    case Op::Expand: return expand(inputs, output);
    case Op::Reduce: return reduce(node, inputs[0], output);
    case Op::Elementwise: return elementwise(op.AsElementwise()->function, inputs, output);
    default: return std::nullopt;
  }
}

}  // namespace

std::variant<Term, const Term*> term_of(const runtime::Node& node, const std::vector<Use>& inputs,
                                        const Use& output) {
  return form_of(node, inputs, output).value_or(Term{node.op.type, inputs});
}

}  // namespace clarinet::rules
