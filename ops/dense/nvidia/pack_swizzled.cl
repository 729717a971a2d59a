// Packs filters exactly as hopper.cl wants them in local memory, so that a tile is one plain copy.
// mma.cl reads the same rows.
// SRC is by Convolution::FilterAxis. DST is [set_n, set_y, chunk, tap_y, tap_x, row, channel in chunk].
// Split floats are packed by sixteen: their high parts, then their low ones.
#include "matrix_types.clh"
#include "nvidia_args.clh"
#include "walk.clh"

INLINE float weight_of(int filter, int channel, int tap_y, int tap_x, const Coord at, INPUT(SRC),
                       const Packing packing) {
  const int group = filter / SRC.size[3];
  channel -= group % packing.merged_groups * SRC.size[4];
  if (packing.folded_channels) {
    const int tap = channel / packing.folded_channels;
    tap_y = tap_y * packing.folded_rows + tap % packing.folded_rows, tap_x = tap / packing.folded_rows;
    channel %= packing.folded_channels;
  }
  const Coord from = {{at.on[0], at.on[1], group, filter % SRC.size[3], channel, tap_y, tap_x}};
  const bool exists = group < SRC.size[2] && channel >= 0 && channel < SRC.size[4] && tap_y < SRC.size[5] &&
                      tap_x < SRC.size[6];
  return exists ? SCALAR_AT(SRC, ADDRESS(SRC, from)) : 0;
}
#define WEIGHT(channel) \
  weight_of(filter, at.on[2] * chunk + (channel), at.on[3], at.on[4], at, PASS(SRC), packing)

#define PARAMS INPUT(SRC), VALUE(const Packing, packing), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(pack_swizzled) {
  TAKE_PLACE(at);
  const int chunk = DST.size[6], row = at.on[5];
  // The swizzle exchanges the 16-byte pieces of a row by the row's place in its 1024 bytes.
  const int unswizzled = at.on[6] ^ (row * chunk >> 3 & (chunk - LANES));
  // Row 8j + 2t + e of a block gives thread t its sum number 2j + e, which fragments.clh takes in vectors.
  const int sum = (row & 24) / 4 + (row & 1), lanes = packing.result_lanes;
  const int filter = (row & ~31) + (sum / lanes * 4 + (row & 6) / 2) * lanes + sum % lanes;
  float values[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    if (IS_SPLIT) {
      const int channel = (unswizzled & ~15) + unswizzled % 8 * 2 + 2 * lane;
      const float2 both = (float2)(WEIGHT(channel), WEIGHT(channel + 1));
      const float2 high = (float2)(high_part_of_weight(both.x), high_part_of_weight(both.y));
      values[lane] = as_float(bfloat_pair(unswizzled & 8 ? both - high : high));
    } else {
      values[lane] = WEIGHT(unswizzled + lane);
    }
  }
  FINISH(at, GATHER_LANES(values));
}
#include "task_entry.clh"
