// DetectionOutput's boxes. LOCATION and DST are [n, prior, group, 4]; PRIORS is [1, box or variance, prior,
// 4]. Defines: CENTER_SIZE or CORNER_SIZE, or neither; USES_VARIANCE; CLIPS.
#include "boxes.clh"
#include "selection_args.clh"
#include "walk.clh"

KERNEL decode_priors(INPUT(LOCATION), INPUT(PRIORS), const PriorCoding coding, const Domain domain,
                     EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const float4 prior =
      GET_BOX(PRIORS, 0, 0, at.on[1]) / (float4)(coding.width, coding.height, coding.width, coding.height);
  float4 deltas = GET_BOX(LOCATION, at.on[0], at.on[1], at.on[2]);
  if (USES_VARIANCE) deltas = TIMES(deltas, GET_BOX(PRIORS, 0, 1, at.on[1]));
  if (CORNER_SIZE) deltas = TIMES(deltas, sides_of(prior, 0).xyxy);
  float4 box = CENTER_SIZE ? decode_center_size(prior, deltas, coding.max_log_size, 0) : prior + deltas;
  if (CLIPS) box = clip_box(box, 1, 1);
  FOR_EACH_CORNER(box, FINISH(coord(at.on[0], at.on[1], at.on[2], corner), value));
}
