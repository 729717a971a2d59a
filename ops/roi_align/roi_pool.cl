// REGIONS is seen as [region, 1, 1, 5].
#include "walk.clh"

// The first pixel of a bin, and the one after its last.
INLINE int2 bin_of(int bin, int bins, float first, float last, int size) {
  const float step = quotient(fmax(last - first + 1, 1), bins);
  return convert_int2_sat(fmin(fmax((float2)(floor(bin * step), ceil((bin + 1) * step)) + first, 0), size));
}

KERNEL roi_pool(INPUT(SRC), INPUT(REGIONS), const float scale, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  float box[4];
  UNROLL for (int i = 0; i < 4; ++i) box[i] = round(GET(REGIONS, coord(at.on[0], 0, 0, 1 + i)) * scale);
  const float image = GET(REGIONS, coord(at.on[0], 0, 0, 0));
  if (!(image >= 0 && image < SRC.size[0])) {
    REPORT(FAULT_BAD_INDEX);
    return;
  }
  const int2 rows = bin_of(at.on[2], DST.size[2], box[1], box[3], SRC.size[2]);
  const int2 columns = bin_of(at.on[3], DST.size[3], box[0], box[2], SRC.size[3]);
  Vector largest = rows.x < rows.y && columns.x < columns.y ? -INFINITY : 0;
  for (int y = rows.x; y < rows.y; ++y) {
    for (int x = columns.x; x < columns.y; ++x)
      largest = apply_max(largest, LOAD(SRC, coord(image, at.on[1], y, x)));
  }
  FINISH(at, largest);
}
