#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

/// Each step may add a tensor to a kernel's arguments, for which OpenCL promises only 1024 bytes.
bool has_room(const Node& producer, int rank, const ops::Step& next) {
  constexpr int most_scales = 12;
  const auto scales = std::ranges::count(producer.epilogue, true, &ops::Step::is_scaled);
  return next.is_scaled ? scales < most_scales : std::ssize(producer.epilogue) - scales < (rank <= 4 ? 8 : 4);
}

bool is_quantise(const Node& node) {
  return node.op.type == Op::Elementwise && node.op.AsElementwise()->function == Function::Quantise;
}

/// Whether the type that a kernel computes in holds its result as it would be stored. Narrow integers would
/// skip their wrapping, and a kernel computes in floats if it reads or stores them.
bool holds_exactly(const Graph& graph, const Node& producer, const ops::Step& next) {
  const DType result = graph.value(producer.outputs[0]).dtype;
  const DType read = graph.value(producer.inputs[0]).dtype;
  const bool reads_floats = is_float(read);
  // With a scale among its steps, a kernel computes in floats.
  const bool is_scaled = std::ranges::any_of(producer.epilogue, &ops::Step::is_scaled);
  // A step after a cast would skip its rounding.
  if (result == DType::F8) return next.is_scaled && producer.op.type != Op::Cast;
  if (is_float(result)) return reads_floats || is_scaled || next.gives != DType::Bool;
  if (result == DType::Bool) return producer.def->as_step != nullptr;
  if (next.is_scaled) {
    const ops::Flow flow = producer.def->flow;
    return is_scaled || (read == DType::I8 && flow == ops::Flow::Dense && result == DType::I32) ||
           (result == DType::I8 &&
            (flow == ops::Flow::Copies || flow == ops::Flow::Averages || is_quantise(producer)));
  }
  return result == DType::I64 && !reads_floats;
}

ops::Step step_of(const Use& root, int input) {
  return root.node()->def->as_step(root.graph->view(*root.node()), input);
}

/// The kernel that could take an elementwise node as a step on this input, or null.
const Node* taker_of(const Use& root, int input) {
  if (root.node()->def->as_step == nullptr || !root.node()->epilogue.empty()) return nullptr;
  const Use x = root.input(input);
  const Node* producer = sole_producer(*root.graph, x.id);
  const ops::Step step = step_of(root, input);
  const bool can = producer != nullptr && producer->def->takes_epilogue &&
                   has_room(*producer, x.value().rank(), step) && x.shape() == root.shape() &&
                   (x.value().dtype == root.value().dtype || step.gives) &&
                   holds_exactly(*root.graph, *producer, step);
  return can ? producer : nullptr;
}

Edit with_step(Rewriter& out, Node fused, const ops::Step& step) {
  fused.epilogue.push_back(step);
  return out.add_all(std::move(fused))[0];
}

int upsample_log2_of(const Use& use) {
  const Node* node = use.node();
  return node != nullptr && node->def->upsample_log2 != nullptr && node->epilogue.empty()
             ? node->def->upsample_log2(use.graph->view(*node))
             : 0;
}

}  // namespace

Edit drop_upsampled_sizes(Rewriter& out, const Use& root) {
  const int times = root.node()->inputs.size() > 1 ? upsample_log2_of(root) : 0;
  if (times == 0 || !is_float(root.value().dtype)) return {};
  return out.add(schema::UpsamplingDef{.scale = 1 << times}, {root.input(0)});
}

Edit fuse_upsampled_operand(Rewriter& out, const Use& root) {
  for (int input = 0; root.node()->inputs.size() == 2 && input < 2; ++input) {
    const Node* conv = taker_of(root, input);
    const Use large = root.input(1 - input);
    // Other kernels may see their output through a view, in which the operand's axes are lost.
    if (conv == nullptr || !made_by({Op::Conv}).matches(root.input(input)) ||
        !anything().used_once().matches(large) || large.shape() != root.shape() ||
        upsample_log2_of(large) == 0)
      continue;
    ops::Step step = step_of(root, input);
    step.operand = large.input(0).id;
    step.upsample_log2 = upsample_log2_of(large);
    return with_step(out, absorbing(absorbing(*conv, *large.node()), *root.node()), step);
  }
  return {};
}

Edit fuse_epilogue(Rewriter& out, const Use& root) {
  const Node* best = nullptr;
  int best_input = 0;
  for (int input = 0; input < std::ssize(root.node()->inputs); ++input) {
    const Node* producer = taker_of(root, input);
    // The end of the longer branch takes the step, so that the shorter branch can run beside it.
    if (producer != nullptr && (best == nullptr || producer->depth > best->depth))
      std::tie(best, best_input) = std::pair{producer, input};
  }
  return best == nullptr ? Edit{} : with_step(out, absorbing(*best, *root.node()), step_of(root, best_input));
}

}  // namespace clarinet::rules
