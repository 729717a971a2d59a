#include "ops/core/dim.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"

namespace clarinet::ops {
namespace {

constexpr std::size_t longest_name = 60;
constexpr std::size_t most_terms = 64;
/// Ends the name of a size that is no input's own.
constexpr char opaque_mark = '\1';

std::int64_t floor_quotient(std::int64_t a, std::int64_t b) {
  require(b != 0, "a size is divided by 0");
  if (b == -1) return checked_mul(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

/// Orders the arguments of a symmetric function, so that both orders give one name.
Dim symmetric(const std::string& function, const Dim& a, const Dim& b) {
  return Dim::opaque(function, formula_of(a) < formula_of(b) ? Dims{a, b} : Dims{b, a});
}

std::string joined(const Dims& dims, bool as_formulas) {
  std::string text;
  for (const Dim& dim : dims)
    text += fmt::format("{}{}", text.empty() ? "" : ",", as_formulas ? formula_of(dim) : to_string(dim));
  return text;
}

}  // namespace

Dim::Dim(Terms terms) {
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  if (auto constant = terms.extract(Terms::key_type{})) constant_ = constant.mapped();
  if (!terms.empty()) terms_ = std::make_shared<const Terms>(std::move(terms));
}

Dim::Terms Dim::all_terms() const {
  Terms terms = fixed() ? Terms{} : *terms_;
  if (constant_ != 0) terms[{}] = constant_;
  return terms;
}

Dim Dim::named(const std::string& name) { return Dim{Terms{{{name}, 1}}}; }

Dim Dim::opaque(const std::string& function, const Dims& arguments) {
  const std::string name = fmt::format("{}({})", function, joined(arguments, true));
  return named(
      (name.size() <= longest_name ? name : fmt::format("size_{:x}", std::hash<std::string>{}(name))) +
      opaque_mark);
}

std::int64_t Dim::value() const {
  if (!fixed()) fail(ErrorKind::Model, "found the size {}, expected a fixed one", to_string(*this));
  return constant_;
}

Dim Dim::as_size() const {
  Dim size = *this;
  size.is_size_ = true;
  return size;
}

bool Dim::multiple_of(std::int64_t factor) const {
  return constant_ % factor == 0 && (fixed() || std::ranges::all_of(*terms_, [&](const auto& term) {
                                       return term.second % factor == 0;
                                     }));
}

bool Dim::operator==(const Dim& other) const {
  return constant_ == other.constant_ && fixed() == other.fixed() && (fixed() || *terms_ == *other.terms_);
}

Dim operator+(const Dim& a, const Dim& b) {
  if (a.fixed() && b.fixed()) return checked_add(a.constant_, b.constant_);
  Dim::Terms sum = a.all_terms();
  for (const auto& [names, factor] : b.all_terms()) sum[names] = checked_add(sum[names], factor);
  return Dim{std::move(sum)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.fixed() && b.fixed()) return checked_mul(a.constant_, b.constant_);
  const Dim::Terms left = a.all_terms();
  const Dim::Terms right = b.all_terms();
  Dim::Terms result;
  for (const auto& [left_names, left_factor] : left) {
    for (const auto& [right_names, right_factor] : right) {
      std::vector<std::string> names;
      std::ranges::merge(left_names, right_names, std::back_inserter(names));
      // Repeated squaring would otherwise grow without bound.
      if (result.size() > most_terms || names.size() > most_terms) return symmetric("product", a, b);
      result[names] = checked_add(result[names], checked_mul(left_factor, right_factor));
    }
  }
  return Dim{std::move(result)};
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (a.fixed() && b.fixed()) return floor_quotient(a.constant_, b.constant_);
  const Dim::Terms divisor = b.all_terms();
  if (divisor.size() != 1) {
    const auto last = divisor.rbegin();
    const std::int64_t times = divisor.empty() ? 0 : floor_quotient(a.all_terms()[last->first], last->second);
    return times != 0 && a == b * times ? times : Dim::opaque("div", {a, b});
  }
  const auto& [divisor_names, divisor_factor] = *divisor.begin();
  Dim::Terms whole;
  for (const auto& [names, factor] : a.all_terms()) {
    if (!std::ranges::includes(names, divisor_names)) continue;
    std::vector<std::string> left;
    std::ranges::set_difference(names, divisor_names, std::back_inserter(left));
    whole[left] = floor_quotient(factor, divisor_factor);
  }
  const Dim quotient{std::move(whole)};
  const Dim rest = a - quotient * b;
  return rest == 0 || (rest.fixed() && b.fixed()) ? quotient : quotient + Dim::opaque("div", {rest, b});
}

std::string to_string(const Dim& dim) {
  for (const auto& [names, factor] : dim.all_terms()) {
    if (std::ranges::any_of(names, [](const std::string& name) { return name.ends_with(opaque_mark); }))
      return "?";
  }
  return formula_of(dim);
}

std::string formula_of(const Dim& dim) {
  if (dim.fixed()) return std::to_string(dim.constant_);
  std::string text;
  for (const auto& [names, factor] : *dim.terms_) {
    text += factor == 1 ? "+" : fmt::format("{:+}*", factor);
    text += fmt::format("{}", fmt::join(names, "*"));
  }
  if (dim.constant_ != 0) text += fmt::format("{:+}", dim.constant_);
  std::erase(text, opaque_mark);
  return text.starts_with('+') ? text.substr(1) : text;
}

Dim min(const Dim& a, const Dim& b) {
  const Dim gap = a - b;
  if (!gap.fixed()) return symmetric("min", a, b);
  return gap.value() < 0 ? a : b;
}

Dim max(const Dim& a, const Dim& b) {
  const Dim gap = a - b;
  if (!gap.fixed()) return symmetric("max", a, b);
  return gap.value() > 0 ? a : b;
}

Dim product(const Dims& dims) { return std::accumulate(dims.begin(), dims.end(), Dim{1}, std::multiplies{}); }

bool all_fixed(const Dims& dims) { return std::ranges::all_of(dims, &Dim::fixed); }

double count_of(const Dims& dims) {
  if (!all_fixed(dims)) return std::numeric_limits<double>::infinity();
  double count = 1;
  for (const Dim& dim : dims) count *= static_cast<double>(dim.value());
  return count;
}

Shape to_shape(const Dims& dims) {
  Shape shape(dims.size());
  std::ranges::transform(dims, shape.begin(), &Dim::value);
  return shape;
}

std::string to_string(const Dims& dims) { return fmt::format("[{}]", joined(dims, false)); }

Dims broadcast(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  for (std::size_t i = 0; i < shorter.size(); ++i) {
    Dim& size = result[result.size() - shorter.size() + i];
    const Dim& other = shorter[i];
    if (size == other || other == 1) continue;
    if (size != 1 && differ(size, other)) {
      fail(ErrorKind::Model,
           "found the shapes {} and {}, expected each pair of sizes to be equal or hold a 1", to_string(a),
           to_string(b));
    }
    if (size == 1 || other.fixed()) {
      size = other;
    } else if (!size.fixed()) {
      size = symmetric("broadcast", size, other);
    }
  }
  return result;
}

int checked_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  require(axis >= -count && axis < count, "found axis {}, expected {} to {} for rank {}", axis, -count,
          count - 1, rank);
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

std::vector<bool> axis_mask(const std::vector<int>& axes, std::size_t rank) {
  std::vector<bool> mask(rank);
  for (const int axis : axes) {
    require(!mask[checked_axis(axis, rank)], "axis {} is given twice, expected once", axis);
    mask[checked_axis(axis, rank)] = true;
  }
  return mask;
}

}  // namespace clarinet::ops
