#include <algorithm>
#include <limits>

#include "ops/chain/chain_args.clh"
#include "ops/dense/nvidia/tensor_cores.hpp"

namespace clarinet::ops::tensor_cores {
namespace {

constexpr int most_stages = 16;
/// TMA's limits. Past the largest step, a patch is one pixel along that axis.
constexpr std::int64_t largest_box = 256;
constexpr std::int64_t largest_step = 8;

struct Tile {
  int warpgroups;
  int filters;
  /// Work-groups that share a compute unit, so that one's epilogue overlaps another's products.
  int resident;
  /// A share of the compute unit's 228 KB, less the driver's own kilobyte, the barriers and alignment.
  int ring_bytes = (228 / resident - 3) * 1024;

  int rows() const { return 64 * warpgroups; }
  int group_size() const { return 128 * warpgroups + 32; }

  int registers() const { return registers_for(resident * group_size() / 32); }
  bool can_be_task() const { return group_size() <= CHAIN_ITEMS && filters <= 128; }
  Tile fitted(const Gemm& gemm) const {
    return gemm.in_chain ? Tile{warpgroups, filters, 1, CHAIN_LOCAL_BYTES - 1024} : *this;
  }
};

constexpr std::array<Tile, 9> tiles{{{1, 32, 3},
                                     {2, 32, 3},
                                     {2, 64, 2},
                                     {3, 64, 1},
                                     {2, 128, 1},
                                     {3, 128, 1},
                                     {4, 128, 1},
                                     {3, 192, 1},
                                     {2, 256, 1}}};

/// The output pixels of a tile: a box, since that is what TMA moves.
struct Patch {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t n = 1;
  /// With the halo, if any.
  std::int64_t box_x = 1;
  std::int64_t box_y = 1;
  /// How many cover the output, or 0 if none can.
  std::int64_t count = 0;

  std::int64_t box_rows() const { return box_x * box_y * n; }
};

/// The longest piece of at most `most` that cuts `size` evenly.
std::int64_t even_piece(std::int64_t size, std::int64_t most) {
  return most < 1 ? 0 : ceil_div(size, ceil_div(size, most));
}

/// The patch within a tile's rows that covers the output in the fewest tiles, and then copies least.
Patch best_patch(const Gemm& gemm, std::int64_t rows, bool has_halo) {
  const auto& [down, across] = gemm.window;
  const std::int64_t halo_x = has_halo ? across.span() - 1 : 0;
  const std::int64_t halo_y = has_halo ? down.span() - 1 : 0;
  const auto longest = [](const WindowAxis& axis, std::int64_t halo) {
    return axis.stride > largest_step ? 1 : largest_box / axis.stride - halo;
  };
  const std::int64_t batch = gemm.size(0);
  const std::int64_t height = gemm.size(2);
  const std::int64_t width = gemm.size(3);
  // Pixels that use different sets of filters cannot share a tile.
  const bool one_set = gemm.sets() == 1;
  Patch best;
  for (std::int64_t x = even_piece(width, std::min(longest(across, halo_x), rows)); x >= 1;
       x = even_piece(width, x - 1)) {
    const std::int64_t lines = (rows - x) / (x + halo_x) + 1;
    for (std::int64_t y = even_piece(height, std::min(longest(down, halo_y), one_set ? lines : 1)); y >= 1;
         y = batch > 1 ? even_piece(height, y - 1) : 0) {
      const std::int64_t n = even_piece(batch, one_set ? (lines - y) / (y + halo_y) + 1 : 1);
      const Patch patch{
          x, y, n, x + halo_x, y + halo_y, ceil_div(width, x) * ceil_div(height, y) * ceil_div(batch, n)};
      if (best.count == 0 ||
          std::pair{patch.count, patch.box_rows()} < std::pair{best.count, best.box_rows()})
        best = patch;
    }
  }
  return best;
}

/// With a halo, a row of narrow blocks of filters makes one step.
std::int64_t step_taps_of(const Gemm& gemm, const Tile& tile, bool has_halo) {
  const std::int64_t taps = gemm.window[1].taps;
  const int longest_step = std::min(24 << 10, tile.ring_bytes / 5);
  return has_halo && taps * gemm.shape.planes * tile.filters * gemm.shape.chunk_bytes <= longest_step ? taps
                                                                                                      : 1;
}

/// How the output is cut into tiles, and a work-group's local memory into the two rings.
struct Tiling {
  Patch patch;
  bool has_halo = false;
  std::int64_t filter_tiles;
  std::int64_t step_taps;
  /// Fewer than 2 if they do not fit.
  std::int64_t stages = 0;
  std::int64_t boxes = 0;
  std::int64_t box_pitch = 0;

  Tiling(const Gemm& gemm, const Tile& tile, bool with_halo)
      : patch{best_patch(gemm, tile.rows(), with_halo)},
        has_halo{with_halo},
        filter_tiles{ceil_div(gemm.size(1), tile.filters)},
        step_taps{step_taps_of(gemm, tile, with_halo)} {
    const auto& [down, across] = gemm.window;
    const std::int64_t row_bytes = gemm.shape.chunk_bytes;
    const std::int64_t last_start = has_halo ? (down.span() - 1) * patch.box_x + across.span() - 1 : 0;
    box_pitch = ceil_div(std::max(patch.box_rows(), last_start + tile.rows()) * row_bytes, 1024) * 1024;
    const std::int64_t box_steps = has_halo ? gemm.taps() / step_taps : 1;
    for (std::int64_t count = 2; count <= most_stages && patch.count > 0; ++count) {
      const std::int64_t room =
          (tile.ring_bytes - count * box_pitch) / (step_taps * gemm.shape.planes * tile.filters * row_bytes);
      const auto possible = std::min<std::int64_t>({most_stages, box_steps * (count - 1) + 1, room});
      if (possible > stages) std::tie(stages, boxes) = std::pair{possible, count};
    }
  }
};

double nanoseconds(const Gemm& gemm, const Tile& tile, const Tiling& tiling, int units,
                   std::int64_t split_k) {
  const HopperCosts& c = gemm.costs.hopper;
  if (tiling.stages < 2) return std::numeric_limits<double>::infinity();
  const std::int64_t count = tiling.patch.count * tiling.filter_tiles * split_k;
  const std::int64_t per_unit = ceil_div(count, units);
  const double taps = real(gemm.taps() * ceil_div(gemm.shape.chunks(), split_k));
  const double bytes =
      taps * gemm.shape.chunk_bytes *
      (real(gemm.shape.planes * std::min<std::int64_t>(tile.filters, gemm.shape.packed_rows())) +
       real(tiling.patch.box_rows()) / real(tiling.has_halo ? gemm.taps() : 1));
  // Narrow tiles wait for local memory.
  const double multiplying = taps * gemm.shape.chunk_bytes / 2 * gemm.shape.instruction.work() * tile.rows() *
                             std::max<double>(tile.filters, c.narrow_cost + c.narrow_slope * tile.filters) /
                             c.products_per_ns;
  const double main_loop = overlapped({multiplying, bytes / c.unit_bytes_per_ns});
  const double epilogue = c.per_accumulator * tile.rows() * tile.filters +
                          c.per_result_byte * gemm.results() / real(count) * gemm.result_bytes();
  const double issuing = taps * (c.per_tap + c.copy_latency / real(tiling.step_taps * tiling.stages));
  // One tile from start to end, and its share of a compute unit that other tiles keep busy.
  const double alone = c.tile_start + std::max(main_loop, issuing) + c.per_filter * tile.filters + epilogue;
  const double shared = main_loop + c.shared_epilogue * epilogue;
  const double reducing =
      c.split_k_latency + real((split_k + 1) * 4 * tile.rows() * tile.filters) / c.split_k_bytes_per_ns;
  return c.launch + (split_k == 1 ? 0 : reducing) +
         overlapped({std::max(real(ceil_div(per_unit, tile.resident)) * alone, real(per_unit) * shared),
                     gemm.memory_bytes() / c.memory_bytes_per_ns,
                     real(count) * bytes / c.cache_bytes_per_ns});
}

/// The least time, and the slices of K that give it. Only compute units that would idle take those.
std::pair<double, std::int64_t> best_split_k(const Gemm& gemm, const Tile& tile, const Tiling& tiling,
                                             int units) {
  const std::int64_t most_slices = gemm.norm ? 1 : 8;
  const std::int64_t count = std::max<std::int64_t>(tiling.patch.count, 1) * tiling.filter_tiles;
  const std::int64_t chunks = gemm.shape.chunks();
  std::pair<double, std::int64_t> best{nanoseconds(gemm, tile, tiling, units, 1), 1};
  for (std::int64_t slices = 2; slices <= std::min({most_slices, chunks, units / count}); ++slices) {
    const bool leaves_none_empty = ceil_div(chunks, ceil_div(chunks, slices)) == slices;
    if (leaves_none_empty) best = std::min(best, {nanoseconds(gemm, tile, tiling, units, slices), slices});
  }
  return best;
}

TensorMapArgs tensor_map_of(const Gemm& gemm, const Patch& patch) {
  const Layout input = gemm.input.layout.picked({1, 3, 2, 0});
  const auto step = [](const WindowAxis& axis) { return axis.stride > largest_step ? 1 : axis.stride; };
  const std::int64_t step_y = step(gemm.window[0]);
  const std::int64_t step_x = step(gemm.window[1]);
  TensorMapArgs map{.box = {gemm.shape.chunk(), patch.box_x * step_x, patch.box_y * step_y, patch.n},
                    .step = {1, step_x, step_y, 1}};
  for (int axis = 0; axis < 4; ++axis) {
    map.size[axis] = input.shape[axis];
    map.pitch[axis] = input.shape[axis] == 1 ? gemm.shape.instruction.lanes() : input.pitches[axis];
  }
  return map;
}

Run<Gemm> prepare(const Tile& given, bool has_halo, const Gemm& example, Setup& setup) {
  const Tile tile = given.fitted(example);
  Program main{kernels::hopper, tile.group_size()};
  example.define(main, tile.filters)
      .define("WARPGROUPS", tile.warpgroups)
      .define("TILE_FILTERS", tile.filters)
      .define("RING_BYTES", tile.ring_bytes)
      .define("MOST_STAGES", most_stages)
      .define("HAS_HALO", has_halo)
      .define("STEP_TAPS", step_taps_of(example, tile, has_halo))
      .define("CONSTANT_FILTERS", example.constant_filters)
      .registers(tile.registers());
  Program describing{kernels::hopper_describe, 1};
  return [=, program = main.add_to(setup),
          describer = example.shape.instruction.define(describing).add_to(setup),
          units = setup.device().compute_units](const Gemm& gemm, PlanRecorder& recorder) {
    const Tiling tiling{gemm, tile, has_halo};
    const Patch& patch = tiling.patch;
    const DeviceTensor descriptor = recorder.once().scratch(DType::I32, {32});
    recorder.once().launch(
        Launch{describer, 1}.write_flat(descriptor).read_flat(gemm.input).pass(tensor_map_of(gemm, patch)));

    const std::int64_t split_k = best_split_k(gemm, tile, tiling, units).second;
    const std::int64_t count = split_k * tiling.filter_tiles * patch.count;
    const std::int64_t partial = split_k > 1 ? count : 0;
    Launch launch{program, std::min(count, std::int64_t{units} * tile.resident)};
    launch.read_flat(descriptor).read_flat(gemm.input).read_weights(gemm.packed);
    launch.write_flat(recorder.scratch(gemm.numerics.accumulator, {partial, tile.rows(), tile.filters}));
    launch.read_flat(recorder.table({DType::I32, {partial / split_k, std::int64_t{4} * tile.warpgroups}}));
    launch.pass(gemm.gemm_geometry());
    launch.pass(HopperArgs{.patch_x = patch.x,
                           .patch_y = patch.y,
                           .patch_n = patch.n,
                           .box_x = patch.box_x,
                           .box_y = patch.box_y,
                           .split_k = split_k,
                           .filter_tiles = tiling.filter_tiles,
                           .across = ceil_div(gemm.size(3), patch.x),
                           .down = ceil_div(gemm.size(2), patch.y),
                           .tiles = count,
                           .chunks = gemm.shape.chunks(),
                           .slice_chunks = ceil_div(gemm.shape.chunks(), split_k),
                           .packed_rows = gemm.shape.packed_rows(),
                           .set_pitch = gemm.set_pitch(),
                           .chunk_steps = gemm.taps() / tiling.step_taps,
                           .stages = tiling.stages,
                           .boxes = tiling.boxes,
                           .box_pitch = tiling.box_pitch,
                           .box_bytes = patch.box_rows() * gemm.shape.chunk_bytes,
                           .epsilon = gemm.norm ? gemm.norm->epsilon : 0});
    recorder.launch(gemm.pass_epilogue(launch));
  };
}

Gemm as_packed(Gemm gemm) {
  gemm.shape.planes = gemm.shape.instruction.is_split() ? 2 : 1;
  // A row of 128 bytes is one whole swizzle, if the channels come near to filling it.
  if (gemm.shape.group_channels > gemm.shape.instruction.elements_in(64)) gemm.shape.chunk_bytes = 128;
  return gemm;
}

}  // namespace

void add_hopper_variants(std::vector<Variant<Gemm>>& table) {
  for (const Tile& tile : tiles) {
    for (const bool has_halo : {false, true}) {
      const auto fit = [=](const Gemm& gemm, const ocl::DeviceInfo& /*device*/) {
        const bool taps_overlap = gemm.window[0].stride == 1 && gemm.window[1].stride == 1 && gemm.taps() > 1;
        const bool spills = gemm.numerics == Numerics::int8() && std::max(tile.rows(), tile.filters) == 256;
        // In fp8 and f32, a second set of accumulators takes the products.
        const int registers = gemm.in_chain ? registers_for(CHAIN_ITEMS / 32) : tile.registers();
        const bool promotes = gemm.numerics == Numerics::fp8() || gemm.shape.instruction.is_split();
        if (promotes && tile.filters + 32 > registers) return Fit::No;
        // Each tile is one more program where sizes are not fixed.
        const bool is_rare = tile.filters == 192
                                 ? gemm.shape.packed_rows() % 192 != 0
                                 : tile.filters == 32 && tile.warpgroups > 1 && gemm.shape.packed_rows() > 32;
        return std::min(gemm.shape.fit(tile.filters), fit_if(!gemm.producer && (!has_halo || taps_overlap) &&
                                                                 (!gemm.in_chain || tile.can_be_task()),
                                                             !spills && !is_rare));
      };
      const auto cost = [=](const Gemm& gemm, const ocl::DeviceInfo& device) {
        const Tile own = tile.fitted(gemm);
        return best_split_k(gemm, own, {gemm, own, has_halo}, device.compute_units).first;
      };
      table.push_back({fmt::format("wgmma_{}x{}{}", tile.rows(), tile.filters, has_halo ? "_halo" : ""),
                       &ocl::Capabilities::wgmma, fit, as_packed, cost,
                       std::bind_front(prepare, tile, has_halo)});
    }
  }
}

}  // namespace clarinet::ops::tensor_cores
