// Einsum, as transposes, sums and matrix products of one pair of operands after another.
#include <algorithm>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

/// A tensor with a letter for each axis. The axes of an ellipsis get digits, counted from its end.
struct Labelled {
  Value value;
  std::string letters;
};

bool has(const std::string& letters, char letter) { return letters.contains(letter); }

template <class Test>
std::string those_of(std::string letters, const Test& test) {
  std::erase_if(letters, std::not_fn(test));
  return letters;
}

std::string with_ellipsis_spelled(std::string letters, std::size_t axes) {
  const std::size_t dots = letters.find("...");
  return dots == std::string::npos
             ? letters
             : letters.replace(
                   dots, 3, std::string{"76543210"}.substr(max_rank - std::min<std::size_t>(axes, max_rank)));
}

Value summed(NodeImport& node, const Value& value, std::size_t axis) {
  return node.add(ReduceDef{.kind = ReduceKind::Sum, .axes = {static_cast<int>(axis)}, .keep_axes = false},
                  {value});
}

/// Takes the diagonal of each repeated letter, and sums over those that nothing else needs.
Labelled simplified(NodeImport& node, Labelled operand, const std::string& needed) {
  auto& [value, letters] = operand;
  for (std::size_t axis = letters.size(); axis-- > 0;) {
    const std::size_t first = letters.find(letters[axis]);
    if (first == axis && has(needed, letters[axis])) continue;
    if (first != axis) {
      const auto places = [&](int along) {
        return node.iota(node.size_of(value, along), static_cast<int>(letters.size()) - 1 - along);
      };
      value = node.add(WhereDef{}, {node.add(Function::Equal, {places(first), places(axis)}), value,
                                    node.number(0, value)});
    }
    value = summed(node, value, axis);
    letters.erase(axis, 1);
  }
  return operand;
}

Value in_order(NodeImport& node, const Labelled& operand, const std::string& letters) {
  std::vector<int> order;
  for (const char letter : letters) order.push_back(static_cast<int>(operand.letters.find(letter)));
  return order.empty() ? operand.value : Value{node.transpose(operand.value, order)};
}

Labelled product(NodeImport& node, const Labelled& a, const Labelled& b, const std::string& needed) {
  const std::string batch =
      those_of(a.letters, [&](char letter) { return has(b.letters, letter) && has(needed, letter); });
  const std::string terms =
      those_of(a.letters, [&](char letter) { return has(b.letters, letter) && !has(needed, letter); });
  const std::string rows = those_of(a.letters, [&](char letter) { return !has(b.letters, letter); });
  const std::string columns = those_of(b.letters, [&](char letter) { return !has(a.letters, letter); });
  const auto sizes = [&](const Labelled& operand, const std::string& letters) {
    Shape axes;
    for (const char letter : letters) axes.push_back(static_cast<std::int64_t>(operand.letters.find(letter)));
    return node.add(GatherDef{}, {node.shape_of(operand.value), node.vector(axes)});
  };
  const auto merged = [&](const Labelled& operand, const std::string& letters) {
    Value size = node.vector({1});
    for (const char letter : letters) size = node.add(Function::Mul, {size, sizes(operand, {letter})});
    return size;
  };
  const auto as_matrices = [&](const Labelled& operand, const std::string& down, const std::string& across) {
    return node.reshape(in_order(node, operand, batch + down + across),
                        {sizes(operand, batch), merged(operand, down), merged(operand, across)});
  };
  const Value left = as_matrices(a, rows, terms);
  const Value right = as_matrices(b, terms, columns);
  const Value result = node.mat_mul(left, right);
  return {node.reshape(result, {node.slice(node.shape_of(result), 0, -2), sizes(a, rows), sizes(b, columns)}),
          batch + rows + columns};
}

Value einsum(NodeImport& node) {
  const std::string equation = those_of(node.text("equation", ""), [](char letter) { return letter != ' '; });
  const std::string left = equation.substr(0, equation.find("->")) + ",";
  require(std::ranges::count(left, ',') == node.input_count(), "the equation is '{}', expected {} operands",
          equation, node.input_count());
  std::vector<Labelled> operands;
  std::string all;
  std::size_t ellipsis = 0;
  for (std::size_t start = 0; start < left.size(); start = left.find(',', start) + 1) {
    const std::string given = left.substr(start, left.find(',', start) - start);
    const auto input = static_cast<int>(operands.size());
    const std::size_t covered = has(given, '.') ? node.rank(input) + 3 - given.size() : 0;
    const Labelled& operand =
        operands.emplace_back(Labelled{node.input(input), with_ellipsis_spelled(given, covered)});
    require(std::ssize(operand.letters) == node.rank(input),
            "operand '{}' has rank {}, expected a letter for each axis", given, node.rank(input));
    all += operand.letters;
    ellipsis = std::max(ellipsis, covered);
  }
  std::string once =
      those_of(all, [&](char letter) { return letter > '9' && std::ranges::count(all, letter) == 1; });
  std::ranges::sort(once);
  const std::string output = with_ellipsis_spelled(
      left.size() <= equation.size() ? equation.substr(left.size() + 1) : "..." + once, ellipsis);
  require(std::ranges::all_of(output, [&](char letter) { return has(all, letter); }),
          "the equation is '{}', expected its result's letters in its operands", equation);

  const auto needed_after = [&](std::size_t index) {
    std::string letters = output;
    for (const Labelled& later : std::span{operands}.subspan(index + 1)) letters += later.letters;
    return letters;
  };
  Labelled result = simplified(node, operands[0], needed_after(0));
  for (std::size_t i = 1; i < operands.size(); ++i) {
    result = product(node, result, simplified(node, operands[i], result.letters + needed_after(i)),
                     needed_after(i));
  }
  return in_order(node, result, output);
}

}  // namespace

void add_einsum_converter(Converters& converters) { converters["Einsum"] = einsum; }

}  // namespace clarinet::importer
