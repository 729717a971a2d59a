// A work-item makes one tile of a vector of filters. The domain is [n, filter, tile_y, tile_x].
#include "geometry.clh"
#include "walk.clh"
#include "winograd.clh"

KERNEL winograd_output(INPUT(SRC), const WinogradArgs w, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  Vector rows[POINTS][SIDE];
  FOR_POINTS(i) {
    Vector points[POINTS];
    FOR_POINTS(j) points[j] = LOAD(SRC, POINT_OF(at, w, i, j));
    UNROLL for (int x = 0; x < SIDE; ++x) {
      rows[i][x] = -0.0f;
      TRANSFORM(rows[i][x], output_transform[x], points[k]);
    }
  }
  ROLLED for (int y = 0; y < min(SIDE, DST.size[2] - at.on[2] * SIDE); ++y) {
    UNROLL for (int x = 0; x < SIDE; ++x) {
      Vector value = 0;
      FOR_POINTS(k) value = fma((Vector)output_transform[y][k], rows[k][x], value);
      if (at.on[3] * SIDE + x < DST.size[3])
        FINISH(coord(at.on[0], at.on[1], at.on[2] * SIDE + y, at.on[3] * SIDE + x), value);
    }
  }
}
