#include <algorithm>
#include <cmath>

#include "ops/dense/depthwise.hpp"
#include "ops/dense/tensor_cores.hpp"

namespace clarinet::ops::tensor_cores {
namespace {

constexpr int step_channels = 32;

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

std::int64_t steps_of(const Form& form) {
  return form.taps_y * form.taps_x * form.chunks() * form.chunk / step_channels;
}

struct Tiling {
  std::int64_t line_runs;
  std::int64_t set_runs;
  std::int64_t set_tiles;
  std::int64_t filter_tiles;
  std::int64_t count;
  std::int64_t steps;

  Tiling(const Sized& sized, const Tile& tile)
      : line_runs{pieces(sized.output[3], tile.pixels)},
        set_runs{sized.output[0] * sized.output[2] * line_runs / sized.sets},
        set_tiles{pieces(set_runs, std::int64_t{8} * tile.down)},
        filter_tiles{pieces(sized.output[1], tile.filters())},
        count{sized.sets * set_tiles * filter_tiles},
        steps{steps_of(sized.form)} {}
};

std::int64_t expansion_steps(const Convolution& problem) {
  const Convolution* expansion = problem.expansion();
  return expansion != nullptr ? pieces(expansion->count(Convolution::Channel), step_channels) : 0;
}

/// A split that is left to the layer gives each step a warp, as far as the registers allow.
Tile fitted(Tile tile, const Convolution& problem, const Form& form) {
  if (tile.split != Tile::by_layer) return tile;
  constexpr int roomy_warps = 12;
  const int most_warps = problem.expansion() != nullptr ? roomy_warps : 18;
  tile.split = static_cast<int>(pieces(steps_of(form), pieces(steps_of(form), most_warps)));
  tile.resident = std::max(roomy_warps / tile.split, 1);
  return tile;
}

double nanoseconds(const Sized& sized, const Tile& tile) {
  constexpr double launch = 2750;
  constexpr double tile_start = 1510;
  constexpr double load_latency = 298;
  constexpr double depthwise_latency = 825;
  constexpr double expansion_latency = 873;
  constexpr double per_warp = 24.8;
  constexpr double per_pixel = 0.95;
  constexpr double per_depthwise_pixel = 52.7;
  constexpr double per_expanded_pixel = 65.8;
  constexpr double stride_share = 0.42;
  constexpr double per_product = 2.57;
  constexpr double product_latency = 26.3;
  constexpr double result_latency = 62.2;
  constexpr double reuse_among_taps = 2.13;
  constexpr double unit_bytes_per_ns = 86.1;
  constexpr double memory_bytes_per_ns = 2620;
  const Tiling tiling{sized, tile};
  const Convolution* depthwise = sized.problem.producer.get();
  const int products = tile.pixels * tile.blocks;
  const std::int64_t per_unit = pieces(tiling.count, sized.compute_units);
  const std::int64_t own_steps = pieces(tiling.steps, tile.split);
  const double expansions = real(expansion_steps(sized.problem));
  const double pixel = depthwise != nullptr ? (per_depthwise_pixel + per_expanded_pixel * expansions) *
                                                  (1 + stride_share * real(depthwise->window[1].stride - 1))
                                            : per_pixel;
  const double latency =
      depthwise != nullptr ? depthwise_latency + expansion_latency * expansions : load_latency;
  const double step = per_product * products + tile.pixels * pixel;
  const double rows = 8 * tile.pixels * tile.down / (sized.taps() > 1 ? reuse_among_taps : 1);
  const double bytes = real(tiling.steps) * 2 * step_channels * (rows + tile.filters());
  // One tile from start to end, and its share of a compute unit that other tiles keep busy.
  const double alone = tile_start + real(pieces(own_steps, tile.depth)) * latency +
                       products * (result_latency + product_latency * real(own_steps));
  const double shared = tile.down * tile.across * real(tiling.steps) * step + per_warp * tile.warps() +
                        bytes / unit_bytes_per_ns;
  return launch + overlapped({real(pieces(per_unit, tile.resident)) * alone, real(per_unit) * shared,
                              sized.memory_bytes() / memory_bytes_per_ns});
}

Run prepare(const Tile& given, const Convolution& example, const Form& form, Setup& setup) {
  const Tile tile = fitted(given, example, form);
  // Where sizes are not fixed, layers had better share their many programs.
  const bool is_one_round =
      example.pixels().fixed() && steps_of(form) <= std::int64_t{tile.split} * tile.depth;
  Program program{kernels::mma, 32 * tile.warps()};
  form.define(program, example.target, tile.filters())
      .define("PIXELS", tile.pixels)
      .define("BLOCKS", tile.blocks)
      .define("DOWN", tile.down)
      .define("ACROSS", tile.across)
      .define("SPLIT", tile.split)
      .define("DEPTH", tile.depth)
      .define("ONE_ROUND", is_one_round)
      .define("RAGGED", form.group_channels % lanes != 0)
      .define("EXPANSION_STEPS", expansion_steps(example))
      .option(fmt::format("-cl-nv-maxrregcount={}", tile.registers()));
  if (const Convolution* expansion = example.expansion()) program.steps("FIRST_", expansion->target);
  Depthwise::define_source(program, example, tile.pixels);
  return [tile, id = program.add_to(setup)](const Sized& sized, const Filters& filters,
                                            PlanRecorder& recorder) {
    const Convolution& problem = sized.problem;
    const Tiling tiling{sized, tile};
    Launch launch{id, tiling.count};
    if (const std::optional<DeviceTensor>& packed = filters.expansion)
      problem.expansion()->target.pass_operands_to(launch.read_flat(*packed).integers({packed->shape()[5]}));
    Depthwise::pass_source(launch, problem, filters.depthwise);
    Dims words;
    add_divisors(words, {tiling.filter_tiles, tiling.set_tiles, tiling.line_runs, sized.output[2],
                         problem.window[1].taps, problem.window[0].taps});
    words.insert(words.end(), {tiling.set_runs, tiling.steps, sized.form.packed_rows(), filters.set_pitch});
    problem.target.pass_to(launch.read_weights(filters.packed).integers(sized.geometry()).integers(words));
    recorder.launch(std::move(launch));
  };
}

}  // namespace

std::vector<Variant> mma_variants(bool beside_hopper) {
  std::vector<Variant> variants;
  for (const Tile& tile : tiles) {
    if (beside_hopper && tile.use == Tile::Large) continue;
    const auto suits = [=](const Convolution& problem, const Form& form, bool is_forced) {
      return form.suits(tile.filters(), is_forced) &&
             (tile.use == Tile::AfterDepthwise) == (problem.producer != nullptr);
    };
    variants.push_back(
        {suits,
         [=](const Sized& sized) { return nanoseconds(sized, fitted(tile, sized.problem, sized.form)); },
         std::bind_front(prepare, tile), step_channels});
  }
  return variants;
}

}  // namespace clarinet::ops::tensor_cores
