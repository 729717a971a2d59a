#include "walk.clh"

KERNEL select_masks(INPUT(MASKS), INPUT(LABELS), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const long label = *ADDRESS(LABELS, coord(0, 0, 0, at.on[0]));
  const bool exists = label >= 0 && label < MASKS.size[1];
  if (!exists) REPORT(FAULT_BAD_INDEX);
  FINISH(at, exists ? GET(MASKS, coord(at.on[0], label, at.on[2], at.on[3])) : 0);
}
