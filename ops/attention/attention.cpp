#include <algorithm>
#include <cmath>

#include "ops/core/job.hpp"
#include "ops/core/reference.hpp"

namespace clarinet::ops {
namespace {

constexpr int kernel_rank = 5;
constexpr int bias_input = 3;
constexpr std::int64_t deepest = 256;

float scale_of(const NodeView& node) { return node.attributes<schema::AttentionDef>().scale; }
std::int64_t depth_of(const NodeView& node, int input) { return node.input(input).shape.back().value(); }

Dim rows_of(const NodeView& node, int input) { return node.input(input).shape.end()[-2]; }

/// The batch axes of all inputs together, then two more.
Dims batched(const NodeView& node, const Dim& rows, const Dim& columns) {
  Dims shape;
  for (int input = 0; input < node.input_count(); ++input) {
    if (!node.has_input(input) || node.input(input).rank() < 2) continue;
    shape = broadcast(shape, {node.input(input).shape.begin(), node.input(input).shape.end() - 2});
  }
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

std::vector<TensorType> infer(const NodeView& node) {
  for (const int input : {0, 1, 2}) {
    const Dim& depth = node.float_input(input, 2, kernel_rank).shape.back();
    node.expect(input, below(depth, deepest + 1) && depth != 0, "a last axis of 1 to {}", deepest);
  }
  node.expect(1, depth_of(node, 1) == depth_of(node, 0), "a last axis of {}, as the queries have",
              depth_of(node, 0));
  node.expect(2, !differ(rows_of(node, 2), rows_of(node, 1)), "a row for each key");
  if (node.has_input(bias_input)) {
    const Dims pairs = batched(node, rows_of(node, 0), rows_of(node, 1));
    const Dims sum = broadcast(node.float_input(bias_input, 0, kernel_rank).shape, pairs);
    if (!std::ranges::equal(sum, pairs, std::not_fn(differ)))
      node.expect(bias_input, false, "a shape that broadcasts to {}", to_string(pairs));
  }
  return {{node.input(0).dtype, batched(node, rows_of(node, 0), depth_of(node, 2))}};
}

void reference(const NodeView& node, std::span<Tensor> outputs) {
  const std::int64_t keys = rows_of(node, 1).value();
  for_each_coordinate(to_shape(batched(node, rows_of(node, 0), 1)), [&](Shape at, std::int64_t position) {
    const std::int64_t query = at.end()[-2];
    const auto element = [&](int input, std::int64_t row, std::int64_t column) {
      at.end()[-2] = row;
      at.back() = column;
      return data_of(node, input).real(position_of(at, data_of(node, input).shape()));
    };
    std::vector<double> weights(keys);
    for (std::int64_t key = 0; key < keys; ++key) {
      for (std::int64_t i = 0; i < depth_of(node, 0); ++i)
        weights[key] += scale_of(node) * element(0, query, i) * element(1, key, i);
      if (node.has_input(bias_input)) weights[key] += element(bias_input, query, key);
    }
    const double largest = keys > 0 ? std::ranges::max(weights) : 0;
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - largest);
    if (std::isnan(total) && node.attributes<schema::AttentionDef>().zero_for_nan) return;
    for (std::int64_t i = 0; i < depth_of(node, 2); ++i) {
      double sum = 0;
      for (std::int64_t key = 0; key < keys; ++key) sum += weights[key] / total * element(2, key, i);
      outputs[0].set_real(position * depth_of(node, 2) + i, sum);
    }
  });
}

double work(const NodeView& node) {
  return count_of(batched(node, rows_of(node, 0), rows_of(node, 1))) *
         count_of({depth_of(node, 0) + depth_of(node, 2)});
}

Job job(const NodeView& node) {
  std::vector<int> axes = axis_order(Format::Bfyx, node.output().shape.size());
  axes.insert(axes.begin(), kernel_rank - axes.size(), Layout::unit_axis);
  const auto whole = [&](int input, const Dim& rows, const Dim& columns) {
    return node.input(input).device.broadcast_to(batched(node, rows, columns)).picked(axes);
  };
  Job job{.target = Target::of(node).picked(axes), .parameters = {float_bits(scale_of(node))}};
  for (const int input : {0, 1, 2})
    job.inputs.emplace_back(std::array{"Q", "K", "V"}[input],
                            whole(input, rows_of(node, input), depth_of(node, input)));
  if (node.has_input(bias_input))
    job.inputs.emplace_back("BIAS", whole(bias_input, rows_of(node, 0), rows_of(node, 1)));
  job.domain = job.target.shape();
  job.domain.back() = 1;
  return job;
}

Program with_depths(Program program, const NodeView& node) {
  return program.define("KEY_DEPTH", depth_of(node, 0))
      .define("VALUE_DEPTH", depth_of(node, 2))
      .define("HAS_BIAS", node.has_input(bias_input))
      .define("ZERO_FOR_NAN", node.attributes<schema::AttentionDef>().zero_for_nan);
}

void count_products(const NodeView& node, PlanRecorder& recorder) {
  Dims factors = batched(node, rows_of(node, 0), rows_of(node, 1));
  factors.emplace_back(depth_of(node, 0) + depth_of(node, 2));
  recorder.count_products(factors);
}

Kernel prepare_general(const NodeView& node, Setup& setup) {
  const bool is_gpu = setup.device().is_gpu;
  const Program program{kernels::attention, group_size_for(setup.device(), is_gpu ? 32 : 1)};
  const Walk walk{{3, 2, 1, 0, 4}, is_gpu ? 1 : widest_lanes(setup.device(), DType::F32)};
  return [kernel = single_job(node, setup, with_depths(program, node), walk, job)](const NodeView& planned,
                                                                                   PlanRecorder& recorder) {
    kernel(planned, recorder);
    count_products(planned, recorder);
  };
}

/// Rows are copied 16 bytes at a time, and a warp's sums must fit its registers.
bool fits_mma(const NodeView& node, const ocl::DeviceInfo& /*device*/) {
  const auto suits = [&](int input) {
    return depth_of(node, input) % 8 == 0 && depth_of(node, input) <= 128;
  };
  return node.node().in_half && suits(0) && suits(2);
}

Wishes mma_wishes(const NodeView& node) {
  const int columns = node.output().rank() - 1;
  Wishes wishes{.output = Arrangement::with_inner(columns, columns + 1)};
  for (const int input : {0, 1, 2})
    wishes.inputs.push_back({input, node.input(input).rank() - 1, 8, DType::F16});
  return wishes;
}

/// A work-group of attention_mma.cl.
struct Tile {
  int queries;
  int split;

  std::int64_t count(const Dims& domain) const {
    return (domain[0] * domain[1] * domain[2] * ceil_div(domain[3], queries)).value();
  }
};

/// The second ends sooner where compute units would idle, and needs Hopper's local memory.
constexpr std::array<Tile, 2> tiles{{{64, 1}, {32, 4}}};

Kernel prepare_mma(const NodeView& node, Setup& setup) {
  // Without a split, two stages stay within the 48 KB that every one of these GPUs allows.
  const int share_keys = depth_of(node, 0) + depth_of(node, 2) <= 128 ? 64 : 32;
  const bool can_split = setup.device().nvidia_sm == 90;
  const auto choose = [=, units = setup.device().compute_units, forced = setup.forced_variant()](
                          const Dims& domain, const Dim& keys) {
    const bool gains = keys.value() > share_keys && tiles[1].count(domain) <= units;
    return can_split && (forced ? forced == 1 : gains) ? 1 : 0;
  };
  const Job example = job(node);
  const bool is_fixed = all_fixed(example.domain) && rows_of(node, 1).fixed();
  std::array<ProgramId, tiles.size()> programs;
  for (int i = 0; i < (can_split ? 2 : 1); ++i) {
    if (is_fixed && i != choose(example.domain, rows_of(node, 1))) continue;
    const auto [queries, split] = tiles[i];
    Program program = with_depths({kernels::attention_mma, 2 * queries * split}, node);
    program.define("KEYS", std::int64_t{share_keys} * split)
        .define("SPLIT", split)
        .lanes({kernel_rank - 1, 2});
    for (const auto& [name, tensor] : example.inputs) program.tensor(name, tensor);
    programs[i] = program.target(example.target).add_to(setup);
  }
  return [programs, choose](const NodeView& planned, PlanRecorder& recorder) {
    const Job work = job(planned);
    const int chosen = choose(work.domain, rows_of(planned, 1));
    Launch launch{programs[chosen], tiles[chosen].count(work.domain)};
    for (const auto& [name, tensor] : work.inputs) launch.read(tensor);
    work.target.pass_to(launch.integers(work.parameters));
    recorder.launch(std::move(launch));
    count_products(planned, recorder);
  };
}

}  // namespace

const OpDef& attention_op() {
  static const OpDef op{.fewest_inputs = 3,
                        .most_inputs = 4,
                        .data_inputs = {0b111},
                        .flow = Flow::Dense,
                        .takes_epilogue = true,
                        .infer = infer,
                        .reference = reference,
                        .work = work,
                        .candidates = {{"mma", Tier::Ampere, fits_mma, mma_wishes, prepare_mma, tiles.size()},
                                       {.name = "general", .prepare = prepare_general}}};
  return op;
}

}  // namespace clarinet::ops
