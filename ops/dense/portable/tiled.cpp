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
  /// More than 1 only where the accumulators fit in the place of the tiles, and an item has one vector of
  /// filters.
  int split_k = 1;

  int group_size() const { return split_k * pixels / item_pixels * (filters / item_filters); }
  bool fits(const ocl::DeviceInfo& device) const {
    return group_size() <= device.max_group_size &&
           sizeof(float) * split_k * depth * (pixels + lanes + filters) <= device.local_bytes;
  }
};

constexpr std::array<Tile, 6> tiles{{{128, 128, 8, 8, 0.6},
                                     {128, 64, 8, 4, 0.5},
                                     {64, 64, 4, 4, 0.4},
                                     {32, 32, 4, 4, 0.3},
                                     {32, 32, 4, 4, 0.3, 4},
                                     {32, 32, 4, 4, 0.29, 8}}};

bool fits(const Convolution& problem, const ocl::DeviceInfo& device) {
  const bool whole_vectors = problem.count(Filter) % lanes == 0 && problem.count(Channel) % lanes == 0;
  return problem.count(Channel) > 0 && problem.count(Filter) > 0 &&
         (problem.count(Group) == 1 || whole_vectors) &&
         std::ranges::any_of(tiles, [&](const Tile& tile) { return tile.fits(device); });
}

TiledArgs arguments(const Convolution& problem, const Tile& tile) {
  const Dim set_pixels = floor_div(problem.pixels(), problem.sets());
  return {.set_pixels = set_pixels,
          .pixel_tiles = ceil_div(set_pixels, tile.pixels),
          .filter_tiles = ceil_div(problem.count(Filter), tile.filters),
          .row = round_up(problem.count(Filter), lanes)};
}

std::int64_t tile_count(const Convolution& problem, const Tile& tile) {
  const TiledArgs grid = arguments(problem, tile);
  return problem.sets().value() * grid.pixel_tiles.value * grid.filter_tiles.value * problem.count(Group);
}

double cost(const Tile& tile, const Convolution& problem, const ocl::DeviceInfo& device) {
  const auto waves = static_cast<double>(ceil_div(tile_count(problem, tile), device.compute_units));
  // A compute unit with fewer work-items than this waits for memory.
  const double busy = std::min(1.0, waves * tile.group_size() / 256);
  const std::int64_t k = problem.count(Channel) * problem.count(TapY) * problem.count(TapX);
  const auto steps =
      static_cast<double>((ceil_div(k, std::int64_t{depth} * tile.split_k) + 1) * tile.split_k);
  return waves * steps * tile.pixels * tile.filters / (tile.efficiency * busy);
}

Run<Convolution> prepare_tile(const Tile& tile, const Convolution& example, Setup& setup) {
  const ProgramId program = Program{kernels::tiled, tile.group_size()}
                                .define("TILE_PIXELS", tile.pixels)
                                .define("TILE_FILTERS", tile.filters)
                                .define("ITEM_PIXELS", tile.item_pixels)
                                .define("ITEM_FILTERS", tile.item_filters)
                                .define("DEPTH", depth)
                                .define("SPLIT_K", tile.split_k)
                                .lanes({1, lanes})
                                .tensor("SRC", example.input)
                                .type("FILTERS", example.numerics.weights)
                                .epilogue(example.epilogue)
                                .add_to(setup);
  return [=](const Convolution& problem, PlanRecorder& recorder) {
    Launch launch{program, tile_count(problem, tile)};
    launch.read(problem.input)
        .read_flat(problem.packed)
        .pass(problem.geometry())
        .pass(arguments(problem, tile));
    recorder.launch(problem.epilogue.pass_to(launch));
  };
}

Run<Convolution> prepare(Convolution example, Setup& setup) {
  static const auto table = table_of<Convolution>(tiles, [](const Tile& tile) -> Variant<Convolution> {
    return {.name = fmt::format("{}x{}_split{}", tile.pixels, tile.filters, tile.split_k),
            .fit = [&](const Convolution& /*problem*/,
                       const ocl::DeviceInfo& device) { return fit_if(tile.fits(device)); },
            .cost = std::bind_front(cost, tile),
            .prepare = std::bind_front(prepare_tile, tile)};
  });
  const std::int64_t row = round_up(example.count(Filter), lanes).value();
  return PackedFilters::in_blocks(example, setup, row, lanes, lanes)
      .before(choose(table, example, example.is_sized(), setup));
}

}  // namespace

DenseFamily tiled_family() {
  return {"tiled", Processor::Gpu, nullptr, fits, prefers_channels_last, prepare};
}

}  // namespace clarinet::ops
