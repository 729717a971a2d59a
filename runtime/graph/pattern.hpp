#pragma once

#include <functional>

#include "runtime/graph/terms.hpp"

// What rules look for: arithmetic among terms, written as that arithmetic, and nodes as they stand.
namespace clarinet::rules {

/// In a pattern it takes the first use that it meets, and after that matches only the same elements.
struct Slot : Use {
  /// For one that matched number().
  float real() const { return static_cast<float>(term->number.value_or(0)); }
  /// The same, within an int's range.
  int whole() const;
};

class Pattern {
 public:
  /// The slots that were filled, which a failure empties again.
  using Trail = std::vector<Slot*>;
  using Test = std::function<bool(const Use&, Trail&)>;

  explicit Pattern(Test test) : test_{std::move(test)} {}
  Pattern(Slot& slot);
  /// A constant, as nearly as its type holds it.
  Pattern(double number);

  bool matches(const Use& use) const;
  bool matches(const Use& use, Trail& trail) const;
  /// This pattern, for a use of which `holds` is true too.
  Pattern such_that(std::function<bool(const Use&)> holds) const;
  /// This pattern, whose use goes into the slot.
  Pattern into(Slot& slot) const;
  /// This pattern, for a value on the device that has no other use, so that its node can be absorbed.
  Pattern used_once() const;

 private:
  Test test_;
};

using Patterns = std::vector<Pattern>;

Pattern anything();
/// An input that is left out or empty.
Pattern nothing();
/// One element that the host knows to be this size.
Pattern size(const Dim& value);
Pattern number(Slot& slot);
/// The first of them that matches.
Pattern one_of(Patterns choices);

Pattern constant(Slot& slot);
/// A value whose own node is one of these operators, and whose leading inputs match.
Pattern made_by(std::vector<schema::Op> operators, Patterns inputs = {});

/// A term of a kind. Arguments past those listed must be nothing(). Empty `numbers` match any.
Pattern term(const Kind& kind, Patterns arguments, Shape numbers = {});
/// A function whose operands broadcast in any way.
Pattern broadcast(schema::Function function, const Pattern& a, const Pattern& b);

/// One of an operator's outputs, if `holds` accepts its attributes.
template <class Attributes>
Pattern node(Patterns inputs, std::function<bool(const Attributes&)> holds, std::int64_t output = 0) {
  return term(schema::Op{schema::OpUnionTraits<Attributes>::enum_value}, std::move(inputs), {output})
      .such_that([holds = std::move(holds)](const Use& use) {
        return holds(*static_cast<const Attributes*>(use->node->op.value));
      });
}

Pattern operator+(const Pattern& a, const Pattern& b);
Pattern operator-(const Pattern& a, const Pattern& b);
Pattern operator*(const Pattern& a, const Pattern& b);
Pattern operator/(const Pattern& a, const Pattern& b);
Pattern above(const Pattern& a, const Pattern& b);
Pattern at_least(const Pattern& a, const Pattern& b);

/// One element, as a reduction of everything gives.
Pattern single(const Pattern& pattern);
/// Element `index` of each run of `period`.
Pattern column(const Pattern& x, std::int64_t index, std::int64_t period = 4);
/// One element from each in turn.
Pattern columns(Patterns parts);
Pattern rows(const Pattern& x, const Pattern& indices, std::int64_t width);
/// 0, 1, 2 and so on.
Pattern range(const Dim& count);
/// The places where a mask holds.
Pattern non_zero(const Pattern& mask);

}  // namespace clarinet::rules
