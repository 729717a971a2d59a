// Copies an input of few channels to channels-last operands, with the padding written out. A pixel of DST
// holds the CHANNELS of each of LANES / CHANNELS rows. Defines: CHANNELS.
#include "geometry.clh"
#include "nvidia_args.clh"
#include "walk.clh"

#define PARAMS INPUT(SRC), VALUE(const FoldPadding, padding), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(fold_rows) {
  TAKE_PLACE(at);
  float values[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    const Coord from =
        coord(at.on[0], lane % CHANNELS, at.on[2] * (LANES / CHANNELS) + lane / CHANNELS - padding.y,
              at.on[3] - padding.x);
    values[lane] = from.on[1] < SRC.size[1] && on_map(from, SRC) ? GET(SRC, from) : padding.value;
  }
  FINISH(at, GATHER_LANES(values));
}
#include "task_entry.clh"
