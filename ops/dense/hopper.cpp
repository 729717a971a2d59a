#include <algorithm>
#include <limits>

#include "ops/dense/tensor_cores.hpp"

namespace clarinet::ops::tensor_cores {
namespace {

constexpr int most_stages = 16;
/// The copy engine's limits. Past the largest step, a patch is one pixel along that axis.
constexpr std::int64_t largest_box = 256;
constexpr std::int64_t largest_step = 8;

struct Tile {
  int warpgroups;
  int filters;
  /// Work-groups that share a compute unit, so that one's epilogue overlaps another's products.
  int resident;

  int rows() const { return 64 * warpgroups; }
  int group_size() const { return 128 * warpgroups + 32; }

  int ring_bytes() const {
    // Less the driver's own kilobyte, the barriers and alignment.
    constexpr int kilobytes_per_unit = 228;
    return (kilobytes_per_unit / resident - 3) * 1024;
  }

  int registers() const { return registers_for(resident * group_size() / 32); }
};

constexpr std::array<Tile, 8> tiles{
    {{1, 32, 3}, {2, 64, 2}, {3, 64, 1}, {2, 128, 1}, {3, 128, 1}, {4, 128, 1}, {3, 192, 1}, {2, 256, 1}}};

/// The output pixels of a tile: a box, since that is what the copy engine moves.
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
  return most < 1 ? 0 : pieces(size, pieces(size, most));
}

/// The patch within a tile's rows that covers the output in the fewest tiles, and then copies least.
Patch best_patch(const Sized& sized, std::int64_t rows, bool has_halo) {
  const auto& [down, across] = sized.problem.window;
  const std::int64_t halo_x = has_halo ? across.span() - 1 : 0;
  const std::int64_t halo_y = has_halo ? down.span() - 1 : 0;
  const auto longest = [](const WindowAxis& axis, std::int64_t halo) {
    return axis.stride > largest_step ? 1 : largest_box / axis.stride - halo;
  };
  const std::int64_t batch = sized.output[0];
  const std::int64_t height = sized.output[2];
  const std::int64_t width = sized.output[3];
  // Pixels that use different sets of filters cannot share a tile.
  const bool one_set = sized.sets == 1;
  Patch best;
  for (std::int64_t x = even_piece(width, std::min(longest(across, halo_x), rows)); x >= 1;
       x = even_piece(width, x - 1)) {
    const std::int64_t lines = (rows - x) / (x + halo_x) + 1;
    for (std::int64_t y = even_piece(height, std::min(longest(down, halo_y), one_set ? lines : 1)); y >= 1;
         y = batch > 1 ? even_piece(height, y - 1) : 0) {
      const std::int64_t n = even_piece(batch, one_set ? (lines - y) / (y + halo_y) + 1 : 1);
      const Patch patch{x,          y,          n,
                        x + halo_x, y + halo_y, pieces(width, x) * pieces(height, y) * pieces(batch, n)};
      if (best.count == 0 ||
          std::pair{patch.count, patch.box_rows()} < std::pair{best.count, best.box_rows()})
        best = patch;
    }
  }
  return best;
}

/// With a halo, a row of narrow blocks of filters makes one step.
std::int64_t step_taps_of(const Convolution& problem, const Form& form, const Tile& tile, bool has_halo) {
  const std::int64_t taps = problem.window[1].taps;
  const int longest_step = std::min(24 << 10, tile.ring_bytes() / 5);
  return has_halo && taps * tile.filters * 2 * form.chunk <= longest_step ? taps : 1;
}

/// How a work-group's local memory is shared out between the two rings.
struct Tiling {
  Patch patch;
  bool has_halo = false;
  std::int64_t step_taps;
  /// Fewer than 2 if they do not fit.
  std::int64_t stages = 0;
  std::int64_t boxes = 0;
  std::int64_t box_pitch = 0;

  Tiling(const Sized& sized, const Tile& tile, bool with_halo)
      : patch{best_patch(sized, tile.rows(), with_halo)},
        has_halo{with_halo},
        step_taps{step_taps_of(sized.problem, sized.form, tile, with_halo)} {
    const auto& [down, across] = sized.problem.window;
    const std::int64_t row_bytes = std::int64_t{2} * sized.form.chunk;
    const std::int64_t last_start = has_halo ? (down.span() - 1) * patch.box_x + across.span() - 1 : 0;
    box_pitch = pieces(std::max(patch.box_rows(), last_start + tile.rows()) * row_bytes, 1024) * 1024;
    const std::int64_t block_bytes = tile.filters * row_bytes;
    const std::int64_t box_steps = has_halo ? sized.taps() / step_taps : 1;
    for (std::int64_t count = 2; count <= most_stages && patch.count > 0; ++count) {
      const std::int64_t room = (tile.ring_bytes() - count * box_pitch) / (step_taps * block_bytes);
      const auto possible = std::min<std::int64_t>({most_stages, box_steps * (count - 1) + 1, room});
      if (possible > stages) std::tie(stages, boxes) = std::pair{possible, count};
    }
  }
};

double nanoseconds(const Sized& sized, const Tile& tile, const Tiling& tiling, std::int64_t parts) {
  constexpr double launch = 4520;
  constexpr double tile_start = 511;
  constexpr double copy_latency = 540;
  constexpr double per_tap = 20.7;
  constexpr double per_filter = 7.77;
  constexpr double per_sum = 0.0154;
  constexpr double per_result_byte = 0.0108;
  constexpr double shared_epilogue = 1.5;
  constexpr double narrow_cost = 50.1;
  constexpr double narrow_slope = 0.385;
  constexpr double products_per_ns = 3680;
  constexpr double unit_bytes_per_ns = 721;
  constexpr double cache_bytes_per_ns = 12400;
  constexpr double memory_bytes_per_ns = 3910;
  constexpr double join_latency = 1040;
  constexpr double join_bytes_per_ns = 108;
  if (tiling.stages < 2) return std::numeric_limits<double>::infinity();
  const std::int64_t count = tiling.patch.count * pieces(sized.output[1], tile.filters) * parts;
  const std::int64_t per_unit = pieces(count, sized.compute_units);
  const double taps = real(sized.taps() * pieces(sized.form.chunks(), parts));
  const double terms = taps * sized.form.chunk;
  const double results = real(element_count(sized.output));
  const double bytes = 2 * terms *
                       (real(std::min<std::int64_t>(tile.filters, sized.form.packed_rows())) +
                        real(tiling.patch.box_rows()) / real(tiling.has_halo ? sized.taps() : 1));
  // Narrow tiles wait for local memory.
  const double multiplying = terms * tile.rows() *
                             std::max<double>(tile.filters, narrow_cost + narrow_slope * tile.filters) /
                             products_per_ns;
  const double main_loop = overlapped({multiplying, bytes / unit_bytes_per_ns});
  const double epilogue =
      per_sum * tile.rows() * tile.filters + per_result_byte * results / real(count) * sized.result_bytes();
  const double issuing = taps * (per_tap + copy_latency / real(tiling.step_taps * tiling.stages));
  // One tile from start to end, and its share of a compute unit that other tiles keep busy.
  const double alone = tile_start + std::max(main_loop, issuing) + per_filter * tile.filters + epilogue;
  const double shared = main_loop + shared_epilogue * epilogue;
  const double joining =
      parts == 1 ? 0 : join_latency + real((parts + 1) * 4 * tile.rows() * tile.filters) / join_bytes_per_ns;
  return launch + joining +
         overlapped({std::max(real(pieces(per_unit, tile.resident)) * alone, real(per_unit) * shared),
                     sized.memory_bytes() / memory_bytes_per_ns, real(count) * bytes / cache_bytes_per_ns});
}

/// Into how many parts to cut each tile's sum. Only compute units that would idle take them.
std::int64_t best_parts(const Sized& sized, const Tile& tile, const Tiling& tiling) {
  constexpr std::int64_t most_parts = 8;
  const std::int64_t count =
      std::max<std::int64_t>(tiling.patch.count, 1) * pieces(sized.output[1], tile.filters);
  const std::int64_t chunks = sized.form.chunks();
  std::int64_t best = 1;
  for (std::int64_t parts = 2; parts <= std::min({most_parts, chunks, sized.compute_units / count});
       ++parts) {
    const bool leaves_none_empty = pieces(chunks, pieces(chunks, parts)) == parts;
    if (leaves_none_empty && nanoseconds(sized, tile, tiling, parts) < nanoseconds(sized, tile, tiling, best))
      best = parts;
  }
  return best;
}

/// For the Boxes of hopper_describe.cl.
Dims boxes_of(const Convolution& problem, const Patch& patch, int chunk) {
  const Layout input = problem.input.layout.picked({1, 3, 2, 0});
  const auto step = [](const WindowAxis& axis) { return axis.stride > largest_step ? 1 : axis.stride; };
  const std::int64_t step_y = step(problem.window[0]);
  const std::int64_t step_x = step(problem.window[1]);
  Dims boxes = input.shape;
  for (int axis = 0; axis < 4; ++axis) boxes.push_back(input.shape[axis] == 1 ? lanes : input.pitches[axis]);
  boxes.insert(boxes.end(),
               {chunk, patch.box_x * step_x, patch.box_y * step_y, patch.n, 1, step_x, step_y, 1});
  return boxes;
}

ProgramId add_program(const Tile& tile, bool has_halo, const Convolution& example, const Form& form,
                      Setup& setup) {
  Program program{kernels::hopper, tile.group_size()};
  program.define("WARPGROUPS", tile.warpgroups)
      .define("TILE_FILTERS", tile.filters)
      .define("RING_BYTES", tile.ring_bytes())
      .define("MOST_STAGES", most_stages)
      .define("HAS_HALO", has_halo)
      .define("STEP_TAPS", step_taps_of(example, form, tile, has_halo))
      .option(fmt::format("-cl-nv-maxrregcount={}", tile.registers()));
  return form.define(program, example.target, tile.filters).add_to(setup);
}

Run prepare(const Tile& tile, bool wants_halo, const Convolution& example, const Form& form, Setup& setup) {
  // A halo that does not fit is never chosen, but may be forced.
  return [tile, wants_halo, wanted = add_program(tile, wants_halo, example, form, setup),
          fallback = add_program(tile, wants_halo && !setup.forced_variant(), example, form, setup),
          describing = Program{kernels::hopper_describe, 1}.add_to(setup)](
             const Sized& sized, const Filters& filters, PlanRecorder& recorder) {
    Tiling tiling{sized, tile, wants_halo};
    if (tiling.stages < 2) tiling = {sized, tile, false};
    const Patch& patch = tiling.patch;
    const Convolution& problem = sized.problem;
    const DeviceTensor descriptor = recorder.once().scratch(DType::I32, {32});
    Launch describe{describing, 1};
    describe.write_flat(descriptor)
        .read_flat(problem.input)
        .integers(boxes_of(problem, patch, sized.form.chunk));
    recorder.once().launch(std::move(describe));

    const std::int64_t filter_tiles = pieces(sized.output[1], tile.filters);
    const std::int64_t parts = best_parts(sized, tile, tiling);
    const std::int64_t count = parts * filter_tiles * patch.count;
    Dims words{patch.x, patch.y, patch.n};
    add_divisors(words, {patch.box_x, patch.box_y, parts, filter_tiles, pieces(sized.output[3], patch.x),
                         pieces(sized.output[2], patch.y)});
    words.insert(words.end(),
                 {count, sized.form.chunks(), pieces(sized.form.chunks(), parts), sized.form.packed_rows(),
                  filters.set_pitch, sized.taps() / tiling.step_taps, tiling.stages, tiling.boxes,
                  tiling.box_pitch, patch.box_rows() * 2 * sized.form.chunk});
    Launch launch{tiling.has_halo ? wanted : fallback,
                  std::min(count, std::int64_t{sized.compute_units} * tile.resident)};
    launch.read_flat(descriptor).read_flat(problem.input).read_weights(filters.packed);
    const std::int64_t joined = parts > 1 ? count : 0;
    launch.write_flat(recorder.scratch(DType::F32, {joined, tile.rows(), tile.filters}));
    launch.read_flat(recorder.table({DType::I32, {joined / parts, std::int64_t{4} * tile.warpgroups}}));
    problem.target.pass_to(launch.integers(sized.geometry()).integers(words));
    recorder.launch(std::move(launch));
  };
}

}  // namespace

std::vector<Variant> hopper_variants() {
  std::vector<Variant> variants;
  for (const Tile& tile : tiles) {
    for (const bool has_halo : {false, true}) {
      const auto suits = [=](const Convolution& problem, const Form& form, bool is_forced) {
        const auto& [down, across] = problem.window;
        const bool taps_overlap = down.stride == 1 && across.stride == 1 && down.taps * across.taps > 1;
        // Each tile is one more program where sizes are not fixed.
        const bool is_of_use = tile.filters != 192 || form.packed_rows() % 192 == 0 || is_forced;
        return !problem.producer && is_of_use && form.suits(tile.filters, is_forced) &&
               (!has_halo || taps_overlap);
      };
      variants.push_back({suits,
                          [=](const Sized& sized) {
                            const Tiling tiling{sized, tile, has_halo};
                            return nanoseconds(sized, tile, tiling, best_parts(sized, tile, tiling));
                          },
                          std::bind_front(prepare, tile, has_halo)});
    }
  }
  return variants;
}

}  // namespace clarinet::ops::tensor_cores
