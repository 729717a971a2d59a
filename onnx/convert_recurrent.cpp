// RNN, GRU and LSTM: one product for all the inputs, then a loop over time.
#include <algorithm>

#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

/// What one step of one direction reads, in the loop's body.
struct Cell {
  NodeImport& node;
  std::span<const Activation> activations;
  /// [batch, gates * hidden]: the input's part of each gate, with its bias.
  Expression input;
  Expression recurrence;
  /// The default if there is none.
  Expression bias;
  Expression peepholes;
  std::vector<Expression> states;

  /// Gates [first, last] along an axis.
  Expression gates(const Value& all, int first, int last, int axis) const {
    const Expression hidden = node.size_of(recurrence, 1);
    return node.slice(all, hidden * first, hidden * (last + 1), axis);
  }

  Expression recurrent(const Expression& state, int first, int last) const {
    const Expression product = node.mat_mul(state, gates(recurrence, first, last, 0), true);
    return bias.name.empty() ? product : product + gates(bias, first, last, 0);
  }

  Expression activated(int index, const Expression& x) const {
    const float limit = node.real("clip", 0);
    return activations[index](node.has("clip") ? x(schema::Function::Clip, -limit, limit) : x);
  }
};

std::vector<Expression> rnn_step(const Cell& cell) {
  return {cell.activated(0, cell.recurrent(cell.states[0], 0, 0) + cell.input)};
}

std::vector<Expression> gru_step(const Cell& cell) {
  const Expression& state = cell.states[0];
  const bool resets_after = cell.node.flag("linear_before_reset");
  const Expression recurrent = cell.recurrent(state, 0, resets_after ? 2 : 1);
  const Expression both = cell.activated(0, cell.gates(recurrent, 0, 1, 1) + cell.gates(cell.input, 0, 1, 1));
  const Expression update = cell.gates(both, 0, 0, 1);
  const Expression reset = cell.gates(both, 1, 1, 1);
  const Expression kept =
      resets_after ? reset * cell.gates(recurrent, 2, 2, 1) : cell.recurrent(reset * state, 2, 2);
  const Expression candidate = cell.activated(1, kept + cell.gates(cell.input, 2, 2, 1));
  return {(state - candidate) * update + candidate};
}

/// The gates are input, output, forget and cell.
std::vector<Expression> lstm_step(const Cell& cell) {
  const Expression sums = cell.recurrent(cell.states[0], 0, 3) + cell.input;
  const auto gate = [&](int index, const Expression& memory) {
    const Expression sum = cell.gates(sums, index, index, 1);
    return cell.activated(
        0, cell.peepholes.name.empty() ? sum : memory * cell.gates(cell.peepholes, index, index, 0) + sum);
  };
  const Expression& before = cell.states[1];
  const Expression input = gate(0, before);
  const Expression forget = cell.node.flag("input_forget") ? 1 - input : gate(2, before);
  const Expression memory = forget * before + input * cell.activated(1, cell.gates(sums, 3, 3, 1));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Kind {
  std::vector<Expression> (*step)(const Cell&);
  std::vector<std::string> activations;
  int states = 1;
};

std::vector<Activation> activations_of(const NodeImport& node, const Kind& kind, std::size_t directions) {
  std::vector<std::string> names = node.texts("activations");
  const std::size_t count = directions * kind.activations.size();
  for (std::size_t i = names.empty() ? 0 : count; i < count; ++i)
    names.push_back(kind.activations[i % kind.activations.size()]);
  require(names.size() >= count, "found {} activations, expected {}", names.size(), count);
  // Only the activations that have a parameter take the next of its values.
  std::array<std::vector<float>, 2> values{node.reals("activation_alpha"), node.reals("activation_beta")};
  std::array<std::size_t, 2> taken{};
  const auto next = [&](std::size_t i) {
    return taken[i] < values[i].size() ? std::optional{values[i][taken[i]++]} : std::nullopt;
  };
  std::vector<Activation> activations(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) activations[i] = activation_named(names[i], next);
  return activations;
}

/// The outputs of one direction, without that axis and with time before the batch.
std::vector<Value> one_direction(NodeImport& node, const Kind& kind, std::span<const Activation> activations,
                                 int direction, bool backwards) {
  const int batch_first = node.flag("layout") ? 1 : 0;
  const Expression x = node.move_axis(node.input(0), batch_first, 0);
  const Expression steps = node.size_of(x, 0);
  const auto own = [&](int input, int axis = 0) {
    return node.has_input(input) ? node.gather(node.input(input), node.number(direction, steps), axis)
                                 : Expression{};
  };
  const Expression recurrence = own(2);
  const Expression width = node.size_of(recurrence, 0);
  Expression inputs = node.mat_mul(x, own(1), true);
  Expression bias;
  if (node.has_input(3)) {
    inputs = inputs + node.slice(own(3), node.vector({0}), width, 0);
    bias = node.slice(own(3), width, width * 2, 0);
  }
  const Expression zeros =
      node.expand(node.number(0, x), node.joined({node.size_of(x, 1), node.size_of(recurrence, 1)}));
  const Expression lengths =
      node.has_input(4) ? node.unsqueeze(node.as(DType::I64, node.input(4)), {1}) : Expression{};
  std::vector<Value> initial(kind.states);
  for (int i = 0; i < kind.states; ++i) initial[i] = node.has_input(5 + i) ? own(5 + i, batch_first) : zeros;
  const Expression peepholes = own(7);
  const auto step = [&](NodeImport& body, const Expression& index, const std::vector<Value>& carried) {
    const auto outer = [&](const Expression& value) {
      return value.name.empty() ? value : body.with(body.scope().capture(value));
    };
    const Expression all = outer(inputs);
    const Expression time =
        backwards ? body.reshape(body.size_of(all, 0), {body.vector({})}) - 1 - index : index;
    Cell cell{body, activations, body.gather(all, time), outer(recurrence), outer(bias), outer(peepholes)};
    for (const Value& state : carried) cell.states.push_back(body.with(state));
    std::vector<Expression> results = kind.step(cell);
    results.push_back(results[0]);
    cell.states.push_back(body.number(0, all));
    for (std::size_t i = 0; !lengths.name.empty() && i < results.size(); ++i)
      results[i] = body.where(time < outer(lengths), results[i], cell.states[i]);
    return std::vector<Value>{results.begin(), results.end()};
  };
  constexpr int step_nodes = 300;
  std::vector<Value> results = counted_loop(node, steps, initial, step_nodes, step);
  std::ranges::rotate(results, results.end() - 1);
  if (backwards) results[0] = node.gather(results[0], steps - 1 - node.iota(steps));
  for (int i = 1; !lengths.name.empty() && i <= kind.states; ++i)
    results[i] = node.where(0 < lengths, results[i], zeros);
  return results;
}

Converter recurrent(const Kind& kind) {
  return [kind](NodeImport& node) {
    require(node.rank(0) == 3 && node.rank(1) == 3 && node.rank(2) == 3,
            "found ranks {}, {} and {}, expected 3 for the input and both weights", node.rank(0),
            node.rank(1), node.rank(2));
    const auto directions = node.choice<std::vector<bool>>(
        "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    const std::vector<Activation> activations = activations_of(node, kind, directions.size());
    std::vector<std::vector<Value>> parts(1 + kind.states);
    for (int direction = 0; direction < std::ssize(directions); ++direction) {
      const std::vector<Value> results =
          one_direction(node, kind, std::span{activations}.subspan(direction * kind.activations.size()),
                        direction, directions[direction]);
      for (std::size_t i = 0; i < parts.size(); ++i) parts[i].push_back(node.unsqueeze(results[i], {-3}));
    }
    std::vector<Value> outputs;
    for (const std::vector<Value>& each : parts) {
      const Value whole = each.size() == 1 ? each[0] : Value{node.joined(each, -3)};
      outputs.push_back(node.flag("layout") ? Value{node.move_axis(whole, -2, 0)} : whole);
    }
    return outputs;
  };
}

}  // namespace

void add_recurrent_converters(Converters& converters) {
  converters.insert({{"RNN", recurrent({rnn_step, {"Tanh"}})},
                     {"GRU", recurrent({gru_step, {"Sigmoid", "Tanh"}})},
                     {"LSTM", recurrent({lstm_step, {"Sigmoid", "Tanh", "Tanh"}, 2})}});
}

}  // namespace clarinet::importer
