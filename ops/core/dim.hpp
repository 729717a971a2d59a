#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "clarinet/types.hpp"

namespace clarinet::ops {

/// A size, pitch or offset. While a model is compiled it may be a polynomial in sizes that each run chooses;
/// while a run is planned it is a number. So every shape rule is written once, and what was proved at
/// compile time (two shapes are equal, a pitch is aligned) holds in every plan.
class Dim {
 public:
  Dim(std::int64_t value = 0) : constant_{value} {}
  static Dim named(const std::string& name);
  /// A function that polynomials cannot express. It equals only the same function of the same arguments.
  static Dim opaque(const std::string& function, const std::vector<Dim>& arguments);

  bool fixed() const { return terms_ == nullptr; }
  /// Throws unless fixed.
  std::int64_t value() const;
  /// True only if so in every run, as is ==.
  bool multiple_of(std::int64_t factor) const;
  bool operator==(const Dim& other) const;
  /// Whether it was read from a tensor's shape, and so is never negative.
  bool is_size() const { return is_size_; }
  Dim as_size() const;

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  /// For messages: "?" unless it is a polynomial in the inputs' own names.
  friend std::string to_string(const Dim& dim);
  friend std::string formula_of(const Dim& dim);

 private:
  /// The coefficient of each sorted product of names.
  using Terms = std::map<std::vector<std::string>, std::int64_t>;

  explicit Dim(Terms terms);
  Terms all_terms() const;

  std::int64_t constant_ = 0;
  std::shared_ptr<const Terms> terms_;
  bool is_size_ = false;
};

using Dims = std::vector<Dim>;
using clarinet::to_string;

inline Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }
inline Dim ceil_div(const Dim& a, const Dim& b) { return floor_div(a + b - 1, b); }
inline std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline Dim round_up(const Dim& a, std::int64_t step) { return ceil_div(a, step) * step; }
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
Dim product(const Dims& dims);

/// For validation: these are false where only a run can tell, and every plan checks again.
inline bool differ(const Dim& a, const Dim& b) { return a.fixed() && b.fixed() && a != b; }
inline bool below(const Dim& a, std::int64_t bound) { return a.fixed() && a.value() < bound; }

bool all_fixed(const Dims& dims);
/// The product, which is infinite unless all are fixed.
double count_of(const Dims& dims);
Shape to_shape(const Dims& dims);
inline Dims to_dims(const Shape& shape) { return {shape.begin(), shape.end()}; }
std::string to_string(const Dims& dims);

/// NumPy's rule.
Dims broadcast(const Dims& a, const Dims& b);
/// Turns an axis counted from the end into one counted from the start, and checks its range.
int checked_axis(std::int64_t axis, std::size_t rank);
/// Whether each axis is among `axes`, none of which may repeat.
std::vector<bool> axis_mask(const std::vector<int>& axes, std::size_t rank);

}  // namespace clarinet::ops
