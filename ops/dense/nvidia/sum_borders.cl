// The tensor cores read zeros outside a map. This is what a quantised layer's sums then lack, by how many
// taps lie past each edge. SRC is by Convolution::FilterAxis. DST is [1, 1, top, bottom, left, right,
// filter].
#include "walk.clh"

KERNEL sum_borders(INPUT(SRC), const int pad_value, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  Coord from = {{0, 0, at.on[6] / SRC.size[3], at.on[6] % SRC.size[3]}};
  int sum = 0;
  for (int y = 0; y < SRC.size[5] && from.on[2] < SRC.size[2]; ++y) {
    for (int x = 0; x < SRC.size[6]; ++x) {
      if (y >= at.on[2] && y < SRC.size[5] - at.on[3] && x >= at.on[4] && x < SRC.size[6] - at.on[5])
        continue;
      from.on[5] = y, from.on[6] = x;
      for (from.on[4] = 0; from.on[4] < SRC.size[4]; ++from.on[4]) sum += *ADDRESS(SRC, from);
    }
  }
  *ADDRESS(DST, at) = sum * pad_value;
}
