// VECTORS vectors of channels of one bin per work-item, from whichever level its box belongs to.
// Defines: MAPS(EACH), the levels; LEVELS; YXYX; NORMALIZED; CORNERS, or else bins; ALIGNED; SAMPLES of a bin
// along each axis, or 0 for one per pixel; MOST_SAMPLES; MAXIMUM; HAS_IMAGES; HAS_META; VECTORS.
#include "boxes.clh"
#include "roi_align_args.clh"
#include "walk.clh"

// The samples of one bin along one axis: number `first` to `end` of `count`.
typedef struct {
  float start, bin, count;
  int first, end;
} Samples;

INLINE Samples samples_of(float from, float to, int index, int bins, float scale, int size) {
  Samples samples;
  samples.first = 0;
#if CORNERS
  const float last = size - 1;
  const float at = bins > 1
                       ? TIMES(from, last) + TIMES((float)index, quotient(TIMES(to - from, last), bins - 1))
                       : TIMES(0.5f * (from + to), last);
  samples.start = at, samples.bin = 0, samples.count = 1, samples.end = at >= 0 && at <= last;
#else
  const float shift = ALIGNED ? 0.5f : 0.0f, start = TIMES(from, scale) - shift;
  float length = TIMES(to, scale) - shift - start;
  if (!ALIGNED) length = fmax(length, 1.0f);
  const float bin = quotient(length, bins);
  samples.start = start + TIMES((float)index, bin), samples.bin = bin;
  samples.count = SAMPLES ? SAMPLES : ceil(bin), samples.end = SAMPLES;
  if (!SAMPLES && samples.count >= 1 && samples.count <= MOST_SAMPLES) {
    // Only those near the map can add anything, and a huge box has very many others.
    const float apart = bin / samples.count;
    samples.first = clamp((-2 - samples.start) / apart - 2, 0.0f, samples.count);
    samples.end = clamp((size + 1 - samples.start) / apart + 2, 0.0f, samples.count);
  }
#endif
  return samples;
}

// The two pixels about a sample, and the weight of the second. Says whether the sample is near enough to the
// map.
INLINE bool locate(const Samples samples, int number, int size, int2* pixels, float* weight) {
  const float at = samples.start + quotient(TIMES(number + 0.5f, samples.bin), samples.count);
  const float inside = fmin(fmax(at, 0.0f), (float)(size - 1));
  *pixels = (int2)((int)inside, min((int)inside + 1, size - 1));
  *weight = inside - (int)inside;
  return at >= -1 && at <= size;
}

#define MAP_PARAM(T, number) INPUT(T),
#define TAKE_SIZES(T, number)                                                              \
  if (number == 0 || area >= pyramid.least_areas[number]) {                                \
    level = number, scale = pyramid.scales[number], height = T.size[2], width = T.size[3]; \
  }
#define FOR_MY_VECTORS UNROLL for (int i = 0; i < VECTORS; ++i)
#define CHANNEL (at.on[1] + i * (DST.size[1] / VECTORS))
#define PIXEL(T, y, x) LOAD(T, coord(image, CHANNEL, y, x))
#define RESULT coord(at.on[0], CHANNEL, at.on[2], at.on[3])
#if MAXIMUM
#define TAKE(pixel, weight) FOR_MY_VECTORS sums[i] = fmax(sums[i], pixel * (weight))
#else
#define TAKE(pixel, weight) FOR_MY_VECTORS sums[i] = fma(pixel, (Vector)(weight), sums[i])
#endif
#define ADD_SAMPLE(T, number)                                    \
  if (level == number) {                                         \
    TAKE(PIXEL(T, rows.x, columns.x), (1 - down) * (1 - right)); \
    TAKE(PIXEL(T, rows.x, columns.y), (1 - down) * right);       \
    TAKE(PIXEL(T, rows.y, columns.x), down * (1 - right));       \
    TAKE(PIXEL(T, rows.y, columns.y), down * right);             \
  }

KERNEL roi_align(MAPS(MAP_PARAM) INPUT(BOXES),
#if HAS_IMAGES
                 INPUT(IMAGES),
#endif
#if HAS_META
                 INPUT(META),
#endif
                 const Pyramid pyramid, const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  float4 box = GET_BOX(BOXES, 0, 0, at.on[0]);
  if (YXYX) box = box.yxwz;
#if HAS_IMAGES
  const long given = *ADDRESS(IMAGES, coord(0, 0, 0, at.on[0]));
#else
  const long given = 0;
#endif
  if (given >= MAP0.size[0]) REPORT(FAULT_BAD_INDEX);
  if (given < 0 || given >= MAP0.size[0] || !all(isfinite(box))) {
    FOR_MY_VECTORS FINISH(RESULT, (Vector)0);
    return;
  }
  const int image = given;

  float area = TIMES(box.z - box.x, box.w - box.y);
#if NORMALIZED
#if HAS_META
  const int meta_row = min(image, META.size[2] - 1);
  const float2 extent = (float2)(GET(META, coord(0, 0, meta_row, 5)), GET(META, coord(0, 0, meta_row, 4)));
#else
  const float2 extent = (float2)(pyramid.image_width, pyramid.image_height);
#endif
  area = TIMES(TIMES(area, extent.y), extent.x);
  if (!CORNERS) box = TIMES(box, extent.xyxy);
#endif
  int level, height, width;
  float scale;
  MAPS(TAKE_SIZES)

  const Samples ys = samples_of(box.y, box.w, at.on[2], DST.size[2], scale, height);
  const Samples xs = samples_of(box.x, box.z, at.on[3], DST.size[3], scale, width);
  Vector sums[VECTORS];
  FOR_MY_VECTORS sums[i] = MAXIMUM ? -INFINITY : 0.0f;
  float taken = 0;
  for (int y = ys.first; y < ys.end; ++y) {
    int2 rows, columns;
    float down, right;
    if (!locate(ys, y, height, &rows, &down)) continue;
    for (int x = xs.first; x < xs.end; ++x) {
      if (!locate(xs, x, width, &columns, &right)) continue;
      MAPS(ADD_SAMPLE)
      ++taken;
    }
  }
  const float count = fmax(ys.count * xs.count, 1.0f);
  FOR_MY_VECTORS FINISH(RESULT, !MAXIMUM        ? sums[i] * (1 / count)
                                : taken < count ? fmax(sums[i], 0.0f)
                                                : sums[i]);
}
