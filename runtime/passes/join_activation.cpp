#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/passes/rules.hpp"

namespace clarinet::rules {

Edit join_activation(Rewriter& out, const Use& root) {
  using enum Function;
  using std::numbers::sqrt2;
  if ((!root.is(Mul) && !root.is(Div)) || !root.is_computed() ||
      std::ranges::none_of(root->arguments,
                           [](const Use& each) { return std::holds_alternative<Function>(each->kind); }))
    return {};
  Slot x;
  const auto gelu = [&](const Pattern& sign) {
    const Pattern gate = sign + 1;
    return one_of({(x * gate) * 0.5, gate * (x * 0.5), (gate * 0.5) * x});
  };
  const Pattern cube = one_of({term(Pow, {x, 3}), (x * x) * x});
  const Pattern hard_sigmoid = term(HardSigmoid, {x}).such_that([](const Use& gate) {
    const auto& op = gate->made.attributes<schema::ElementwiseDef>();
    return std::abs(op.alpha - 1.0F / 6) < 1e-7F && op.beta == 0.5F;
  });
  const Pattern ramp = term(Clip, {x + 3, 0, 6});
  const auto sixth = [](const Pattern& whole) { return one_of({whole / 6, whole * (1.0 / 6)}); };
  Slot slope;
  const std::pair<Function, Pattern> spellings[] = {
      {QuickGelu, x * term(Sigmoid, {x * number(slope)}).used_once()},
      {HardSwish, one_of({sixth(x * ramp), x * sixth(ramp)})},
      {Silu, x * term(Sigmoid, {x}).used_once()},
      {HardSwish, x * hard_sigmoid.used_once()},
      {Gelu, gelu(term(Erf, {one_of({x / sqrt2, x * (1 / sqrt2)})}))},
      {GeluTanh, gelu(term(Tanh, {std::sqrt(2 / std::numbers::pi) * (0.044715 * cube + x)}))}};
  for (const auto& [function, pattern] : spellings) {
    if (!pattern.matches(root) || x.shape() != root.shape()) continue;
    Node joined = runtime::make_node(
        out.name, schema::ElementwiseDef{.function = function, .alpha = slope ? slope.real() : 0});
    for (const Use& factor : root->arguments) {
      if (factor.term != x.term && factor->node != nullptr) joined = absorbing(joined, *factor->node);
    }
    return out.add_like(joined, {x});
  }
  return {};
}

}  // namespace clarinet::rules
