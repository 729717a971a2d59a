// Packs lists of keys into rows, one list after another. A work-item takes one of the `most` slots of a list.
// A list is an image's or, with 3 columns, that of one group of an image.
// Defines: COLUMNS of DST: 3 for ClassNms, 4 for BatchedNms, 5 for Proposal, 7 for DetectionOutput.
// BY_GROUP, to order a list's rows by group first. LABEL_SHIFT. HAS_CLASSES, for SelectDetections.
#include "places.clh"
#include "selection_args.clh"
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

KERNEL write_detections(INPUT(BOXES), INPUT(SCORES),
#if HAS_CLASSES
                        INPUT(CLASSES),
#endif
                        global const ulong* restrict best, long best_offset,
#if COLUMNS <= 4
                        OUTPUT(COUNT),
#endif
#if COLUMNS == 4
                        OUTPUT(KEPT_SCORES), OUTPUT(LABELS), OUTPUT(KEPT_IMAGES),
#endif
#if HAS_CLASSES
                        OUTPUT(SOURCES),
#endif
                        const RowCounts counts, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int per_image = COLUMNS == 3 ? SCORES.size[2] : 1, lists = SCORES.size[0] * per_image;
  const int list = at.on[2], rank = at.on[3], most = counts.most;
  best += best_offset;
  int before = 0, own = 0, total = 0;
  for (int other = 0; other < lists; ++other) {
    const int count = count_keys(best + other * most, most);
    before += other < list ? count : 0;
    own += other == list ? count : 0;
    total += count;
  }
#if COLUMNS <= 4
  if (list == 0 && rank == 0) *FIRST(COUNT) = total;
#endif
  if (list >= lists || rank >= most) return;

  // The unused slots of all lists fill the rows after the last detection.
  int row = total + list * most - before + rank - own, image = -1, label = 0, source = 0;
  float4 box = 0;
  float score = 0;
  if (rank < own) {
    const ulong key = best[list * most + rank];
    const int group = group_in_key(key, SCORES);
    row = before + (BY_GROUP ? 0 : rank);
    for (int other = 0; BY_GROUP && other < own; ++other) {
      const int other_group = group_in_key(best[list * most + other], SCORES);
      row += other_group < group || (other_group == group && other < rank);
    }
    image = list / per_image, label = group + LABEL_SHIFT, source = row_in_key(key, SCORES);
    box = GET_BOX(BOXES, image, source, group);
    score = GET(SCORES, coord(image, source, group, 0));
  }
#define CELL(column) coord(0, 0, row, column)
#if HAS_CLASSES
  if (rank < own) label = *ADDRESS(CLASSES, coord(image, source, 0, 0));
  *ADDRESS(SOURCES, CELL(0)) = max(image, 0), *ADDRESS(SOURCES, CELL(1)) = source / counts.per_row;
#endif
#if COLUMNS == 3
  *ADDRESS(DST, CELL(0)) = image, *ADDRESS(DST, CELL(1)) = label, *ADDRESS(DST, CELL(2)) = source;
#else
  FOR_EACH_CORNER(box, PUT(DST, CELL(COLUMNS - 4 + corner), value));
#endif
#if COLUMNS == 4
  PUT(KEPT_SCORES, coord(0, 0, 0, row), score);
  *ADDRESS(LABELS, coord(0, 0, 0, row)) = label;
  *ADDRESS(KEPT_IMAGES, coord(0, 0, 0, row)) = image;
#elif COLUMNS > 4
  PUT(DST, CELL(0), image);
#endif
#if COLUMNS == 7
  PUT(DST, CELL(1), label);
  PUT(DST, CELL(2), score);
#endif
}
