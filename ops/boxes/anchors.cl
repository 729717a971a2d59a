// One anchor per work-item. Defines: LEVELS; CELL, the anchors of one place; CHOSEN, if NUMBERS [n, k, level]
// says which anchors are wanted. Otherwise all are, level after level.
#include "box_args.clh"
#include "boxes.clh"
#include "walk.clh"

KERNEL anchors(
#if CHOSEN
    INPUT(NUMBERS),
#endif
    global const float* cells, long cells_offset, global const Level* levels, long levels_offset,
    const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  levels += levels_offset / 4;
#if CHOSEN
  const int level = at.on[2];
  const long given = *ADDRESS(NUMBERS, at);
  if (given >= levels[level].count) REPORT(FAULT_BAD_INDEX);
  const int number = given < levels[level].count ? max(given, -1L) : -1;
#else
  int level = 0, number = at.on[2];
  for (; level < LEVELS - 1 && number >= levels[level].count; ++level) number -= levels[level].count;
#endif
  float4 box = 0;
  if (number >= 0) {
    const int place = number / CELL;
    const float2 shift = (float2)(place % levels[level].width * levels[level].stride_x,
                                  place / levels[level].width * levels[level].stride_y);
    box = vload4(level * CELL + number % CELL, cells + cells_offset) + shift.xyxy;
  }
  FOR_EACH_CORNER(box, FINISH(coord(at.on[0], at.on[1], at.on[2], corner), value));
}
