#include <algorithm>

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

constexpr int unit = Layout::unit_axis;

/// The axes that show each tensor as matrices: a [..., M, K], b [..., K, N] and the output [..., M, N].
struct Matrices {
  std::vector<int> a;
  std::vector<int> b;
  std::vector<int> output;

  explicit Matrices(const NodeView& node)
      : a{axis_order(Format::Bfyx, node.input(0).shape.size())},
        b{axis_order(Format::Bfyx, node.input(1).shape.size())} {
    const bool a_is_vector = a.size() == 1;
    const bool b_is_vector = b.size() == 1;
    if (a_is_vector) a = {unit, 0};
    if (b_is_vector) {
      b = {0, unit};
    } else if (node.attributes<schema::MatMulDef>().transpose_b) {
      std::swap(b[b.size() - 2], b.back());
    }
    int next = 0;
    while (output.size() + 2 < std::max(a.size(), b.size())) output.push_back(next++);
    output.push_back(a_is_vector ? unit : next++);
    output.push_back(b_is_vector ? unit : next);
  }
};

Dims picked(const Dims& shape, const std::vector<int>& axes) {
  return Layout::row_major(shape).picked(axes).shape;
}

bool has_integers(const NodeView& node) { return node.attributes<schema::MatMulDef>().integers; }

bool is_quantised(const NodeView& node) { return !has_integers(node) && is_level_type(node.input(0).dtype); }

std::vector<TensorType> infer(const NodeView& node) {
  const bool is_whole = has_integers(node) || is_quantised(node);
  const Value& left = is_whole ? node.input(0) : node.float_input(0, 1);
  const Value& right = is_whole ? node.input(1) : node.float_input(1, 1);
  for (int i = 0; is_whole && i < 2; ++i) {
    node.expect(i,
                node.input(i).rank() > 0 && node.input(i).dtype == left.dtype &&
                    (!has_integers(node) || !is_float(left.dtype)) && left.dtype != DType::Bool,
                "at least one axis, and the same {} type in both", has_integers(node) ? "integer" : "8-bit");
  }
  const Matrices axes{node};
  const Dims a = picked(left.shape, axes.a);
  const Dims b = picked(right.shape, axes.b);
  if (differ(a.back(), b[b.size() - 2]))
    node.expect(1, false, "{} terms to sum, as {}", to_string(a.back()), left.describe());
  Dims shape = broadcast({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  if (left.rank() > 1) shape.push_back(a[a.size() - 2]);
  if (right.rank() > 1) shape.push_back(b.back());
  return {{is_quantised(node) ? Numerics::of_levels(left.dtype).accumulator : left.dtype, shape}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const Matrices axes{node};
  const Tensor& a = data_of(node, 0);
  const Tensor& b = data_of(node, 1);
  const Shape a_shape = to_shape(picked(node.input(0).shape, axes.a));
  const bool transposed = node.attributes<schema::MatMulDef>().transpose_b && b.shape().size() > 1;
  const Shape b_shape = b.shape().size() == 1 ? Shape{b.size(), 1} : b.shape();
  for_each_coordinate(
      to_shape(picked(node.output().shape, axes.output)), [&](const Shape& at, std::int64_t position) {
        Shape in_a = at;
        Shape in_b = at;
        const std::size_t last = at.size() - 1;
        if (transposed) in_b[last - 1] = at[last];
        double sum = 0;
        std::uint64_t whole_sum = 0;
        for (std::int64_t term = 0; term < a_shape.back(); ++term) {
          in_a[last] = in_b[transposed ? last : last - 1] = term;
          const auto [i, j] = std::pair{position_of(in_a, a_shape), position_of(in_b, b_shape)};
          if (has_integers(node))
            whole_sum += static_cast<std::uint64_t>(a.integer(i)) * b.integer(j);
          else
            sum += a.real(i) * b.real(j);
        }
        has_integers(node) ? outputs[0].set_integer(position, static_cast<std::int64_t>(whole_sum))
                           : outputs[0].set_real(position, sum);
      });
}

double work(const NodeView& node) {
  return count_of(node.output().shape) * count_of({node.input(0).shape.back()});
}

/// Rows become pixels along x, and up to two batch axes become n and y.
std::vector<Convolution> lower(const NodeView& node) {
  if (has_integers(node) || node.input(0).rank() < 2 || node.input(1).rank() < 2 || node.output().rank() > 4)
    return {};
  const Matrices axes{node};
  Dims output = node.output().shape;
  output.insert(output.begin(), 4 - output.size(), 1);
  const Node* norm = node.node().prologue.get();
  const DeviceTensor& a = (norm != nullptr ? node.of(*norm) : node).input(0).device;
  const DeviceTensor b = node.input(1).device.picked(axes.b);
  const Dim terms = b.shape()[b.shape().size() - 2];
  const Dims sets = b.shape().size() > 2 ? Dims{output[0], output[1]} : Dims{1, 1};
  if (!terms.fixed() || !output[3].fixed() || output[3] == 0) return {};
  const std::vector<int> as_map{0, 3, 1, 2};
  Epilogue epilogue = Epilogue::of(node).viewed(
      [&](const Layout& layout) { return layout.broadcast_to(output).picked(as_map); });
  if (epilogue.live) epilogue.live->axis = std::array{3, 2, 0}[node.output().rank() - 2];
  return {
      {.input = a.broadcast_to({output[0], output[1], output[2], a.shape().back()}).picked(as_map),
       .filters = b.broadcast_to({sets[0], sets[1], terms, output[3]}).picked({0, 1, unit, 3, 2, unit, unit}),
       .epilogue = epilogue,
       .constant_filters = node.input(1).is_constant && all_fixed(sets),
       .numerics = node.node().numerics,
       .repeats_input = product(a.shape()) != output[0] * output[1] * output[2] * a.shape().back(),
       .norm = norm != nullptr ? std::optional{*norm->op.AsNormalize()} : std::nullopt}};
}

ValueId rows_read(const NodeView& node, int input, ValueId output_rows) {
  return node.input(0).rank() >= 2 && node.input(1).rank() == 2
             ? rows_of_first_input(node, input, output_rows)
             : no_value;
}

Job general_job(const NodeView& node) {
  const Matrices axes{node};
  const Layout a = node.input(0).device.layout.picked(axes.a);
  const Layout b = node.input(1).device.layout.picked(axes.b);
  const auto a_terms = static_cast<int>(a.shape.size()) - 1;
  const auto b_terms = static_cast<int>(b.shape.size()) - 2;
  const Epilogue epilogue = Epilogue::of(node).picked(axes.output);
  return {
      .inputs = {{"A", node.input(0).device.viewed(a.sliced(a_terms, 0, 1)).broadcast_to(epilogue.shape())},
                 {"B", node.input(1).device.viewed(b.sliced(b_terms, 0, 1)).broadcast_to(epilogue.shape())}},
      .epilogue = epilogue,
      .parameters = DotProduct{
          .count = a.shape[a_terms], .a_pitch = a.pitches[a_terms], .b_pitch = b.pitches[b_terms]}};
}

Kernel prepare_general(const NodeView& node, Setup& setup) {
  const Walk walk = Walk::in_logical_order(Matrices{node}.output.size());
  return single_job(node, setup, job_program(kernels::mat_mul, setup), walk, general_job);
}

std::vector<KernelFamily> families() {
  std::vector<KernelFamily> ranked = dense_kernels({lower, -1});
  ranked.push_back({.name = "general", .prepare = prepare_general});
  return ranked;
}

}  // namespace

DEFINE_OPERATOR(MatMul) {
  return {.inputs = {.fewest = 2, .most = 2},
          .semantics = {infer, reference, work},
          .flow = Flow::Dense,
          .takes_epilogue = true,
          .kernels = families(),
          .rows_read = rows_read};
}

}  // namespace clarinet::ops
