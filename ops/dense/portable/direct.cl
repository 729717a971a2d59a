// The general convolution: one result per work-item, from unpacked filters.
// FILTERS is [filter, channel, tap_y, tap_x] of the first group and set.
#include "dense_args.clh"
#include "geometry.clh"
#include "walk.clh"

#define PARAMS INPUT(SRC), INPUT(FILTERS), VALUE(const DirectArgs, problem), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(direct) {
  TAKE_PLACE(at);
  const Geometry g = problem.g;
  const int group = at.on[1] / g.filters, filter = at.on[1] % g.filters;
  const int set =
      at.on[0] * problem.set_n_pitch + at.on[2] * problem.set_y_pitch + group * problem.group_pitch;
  Scalar sum = 0;
  for (int tap_y = 0; tap_y < g.taps_y; ++tap_y) {
    for (int tap_x = 0; tap_x < g.taps_x; ++tap_x) {
      Coord from = under_tap(at, group * g.channels, tap_y, tap_x, g);
      const bool exists = on_map(from, SRC);
      for (int channel = 0; (exists || PAD_VALUE(SRC, g) != 0) && channel < g.channels;
           ++channel, ++from.on[1]) {
        sum += (exists ? LOAD(SRC, from) : g.pad_value) *
               SCALAR_AT(FILTERS, ADDRESS(FILTERS, coord(filter, channel, tap_y, tap_x)) + set);
      }
    }
  }
  FINISH(at, sum);
}
#include "task_entry.clh"
