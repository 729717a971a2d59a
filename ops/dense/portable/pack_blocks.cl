// Copies filters into blocks (PackedFilters::Blocks), with zeros where a block or its channels run out.
// Defines: INTERLEAVED; MATRIX_UNIT, if any; SIDE, for Winograd's transform, whose points are the sets along
// y.
#include "matrix_units.clh"
#include "walk.clh"
#include "winograd.clh"

#define POINT_AXIS 1
#define BLOCK_AXIS 3
#define TAP_AXIS 4
#define CHANNEL_AXIS 6

KERNEL pack_blocks(INPUT(SRC), const int filters, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  Coord from = at;
  const int place = at.on[LANE_AXIS];
#ifdef MATRIX_UNIT
  const int element = place % LANE_WEIGHTS, lane = place / LANE_WEIGHTS % WEIGHT_LANES;
  from.on[LANE_AXIS] = place / (WEIGHT_LANES * LANE_WEIGHTS) * UNIT_FILTERS + PACKED_FILTER(lane, element);
  from.on[CHANNEL_AXIS] = at.on[CHANNEL_AXIS] * INTERLEAVED + PACKED_CHANNEL(lane, element);
#else
  from.on[LANE_AXIS] = place / INTERLEAVED;
  from.on[CHANNEL_AXIS] = at.on[CHANNEL_AXIS] * INTERLEAVED + place % INTERLEAVED;
#endif
  const int filter = at.on[BLOCK_AXIS] * SRC.size[LANE_AXIS] + from.on[LANE_AXIS];
  Vector value = 0;
  if (filter < filters && from.on[CHANNEL_AXIS] < SRC.size[CHANNEL_AXIS]) {
#if SIDE
    for (int tap = 0; tap < 9; ++tap) {
      from.on[TAP_AXIS] = tap / 3, from.on[TAP_AXIS + 1] = tap % 3;
      value += filter_transform[at.on[POINT_AXIS] / POINTS][tap / 3] *
               filter_transform[at.on[POINT_AXIS] % POINTS][tap % 3] *
               LOAD_FROM(SRC, ADDRESS(SRC, from), min(LANES, filters - filter));
    }
#else
    value = LOAD_FROM(SRC, ADDRESS(SRC, from), min(LANES, filters - filter));
#endif
  }
  FINISH(at, value);
}
