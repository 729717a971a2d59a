// A work-item transforms one patch of a vector of channels. The domain is [n, channel, tile_y, tile_x].
#include "geometry.clh"
#include "walk.clh"
#include "winograd.clh"

KERNEL winograd_input(INPUT(SRC), const WinogradArgs w, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  Vector rows[POINTS][POINTS];
  FOR_POINTS(i) {
    Vector pixels[POINTS];
    FOR_POINTS(j) {
      const Coord from =
          coord(at.on[0], at.on[1], at.on[2] * SIDE - w.pad_y + i, at.on[3] * SIDE - w.pad_x + j);
      pixels[j] = LOAD_IF(on_map(from, SRC), SRC, from);
    }
    FOR_POINTS(j) {
      rows[i][j] = -0.0f;
      TRANSFORM(rows[i][j], input_transform[j], pixels[k]);
    }
  }
  FOR_POINTS(i) FOR_POINTS(j) {
    Vector point = -0.0f;
    TRANSFORM(point, input_transform[i], rows[k][j]);
    STORE(DST, POINT_OF(at, w, i, j), point);
  }
}
