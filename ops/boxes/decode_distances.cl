// A work-item takes the two sides of one box along x or y. SRC is [n, side, bin, anchor] and DST
// [n, side, 1, anchor]. Defines: COUNT, of the bins, or 0 if SRC holds distances; HAS_ANCHORS; CENTRED;
// BINS_IN_QUADS, if they lie in aligned vectors of 4 floats.
#include "walk.clh"

#if COUNT
#define BIN_PARAMS INPUT(BINS),
#else
#define BIN_PARAMS
#endif
#if HAS_ANCHORS
#define ANCHOR_PARAMS INPUT(ANCHORS),
#else
#define ANCHOR_PARAMS
#endif

#define PARAMS INPUT(SRC), BIN_PARAMS ANCHOR_PARAMS DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(decode_distances) {
  TAKE_PLACE(at);
  const Coord opposite = coord(at.on[0], at.on[1] + 2, 0, at.on[3]);
#define BOTH_SIDES(bin)                                        \
  (float2)(GET(SRC, coord(at.on[0], at.on[1], bin, at.on[3])), \
           GET(SRC, coord(at.on[0], at.on[1] + 2, bin, at.on[3])))
#if COUNT
  float2 largest = -INFINITY, total = 0, sides = 0;
#if BINS_IN_QUADS
  float2 logits[COUNT];
  UNROLL for (int bin = 0; bin < COUNT; bin += 4) {
#define QUAD_OF(side) *(global const float4*)ADDRESS(SRC, coord(at.on[0], side, bin, at.on[3]))
    const float4 near = QUAD_OF(at.on[1]), far = QUAD_OF(at.on[1] + 2);
    logits[bin] = (float2)(near.x, far.x), logits[bin + 1] = (float2)(near.y, far.y);
    logits[bin + 2] = (float2)(near.z, far.z), logits[bin + 3] = (float2)(near.w, far.w);
  }
#define LOGITS(bin) logits[bin]
#else
#define LOGITS BOTH_SIDES
#endif
  UNROLL for (int bin = 0; bin < COUNT; ++bin) largest = fmax(largest, LOGITS(bin));
  UNROLL for (int bin = 0; bin < COUNT; ++bin) {
    const float2 weight = exp(LOGITS(bin) - largest);
    total += weight, sides += weight * GET(BINS, coord(0, 0, 0, bin));
  }
  sides /= total;
#else
  float2 sides = BOTH_SIDES(0);
#endif
#if HAS_ANCHORS
  sides = GET(ANCHORS, at) + (float2)(-sides.x, sides.y);
  if (CENTRED) sides = (float2)((sides.x + sides.y) * 0.5f, sides.y - sides.x);
#endif
  FINISH(at, sides.x);
  FINISH(opposite, sides.y);
}
#include "task_entry.clh"
