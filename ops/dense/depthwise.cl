// One filter per channel. A work-item takes PIXELS neighbours in a row, so that they share their loads.
// FILTERS is [1, channel, tap_y, tap_x]. Defines: PIXELS, TAPS_X, STRIDE_X, DILATION_X.
#include "geometry.clh"
#include "walk.clh"

#define COLUMNS ((PIXELS - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X + 1)

KERNEL depthwise(INPUT(SRC), INPUT(FILTERS), const Geometry g, const Domain domain, TARGET_PARAMS) {
  TAKE_PLACE(at);
  at.on[3] *= PIXELS;
  Vector sums[PIXELS];
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) sums[pixel] = 0;
  for (int tap_y = 0; tap_y < g.taps_y; ++tap_y) {
    Vector weights[TAPS_X];
    UNROLL for (int tap = 0; tap < TAPS_X; ++tap) weights[tap] =
        LOAD(FILTERS, coord(0, at.on[1], tap_y, tap));
    Coord from = under_tap(at, at.on[1], tap_y, 0, g);
    UNROLL for (int column = 0; column < COLUMNS; ++column, ++from.on[3]) {
      const Vector value = on_map(from, SRC) ? LOAD(SRC, from) : (Vector)0;
      UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
        const int apart = column - pixel * STRIDE_X;
        if (apart >= 0 && apart % DILATION_X == 0 && apart / DILATION_X < TAPS_X) {
          sums[pixel] = fma(value, weights[apart / DILATION_X], sums[pixel]);
        }
      }
    }
  }
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel, ++at.on[3]) {
    if (at.on[3] < DST.size[3]) FINISH(at, sums[pixel]);
  }
}
