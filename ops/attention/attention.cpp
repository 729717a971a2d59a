#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/core/job.hpp"
#include "ops/core/matrix_instruction.hpp"
#include "ops/core/variant.hpp"

namespace clarinet::ops {
namespace {

constexpr int kernel_rank = 5;
constexpr int bias_input = 3;
constexpr std::int64_t deepest = 256;

float scale_of(const NodeView& node) { return node.attributes<schema::AttentionDef>().scale; }
std::int64_t depth_of(const NodeView& node, int input) { return node.input(input).shape.back().value(); }

Dim rows_of(const NodeView& node, int input) { return node.input(input).shape.end()[-2]; }

int key_columns(const NodeView& node) { return node.attributes<schema::AttentionDef>().key_columns; }

/// The last axis that a bias broadcasts to.
Dim bias_columns(const NodeView& node, int input) {
  if (key_columns(node) == 0) return rows_of(node, 1);
  return input == bias_input ? ceil_div(rows_of(node, 1), key_columns(node)) : key_columns(node);
}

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
  require(key_columns(node) >= 0 && (key_columns(node) > 0) == node.has_input(bias_input + 1) &&
              (key_columns(node) == 0 || node.has_input(bias_input)),
          "key_columns is {}, expected 0, or more with two biases", key_columns(node));
  for (int input = bias_input; node.has_input(input); ++input) {
    const Dims pairs = batched(node, rows_of(node, 0), bias_columns(node, input));
    const Dims sum = broadcast(node.float_input(input, 0, kernel_rank).shape, pairs);
    if (!std::ranges::equal(sum, pairs, std::not_fn(differ)))
      node.expect(input, false, "a shape that broadcasts to {}", to_string(pairs));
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
      if (const int columns = key_columns(node); columns > 0)
        weights[key] +=
            element(bias_input, query, key / columns) + element(bias_input + 1, query, key % columns);
      else if (node.has_input(bias_input))
        weights[key] += element(bias_input, query, key);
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
  Job job{.epilogue = Epilogue::of(node).picked(axes), .parameters = scale_of(node)};
  for (const int input : {0, 1, 2})
    job.inputs.emplace_back(std::array{"Q", "K", "V"}[input],
                            whole(input, rows_of(node, input), depth_of(node, input)));
  for (int input = bias_input; node.has_input(input); ++input)
    job.inputs.emplace_back(input == bias_input ? "BIAS" : "COLUMN_BIAS",
                            whole(input, rows_of(node, 0), bias_columns(node, input)));
  job.domain = job.epilogue.shape();
  job.domain.back() = 1;
  return job;
}

Program with_depths(Program program, const NodeView& node) {
  return program.define("KEY_DEPTH", depth_of(node, 0))
      .define("VALUE_DEPTH", depth_of(node, 2))
      .define("HAS_BIAS", node.has_input(bias_input))
      .define("KEY_COLUMNS", key_columns(node))
      .define("ZERO_FOR_NAN", node.attributes<schema::AttentionDef>().zero_for_nan);
}

void count_products(const NodeView& node, PlanRecorder& recorder) {
  Dims factors = batched(node, rows_of(node, 0), rows_of(node, 1));
  factors.emplace_back(depth_of(node, 0) + depth_of(node, 2));
  recorder.count_products(factors);
}

Kernel prepare_general(const NodeView& node, Setup& setup) {
  const bool is_gpu = setup.device().can.simt;
  const Program program{kernels::attention, group_size_for(setup.device(), is_gpu ? 32 : 1)};
  const Walk walk{{3, 2, 1, 0, 4}, is_gpu ? 1 : widest_lanes(setup.device(), DType::F32)};
  return [kernel = single_job(node, setup, with_depths(program, node), walk, job)](const NodeView& planned,
                                                                                   PlanRecorder& recorder) {
    kernel(planned, recorder);
    count_products(planned, recorder);
  };
}

/// For a kernel whose work-groups each take this many queries.
std::int64_t group_count(const NodeView& node, int queries) {
  return product(batched(node, ceil_div(rows_of(node, 0), queries), 1)).value();
}

Kernel by_queries(Program& program, int queries, const NodeView& node, Setup& setup) {
  const Job example = job(node);
  for (const auto& [name, tensor] : example.inputs) program.tensor(name, tensor);
  return [queries, id = program.epilogue(example.epilogue).add_to(setup)](const NodeView& planned,
                                                                          PlanRecorder& recorder) {
    const Job work = job(planned);
    Launch launch{id, group_count(planned, queries)};
    for (const auto& [name, tensor] : work.inputs) launch.read(tensor);
    recorder.launch(work.epilogue.pass_to(launch.pass(work.parameters)));
    count_products(planned, recorder);
  };
}

constexpr int tile_side = 16;
constexpr int tiled_group = 64;

bool fits_tile(int side, const NodeView& node, const ocl::DeviceInfo& device) {
  const auto padded = [](std::int64_t length) { return 4 * (ceil_div(length, 4) | 1); };
  const std::int64_t row =
      2 * padded(depth_of(node, 0)) + padded(depth_of(node, 2)) + padded(side) + side / 4;
  return device.max_group_size >= tiled_group && sizeof(float) * side * row <= device.local_bytes;
}

Kernel prepare_tiled(const NodeView& node, Setup& setup) {
  // The larger tile reads local memory a third as often for each product.
  const bool is_large = fits_tile(2 * tile_side, node, setup.device()) &&
                        !below(rows_of(node, 0), std::int64_t{4} * tile_side) &&
                        setup.device().item_registers >= 4 * std::max<std::int64_t>(depth_of(node, 2), 32);
  const int side = is_large ? 2 * tile_side : tile_side;
  return by_queries(with_depths({kernels::attention_tiled, tiled_group}, node)
                        .define("TILE", side)
                        .lanes({kernel_rank - 1}),
                    side, node, setup);
}

/// The halves that one copy moves.
int copy_halves(const NodeView& node) {
  return static_cast<int>(std::gcd(std::gcd(depth_of(node, 0), depth_of(node, 2)), 8));
}

/// Rows are copied in words, and a warp's sums must fit its registers. Less than one instruction's
/// tile gains nothing for the rounding of its weights to half.
bool fits_mma(const NodeView& node, const ocl::DeviceInfo& /*device*/) {
  const auto suits = [&](int input) {
    return depth_of(node, input) % 2 == 0 && depth_of(node, input) <= 128;
  };
  return node.node().numerics == Numerics::half() && suits(0) && suits(2) &&
         !(below(rows_of(node, 0), 16) && below(rows_of(node, 1), 16));
}

LayoutRequest mma_layouts(const NodeView& node) {
  const int columns = node.output().rank() - 1;
  LayoutRequest layouts{.output = Arrangement::with_inner(columns, columns + 1)};
  for (const int input : {0, 1, 2})
    layouts.inputs.push_back({input, node.input(input).rank() - 1, copy_halves(node), DType::F16});
  return layouts;
}

/// A work-group of attention_mma.cl takes some queries, and splits their keys among its warps. Splitting ends
/// sooner where compute units would idle, and needs Hopper's local memory.
struct Tile {
  bool uses_wgmma;
  int queries;
  int split;

  int warps() const { return queries / 16 * split; }
  /// Without a split, two stages stay within the 48 KB that every one of these GPUs allows.
  static int slice_keys(const NodeView& node) {
    return depth_of(node, 0) + depth_of(node, 2) <= 128 ? 64 : 32;
  }
  /// Of a compute unit's warps, as many as leave each the registers that it needs.
  int resident_warps(const NodeView& node) const {
    const bool is_lean = depth_of(node, 0) + depth_of(node, 2) <= 128 && key_columns(node) == 0;
    return std::max((is_lean ? 16 : 12) / warps(), 1) * warps();
  }
};

Fit fit(const Tile& tile, const NodeView& node, const ocl::DeviceInfo& device) {
  const bool suits_wgmma = device.can.wgmma && std::max(depth_of(node, 0), depth_of(node, 2)) <= 64;
  return fit_if(!tile.uses_wgmma || suits_wgmma, tile.uses_wgmma || !suits_wgmma || tile.split > 1);
}

/// In nanoseconds on an H100.
double cost(const Tile& tile, const NodeView& node, const ocl::DeviceInfo& device) {
  const std::int64_t per_unit = ceil_div(group_count(node, tile.queries), device.compute_units);
  const double slices = static_cast<double>(rows_of(node, 1).value()) / Tile::slice_keys(node);
  const double alone = 2000 + (tile.split > 1 ? 600 : 0) + std::ceil(slices / tile.split) * 600;
  const double shared =
      (tile.split > 1 ? 1.35 : 1) * slices * (tile.queries / 16.0 * (tile.uses_wgmma ? 55 : 100) + 100);
  const std::int64_t rounds = ceil_div(per_unit * tile.warps(), tile.resident_warps(node));
  return std::hypot(static_cast<double>(rounds) * alone, static_cast<double>(per_unit) * shared);
}

Kernel prepare_tile(const Tile& tile, const NodeView& node, Setup& setup) {
  Program program = with_depths({kernels::attention_mma, 32 * tile.warps()}, node);
  MatrixInstruction{node.node().numerics}.define(program);
  program.define("KEYS", std::int64_t{Tile::slice_keys(node)} * tile.split)
      .define("COPY_HALVES", copy_halves(node))
      .define("SPLIT_K", tile.split)
      .define("USES_WGMMA", tile.uses_wgmma)
      .registers(registers_for(tile.resident_warps(node)))
      .lanes({kernel_rank - 1, 2});
  return by_queries(program, tile.queries, node, setup);
}

Variant<NodeView> variant(const Tile& tile) {
  return {.name = fmt::format("{}_{}_split{}", tile.uses_wgmma ? "wgmma" : "mma", tile.queries, tile.split),
          .needs = tile.split > 1 || tile.uses_wgmma ? &ocl::Capabilities::wgmma : nullptr,
          .fit = std::bind_front(fit, tile),
          .cost = std::bind_front(cost, tile),
          .prepare = std::bind_front(prepare_tile, tile)};
}

Kernel prepare_mma(NodeView node, Setup& setup) {
  static const auto table = table_of<NodeView>(
      std::array<Tile, 4>{{{false, 64, 1}, {false, 32, 4}, {true, 64, 1}, {true, 64, 4}}}, variant);
  return choose(table, node, all_fixed(batched(node, rows_of(node, 0), rows_of(node, 1))), setup);
}

}  // namespace

DEFINE_OPERATOR(Attention) {
  return {.inputs = {.fewest = 3, .most = 5, .data = {0b111}},
          .semantics = {infer, reference, work},
          .flow = Flow::Dense,
          .takes_epilogue = true,
          .kernels = {{"tensor_cores", Processor::Any, &ocl::Capabilities::mma_sync, fits_mma, mma_layouts,
                       prepare_mma},
                      {.name = "flash",
                       .tuned_for = Processor::Gpu,
                       .fits = std::bind_front(fits_tile, tile_side),
                       .prepare = prepare_tiled,
                       .is_untried = true},
                      {.name = "general", .prepare = prepare_general}}};
}

}  // namespace clarinet::ops
