// A work-item samples the maps at one pixel of one image. DST is [1, 1, 1, pixel]. Defines: ARGMAX.
#include "image.clh"
#include "image_args.clh"

KERNEL restore_maps(INPUT(MAPS), INPUT(PLACES), const InputSize input, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  float result = 0;
  for (int image = 0; image < MAPS.size[0]; ++image) {
    const Place place = place_of_image(PASS(PLACES), image);
    const int2 size = convert_int2_sat(place.size), last = (int2)(MAPS.size[3], MAPS.size[2]) - 1;
    const long pixel = (long)at.on[3] - place.start;
    if (pixel < 0 || size.x <= 0 || pixel >= (long)size.x * size.y) continue;
    const float2 in_input =
        ((float2)((uint)pixel % size.x, (uint)pixel / size.x) + 0.5f) / place.scale + place.origin;
    const float2 centre =
        clamp(in_input * convert_float2(last + 1) / (float2)(input.width, input.height) - 0.5f, (float2)-1,
              convert_float2(last + 1));
    const int2 first = convert_int2_sat(floor(centre)) + 1 - RADIUS;
    float largest = -INFINITY;
    for (int channel = 0; channel < (ARGMAX ? MAPS.size[1] : 1); ++channel) {
      float sum = 0;
      UNROLL for (int tap = 0; tap < 4 * RADIUS * RADIUS; ++tap) {
        const int2 from = first + (int2)(tap % (2 * RADIUS), tap / (2 * RADIUS)),
                   inside = clamp(from, (int2)0, last);
        sum += filter_at(from.x - centre.x) * filter_at(from.y - centre.y) *
               GET(MAPS, coord(image, channel, inside.y, inside.x));
      }
      if (!ARGMAX || sum > largest) largest = sum, result = ARGMAX ? channel : sum;
    }
  }
  FINISH(at, result);
}
