// A work-item makes one pixel of a model's input, with its channels as the lanes. PIXELS is [1, 3, 1, pixel].
// Defines: AS_PILLOW, AS_OPEN_CV, UNROUNDED or none of them; FILL; REVERSES; GREY.
#include "image.clh"

// A half rounds up, even where the weights fall a little short of it.
INLINE float4 level_of(float4 value) { return clamp(floor(value + 0.5005f), 0.0f, 255.0f); }

KERNEL fit_images(INPUT(PLACES), INPUT(PIXELS), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const Place place = place_of_image(PASS(PLACES), at.on[0]);
  const float2 centre = ((float2)(at.on[3], at.on[2]) + 0.5f - place.origin) * place.scale;
  const int2 size = convert_int2_sat(place.size);
  const bool fits = place.start >= 0 && place.start + (long)size.x * size.y <= PIXELS.size[3] &&
                    all(size >= 0) && all(place.scale > 0 && place.scale <= 0x1p23f);
  if (!fits) REPORT(FAULT_BAD_INDEX);
  float4 colour = FILL;
  if (fits && all(centre > 0 && centre < convert_float2(size))) {
    const float2 widening = ANTIALIAS ? fmax(place.scale, 1.0f) : (float2)1, narrowing = 1 / widening;
    int2 first = convert_int2(floor(centre - RADIUS * widening + 0.5f));
    int2 end = ANTIALIAS ? convert_int2(floor(centre + RADIUS * widening + 0.5f)) : first + 2 * RADIUS;
    if (AS_PILLOW) first = max(first, 0), end = min(end, size);
    float4 sum = 0;
    float total = 0;
    for (int y = first.y; y < end.y; ++y) {
      const int row = place.start + clamp(y, 0, size.y - 1) * size.x;
      float4 row_sum = 0;
      float row_total = 0;
      for (int x = first.x; x < end.x; ++x) {
        const float weight = filter_at((x + 0.5f - centre.x) * narrowing.x);
        row_sum += (AS_OPEN_CV ? rint(2048 * weight) : weight) *
                   LOAD_FROM(PIXELS, ADDRESS(PIXELS, coord(0, 0, 0, row + clamp(x, 0, size.x - 1))), 3);
        row_total += weight;
      }
      const float weight = filter_at((y + 0.5f - centre.y) * narrowing.y);
      // OpenCV's weights have 11 bits, and it drops bits from the sums along x and from each product along y.
      if (AS_OPEN_CV)
        sum += convert_float4(convert_int_rte(2048 * weight) * (convert_int4(row_sum) >> 4) >> 16);
      else
        sum += weight * (AS_PILLOW ? level_of(row_sum / row_total) : row_sum / row_total);
      total += weight;
    }
    colour = UNROUNDED ? sum / total : level_of(AS_OPEN_CV ? 0.25f * sum : sum / total);
  }
  if (REVERSES) colour = colour.zyxw;
  FINISH(at, GREY ? level_of(dot(colour.xyz, (float3)(0.299f, 0.587f, 0.114f))) : colour);
}
