// Each work-group cuts its slice into `maxima` parts, and writes a key with each part's highest score.
// Defines: THREADS, the most parts.
#include "slices.clh"

KERNEL anchor_maxima(MAPS(MAP_PARAM) global ulong* restrict maxima, long maxima_offset,
                     const Slicing slicing) {
  local uint highest[THREADS];
  const Slice slice = my_slice(MAPS(MAP_ARGUMENT) slicing.slices);
  FOR_MY_SHARE(part, slicing.maxima) highest[part] = 0;
  WAIT_FOR_GROUP();
  FOR_MY_SHARE(thread, min(THREADS, slice.length)) {
    uint own = 0;
    // Eight at a time, so that their loads overlap.
    for (int first = thread; first < slice.length; first += 8 * THREADS) {
      UNROLL for (int i = 0; i < 8; ++i) {
        const int index = first + i * THREADS;
        own = max(own, (uint)(anchor_key(index < slice.length ? index : first, slice) >> 32));
      }
    }
    atomic_max(highest + thread % slicing.maxima, own);
  }
  WAIT_FOR_GROUP();
  FOR_MY_SHARE(part, slicing.maxima) {
    const uint place = GROUP_NUMBER * slicing.maxima + part;
    maxima[maxima_offset + place] = highest[part] != 0 ? upsample(highest[part], place) : 0;
  }
}
