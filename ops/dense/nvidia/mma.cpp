#include <algorithm>

#include "ops/chain/chain_args.clh"
#include "ops/dense/depthwise.hpp"
#include "ops/dense/nvidia/tensor_cores.hpp"

namespace clarinet::ops::tensor_cores {
namespace {

/// Of K, for a warp: two instructions' worth, since a lane loads 16 bytes.
constexpr int step_bytes = 2 * MatrixInstruction::k_bytes;

/// The defines of mma.cl.
struct Tile {
  static constexpr int by_layer = 0;

  int pixels;
  int blocks;
  int down;
  int across;
  int split;
  int depth;
  /// Work-groups that share a compute unit.
  int resident;
  enum Use : std::uint8_t { Small, Large, AfterDepthwise } use;

  int filters() const { return filter_block * blocks * across; }
  int warps() const { return down * across * split; }
  int registers() const { return registers_for(warps() * resident); }
};

constexpr std::array<Tile, 11> tiles{{{2, 1, 1, 1, 16, 2, 1, Tile::Small},
                                      {2, 1, 2, 1, 4, 2, 2, Tile::Small},
                                      {2, 1, 2, 2, 1, 2, 4, Tile::Small},
                                      {4, 1, 2, 1, 4, 2, 1, Tile::Small},
                                      {4, 1, 4, 1, 1, 1, 5, Tile::Small},
                                      {4, 2, 1, 1, 4, 2, 2, Tile::Large},
                                      {4, 2, 4, 1, 1, 2, 2, Tile::Large},
                                      {2, 4, 4, 1, 1, 1, 3, Tile::Large},
                                      {2, 1, 1, 1, Tile::by_layer, 1, Tile::by_layer, Tile::AfterDepthwise},
                                      {2, 2, 1, 1, 4, 1, 3, Tile::AfterDepthwise},
                                      {2, 1, 4, 1, 1, 1, 4, Tile::AfterDepthwise}}};

std::int64_t steps_of(const GemmShape& shape) {
  return shape.taps_y * shape.taps_x * shape.chunks() * shape.chunk_bytes / step_bytes;
}

struct Tiling {
  std::int64_t line_runs;
  std::int64_t set_runs;
  std::int64_t set_tiles;
  std::int64_t filter_tiles;
  std::int64_t count;

  Tiling(const Gemm& gemm, const Tile& tile)
      : line_runs{ceil_div(gemm.size(3), tile.pixels)},
        set_runs{gemm.size(0) * gemm.size(2) * line_runs / gemm.sets().value()},
        set_tiles{ceil_div(set_runs, std::int64_t{8} * tile.down)},
        filter_tiles{ceil_div(gemm.size(1), tile.filters())},
        count{gemm.sets().value() * set_tiles * filter_tiles} {}
};

std::int64_t expansion_steps(const Gemm& gemm) {
  const Convolution* expansion = gemm.expansion();
  return expansion != nullptr
             ? ceil_div(expansion->count(Convolution::Channel) * gemm.numerics.input_bytes(), step_bytes)
             : 0;
}

/// A split that is left to the layer gives each step a warp, as far as the registers allow.
Tile fitted(Tile tile, const Gemm& gemm) {
  constexpr int chain_warps = CHAIN_ITEMS / 32;
  if (tile.split == Tile::by_layer) {
    constexpr int roomy_warps = 12;
    const int most_warps = gemm.expansion() != nullptr ? roomy_warps : 18;
    tile.split = static_cast<int>(ceil_div(steps_of(gemm.shape), ceil_div(steps_of(gemm.shape), most_warps)));
    tile.resident = std::max(roomy_warps / tile.split, 1);
  }
  if (gemm.in_chain) tile.resident = chain_warps / tile.warps();
  return tile;
}

/// In a chain, this kernel beats wgmma only if all of a layer's loads are in flight at once.
bool is_quick_task(const Tile& tile, const Gemm& gemm, const ocl::DeviceInfo& device) {
  return tile.pixels == 2 && steps_of(gemm.shape) <= std::int64_t{tile.split} * tile.depth &&
         Tiling{gemm, tile}.count <= std::int64_t{device.compute_units} * fitted(tile, gemm).resident;
}

double nanoseconds(const Tile& given, const Gemm& gemm, const ocl::DeviceInfo& device) {
  const MmaCosts& c = gemm.costs.mma;
  const Tile tile = fitted(given, gemm);
  const Convolution* depthwise = gemm.producer.get();
  const int products = tile.pixels * tile.blocks;
  const std::int64_t per_unit = ceil_div(Tiling{gemm, tile}.count, device.compute_units);
  const std::int64_t steps = steps_of(gemm.shape);
  const std::int64_t own_steps = ceil_div(steps, tile.split);
  const double expansions = real(expansion_steps(gemm));
  const double pixel = depthwise != nullptr ? (c.per_depthwise_pixel + c.per_expanded_pixel * expansions) *
                                                  (1 + c.stride_share * real(depthwise->window[1].stride - 1))
                                            : c.per_pixel;
  const double latency =
      depthwise != nullptr ? c.depthwise_latency + c.expansion_latency * expansions : c.load_latency;
  const double step = c.per_product * products * gemm.shape.instruction.work() + tile.pixels * pixel;
  const double rows = 8 * tile.pixels * tile.down / (gemm.taps() > 1 ? c.reuse_among_taps : 1);
  const double bytes = real(steps) * step_bytes * (rows + tile.filters());
  // One tile from start to end, and its share of a compute unit that other tiles keep busy.
  const double alone = c.tile_start + real(ceil_div(own_steps, tile.depth)) * latency +
                       products * (c.result_latency + c.product_latency * real(own_steps));
  const double shared =
      tile.down * tile.across * real(steps) * step + c.per_warp * tile.warps() + bytes / c.unit_bytes_per_ns;
  return c.launch + overlapped({real(ceil_div(per_unit, tile.resident)) * alone, real(per_unit) * shared,
                                gemm.memory_bytes() / c.memory_bytes_per_ns});
}

Run<Gemm> prepare(const Tile& given, const Gemm& example, Setup& setup) {
  const Tile tile = fitted(given, example);
  const GemmShape& shape = example.shape;
  Program program{kernels::mma, 32 * tile.warps()};
  example.define(program, tile.filters())
      .define("PIXELS", tile.pixels)
      .define("BLOCKS", tile.blocks)
      .define("DOWN", tile.down)
      .define("ACROSS", tile.across)
      .define("SPLIT_K", tile.split)
      .define("DEPTH", tile.depth)
      // Where sizes are not fixed, layers had better share their many programs.
      .define("ONE_ROUND",
              example.pixels().fixed() && steps_of(shape) <= std::int64_t{tile.split} * tile.depth)
      .define("RAGGED",
              is_float(example.numerics.input) && shape.group_channels % shape.instruction.lanes() != 0)
      .define("EXPANSION_STEPS", expansion_steps(example))
      .define("CONSTANT_FILTERS", example.constant_filters)
      .registers(tile.registers());
  if (const Convolution* expansion = example.expansion()) program.steps("FIRST_", expansion->epilogue);
  depthwise::define_prologue(program, example, tile.pixels);
  return [tile, id = program.add_to(setup)](const Gemm& gemm, PlanRecorder& recorder) {
    const Tiling tiling{gemm, tile};
    Launch launch{id, tiling.count};
    if (const Convolution* first = gemm.expansion())
      first->epilogue.pass_operands_to(launch.read_flat(first->packed).pass(Int{first->packed.shape()[5]}));
    depthwise::pass_prologue(launch, gemm);
    launch.read_weights(gemm.packed).pass(gemm.gemm_geometry());
    launch.pass(MmaArgs{.filter_tiles = tiling.filter_tiles,
                        .set_tiles = tiling.set_tiles,
                        .line_runs = tiling.line_runs,
                        .lines = gemm.size(2),
                        .taps_x = gemm.window[1].taps,
                        .taps_y = gemm.window[0].taps,
                        .set_runs = tiling.set_runs,
                        .steps = steps_of(gemm.shape),
                        .packed_rows = gemm.shape.packed_rows(),
                        .set_pitch = gemm.set_pitch()});
    recorder.launch(gemm.pass_epilogue(launch));
  };
}

}  // namespace

void add_mma_variants(std::vector<Variant<Gemm>>& table) {
  for (const Tile& tile : tiles) {
    const bool has_prologue = tile.use == Tile::AfterDepthwise;
    const auto fit = [=](const Gemm& gemm, const ocl::DeviceInfo& device) {
      // Where there is wgmma, it is faster on large layers.
      const bool is_useful =
          gemm.in_chain ? is_quick_task(tile, gemm, device) : tile.use != Tile::Large || !device.can.wgmma;
      return std::min(gemm.shape.fit(tile.filters()),
                      fit_if(has_prologue == (gemm.producer != nullptr) && !gemm.norm &&
                                 (!gemm.in_chain || tile.use != Tile::Large),
                             is_useful));
    };
    table.push_back({.name = fmt::format("mma_{}x{}_split{}{}", 8 * tile.pixels * tile.down, tile.filters(),
                                         tile.split, has_prologue ? "_depthwise" : ""),
                     .needs = &ocl::Capabilities::mma_sync,
                     .fit = fit,
                     .cost = std::bind_front(nanoseconds, tile),
                     .prepare = std::bind_front(prepare, tile)});
  }
}

}  // namespace clarinet::ops::tensor_cores
