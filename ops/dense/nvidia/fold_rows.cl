// Copies an input of few channels to channels-last halves, with the padding written out. A pixel of DST holds
// the CHANNELS of each of LANES / CHANNELS rows. Defines: CHANNELS.
#include "geometry.clh"
#include "nvidia_args.clh"
#include "walk.clh"

KERNEL fold_rows(INPUT(SRC), const FoldPadding padding, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  float values[LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    const Coord from =
        coord(at.on[0], lane % CHANNELS, at.on[2] * (LANES / CHANNELS) + lane / CHANNELS - padding.y,
              at.on[3] - padding.x);
    values[lane] = from.on[1] < SRC.size[1] && on_map(from, SRC) ? GET(SRC, from) : 0;
  }
  FINISH(at, GATHER_LANES(values));
}
