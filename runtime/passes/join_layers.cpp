// Layers that exporters spell out in small nodes.
#include <algorithm>
#include <cmath>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {
namespace {

using namespace schema;

/// Takes constant factors off a use, and multiplies `scale` by them.
Use unscaled(Use use, float& scale) {
  for (;;) {
    Slot x;
    Slot factor;
    const bool divides = (x / number(factor)).matches(use);
    if ((!divides && !(x * number(factor)).matches(use)) || x.shape() != use.shape()) return use;
    scale = divides ? scale / factor.real() : scale * factor.real();
    use = x;
  }
}

/// The same, also before a transpose.
Use unscaled_operand(Rewriter& out, const Use& use, float& scale) {
  const Use operand = unscaled(use, scale);
  if (!made_by({Op::Transpose}).matches(operand)) return operand;
  const Use before = unscaled(operand.input(0), scale);
  return before.id == operand.input(0).id ? operand : out.add_like(*operand.node(), {before});
}

/// The order that swaps the last two axes.
TransposeDef swap_for(const Use& matrices) {
  std::vector<int> order = axis_order(Format::Bfyx, matrices.shape().size());
  std::swap(order.back(), order[order.size() - 2]);
  return {.order = order};
}

/// SAM's bias is the sum of one for the key's row and one for its column: [...,rows,1] and [...,1,columns].
/// Gives each as [...,Q,rows or columns].
std::vector<Use> bias_by_grid(Rewriter& out, const Use& bias) {
  if (!bias.is(Function::Add) || bias.value().rank() < 2 || bias->made.value().rank() < 3) return {};
  const Dims sum = bias->made.shape();
  if (!ops::all_fixed({sum.end()[-2], sum.back()}) || sum.end()[-2] * sum.back() != bias.shape().back())
    return {};
  std::vector<Use> parts;
  for (const int kept : {2, 1}) {
    Dims wanted = sum;
    wanted.end()[kept - 3] = 1;
    const auto part = std::ranges::find(bias->arguments, wanted, &Use::shape);
    Dims shape = bias.shape();
    shape.back() = sum.end()[-kept];
    if (wanted == sum || part == bias->arguments.end() || !parts.emplace_back(out.reshaped(*part, shape)))
      return {};
  }
  return parts;
}

struct Scores {
  /// The product of queries and keys.
  Use product;
  float scale = 1;
  /// Each with the shape of the sum that it is part of.
  std::vector<std::pair<Use, Dims>> biases;
  /// The product and each sum, as the next step reads it.
  std::vector<Use> steps;
};

std::optional<Scores> as_scores(const Use& use, int most_biases) {
  Scores scores;
  scores.product = unscaled(use->made, scores.scale);
  scores.steps = {scores.product, use};
  if (scores.product.is(Op::MatMul)) return scores;
  for (std::size_t i = 0; use.is(Function::Add) && most_biases > 0 && i < 2; ++i) {
    std::optional<Scores> before = as_scores(use->arguments[i], most_biases - 1);
    if (!before) continue;
    before->biases.emplace_back(use->arguments[1 - i], use->made.shape());
    before->steps.push_back(use);
    return before;
  }
  return std::nullopt;
}

/// Whether an operand that broadcasts over `from` means the same over those elements in the shape `to`.
bool broadcasts_alike(const Dims& operand, const Dims& from, const Dims& to) {
  const auto common = std::mismatch(from.rbegin(), from.rend(), to.rbegin(), to.rend()).first - from.rbegin();
  return std::all_of(operand.rbegin() + std::min(common, std::ssize(operand)), operand.rend(),
                     [](const Dim& size) { return size == 1; });
}

Dims with_last_two(Dims shape, const Dims& source) {
  std::copy(source.end() - 2, source.end(), shape.end() - 2);
  return shape;
}

/// Where the scores are reshaped on their way, all is computed in the shape that tells the most axes apart.
/// Gives the queries, keys and values in it, or nothing if some step means another thing there.
std::vector<Use> in_one_shape(Rewriter& out, const Scores& scores, const std::vector<Use>& operands) {
  Dims shape = scores.product->made.shape();
  for (const auto& [bias, sum] : scores.biases) shape = sum.size() > shape.size() ? sum : shape;
  const auto has_batch = [&](const Use& each) {
    const Dims own = each.shape();
    return own.size() >= 2 &&
           ops::product({own.begin(), own.end() - 2}) == ops::product({shape.begin(), shape.end() - 2});
  };
  const auto has_pairs = [&](const Use& each) {
    return has_batch(each) && with_last_two(shape, each.shape()) == shape;
  };
  if (!std::ranges::all_of(operands, has_batch) ||
      !std::ranges::all_of(scores.steps,
                           [&](const Use& step) { return has_pairs(step) && has_pairs(step->made); }) ||
      !std::ranges::all_of(scores.biases, [&](const auto& bias) {
        return broadcasts_alike(bias.first.shape(), bias.second, shape);
      }))
    return {};
  std::vector<Use> values;
  for (const Use& each : operands) {
    values.push_back(out.reshaped(each, with_last_two(shape, each.shape())));
    if (!values.back()) return {};
  }
  return values;
}

}  // namespace

Edit join_layer_norm(Rewriter& out, const Use& root) {
  if ((!root.is(Function::Div) && !root.is(Function::Mul)) || !root.is_computed()) return {};
  if (std::ranges::none_of(root->arguments, [](const Use& each) { return each.is(Function::Sub); }))
    return {};
  Slot x;
  Slot epsilon;
  const Dims shape = root.shape();
  const auto row_mean = [&](const Pattern& rows) {
    return term(Form::Mean, {rows}).such_that([&](const Use& mean) {
      return !shape.empty() && mean->arguments[0].shape() == shape &&
             mean.count() * shape.back() == root.count();
    });
  };
  const Pattern apart = x - row_mean(x);
  const Pattern squares = one_of({apart * apart, term(Function::Pow, {apart, 2})});
  const Pattern deviation = term(Function::Sqrt, {row_mean(squares) + number(epsilon)});
  if (!one_of({apart / deviation, apart * term(Function::Reciprocal, {deviation})}).matches(root) ||
      x.shape() != shape)
    return {};
  return out.add(NormalizeDef{.epsilon = epsilon.real()}, {x});
}

Edit untranspose_attention(Rewriter& out, const Use& root) {
  Slot values;
  Slot weights;
  if (!made_by({Op::MatMul}, {values, made_by({Op::Transpose}, {made_by({Op::Softmax}).into(weights)})})
           .matches(root) ||
      root.attributes<MatMulDef>().transpose_b ||
      std::min(values.value().rank(), weights.value().rank()) < 2 ||
      root.input(1).attributes<TransposeDef>().order != swap_for(weights).order ||
      !as_scores(weights.input(0), 2))
    return {};
  const Use product = out.add(MatMulDef{}, {weights, out.add(swap_for(values), {values})});
  return out.add(swap_for(product), {product});
}

Edit join_attention(Rewriter& out, const Use& root) {
  if (!root.is(Op::MatMul) || !root.is_computed() || root->node->op.AsMatMul()->transpose_b) return {};
  const Use& given = root->arguments[0];
  Slot checked;
  const bool zero_for_nan = term(Op::Where, {term(Function::IsNan, {checked}), 0, checked}).matches(given) &&
                            checked.shape() == given.shape();
  const Use weights = zero_for_nan ? checked : given;
  if (!weights.is(Op::Softmax)) return {};
  const SoftmaxDef& softmax = *weights->node->op.AsSoftmax();
  std::optional<Scores> scores = as_scores(weights->arguments[0], 2);
  const Dims normalised = weights->made.shape();
  if (!scores || softmax.log ||
      ops::checked_axis(softmax.axis, normalised.size()) + 1 != std::ssize(normalised))
    return {};
  const Term& product = *scores->product.term;
  const std::vector<Use> operands{unscaled_operand(out, product.arguments[0], scores->scale),
                                  unscaled_operand(out, product.arguments[1], scores->scale),
                                  root->arguments[1]};
  const auto is_shallow = [](const Use& each) {
    constexpr std::int64_t deepest = 256;
    return ops::below(each.shape().back(), deepest + 1) && each.shape().back() != 0;
  };
  if (std::ranges::any_of(operands, [](const Use& each) { return each.shape().size() < 2; }) ||
      !is_shallow(operands[0]) || !is_shallow(operands[2]) || !std::isfinite(scores->scale))
    return {};
  // A bias may broadcast over the scores, but not give them more queries or keys.
  const Dims multiplied = product.made.shape();
  for (std::ptrdiff_t axis = 1; axis <= 2; ++axis) {
    if (normalised.size() < 2 || (multiplied.end()[-axis] == 1 && normalised.end()[-axis] != 1)) return {};
  }
  scores->steps.push_back(weights);
  const bool keeps_shape =
      std::ranges::all_of(scores->steps, [](const Use& step) { return step.shape() == step->made.shape(); });
  std::vector<Use> inputs = keeps_shape ? operands : in_one_shape(out, *scores, operands);
  constexpr int highest_rank = 5;
  if (inputs.empty() || std::max(inputs[0].value().rank(), root.value().rank()) > highest_rank) return {};
  if (!product.node->op.AsMatMul()->transpose_b) inputs[1] = out.add(swap_for(inputs[1]), {inputs[1]});
  for (const auto& [bias, sum] : scores->biases) inputs.push_back(bias);
  if (inputs.size() > 4)
    inputs = {inputs[0], inputs[1], inputs[2], out.add(Function::Add, {inputs[3], inputs[4]})};
  AttentionDef op{.scale = scores->scale, .zero_for_nan = zero_for_nan};
  if (const std::vector<Use> parts = inputs.size() == 4 ? bias_by_grid(out, inputs[3]) : std::vector<Use>{};
      !parts.empty() && inputs[3].shape().back() == inputs[1].shape().end()[-2]) {
    inputs = {inputs[0], inputs[1], inputs[2], parts[0], parts[1]};
    op.key_columns = static_cast<int>(parts[1].shape().back().value());
  }
  const Use result = out.add(op, inputs);
  return keeps_shape ? result : out.reshaped(result, root.shape());
}

}  // namespace clarinet::rules
