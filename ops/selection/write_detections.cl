// Packs each image's best keys into rows, image after image. A work-item takes one of the `most` slots of an
// image. Defines: COLUMNS: 0 for the separate outputs of BatchedNms, with DST the boxes; 7 for
// DetectionOutput's rows; 5 for Proposal's. BY_GROUP, to order an image's rows by group first. LABEL_SHIFT.
#include "epilogue.clh"
#include "places.clh"
#include "walk.clh"

// Each list is sorted, so its zeros are at the end.
INLINE int count_keys(global const ulong* list, int most) {
  int low = 0;
  while (low < most) {
    const int middle = (low + most) / 2;
    if (list[middle] != 0) {
      low = middle + 1;
    } else {
      most = middle;
    }
  }
  return low;
}

KERNEL write_detections(INPUT(BOXES), INPUT(SCORES), global const ulong* restrict best, long best_offset,
#if COLUMNS == 0
                        OUTPUT(KEPT_SCORES), OUTPUT(LABELS), OUTPUT(KEPT_IMAGES), OUTPUT(COUNT),
#endif
                        const Domain domain, TARGET_PARAMS) {
  TAKE_PLACE(at);
  const int images = SCORES.size[0], most = domain.size[3], image = at.on[2], rank = at.on[3];
  best += best_offset;
  int before = 0, own = 0, total = 0;
  for (int other = 0; other < images; ++other) {
    const int count = count_keys(best + other * most, most);
    before += other < image ? count : 0;
    own += other == image ? count : 0;
    total += count;
  }
#if COLUMNS == 0
  if (image == 0 && rank == 0) *FIRST(COUNT) = total;
#endif
  if (image >= images) return;

  // The unused slots of all images fill the rows after the last detection.
  int row = total + image * most - before + rank - own, label = 0;
  float4 box = 0;
  float score = 0;
  if (rank < own) {
    const ulong key = best[image * most + rank];
    const int group = group_in_key(key, SCORES);
    row = before + (BY_GROUP ? 0 : rank);
    for (int other = 0; BY_GROUP && other < own; ++other) {
      const int other_group = group_in_key(best[image * most + other], SCORES);
      row += other_group < group || (other_group == group && other < rank);
    }
    box = GET_BOX(BOXES, image, row_in_key(key, SCORES), group);
    score = GET(SCORES, coord(image, row_in_key(key, SCORES), group, 0));
    label = group + LABEL_SHIFT;
  }
  FOR_EACH_CORNER(box, PUT(DST, coord(0, 0, row, DST.size[3] - 4 + corner), value));
#if COLUMNS == 0
  PUT(KEPT_SCORES, coord(0, 0, 0, row), score);
  *ADDRESS(LABELS, coord(0, 0, 0, row)) = label;
  *ADDRESS(KEPT_IMAGES, coord(0, 0, 0, row)) = rank < own ? image : -1;
#else
  PUT(DST, coord(0, 0, row, 0), rank < own ? image : -1);
#endif
#if COLUMNS == 7
  PUT(DST, coord(0, 0, row, 1), label);
  PUT(DST, coord(0, 0, row, 2), score);
#endif
}
