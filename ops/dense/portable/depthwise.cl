// A depthwise convolution. With SHARED_CHANNELS, it is a dense one of so few that each channel's pixels go to
// all lanes in turn. FILTERS is then [channel, filter, tap_y, tap_x], and COLUMN_PITCH is SRC's along x, or 0
// if that is not fixed.
#include "geometry.clh"
#include "walk.clh"

#if SHARED_CHANNELS
#define MAP_PARAMS INPUT(SRC), const int channel
#define MAP PASS(SRC), channel
typedef int Map;
INLINE void open_map(Map* map, int filter, MAP_PARAMS) {}
INLINE Vector map_column(Map* map, int column, int columns, Coord at, MAP_PARAMS) {
  const int pitch = COLUMN_PITCH ? COLUMN_PITCH : SRC.pitch[3];
  global const STORED(SRC)* first =
      ADDRESS(SRC, coord(at.on[0], channel, at.on[2], 0)) + (at.on[3] - column) * pitch;
  return on_map(at, SRC) ? SCALAR_AT(SRC, first + column * pitch) : 0;
}
#endif
#include "depthwise.clh"

#define PARAMS INPUT(SRC), INPUT(FILTERS), VALUE(const Geometry, g), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(depthwise) {
  TAKE_PLACE(at);
  at.on[3] *= PIXELS;
  Vector acc[PIXELS];
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) acc[pixel] = 0;
  ROLLED for (int channel = 0; channel < max(SHARED_CHANNELS, 1); ++channel)
      depthwise_acc(acc, at, MAP, FILTERS_buffer + channel * FILTERS.pitch[0], FILTERS, g);
  const int first = at.on[3];
  bool overflows = false;
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
    at.on[3] = min(first + pixel, DST.size[3] - 1);
    overflows |=
        store_result(first + pixel < DST.size[3], apply_steps(acc[pixel], at, EPILOGUE), at, EPILOGUE);
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
