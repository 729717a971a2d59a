// Copies filters into blocks (PackedFilters::in_blocks), with zeros where a block or its channels run out.
#include "walk.clh"

#define BLOCK_AXIS 3
#define CHANNEL_AXIS 6

KERNEL pack_blocks(INPUT(SRC), const int filters, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int filter = at.on[BLOCK_AXIS] * DST.size[LANE_AXIS] + at.on[LANE_AXIS];
  const bool exists = filter < filters && at.on[CHANNEL_AXIS] < SRC.size[CHANNEL_AXIS];
  FINISH(at, exists ? LOAD_FROM(SRC, ADDRESS(SRC, at), min(LANES, filters - filter)) : (Vector)0);
}
