// Rules that keep a quantised model's tensors in 8 bits between its layers.
#include <algorithm>
#include <cmath>
#include <numeric>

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
  if (made_by({Op::Upsampling}).matches(use))
    return use.node()->def->upsample_log2(use.graph->view(*use.node())) > 0;
  return made_by({Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze, Op::Transpose, Op::Slice})
      .matches(use);
}

/// Takes the function of a constant off `x`, and gives that constant, or else the function's neutral one.
Tensor take_operand(Use& x, Function function) {
  if (!is_bare(x, function) || !x.input(1).value().is_constant || !anything().used_once().matches(x))
    return Tensor::of<float>({}, {function == Function::Mul ? 1.0F : 0.0F});
  return std::exchange(x, x.input(0)).input(1).value().data.value_or(Tensor{});
}

bool has_no_operand(const ops::Step& step) { return step.operand == ops::no_value; }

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

Edit requantise_after_concat(Rewriter& out, const Use& root) {
  if (!is_bare(root, Function::Quantise) || !made_by({Op::Concat}).used_once().matches(root.input(0)))
    return {};
  const Use joined = root.input(0);
  Node levels = *joined.node();
  const int axis = ops::checked_axis(joined.attributes<schema::ConcatDef>().axis, root.shape().size());
  std::vector<float> scales;
  std::vector<float> zero_points;
  for (ValueId& id : levels.inputs) {
    const Use part = out.use(id);
    const Dim size = part.shape()[axis];
    if (!is_bare(part, Function::Dequantise) || part.input(0).value().dtype != DType::I8 || !size.fixed())
      return {};
    scales.insert(scales.end(), size.value(), part.attributes<ElementwiseDef>().alpha);
    zero_points.insert(zero_points.end(), size.value(), part.attributes<ElementwiseDef>().beta);
    id = part.input(0).id;
  }
  const auto concats_of = [&](const Use& part) {
    return std::ranges::count(out.graph.readers(part.id), Op::Concat,
                              [](const Node* each) { return each->op.type; });
  };
  // Parts that are joined only once are mostly requantised by the kernels that make them.
  if (concats_of(joined.input(0)) + concats_of(joined.input(0).input(0)) < 2) return {};
  Shape shape(root.shape().size() - axis, 1);
  shape[0] = std::ssize(scales);
  const Use numbers =
      out.add(ElementwiseDef{.function = Function::Dequantise, .alpha = 1}, {out.add_all(levels)[0]});
  const Use centred = out.add(Function::Sub, {numbers, out.constant(Tensor::of(shape, zero_points))});
  return out.add(root.node()->op,
                 {out.add(Function::Mul, {centred, out.constant(Tensor::of(shape, scales))})});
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

Edit requantise_sums(Rewriter& out, const Use& root) {
  if (!is_bare(root, Function::Quantise) || root.attributes<ElementwiseDef>().alpha == 1) return {};
  ElementwiseDef op = root.attributes<ElementwiseDef>();
  Use sums = root.input(0);
  const std::array given{take_operand(sums, Function::Add), take_operand(sums, Function::Mul),
                         take_operand(sums, Function::Sub)};
  const Tensor& widest = *std::ranges::max_element(given, {}, &Tensor::size);
  const auto fits = [&](const Tensor& each) { return each.size() == 1 || each.shape() == widest.shape(); };
  if (!is_bare(sums, Function::Dequantise) || sums.input(0).value().dtype != DType::I32 ||
      sums.shape() != root.shape() || !std::ranges::all_of(given, fits))
    return {};
  Tensor offsets{DType::F32, widest.shape()};
  Tensor factors{DType::F32, widest.shape()};
  for (std::int64_t i = 0; i < widest.size(); ++i) {
    const auto at = [&](const Tensor& each) { return each.real(i % each.size()); };
    const auto& [bias, scale, excess] = given;
    const double steps = at(bias) / at(scale);
    // A bias that the file has in i32 was rounded as it was dequantised.
    const bool is_whole = std::abs(steps - std::round(steps)) <= 0x1p-22 * std::abs(steps);
    offsets.set_real(i, (is_whole ? std::round(steps) : steps) - at(excess));
    factors.set_real(i, at(scale) / op.alpha);
    if (!std::isfinite(offsets.real(i)) || !std::isnormal(static_cast<float>(factors.real(i)))) return {};
  }
  op.alpha = 1;
  return out.add(op, {out.add(Function::Mul, {out.add(Function::Add, {sums, out.constant(offsets)}),
                                              out.constant(factors)})});
}

Edit requantise_before_slices(Rewriter& out, const Use& root) {
  if (!made_by({Op::Concat}).matches(root)) return {};
  const auto slice_behind = [](const Use& part) {
    const bool is_one = is_bare(part, Function::Quantise) && is_bare(part.input(0), Function::Dequantise) &&
                        made_by({Op::Slice}).matches(part.input(0).input(0));
    return is_one ? part.input(0).input(0) : Use{};
  };
  const auto steps_of = [&](const Use& part) {
    const auto& [to, from] =
        std::tie(part.attributes<ElementwiseDef>(), part.input(0).attributes<ElementwiseDef>());
    return std::tuple{slice_behind(part).input(0).id, from.alpha, from.beta, to.alpha, to.beta};
  };
  const Use first = root.input(0);
  if (!slice_behind(first)) return {};
  const Use whole = slice_behind(first).input(0);
  Node joined = *root.node();
  std::size_t parts = 0;
  Dim covered = 0;
  for (; parts < joined.inputs.size() && slice_behind(root.input(parts)) &&
         steps_of(root.input(parts)) == steps_of(first);
       ++parts)
    covered = covered + root.input(parts).count();
  if (covered != whole.count()) return {};
  const Use requantised = out.add(first.node()->op, {out.add(first.input(0).node()->op, {whole})});
  for (std::size_t i = 0; i < parts; ++i) {
    Node slice = *slice_behind(root.input(i)).node();
    slice.inputs[0] = requantised.id;
    joined.inputs[i] = out.add_all(slice)[0].id;
  }
  return out.add_all(joined)[0];
}

Edit tabulate_levels(Rewriter& out, const Use& root) {
  // A table is one more tensor among a kernel's arguments.
  constexpr std::ptrdiff_t most_operands = 3;
  Node node = *root.node();
  std::vector<ops::Step>& steps = node.epilogue;
  if (std::ranges::count_if(steps, std::not_fn(has_no_operand)) > most_operands) return {};
  const auto quantises = [](const ops::Step& step) { return step.function == Function::Quantise; };
  const auto is_costly = [](const ops::Step& step) {
    using enum Function;
    return !std::ranges::contains(std::array{Quantise, Dequantise, Relu, Clip}, step.function);
  };
  for (auto first = steps.begin(); first != steps.end(); ++first) {
    const auto end =
        std::find_if(std::make_reverse_iterator(std::find_if_not(first, steps.end(), has_no_operand)),
                     std::make_reverse_iterator(first), quantises)
            .base();
    if (!quantises(*first) || std::none_of(first, end, is_costly)) continue;
    Tensor levels{DType::I8, {256}};
    std::ranges::iota(levels.values<std::int8_t>(), -128);
    Use table = out.constant(levels);
    for (const ops::Step& step : std::span{first + 1, end})
      table =
          out.add(ElementwiseDef{.function = step.function, .alpha = step.alpha, .beta = step.beta}, {table});
    first->operand = table.id;
    steps.erase(first + 1, end);
    return out.add_all(node)[0];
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
