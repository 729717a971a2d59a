#include <algorithm>

#include "runtime/api/builder_state.hpp"
#include "vision/recognition.hpp"

namespace clarinet::vision {
namespace {

Dim row_size(const Dims& shape) { return ops::product({shape.begin() + 1, shape.end()}); }

}  // namespace

Recognition::Recognition(Builder& given) : Rewriter{given.internal().graph}, builder{given} {}

std::vector<Value> Recognition::values(const std::vector<Use>& uses) {
  std::vector<Value> named(uses.size());
  std::ranges::transform(uses, named.begin(), [&](const Use& each) { return value(each); });
  return named;
}

Use Recognition::vector_of(const std::vector<Use>& elements) {
  std::vector<Use> parts(elements.size());
  std::ranges::transform(elements, parts.begin(), [&](const Use& each) { return reshaped(each, {1}); });
  return add(schema::ConcatDef{}, parts);
}

const Replacement* Recognition::counted(const Use& use) const {
  const auto found = counted_.find(use.term);
  return found == counted_.end() ? nullptr : &found->second;
}

Use Recognition::padded(const Use& use) {
  const Replacement* rows = counted(use);
  if (rows == nullptr || use.shape().empty() || row_size(use.shape()) != row_size(rows->value.shape()))
    return {};
  return reshaped(rows->value, use.shape(), true);
}

std::pair<std::vector<Use>, Use> Recognition::rows_of(const std::vector<Use>& uses) {
  std::vector<Use> rows;
  for (const Use& each : uses) {
    if (!rows.emplace_back(padded(each)) || counted(each)->count.id != counted(uses[0])->count.id) {
      std::ranges::transform(uses, (rows = uses).begin(),
                             [&](const Use& own) { return reshaped(own, own.shape()); });
      return {rows, {}};
    }
  }
  return {rows, counted(uses[0])->count};
}

Edit Recognition::replace(const Use& root, const Replacement& replacement) {
  if (!replacement.value || !replacement.count) return replacement.value;
  counted_[root.term] = replacement;
  return add(schema::SliceDef{}, {replacement.value, integers({0}), replacement.count});
}

Replacement row_by_row(Recognition& out, const Use& root) {
  const Node& node = *root.node();
  if (node.def->rows_read == nullptr || node.outputs.size() != 1 || root.shape().empty()) return {};
  std::vector<Use> inputs;
  std::vector<Use> with_rows;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    const Use input = inputs.emplace_back(root.input(i));
    if (!input) continue;
    if (node.def->rows_read(out.graph.view(node), i, root.id) == root.id) {
      inputs.back() = out.padded(with_rows.emplace_back(input));
    } else if (out.counted(input) != nullptr ||
               (node.def->inputs.host.has(i) && !input.value().is_constant)) {
      return {};
    }
  }
  const Use count =
      with_rows.empty() || out.counted(with_rows[0]) == nullptr ? Use{} : out.rows_of(with_rows).second;
  return count ? Replacement{out.add_like(node, inputs), count} : Replacement{};
}

}  // namespace clarinet::vision
