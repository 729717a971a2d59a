// Rules that move reshapes and transposes out of the way of fusion, and of each other.
#include <algorithm>
#include <numeric>
#include <ranges>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

Pattern reshape_of(const Pattern& x) {
  return made_by({Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze}, {x});
}

/// A reshape of a transpose of a reshape, where nothing else uses the transpose.
Pattern reshaped_transpose(Slot& transposed) {
  return reshape_of(made_by({Op::Transpose}, {reshape_of(anything())}).used_once().into(transposed));
}

std::vector<int> order_of(const Use& transposed) {
  const std::size_t rank = transposed.shape().size();
  std::vector<int> order = transposed.attributes<TransposeDef>().order;
  for (int& axis : order) axis = ops::checked_axis(axis, rank);
  for (std::size_t axis = order.empty() ? rank : 0; axis-- > 0;) order.push_back(static_cast<int>(axis));
  return order;
}

/// Constant sizes with which a Reshape turns `from` into exactly `to`.
std::optional<Shape> sizes_for(const Dims& from, const Dims& to) {
  Shape sizes;
  Dim known = 1;
  Dim open = 1;
  for (const Dim& size : to) {
    sizes.push_back(size.fixed() ? size.value() : -1);
    (size.fixed() ? known : open) = size.fixed() ? known * size : size;
  }
  const bool is_exact =
      known != 0 && std::ranges::count(sizes, -1) <= 1 && floor_div(ops::product(from), known) == open;
  return is_exact ? std::optional{sizes} : std::nullopt;
}

/// A factor of an axis in each of two shapes of the same elements.
struct Factor {
  std::int64_t size;
  std::array<int, 2> axis;
};

/// The fewest factors, from the slowest, of which both shapes' axes are products. Empty if there are none.
std::vector<Factor> common_factors(Shape first, Shape second) {
  std::vector<Factor> factors;
  for (int i = 0, j = 0; i < std::ssize(first) && j < std::ssize(second);) {
    const std::int64_t size = std::min(first[i], second[j]);
    if (size == 0 || std::max(first[i], second[j]) % size != 0) return {};
    if (size > 1) factors.push_back({size, {i, j}});
    i += (first[i] /= size) == 1 ? 1 : 0;
    j += (second[j] /= size) == 1 ? 1 : 0;
  }
  return factors;
}

/// Whether nothing but reshapes and transposes lies between a value and a kernel that could take a step.
bool ends_an_epilogue(Use use) {
  const Pattern view = one_of({reshape_of(anything()), made_by({Op::Transpose})}).used_once();
  while (view.matches(use)) use = use.input(0);
  return anything().used_once().matches(use) && use.node()->def->takes_epilogue;
}

/// An operand of a step after a view, as it must be for the same step before the view. Nothing if none is.
Use before_view(Rewriter& out, const Use& view, Use operand) {
  const Dims shape = operand.shape();
  if (shape.empty()) return operand;
  if (!made_by({Op::Transpose}).matches(view)) {
    const std::optional<Shape> sizes = sizes_for(shape, view.input(0).shape());
    return sizes && shape == view.shape() ? out.reshape(operand, *sizes) : Use{};
  }
  const std::vector<int> order = order_of(view);
  if (shape.size() < order.size())
    operand = out.add(UnsqueezeDef{.axes = axis_order(Format::Bfyx, order.size() - shape.size())}, {operand});
  std::vector<int> inverse(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) inverse[order[axis]] = axis;
  return out.add(TransposeDef{.order = inverse}, {operand});
}

}  // namespace

Edit join_shuffle(Rewriter& out, const Use& root) {
  Slot transposed;
  if (root.node()->def->view == nullptr || !reshaped_transpose(transposed).matches(root)) return {};
  std::vector<int> order = order_of(transposed);
  const auto swapped = std::ranges::adjacent_find(order, std::greater{});
  if (swapped == order.end()) return {};
  const auto axis = static_cast<int>(swapped - order.begin());
  std::swap(order[axis], order[axis + 1]);
  const Use source = transposed.input(0).input(0);
  Dims joined = transposed.input(0).shape();
  const Dim groups = joined[axis];
  joined[axis + 1] = groups * joined[axis + 1];
  joined.erase(joined.begin() + axis);
  constexpr std::int64_t most_indices = 1 << 16;
  if (!std::ranges::is_sorted(order) || !joined[axis].fixed() || joined[axis].value() > most_indices ||
      joined != source.shape() || joined != root.shape())
    return {};
  Tensor indices{DType::I32, {joined[axis].value()}};
  for (std::int64_t i = 0; i < indices.size(); ++i)
    indices.set_integer(i, i % groups.value() * (indices.size() / groups.value()) + i / groups.value());
  return out.add(GatherDef{.axis = axis}, {source, out.constant(indices)});
}

Edit join_reshapes(Rewriter& out, const Use& root) {
  Slot source;
  if (out.graph.origin(root.id) != Origin::Device || !reshape_of(reshape_of(source)).matches(root)) return {};
  const std::optional<Shape> sizes = sizes_for(source.shape(), root.shape());
  return sizes ? out.reshape(source, *sizes) : Edit{};
}

Edit join_transposes(Rewriter& out, const Use& root) {
  Slot first;
  const Pattern between = reshape_of(made_by({Op::Transpose}).used_once().into(first)).used_once();
  if (!made_by({Op::Transpose}, {between}).matches(root) || !root.is_computed() ||
      !ops::all_fixed(root.shape()))
    return {};
  const std::vector<Factor> factors =
      common_factors(ops::to_shape(first.shape()), ops::to_shape(root.input(0).shape()));
  // A reshape that joins no axes is a view already.
  const auto second_axis = [](const Factor& factor) { return factor.axis[1]; };
  if (factors.size() > max_rank || std::ranges::adjacent_find(factors, {}, second_axis) == factors.end())
    return {};

  const std::vector<int> first_order = order_of(first);
  const std::vector<int> second_order = order_of(root);
  std::vector<Factor> source = factors;
  std::ranges::stable_sort(source, {}, [&](const Factor& factor) { return first_order[factor.axis[0]]; });
  std::vector<int> order(source.size());
  std::ranges::iota(order, 0);
  std::ranges::sort(order, {}, [&](int place) {
    return std::pair{std::ranges::find(second_order, source[place].axis[1]), source[place].axis[0]};
  });
  const auto sizes = source | std::views::transform(&Factor::size) | std::ranges::to<Shape>();
  return out.reshape(out.add(TransposeDef{.order = order}, {out.reshape(first.input(0), sizes)}),
                     ops::to_shape(root.shape()));
}

Edit split_before_transpose(Rewriter& out, const Use& root) {
  Slot transposed;
  if (root.node()->def->view == nullptr || !reshaped_transpose(transposed).matches(root)) return {};
  const std::vector<int> order = order_of(transposed);
  const Dims source = transposed.input(0).shape();
  const Dims result = root.shape();
  // For each axis before the transpose, the result's axes that it is split into.
  std::vector<std::vector<int>> parts(order.size());
  int next = 0;
  for (const int axis : order) {
    Dim size = 1;
    for (; size != source[axis] && next < std::ssize(result); size = size * result[next++])
      parts[axis].push_back(next);
    if (size != source[axis]) return {};
  }
  Dims split;
  std::vector<int> new_order(result.size());
  for (const std::vector<int>& part : parts) {
    for (const int axis : part) {
      new_order[axis] = static_cast<int>(split.size());
      split.push_back(result[axis]);
    }
  }
  const std::optional<Shape> sizes = sizes_for(source, split);
  if (order.empty() || split.size() != result.size() || !sizes) return {};
  return out.add(TransposeDef{.order = new_order}, {out.reshape(transposed.input(0), *sizes)});
}

Edit step_before_view(Rewriter& out, const Use& root) {
  const Node& node = *root.node();
  if (!made_by({Op::Elementwise}).matches(root) || !node.epilogue.empty() ||
      (!is_float(root.value().dtype) && root.value().dtype != DType::I8))
    return {};
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    const Use view = root.input(input);
    if (!ends_an_epilogue(view) || view.node()->def->view == nullptr || view.shape() != root.shape() ||
        (view.value().dtype != root.value().dtype && !node.def->as_step(out.graph.view(node), 0).is_scaled))
      continue;
    std::vector inputs(node.inputs.size(), view.input(0));
    if (inputs.size() == 2) inputs[1 - input] = before_view(out, view, root.input(1 - input));
    if (!inputs.front() || !inputs.back()) continue;
    Node moved = *view.node();
    moved.inputs[0] = out.add(node.op, inputs).id;
    return out.add_all(moved)[0];
  }
  return {};
}

}  // namespace clarinet::rules
