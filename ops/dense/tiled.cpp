#include <algorithm>

#include "ops/dense/convolution.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;

constexpr int depth = 16;
constexpr int lanes = 4;

struct Tile {
  int pixels;
  int filters;
  int item_pixels;
  int item_filters;
  /// Of a compute unit's peak, roughly, when it has tiles enough.
  double efficiency;
  /// More than 1 only where the sums fit in the place of the tiles, and an item has one vector of filters.
  int shares = 1;

  int group_size() const { return shares * pixels / item_pixels * (filters / item_filters); }
  std::size_t local_bytes() const { return sizeof(float) * shares * depth * (pixels + lanes + filters); }
};

constexpr std::array<Tile, 6> tiles{{{128, 128, 8, 8, 0.6},
                                     {128, 64, 8, 4, 0.5},
                                     {64, 64, 4, 4, 0.4},
                                     {32, 32, 4, 4, 0.3},
                                     {32, 32, 4, 4, 0.3, 4},
                                     {32, 32, 4, 4, 0.29, 8}}};

std::vector<int> tiles_within(const ocl::DeviceInfo& device) {
  std::vector<int> allowed;
  for (int i = 0; i < std::ssize(tiles); ++i) {
    if (tiles[i].group_size() <= device.max_group_size && tiles[i].local_bytes() <= device.local_bytes) {
      allowed.push_back(i);
    }
  }
  return allowed;
}

bool fits(const Convolution& problem, const ocl::DeviceInfo& device) {
  const bool whole_vectors = problem.count(Filter) % lanes == 0 && problem.count(Channel) % lanes == 0;
  return problem.count(Channel) > 0 && problem.count(Filter) > 0 &&
         (problem.count(Group) == 1 || whole_vectors) && !tiles_within(device).empty();
}

struct Split {
  std::int64_t set_pixels;
  std::int64_t pixel_tiles;
  std::int64_t filter_tiles;
  std::int64_t groups;

  Split(const Convolution& problem, const Tile& tile)
      : set_pixels{floor_div(problem.pixels(), problem.sets()).value()},
        pixel_tiles{ceil_div(set_pixels, tile.pixels).value()},
        filter_tiles{ceil_div(problem.count(Filter), tile.filters).value()},
        groups{problem.sets().value() * pixel_tiles * filter_tiles * problem.count(Group)} {}
};

int fastest_tile(const Convolution& problem, const std::vector<int>& allowed, int compute_units) {
  return std::ranges::min(allowed, {}, [&](int variant) {
    const Tile& tile = tiles[variant];
    const auto rounds = static_cast<double>(ceil_div(Split{problem, tile}.groups, compute_units).value());
    // A compute unit with fewer work-items than this waits for memory.
    const double busy = std::min(1.0, rounds * tile.group_size() / 256);
    const std::int64_t terms = problem.count(Channel) * problem.count(TapY) * problem.count(TapX);
    const auto turns =
        static_cast<double>((pieces(terms, std::int64_t{depth} * tile.shares) + 1) * tile.shares);
    return rounds * turns * tile.pixels * tile.filters / (tile.efficiency * busy);
  });
}

ConvolutionKernel prepare(const Convolution& problem, Setup& setup) {
  const int compute_units = setup.device().compute_units;
  const std::vector<int> variants = variants_to_build(
      tiles_within(setup.device()), problem, setup,
      [&](const std::vector<int>& allowed) { return fastest_tile(problem, allowed, compute_units); });
  std::map<int, ProgramId> programs;
  for (const int variant : variants) {
    const Tile& tile = tiles[variant];
    programs[variant] = Program{kernels::tiled, tile.group_size()}
                            .define("TILE_PIXELS", tile.pixels)
                            .define("TILE_FILTERS", tile.filters)
                            .define("ITEM_PIXELS", tile.item_pixels)
                            .define("ITEM_FILTERS", tile.item_filters)
                            .define("DEPTH", depth)
                            .define("SHARES", tile.shares)
                            .lanes({1, lanes})
                            .tensor("SRC", problem.input)
                            .type("FILTERS", PackedFilters::dtype_for(problem))
                            .target(problem.target)
                            .add_to(setup);
  }
  const std::int64_t row = round_up(problem.count(Filter), lanes).value();
  const PackedFilters packed = PackedFilters::in_blocks(problem, setup, row, lanes, lanes);
  return [=](const Convolution& planned, PlanRecorder& recorder) {
    const int variant = fastest_tile(planned, variants, compute_units);
    const Split split{planned, tiles[variant]};
    Launch launch{programs.at(variant), split.groups};
    launch.read(planned.input).read_flat(packed.get(planned, recorder)).integers(planned.geometry());
    launch.integers({split.set_pixels, split.pixel_tiles, split.filter_tiles, row});
    planned.target.pass_to(launch);
    recorder.launch(std::move(launch));
  };
}

}  // namespace

Method tiled_method() { return {"tiled", Tier::Gpu, fits, prefers_channels_last, prepare, tiles.size()}; }

}  // namespace clarinet::ops
