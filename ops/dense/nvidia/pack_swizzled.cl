// Packs filters exactly as hopper.cl wants them in local memory, so that a tile is one plain copy.
// mma.cl reads the same rows.
// SRC is by Convolution::FilterAxis. DST is [set_n, set_y, chunk, tap_y, tap_x, row, channel in chunk].
#include "nvidia_args.clh"
#include "walk.clh"

KERNEL pack_swizzled(INPUT(SRC), const Packing packing, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int chunk = DST.size[6], row = at.on[5];
  // The swizzle exchanges the 16-byte pieces of a row by the row's place in its 1024 bytes.
  const int unswizzled = at.on[6] ^ (row * chunk >> 3 & (chunk - LANES));
  // Row 8j + 2t + e of a block gives thread t its sum number 2j + e, which fragments.clh takes in vectors.
  const int sum = (row & 24) / 4 + (row & 1), lanes = packing.result_lanes;
  const int filter = (row & ~31) + (sum / lanes * 4 + (row & 6) / 2) * lanes + sum % lanes;
  const int group = filter / SRC.size[3];
  float values[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    int channel = at.on[2] * chunk + unswizzled + lane - group % packing.merged_groups * SRC.size[4],
        tap_y = at.on[3], tap_x = at.on[4];
    if (packing.folded_channels) {
      const int tap = channel / packing.folded_channels;
      tap_y = tap_y * packing.folded_rows + tap % packing.folded_rows, tap_x = tap / packing.folded_rows;
      channel %= packing.folded_channels;
    }
    const Coord from = {{at.on[0], at.on[1], group, filter % SRC.size[3], channel, tap_y, tap_x}};
    const bool exists = group < SRC.size[2] && channel >= 0 && channel < SRC.size[4] && tap_y < SRC.size[5] &&
                        tap_x < SRC.size[6];
    values[lane] = exists ? SCALAR_AT(SRC, ADDRESS(SRC, from)) : 0;
  }
  FINISH(at, GATHER_LANES(values));
}
