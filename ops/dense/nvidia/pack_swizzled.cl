// Packs filters exactly as hopper.cl wants them in local memory, so that a tile is one plain copy.
// mma.cl reads the same rows.
// SRC is by Convolution::FilterAxis. DST is [set_n, set_y, chunk, tap_y, tap_x and plane, row, channel in
// chunk]. Defines: PLANES, of which a second has the floats' corrections.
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
    values[lane] = weight_of(filter, at.on[2] * chunk + unswizzled + lane, at.on[3], at.on[4] / PLANES, at,
                             PASS(SRC), packing);
    if (at.on[4] % PLANES == 1) values[lane] = as_float(correction_of(as_uint(values[lane]), true));
  }
  FINISH(at, GATHER_LANES(values));
}
#include "task_entry.clh"
