#include "runtime/graph/pattern.hpp"

#include <algorithm>
#include <cmath>

namespace clarinet::rules {
namespace {

using schema::Function;
using schema::Op;

bool hold_the_same(const Use& a, const Use& b) {
  if (a.term == b.term || (a->number && a->number == b->number)) return true;
  return a.graph == b.graph && a.value().elements && a.value().elements == b.value().elements;
}

bool commutes(const Kind& kind) {
  using enum Function;
  return std::ranges::contains(std::array<Kind, 8>{Add, Mul, Min, Max, Equal, And, Or, Xor}, kind);
}

Pattern in_order(Patterns arguments) {
  return Pattern{[arguments = std::move(arguments)](const Use& use, Pattern::Trail& trail) {
    const std::vector<Use>& given = use->arguments;
    for (std::size_t i = 0; i < std::max(given.size(), arguments.size()); ++i) {
      const Use argument = i < given.size() ? given[i] : Use{};
      if (!(i < arguments.size() ? arguments[i] : nothing()).matches(argument, trail)) return false;
    }
    return true;
  }};
}

Pattern of_kind(const Kind& kind, Patterns arguments, Shape numbers, bool rowwise) {
  Patterns orders{in_order(arguments)};
  if (commutes(kind)) orders.push_back(in_order({arguments[1], arguments[0]}));
  return Pattern{[kind, any_order = one_of(std::move(orders)), numbers = std::move(numbers), rowwise](
                     const Use& use, Pattern::Trail& trail) {
    return use.is(kind) && (use->is_rowwise || !rowwise) && (numbers.empty() || numbers == use->numbers) &&
           any_order.matches(use, trail);
  }};
}

}  // namespace

int Slot::whole() const {
  return static_cast<int>(std::clamp<double>(term->number.value_or(0), INT32_MIN, INT32_MAX));
}

Pattern::Pattern(Slot& slot)
    : test_{[&slot](const Use& use, Trail& trail) {
        if (use.term == nullptr) return false;
        if (slot.term != nullptr) return hold_the_same(slot, use);
        slot = {use};
        trail.push_back(&slot);
        return true;
      }} {}

Pattern::Pattern(double number)
    : test_{[number](const Use& use, Trail& /*trail*/) {
        if (use.term == nullptr) return false;
        const DType dtype = use.value().dtype;
        const double slack = dtype == DType::F32 ? 2e-7 : dtype == DType::F16 ? 5e-4 : 0;
        const double found = use->number.value_or(std::nan(""));
        return found == number ||
               (std::isfinite(number) && std::abs(found - number) <= slack * std::abs(number));
      }} {}

bool Pattern::matches(const Use& use) const {
  Trail trail;
  return matches(use, trail);
}

bool Pattern::matches(const Use& use, Trail& trail) const {
  const std::size_t filled = trail.size();
  if (test_(use, trail)) return true;
  for (; trail.size() > filled; trail.pop_back()) *trail.back() = {};
  return false;
}

Pattern Pattern::such_that(std::function<bool(const Use&)> holds) const {
  return Pattern{[self = *this, holds = std::move(holds)](const Use& use, Trail& trail) {
    return self.matches(use, trail) && holds(use);
  }};
}

Pattern Pattern::into(Slot& slot) const {
  return Pattern{[self = *this, kept = Pattern{slot}](const Use& use, Trail& trail) {
    return self.matches(use, trail) && kept.matches(use, trail);
  }};
}

Pattern Pattern::used_once() const {
  return such_that([](const Use& use) { return sole_producer(*use.graph, use.id) != nullptr; });
}

Pattern constant(Slot& slot) {
  return Pattern{slot}.such_that([](const Use& use) { return use.value().is_constant; });
}

Pattern made_by(std::vector<Op> operators, Patterns inputs) {
  return Pattern{
      [operators = std::move(operators), inputs = std::move(inputs)](const Use& use, Pattern::Trail& trail) {
        bool holds = use && use.node() != nullptr && std::ranges::contains(operators, use.node()->op.type);
        for (std::size_t i = 0; holds && i < inputs.size(); ++i)
          holds = inputs[i].matches(use.input(i), trail);
        return holds;
      }};
}

Pattern anything() {
  return Pattern{[](const Use& use, Pattern::Trail& /*trail*/) { return use.term != nullptr; }};
}

Pattern nothing() {
  return Pattern{
      [](const Use& use, Pattern::Trail& /*trail*/) { return use.term == nullptr || use.count() == 0; }};
}

Pattern size(const Dim& value) {
  return anything().such_that([value](const Use& use) {
    return use.value().elements == Dims{value} || use->made.value().elements == Dims{value};
  });
}

Pattern number(Slot& slot) {
  return anything().such_that([](const Use& use) { return use->number.has_value(); }).into(slot);
}

Pattern one_of(Patterns choices) {
  return Pattern{[choices = std::move(choices)](const Use& use, Pattern::Trail& trail) {
    return std::ranges::any_of(choices, [&](const Pattern& choice) { return choice.matches(use, trail); });
  }};
}

Pattern term(const Kind& kind, Patterns arguments, Shape numbers) {
  return of_kind(kind, std::move(arguments), std::move(numbers), true);
}

Pattern broadcast(Function function, const Pattern& a, const Pattern& b) {
  return of_kind(function, {a, b}, {}, false);
}

Pattern operator+(const Pattern& a, const Pattern& b) { return term(Function::Add, {a, b}); }
Pattern operator-(const Pattern& a, const Pattern& b) { return term(Function::Sub, {a, b}); }
Pattern operator*(const Pattern& a, const Pattern& b) { return term(Function::Mul, {a, b}); }
Pattern operator/(const Pattern& a, const Pattern& b) { return term(Function::Div, {a, b}); }
Pattern above(const Pattern& a, const Pattern& b) { return term(Function::Less, {b, a}); }

Pattern at_least(const Pattern& a, const Pattern& b) {
  return one_of({term(Function::LessOrEqual, {b, a}), term(Function::Not, {above(b, a)})});
}

Pattern single(const Pattern& pattern) {
  return pattern.such_that([](const Use& use) { return use.count() == 1; });
}

Pattern column(const Pattern& x, std::int64_t index, std::int64_t period) {
  return term(Form::Part, {x}, {period, index, index + 1});
}

Pattern columns(Patterns parts) {
  Shape ones(parts.size(), 1);
  return term(Form::Interleave, std::move(parts), std::move(ones));
}

Pattern rows(const Pattern& x, const Pattern& indices, std::int64_t width) {
  return term(Form::Rows, {x, indices}, {width});
}

Pattern range(const Dim& count) {
  const Pattern counted = term(Op::Iota, {size(count)});
  return one_of({counted, term(Form::ToInteger, {counted})});
}

/// As the importer lowers NonZero: a search of the running count for each rank up to its last value.
Pattern non_zero(const Pattern& mask) {
  const Pattern counts = node<schema::CumSumDef>({term(Form::ToInteger, {mask}), 0},
                                                 [](const auto& op) { return !op.exclusive && !op.reverse; });
  const Pattern last = one_of(
      {term(Op::Slice, {counts, -1, anything()}), term(Form::Part, {counts}).such_that([](const Use& use) {
         return use->numbers[1] + 1 == use->numbers[0];
       })});
  return term(Op::Search, {counts, term(Op::Iota, {term(Form::Total, {last})}) + 1});
}

}  // namespace clarinet::rules
