// One box per work-item. Defines: CLIPS, if SIZE holds the image's height and width; DISTANCES.
#include "box_args.clh"
#include "boxes.clh"
#include "walk.clh"

KERNEL decode_boxes(INPUT(BOXES), INPUT(DELTAS),
#if CLIPS
                    INPUT(SIZE),
#endif
                    const BoxCoding coding, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const float4 weights = (float4)(coding.weights[0], coding.weights[1], coding.weights[2], coding.weights[3]);
  const float4 deltas = GET_BOX(DELTAS, at.on[0], at.on[1], at.on[2]) / weights;
  float4 box = GET_BOX(BOXES, at.on[0], at.on[1], at.on[2]);
#if DISTANCES
  box = 0.5f * (box.xyxy + box.zwzw) + TIMES((float4)(-deltas.xy, deltas.zw), sides_of(box, 0).xyxy);
#else
  box = decode_center_size(box, deltas, coding.max_log_size, 0);
#endif
#if CLIPS
  box = clip_box(box, GET(SIZE, coord(0, 0, 0, 1)), GET(SIZE, coord(0, 0, 0, 0)));
#endif
  FOR_EACH_CORNER(box, FINISH(coord(at.on[0], at.on[1], at.on[2], corner), value));
}
