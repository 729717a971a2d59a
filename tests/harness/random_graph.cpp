#include "tests/harness/random_graph.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace clarinet::tests {
namespace {

using enum Function;

bool is_varied(const Tensor& tensor) {
  const std::vector<double> numbers = numbers_of(tensor);
  const auto is_moderate = [](double number) { return std::abs(number) < 1e3; };
  if (numbers.size() < 8 || !std::ranges::all_of(numbers, is_moderate)) return false;
  const auto [least, most] = std::ranges::minmax(numbers);
  const double gap = 0.05 * std::max({1.0, -least, most});
  const auto is_apart = [&](double number) { return std::abs(number - numbers[0]) > gap; };
  return 4 * std::ranges::count_if(numbers, is_apart) > std::ssize(numbers);
}

class Generator {
 public:
  explicit Generator(unsigned seed) : random_{seed} {}

  std::optional<RandomGraph> run() {
    const Shape shape{pick({1, 1, 2, 3}), pick({1, 3, 8, 16, 16, 19, 32}), pick({1, 4, 6, 7}),
                      pick({2, 5, 6, 18})};
    std::vector<Axis> free{shape.begin(), shape.end()};
    if (one_in(3)) free[0] = "n";
    if (one_in(4)) free[2] = "h", free[3] = "w";
    const Format format = any_format();
    sized_.input("x", dtype_, {shape.begin(), shape.end()}, format);
    values_.push_back(builder_.input("x", dtype_, free, format));
    const TensorMap inputs{{"x", seeded(shape, dtype_, random_())}};
    for (int steps = pick({2, 3, 4, 6}); steps > 0;) {
      try {
        values_.push_back(grown(one_in(4) ? any_value() : values_.back()));
        --steps;
      } catch (const Error&) {
        steps -= one_in(8) ? 1 : 0;
      }
    }
    const std::map<std::string, Value> outputs{{"last", values_.back()},
                                               {"other", one_in(3) ? any_value() : values_.back()}};
    for (const auto& [name, value] : outputs) {
      if (name == "last" || value.name != values_.back().name)
        builder_.output(name, value, shape_of(value).size() == 4 ? any_format() : Format::Bfyx);
    }
    const Model model = builder_.build();
    for (const auto& [name, tensor] : reference_outputs(model, inputs)) {
      if (!is_varied(tensor)) return std::nullopt;
    }
    return RandomGraph{model, inputs, dtype_};
  }

 private:
  int below(std::size_t count) { return static_cast<int>(random_() % count); }
  bool one_in(int count) { return below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  Format any_format() {
    return pick({Format::Bfyx, Format::Bfyx, Format::Byxf, Format::Byxf, Format::Yxfb, Format::Fyxb});
  }
  Value any_value() { return values_[below(values_.size())]; }
  int any_axis(const Value& x) { return below(shape_of(x).size()); }

  Shape shape_of(const Value& value) const {
    Shape shape;
    for (const Axis& axis : sized_.info(value).shape) shape.push_back(axis.size);
    return shape;
  }

  template <class Op>
  Value add(const Op& op, const std::vector<Value>& inputs) {
    const std::string name = fmt::format("v{}", ++names_);
    const std::int64_t count = element_count(shape_of(sized_.add(op, inputs, name)));
    if (count == 0 || count > 20000) throw Error{ErrorKind::Model, "too small or too slow to test"};
    return builder_.add(op, inputs, name);
  }

  Value constant(const Tensor& tensor) {
    return builder_.constant(tensor, sized_.constant(tensor, fmt::format("c{}", ++names_)).name);
  }
  Value weights(const Shape& shape, std::int64_t terms = 1) {
    return constant(seeded(shape, dtype_, random_(), 1 / std::sqrt(static_cast<double>(terms))));
  }
  Value integers(const Shape& values) { return constant(Tensor::of({std::ssize(values)}, values)); }

  /// Throws if the drawn nodes do not suit the value.
  Value grown(const Value& x) {
    const auto step = pick({&Generator::layer, &Generator::layer, &Generator::branches,
                            &Generator::arithmetic, &Generator::arithmetic, &Generator::view,
                            &Generator::view, &Generator::joined, &Generator::over_an_axis});
    return (this->*step)(x);
  }

  Value conv(const Value& x, std::int64_t filters, int taps, int stride = 1, std::int64_t groups = 1) {
    const Shape shape = shape_of(x);
    const std::int64_t channels = shape.size() == 4 ? shape[1] / groups : 1;
    const Value given = weights({filters, channels, taps, taps}, channels * taps * taps);
    const ConvDef op{
        .strides = {stride, stride}, .pads = std::vector(4, taps / 2), .groups = static_cast<int>(groups)};
    return add(op, {x, given, one_in(3) ? Value{} : weights({filters}, 4)});
  }

  Value activated(const Value& x) {
    return one_in(3) ? x : add(pick({Relu, Relu, Tanh, HardSwish, Neg, Abs}), {x});
  }

  Value layer(const Value& x) {
    const Shape shape = shape_of(x);
    const std::int64_t channels = shape[shape.size() > 1 ? 1 : 0];
    const int filters = pick({3, 8, 16, 16, 21, 32});
    const int stride = pick({1, 1, 2});
    switch (below(6)) {
      case 0: return activated(conv(activated(conv(x, channels, 3, stride, channels)), filters, 1));
      case 1: return add(MatMulDef{}, {x, weights({shape.back(), filters}, shape.back())});
      case 2:
        return add(ConvTransposeDef{.strides = {2, stride}},
                   {x, weights({channels, filters, 2, 3}, channels)});
      case 3:
        return add(PoolDef{.kind = pick({PoolKind::Max, PoolKind::Average}),
                           .window = {2, 3},
                           .strides = {stride, 1},
                           .pads = {1, 1, 0, 1}},
                   {x});
      default: return activated(conv(x, filters, pick({1, 1, 3}), stride, pick({1, 1, 1, 2})));
    }
  }

  Value branches(const Value& x) {
    std::vector<Value> ends;
    const bool sums = one_in(2);
    for (int i = 0; i < 2; ++i) {
      const Value start = one_in(2) ? x : activated(conv(x, 16, pick({1, 3})));
      ends.push_back(conv(start, sums ? 16 : pick({4, 12, 16}), pick({1, 1, 3})));
      if (one_in(4)) values_.push_back(ends.back());
    }
    if (sums) return add(Add, ends);
    if (one_in(2)) return add(ConcatDef{.axis = 1}, ends);
    for (Value& end : ends)
      end = add(ReshapeDef{}, {add(TransposeDef{.order = {0, 2, 3, 1}}, {end}), integers({0, -1, 4})});
    return add(ConcatDef{.axis = 1}, ends);
  }

  Value arithmetic(const Value& x) {
    Shape shape = shape_of(x);
    for (std::int64_t& size : shape) size = one_in(2) ? 1 : size;
    shape.erase(shape.begin(), shape.begin() + below(shape.size() + 1));
    std::vector<Value> operands{x, one_in(2) ? any_value() : weights(shape)};
    if (one_in(2)) std::swap(operands[0], operands[1]);
    return activated(add(pick({Add, Add, Sub, Mul, Max}), operands));
  }

  Value slice(const Value& x, int axis, std::int64_t start, std::int64_t end, std::int64_t step = 1) {
    return add(SliceDef{}, {x, integers({start}), integers({end}), integers({axis}), integers({step})});
  }

  Value view(const Value& x) {
    Shape shape = shape_of(x);
    const int axis = any_axis(x);
    std::vector<int> order = axis_order(Format::Bfyx, shape.size());
    switch (below(6)) {
      case 0: return slice(x, axis, pick({0, 1, 8}), pick({-1, 99}), pick({1, 1, 2}));
      case 1: return slice(x, axis, -1, -99, -1);
      case 2: return add(FlattenDef{.axis = axis}, {x});
      case 3:
        shape[axis] = -1;
        shape.insert(shape.begin() + below(shape.size() + 1), pick({1, 2, 3}));
        return add(ReshapeDef{}, {x, integers(shape)});
      default:
        for (std::size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[below(i + 1)]);
        return add(TransposeDef{.order = order}, {x});
    }
  }

  Value joined(const Value& x) {
    const ConcatDef op{.axis = any_axis(x)};
    const int cut = pick({1, 2, -1});
    if (one_in(3)) return add(op, {slice(x, op.axis, cut, 9999), slice(x, op.axis, 0, cut)});
    const Value other = activated(one_in(2) ? x : any_value());
    Value pair = add(op, {x, other});
    if (one_in(2)) return pair;
    values_.push_back(pair);
    return add(op, {x, other, slice(add(Neg, {pair}), op.axis, 0, 16)});
  }

  Value over_an_axis(const Value& x) {
    const int axis = any_axis(x);
    Shape pads(2 * shape_of(x).size());
    pads[axis] = pick({1, 2});
    pads[below(pads.size())] += pick({0, 1, -1});
    switch (below(6)) {
      case 0: return add(SoftmaxDef{.axis = axis}, {x});
      case 1: return add(NormalizeDef{.axis = axis, .epsilon = 0.5F}, {x});
      case 2:
        return add(PadDef{.mode = pick({PadMode::Constant, PadMode::Edge, PadMode::Wrap})},
                   {x, integers(pads)});
      case 3: return add(GatherDef{.axis = axis}, {x, integers({-1, 0, 0})});
      case 4: return add(UpsamplingDef{}, {x});
      default:
        return add(ReduceDef{.kind = pick({ReduceKind::Mean, ReduceKind::Max}),
                             .axes = {axis},
                             .keep_axes = shape_of(x).size() == 1 || one_in(2)},
                   {x});
    }
  }

  std::mt19937 random_;
  DType dtype_ = pick({DType::F32, DType::F32, DType::F32, DType::F32, DType::F16, DType::I32});
  Builder builder_;
  /// The same graph with fixed sizes, which says what the shapes will be.
  Builder sized_;
  std::vector<Value> values_;
  int names_ = 0;
};

}  // namespace

RandomGraph random_graph(unsigned seed) {
  for (unsigned attempt = 0;; ++attempt) {
    if (const std::optional<RandomGraph> graph = Generator{seed * 1000 + attempt}.run()) return *graph;
  }
}

}  // namespace clarinet::tests
