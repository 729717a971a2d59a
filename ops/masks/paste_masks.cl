// Each mask, with a border of zeros, is stretched over its box. Vectors lie along x.
#include "boxes.clh"
#include "walk.clh"

// Where a pixel falls in the bordered mask along one axis, or -1 if it is outside the box.
INLINE float source_of(int pixel, float start, float end, int size) {
  const float centre = (end + start) * 0.5f, reach = TIMES((end - start) * 0.5f, (size + 2.0f) / size);
  const float first = trunc(centre - reach), last = trunc(centre + reach);
  if (!(pixel >= first && pixel <= last && last - first < INFINITY)) return -1;
  return fmax(TIMES((size + 2) / (last - first + 1), pixel - first + 0.5f) - 0.5f, 0.0f);
}

INLINE float bordered(INPUT(MASKS), int row, int y, int x) {
  return y >= 1 && y <= MASKS.size[2] && x >= 1 && x <= MASKS.size[3]
             ? GET(MASKS, coord(row, 0, y - 1, x - 1))
             : 0;
}

KERNEL paste_masks(INPUT(MASKS), INPUT(BOXES), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const int row = at.on[0];
  const float4 box = GET_BOX(BOXES, 0, 0, row);
  const float y = source_of(at.on[2], box.y, box.w, MASKS.size[2]);
  float values[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    const float x = y < 0 ? -1 : source_of(at.on[3] + lane, box.x, box.z, MASKS.size[3]);
    values[lane] = 0;
    if (x < 0) continue;
    const int top = y, left = x;
    const float upper =
        mix(bordered(PASS(MASKS), row, top, left), bordered(PASS(MASKS), row, top, left + 1), x - left);
    const float lower = mix(bordered(PASS(MASKS), row, top + 1, left),
                            bordered(PASS(MASKS), row, top + 1, left + 1), x - left);
    values[lane] = mix(upper, lower, y - top);
  }
  FINISH(at, GATHER_LANES(values));
}
