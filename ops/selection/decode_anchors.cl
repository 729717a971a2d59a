// Proposal's candidates. DST is [y, x, anchor, 5]: a box, then its score.
// Defines: INFO_SIZE; SWAP_XY; INITIAL_CLIP.
#include "boxes.clh"
#include "selection_args.clh"
#include "walk.clh"

#define INFO_VALUE(index) GET(INFO, coord(0, 0, 0, index))
#define DELTA(index) GET(DELTAS, coord(0, 4 * anchor + index, y, x))

KERNEL decode_anchors(INPUT(SCORES), INPUT(DELTAS), INPUT(INFO), global const float* cell, long cell_offset,
                      const AnchorCoding coding, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int y = at.on[0], x = at.on[1], anchor = at.on[2];
  const float2 image =
      SWAP_XY ? (float2)(INFO_VALUE(0), INFO_VALUE(1)) : (float2)(INFO_VALUE(1), INFO_VALUE(0));
  const float2 shift = TIMES(SWAP_XY ? (float2)(y, x) : (float2)(x, y), (float2)coding.stride);
  float4 box = vload4(anchor, cell + cell_offset) + shift.xyxy;
  if (INITIAL_CLIP) box = clip_box(box, image.x, image.y);
  const float4 deltas = (float4)((float2)(DELTA(0), DELTA(1)) / coding.coordinate_scale,
                                 (float2)(DELTA(2), DELTA(3)) / coding.size_scale);
  box = clip_box(decode_center_size(box, deltas, INFINITY, coding.offset), image.x - coding.offset,
                 image.y - coding.offset);

#if INFO_SIZE == 3
  const float2 least = coding.min_size * INFO_VALUE(2);
#elif INFO_SIZE == 4
  const float2 least = trunc(coding.min_size * (float2)(INFO_VALUE(3), INFO_VALUE(2)));
#else
  const float2 least = trunc(coding.min_size * INFO_VALUE(2) * (float2)(INFO_VALUE(4), INFO_VALUE(3)));
#endif
  const bool is_small = any(trunc(sides_of(box, coding.offset)) < least);
  FOR_EACH_CORNER(box, FINISH(coord(y, x, anchor, corner), value));
  FINISH(coord(y, x, anchor, 4), is_small ? 0 : GET(SCORES, coord(0, DST.size[2] + anchor, y, x)));
}
