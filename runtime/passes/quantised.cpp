// Rules that keep a quantised model's tensors in 8 bits between its layers.
#include <algorithm>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using schema::ElementwiseDef;

bool is_bare(const Use& use, Function function) {
  return made_by({Op::Elementwise}).matches(use) && use.node()->epilogue.empty() &&
         use.attributes<ElementwiseDef>().function == function;
}

/// Whether `x` is levels that were dequantised just as `quantised` would quantise them again.
bool undoes(const Use& quantised, const Use& x) {
  if (!is_bare(x, Function::Dequantise) || x.input(0).value().dtype != quantised.value().dtype) return false;
  const auto& [first, second] =
      std::tie(x.attributes<ElementwiseDef>(), quantised.attributes<ElementwiseDef>());
  return first.alpha == second.alpha && first.beta == second.beta;
}

/// Whether each result is one of input 0's values, so that quantising before it gives the same.
bool picks_values(const Use& use) {
  if (made_by({Op::Pool}).matches(use))
    return use.attributes<schema::PoolDef>().kind == schema::PoolKind::Max;
  return made_by({Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze, Op::Transpose, Op::Slice})
      .matches(use);
}

}  // namespace

Edit quantise_before_copy(Rewriter& out, const Use& root) {
  if (!is_bare(root, Function::Quantise) && !is_bare(root, Function::QuantiseFp8)) return {};
  const Use x = root.input(0);
  if (undoes(root, x)) return x.input(0);
  if (!anything().used_once().matches(x)) return {};
  const bool joins = made_by({Op::Concat}).matches(x);
  // A slice's input is larger, and others may read it too.
  if (!joins && (!picks_values(x) || (made_by({Op::Slice}).matches(x) && !undoes(root, x.input(0)))))
    return {};
  Node moved = *x.node();
  for (std::size_t i = 0; i < (joins ? moved.inputs.size() : 1); ++i)
    moved.inputs[i] = out.add(root.node()->op, {x.input(i)}).id;
  return out.add_all(moved)[0];
}

Edit join_quantised_silu(Rewriter& out, const Use& root) {
  for (int side = 0; is_bare(root, Function::Mul) && side < 2; ++side) {
    const Use gate = root.input(side);
    if (!is_bare(gate, Function::Dequantise)) continue;
    const Use levels = gate.input(0);
    if (!is_bare(levels, Function::Quantise) || !undoes(levels, gate) ||
        !is_bare(levels.input(0), Function::Sigmoid) ||
        levels.input(0).input(0).id != root.input(1 - side).id)
      continue;
    const auto& op = gate.attributes<ElementwiseDef>();
    return out.add(
        ElementwiseDef{.function = Function::QuantisedSilu, .alpha = op.alpha, .beta = 127 - op.beta},
        {root.input(1 - side)});
  }
  return {};
}

Edit fold_zero_point(Rewriter& out, const Use& root) {
  if (!is_bare(root, Function::Add) || !is_bare(root.input(0), Function::Mul)) return {};
  const Use centred = root.input(0).input(0);
  if (!is_bare(centred, Function::Sub) || !is_bare(centred.input(0), Function::Dequantise)) return {};
  const auto& [sums, excess, scale, bias] =
      std::tuple{centred.input(0), centred.input(1), root.input(0).input(1), root.input(1)};
  if (!made_by({Op::Conv, Op::MatMul}).matches(sums.input(0)) || !excess.value().is_constant ||
      !scale.value().is_constant || !bias.value().is_constant)
    return {};
  return out.add(Function::Add, {out.add(Function::Mul, {sums, scale}),
                                 out.add(Function::Sub, {bias, out.add(Function::Mul, {excess, scale})})});
}

Edit dequantise_for_reader(Rewriter& out, const Use& root) {
  if (root.node()->def->as_step == nullptr || !root.is_computed()) return {};
  Node reader = *root.node();
  for (ValueId& id : reader.inputs) {
    const Use x = out.use(id);
    if (!is_bare(x, Function::Dequantise) || size_of(x.input(0).value().dtype) > 1 ||
        out.graph.use_count(id) == 1)
      continue;
    id = out.add(x.node()->op, {x.input(0)}).id;
    return out.add_all(reader)[0];
  }
  return {};
}

Edit read_levels(Rewriter& out, const Use& root) {
  Node reader = *root.node();
  for (ops::Step& step : reader.epilogue) {
    if (step.operand == ops::no_value || step.operand_first || step.upsample_log2 > 0 || step.is_scaled)
      continue;
    const Use operand = out.use(step.operand);
    if (is_bare(operand, Function::Dequantise) && operand.input(0).value().dtype == DType::I8) {
      const auto& op = operand.attributes<ElementwiseDef>();
      std::tie(step.operand, step.alpha, step.beta) = std::tuple{operand.input(0).id, op.alpha, op.beta};
    } else if (const Node* producer = sole_producer(out.graph, operand.id);
               producer != nullptr && producer->epilogue.size() >= 2 &&
               producer->epilogue.back().function == Function::Dequantise &&
               producer->epilogue.end()[-2].function == Function::Quantise) {
      Node shorter = *producer;
      std::tie(step.alpha, step.beta) =
          std::pair{shorter.epilogue.back().alpha, shorter.epilogue.back().beta};
      shorter.epilogue.pop_back();
      step.operand = out.add_all(shorter)[0].id;
    } else {
      continue;
    }
    step.is_scaled = true;
    return out.add_all(reader)[0];
  }
  return {};
}

}  // namespace clarinet::rules
