// A work-item writes one candidate's score, class and corners. SCORES is [n, row, class, 1], and the results
// are [n, candidate, 1, 1 or 4]. Defines: EVERY_CLASS; CENTRED; HAS_LABELS.
#include "boxes.clh"
#include "walk.clh"

KERNEL list_candidates(INPUT(SCORES), INPUT(BOXES),
#if HAS_LABELS
                       INPUT(LABELS),
#endif
                       OUTPUT(CORNERS), OUTPUT(CLASSES), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int image = at.on[0], classes = SCORES.size[2], row = EVERY_CLASS ? at.on[1] / classes : at.on[1];
  int label = EVERY_CLASS ? at.on[1] % classes : 0;
  float best = GET(SCORES, coord(image, row, label, 0));
#if !EVERY_CLASS
#pragma unroll 8
  for (int other = 1; other < classes; ++other) {
    const float score = GET(SCORES, coord(image, row, other, 0));
    if (score > best || isnan(best)) best = score, label = other;
  }
#endif
#if HAS_LABELS
  label = convert_int_sat(GET(LABELS, coord(image, row, 0, 0)));
#endif
  float4 box = GET_BOX(BOXES, image, row, 0);
  if (CENTRED) box = (float4)(box.xy - 0.5f * box.zw, box.xy + 0.5f * box.zw);
  FOR_EACH_CORNER(box, PUT(CORNERS, coord(image, at.on[1], 0, corner), value));
  *ADDRESS(CLASSES, at) = label;
  FINISH(at, best);
}
