// What the host does between two segments: Readback, If and Loop.
#include <bit>

#include "runtime/exec/graph_runner.hpp"
#include "runtime/graph/inference.hpp"
#include "runtime/graph/subgraphs.hpp"

namespace clarinet::runtime {
namespace {

/// A Loop's values of all iterations, one after another.
class Stack {
 public:
  explicit Stack(const ops::TensorType& type) : whole_{type.dtype, empty_stack_shape(type)} {}

  void push(const Located& iteration, ocl::Device& device, Queues& queues) {
    if (whole_.shape[0] == 0) std::ranges::copy(iteration.shape, whole_.shape.begin() + 1);
    require_same_iteration_shape(iteration.shape, {whole_.shape.begin() + 1, whole_.shape.end()});
    if (const std::size_t needed = whole_.bytes() + iteration.bytes(); needed > capacity_) {
      capacity_ = 2 * needed;
      const Address larger{device.allocate(capacity_, queues.main())};
      queues.fence();
      queues.copy(whole_, larger);
      whole_.device = larger;
    }
    queues.copy(iteration, {whole_.device.buffer, whole_.bytes()});
    ++whole_.shape[0];
  }

  const Located& whole() const { return whole_; }

 private:
  Located whole_;
  std::size_t capacity_ = 0;
};

}  // namespace

void GraphRunner::run_boundary(const std::vector<const Node*>& nodes) {
  // One wait serves all the counts and conditions that this segment leaves.
  bool is_reading = false;
  const auto fetch = [&](ValueId id) {
    const Located located = id == no_value ? Located::on_host({}) : locate(id);
    is_reading = is_reading || !located.host;
    return located.host ? *located.host : queues_.start_reading(located);
  };
  std::vector<std::array<Tensor, 2>> deciding;
  deciding.reserve(nodes.size());
  for (const Node* node : nodes)
    deciding.push_back(
        {fetch(node->inputs[0]), fetch(node->op.AsLoop() != nullptr ? node->inputs[1] : no_value)});
  // After a fault, what was read may be nonsense, and the fault is the better message.
  if (is_reading) queues_.wait_and_check();

  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    const Tensor& first = deciding[i][0];
    if (node.bodies.empty()) {
      set_contents(values_[node.outputs[0]], first);
      for (std::int64_t element = 0; element < first.size(); ++element) {
        history_.push_back(is_float(first.dtype()) ? std::bit_cast<std::int64_t>(first.real(element))
                                                   : first.integer(element));
      }
      continue;
    }
    with_node_context(node, [&] {
      const std::vector<Located> results =
          node.op.AsIf() != nullptr ? run_if(node, first) : run_loop(node, first, deciding[i][1]);
      for (std::size_t output = 0; output < results.size(); ++output)
        set_result(node.outputs[output], results[output]);
    });
  }
}

std::vector<Located> GraphRunner::run_if(const Node& node, const Tensor& condition) {
  const std::vector<std::unique_ptr<GraphRunner>>& branches = bodies_.at(&node);
  const std::size_t taken = condition.integer(0) != 0 ? 0 : 1;
  GraphRunner& branch = *branches[taken];
  const Graph& graph = branch.prepared_.graph;
  const std::size_t first = first_input_of(node, taken);
  std::vector<Located> tensors(graph.inputs().size());
  for (std::size_t i = 0; i < tensors.size(); ++i) tensors[i] = locate(node.inputs[first + i]);
  branch.set_inputs(tensors, tensors.size());
  branch.run();
  tensors.clear();
  for (const Output& output : graph.outputs()) tensors.push_back(branch.locate(output.value));
  return tensors;
}

std::vector<Located> GraphRunner::run_loop(const Node& node, const Tensor& most_turns,
                                           const Tensor& condition) {
  const schema::LoopDef& loop = *node.op.AsLoop();
  GraphRunner& body = *bodies_.at(&node)[0];
  std::vector<Located> arguments(1);
  for (const ValueId id : std::span{node.inputs}.subspan(2)) arguments.push_back(locate(id));
  std::vector<Stack> stacks{node.results.begin() + loop.carried, node.results.end()};

  bool goes_on = condition.size() == 0 || condition.integer(0) != 0;
  for (std::int64_t iteration = 0; goes_on && (most_turns.size() == 0 || iteration < most_turns.integer(0));
       ++iteration) {
    require_iteration_within(iteration, options_.most_turns);
    arguments[0] = Located::on_host(Tensor::of<std::int64_t>({}, {iteration}));
    body.set_inputs(arguments, iteration == 0 ? arguments.size() : 1 + loop.carried);
    body.run();
    auto output = body.prepared_.graph.outputs().begin();
    if (loop.body_decides) {
      const Tensor decision = queues_.start_reading(body.locate(output++->value));
      queues_.wait_and_check();
      goes_on = decision.integer(0) != 0;
    }
    for (int i = 0; i < loop.carried; ++i) arguments[1 + i] = body.locate(output++->value);
    for (Stack& stack : stacks) stack.push(body.locate(output++->value), *model_.device, queues_);
  }
  std::vector<Located> results{arguments.begin() + 1, arguments.begin() + 1 + loop.carried};
  for (const Stack& stack : stacks) results.push_back(stack.whole());
  return results;
}

void GraphRunner::set_result(ValueId id, const Located& result) {
  ops::Value& value = values_[id];
  value.shape = ops::to_dims(result.shape);
  check_limits(value);
  value.device.layout = ops::Layout::row_major(value.shape);
  history_.append_range(result.shape);
  keep(id);
  if (prepared_.is_kept[id]) queues_.copy(result, {kept_.at(id).buffer});
}

}  // namespace clarinet::runtime
