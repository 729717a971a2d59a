// The dense kernels for any GPU, as one table of variants.
#include <algorithm>

#include "base/text.hpp"
#include "ops/core/matrix_instruction.hpp"
#include "ops/dense/portable/winograd.hpp"

namespace clarinet::ops {
namespace {

using enum Convolution::FilterAxis;
using ocl::Capabilities;

constexpr int lanes = 4;
/// Between two barriers, or two sums in f32.
constexpr int step_terms = 16;

/// A record of matrix_units.clh.
struct MatrixUnit {
  const char* name = "";
  ocl::Capability needs = nullptr;
  int wave = 0;
  int runs = 0;
};

/// One kernel with one shape of tile.
struct Tile {
  enum Kernel : std::uint8_t { Tiled, Registers, Subgroup, Matrix } kernel;
  int pixels;
  int filters;
  int item_pixels;
  int item_filters;
  /// Of a compute unit's peak in f32, roughly, when it has tiles enough.
  double efficiency;
  /// More than 1 only where the accumulators fit in the place of the tiles, and an item has one vector of
  /// filters.
  int split_k = 1;
  /// Whether it multiplies in half, whatever it sums in.
  bool in_half = false;
  MatrixUnit unit = {};

  int group_size() const { return split_k * pixels / item_pixels * (filters / item_filters); }
  /// The channels of a term.
  int term_channels(const Numerics& numerics) const {
    return numerics == Numerics::int8() ? 4 : in_half && kernel == Tiled ? 2 : 1;
  }
  /// A work-item's pixels lie in one row.
  int row_step() const { return kernel == Tiled ? 1 : item_pixels; }
  /// The channels of one load or step, if the input has them whole.
  int whole_step(const Numerics& numerics) const {
    const bool takes_quads = kernel == Tiled || (kernel == Registers && !in_half);
    return takes_quads ? lanes * term_channels(numerics) : step_terms;
  }
  /// The fewest with which it has been seen to compile without spills.
  int registers(bool in_bytes, bool is_whole) const {
    if (kernel == Tiled && (group_size() == 128 || (in_bytes && pixels != 64))) return 256;
    if (kernel == Tiled && !is_whole && (item_pixels > lanes || split_k > 1 || in_half)) return 256;
    if (kernel == Tiled && in_half) return pixels == 64 && item_pixels == 4 ? 128 : 256;
    if (kernel == Tiled && item_pixels * item_filters < 32) return pixels < 64 ? 128 : 64;
    const int sums = item_pixels * item_filters;
    return kernel == Subgroup || kernel == Matrix ? 0 : sums >= 64 ? 256 : sums >= 32 ? 128 : 64;
  }
  std::string name() const {
    const std::string shape = fmt::format("{}x{}", pixels, filters);
    if (kernel == Matrix) return fmt::format("{}_{}", lower_case(unit.name), shape);
    return (in_half ? "half_" : "") +
           (kernel == Tiled ? fmt::format("{}{}_split{}", shape,
                                          pixels == 64 && item_pixels > item_filters ? "_tall" : "", split_k)
                            : (kernel == Subgroup ? "subgroup_" : "registers_") + shape);
  }
};

std::vector<Tile> all_tiles() {
  using enum Tile::Kernel;
  std::vector<Tile> tiles{
      {Tiled, 128, 128, 8, 8, 0.47},   {Tiled, 128, 64, 8, 4, 0.5},    {Tiled, 64, 64, 8, 4, 0.55},
      {Tiled, 64, 64, 4, 4, 0.43},     {Tiled, 128, 32, 8, 4, 0.44},   {Tiled, 32, 32, 4, 4, 0.3},
      {Tiled, 32, 32, 4, 4, 0.3, 4},   {Tiled, 32, 32, 4, 4, 0.29, 8}, {Registers, 64, 32, 4, 8, 0.4},
      {Registers, 64, 16, 4, 4, 0.35}, {Subgroup, 32, 32, 8, 2, 0.7},  {Subgroup, 32, 16, 8, 1, 0.55}};
  for (Tile tile : std::vector{tiles}) {
    tile.in_half = true;
    tile.efficiency *= tile.kernel == Tiled ? 0.8 : 1.6;
    tiles.push_back(tile);
  }
  for (const MatrixUnit& unit : {MatrixUnit{"DPAS8", &Capabilities::dpas8, 8, 8},
                                 {"DPAS16", &Capabilities::dpas16, 16, 16},
                                 {"WMMA_RDNA3", &Capabilities::wmma_rdna3, 32, 16},
                                 {"WMMA_RDNA4", &Capabilities::wmma_rdna4, 32, 16},
                                 {"MFMA", &Capabilities::mfma, 64, 16},
                                 {"MMA_SYNC", &Capabilities::mma_sync, 32, 8}}) {
    // Each lane has 32 or 64 sums, and a work-group 64 lanes.
    for (const int sums : {32, 64}) {
      const int sharers = unit.wave / unit.runs;
      const int item_pixels = sharers > 1 ? 4 : 2;
      tiles.push_back({Matrix, 64 / sharers * item_pixels, sums / item_pixels * sharers, item_pixels,
                       sums / item_pixels, 1.5 + sums / 64.0, 1, true, unit});
    }
  }
  return tiles;
}

/// Whether the input holds aligned vectors of terms, in the type that the kernel multiplies.
bool has_whole_steps(const Tile& tile, const Convolution& problem) {
  const DeviceTensor& input = problem.input;
  const int step = tile.whole_step(problem.numerics);
  const int alignment = tile.kernel == Tile::Matrix ? 8 : lanes * tile.term_channels(problem.numerics);
  const bool has_type = tile.in_half ? input.dtype == DType::F16
                        : tile.kernel == Tile::Subgroup
                            ? input.dtype == DType::F32 && problem.numerics == Numerics{}
                            : true;
  return has_type && problem.count(Channel) % step == 0 && input.layout.has_rows_along(1, alignment);
}

/// With all pixels in one row, if pitches can express that. A result's address then takes no division.
std::optional<Epilogue> in_one_row(const Epilogue& epilogue) {
  bool fits = !epilogue.live && std::ranges::all_of(epilogue.steps, [](const Epilogue::BoundStep& each) {
    return each.step.upsample_log2 == 0;
  });
  const Epilogue viewed = epilogue.viewed([&](const Layout& layout) {
    const Dims& shape = layout.shape;
    const auto rows = layout.picked({1, 0, 2, 3}).reshaped({shape[1], shape[0] * shape[2] * shape[3]});
    fits = fits && rows;
    return rows ? rows->picked({Layout::unit_axis, 0, Layout::unit_axis, 1}) : layout;
  });
  return fits ? std::optional{viewed} : std::nullopt;
}

Fit fit(const Tile& tile, const Convolution& problem, const ocl::DeviceInfo& device) {
  const std::size_t local_bytes =
      sizeof(float) * tile.split_k * step_terms * (tile.pixels + lanes + tile.filters);
  if (tile.group_size() > device.max_group_size ||
      (tile.in_half && (problem.numerics != Numerics::half() || !device.can.half_math)) ||
      (tile.kernel == Tile::Tiled ? local_bytes > device.local_bytes : !has_whole_steps(tile, problem)))
    return Fit::No;
  // Intel's compiler serves register blocks badly, and the subgroup kernel is the same idea for it.
  if (tile.registers(problem.numerics == Numerics::int8(), has_whole_steps(tile, problem)) >
          device.item_registers ||
      (tile.kernel == Tile::Registers && device.can.block_reads && is_float(problem.numerics.input)))
    return Fit::Poorly;
  // With few registers, the tiled kernel is only for what the register blocks cannot read.
  if (device.item_registers < 128 && tile.kernel == Tile::Tiled && has_whole_steps(tile, problem))
    return Fit::Poorly;
  // A first layer cancels the large mean of a photo's channels, which sums in half do badly.
  const bool suits_half =
      problem.numerics == Numerics::half() && device.can.half_math && problem.count(Channel) > lanes;
  // Only the tiled kernel's costs were fitted, and with free sizes each other one would keep its own packing.
  const bool is_guess = tile.kernel != Tile::Tiled && (device.is_known || !problem.is_sized());
  return tile.in_half != suits_half || is_guess ? Fit::IfMeasured : Fit::Well;
}

bool fits(const Convolution& problem, const ocl::DeviceInfo& /*device*/) {
  const bool whole_vectors = problem.count(Filter) % lanes == 0 && problem.count(Channel) % lanes == 0;
  return problem.count(Channel) > 0 && problem.count(Filter) > 0 &&
         (problem.count(Group) == 1 || whole_vectors);
}

/// The filters of one packed block.
std::int64_t block_of(const Tile& tile, const Convolution& problem) {
  return tile.kernel == Tile::Tiled ? round_up(problem.count(Filter), lanes).value() : tile.filters;
}

TiledArgs arguments(const Convolution& problem, const Tile& tile, int channel_step = 1) {
  const Dims& shape = problem.epilogue.shape();
  const Dim row_pixels = round_up(shape[3], tile.row_step());
  const Dim set_pixels = floor_div(shape[0] * shape[2], problem.sets()) * row_pixels;
  return {.set_pixels = set_pixels,
          .row = block_of(tile, problem),
          .blocks = ceil_div(problem.count(Filter), block_of(tile, problem)),
          .filter_tiles = ceil_div(problem.count(Filter), tile.filters),
          .groups = problem.count(Group),
          .pixel_tiles = ceil_div(set_pixels, tile.pixels).value(),
          .row_pixels = row_pixels.value(),
          .rows = shape[2].value(),
          .channels = round_up(problem.count(Channel), channel_step).value(),
          .taps_x = problem.window[1].taps};
}

std::int64_t tile_count(const Convolution& problem, const Tile& tile) {
  const TiledArgs grid = arguments(problem, tile);
  return problem.sets().value() * grid.pixel_tiles.value.value * grid.filter_tiles.value.value *
         problem.count(Group);
}

/// In steps of 16 products on one compute unit.
double cost(const Tile& tile, const Convolution& problem, const ocl::DeviceInfo& device) {
  const auto waves = static_cast<double>(ceil_div(tile_count(problem, tile), device.compute_units));
  // A compute unit with fewer work-items than this waits for memory.
  const double busy = std::min(1.0, waves * tile.group_size() / 256);
  const std::int64_t terms = ceil_div(problem.terms(), tile.term_channels(problem.numerics));
  const auto steps =
      static_cast<double>((ceil_div(terms, std::int64_t{step_terms} * tile.split_k) + 1) * tile.split_k);
  return waves * steps * tile.pixels * tile.filters / (tile.efficiency * busy);
}

Run<Convolution> prepare_tile(const Tile& tile, const Convolution& example, Setup& setup) {
  const std::array sources{&kernels::tiled, &kernels::registers, &kernels::subgroup, &kernels::matrix};
  const bool in_bytes = example.numerics == Numerics::int8();
  const int item_lanes = tile.kernel == Tile::Subgroup ? 1 : lanes;
  const int channel_step = has_whole_steps(tile, example) ? tile.whole_step(example.numerics) : lanes;
  const auto one_row = tile.kernel == Tile::Tiled ? in_one_row(example.epilogue) : std::nullopt;
  Program program{*sources[tile.kernel], tile.group_size()};
  program.define("TILE_PIXELS", tile.pixels)
      .define("TILE_FILTERS", tile.filters)
      .define("ITEM_PIXELS", tile.item_pixels)
      .define("ITEM_VECTORS", tile.item_filters / item_lanes)
      .define("ROW_STEP", tile.row_step())
      .define("CHANNEL_STEP", channel_step)
      .define("ARITHMETIC", in_bytes                                       ? "IN_BYTES"
                            : !tile.in_half || tile.kernel == Tile::Matrix ? "IN_FLOATS"
                            : tile.kernel == Tile::Tiled                   ? "IN_PAIRS"
                                                                           : "IN_HALVES")
      .define("FEW_REGISTERS", setup.device().item_registers < 128)
      .define("DP4A", setup.device().can.dp4a)
      .define("INTEGER_MATH", example.epilogue.needs_integers(example.input.dtype))
      .lanes({1, item_lanes})
      .tensor("SRC", example.input)
      .type("FILTERS", example.numerics.weights)
      .epilogue(one_row.value_or(example.epilogue));
  if (in_bytes) program.option(setup.device().later_language);
  std::optional<DeviceTensor> padding;
  if (tile.kernel == Tile::Tiled)
    program.define("DEPTH", step_terms)
        .define("SPLIT_K", tile.split_k)
        .define("ONE_ROW", one_row.has_value())
        .define("WHOLE_QUADS", has_whole_steps(tile, example));
  else
    padding = example.padding_pixel(setup);
  if (tile.kernel == Tile::Matrix)
    MatrixInstruction{example.numerics}.define(program).define("MATRIX_UNIT", tile.unit.name);

  const PackedFilters::Blocks blocks{
      .filters = block_of(tile, example),
      .lanes = lanes,
      .channel_step = channel_step,
      .interleaved = tile.kernel == Tile::Matrix ? channel_step : tile.term_channels(example.numerics),
      .matrix_unit = tile.unit.name};
  const auto run = [tile, channel_step, padding, is_one_row = one_row.has_value(),
                    id = program.add_to(setup)](const Convolution& problem, PlanRecorder& recorder) {
    Launch launch{id, tile_count(problem, tile)};
    launch.read(problem.input)
        .read_flat(problem.packed)
        .pass(problem.geometry())
        .pass(arguments(problem, tile, channel_step));
    if (padding) launch.read_flat(*padding);
    recorder.launch((is_one_row ? in_one_row(problem.epilogue).value() : problem.epilogue).pass_to(launch));
  };
  return PackedFilters::in_blocks(example, setup, blocks).before(run);
}

std::vector<Variant<Convolution>> variants() {
  std::vector<Variant<Convolution>> table;
  std::vector<Variant<Convolution>> winograd;
  for (const Tile& tile : all_tiles()) {
    table.push_back({.name = tile.name(),
                     .needs = tile.kernel == Tile::Subgroup ? &Capabilities::block_reads : tile.unit.needs,
                     .fit = std::bind_front(fit, tile),
                     .cost = std::bind_front(cost, tile),
                     .prepare = std::bind_front(prepare_tile, tile),
                     .is_untried = tile.kernel != Tile::Tiled || tile.in_half});
    const int area = tile.pixels * tile.filters;
    if (tile.in_half || (tile.kernel == Tile::Tiled ? tile.pixels != 64 : area != 1024)) continue;
    for (const int side : {2, 4}) winograd.push_back(winograd_variant(side, table.back(), 6));
  }
  table.append_range(winograd);
  return table;
}

Run<Convolution> prepare(Convolution example, Setup& setup) {
  static const auto table = variants();
  return choose(table, example, example.is_sized(), setup);
}

}  // namespace

DenseFamily tiled_family() {
  return {"tiled", Processor::Gpu, nullptr, fits, prefers_channels_last, prepare};
}

}  // namespace clarinet::ops
