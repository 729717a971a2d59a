// TopK along the last axis. Defines: LARGEST, and STAGE:
// 0 writes each element's key, and 1 turns the best keys into results. They need values of at most 32 bits.
// 2 does all the work by counting, for each element, those that come before it.
#include "keys.clh"
#include "walk.clh"

#define LAST (RANK - 1)

// Larger for an element that comes earlier.
#if INTEGER_MATH
#define RANK_OF(value) (LARGEST ? (value) : ~(value))
#define RANK_BITS(value) ((uint)(RANK_OF(value) + 0x80000000L))
#else
#define RANK_BITS(value) ((isnan(value) ? ~0u : rising_bits(value)) ^ (LARGEST ? 0 : ~0u))
#define RANK_OF(value) RANK_BITS(value)
#endif

KERNEL top_k(INPUT(SRC),
#if STAGE == 1
             INPUT(KEYS),
#endif
             OUTPUT(PLACES), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  Coord from = at;
#if STAGE == 0
  // Neither 0 nor all ones is a key.
  *ADDRESS(PLACES, at) = upsample(RANK_BITS(LOAD(SRC, at)), ~(uint)(at.on[LAST] + 1));
#else
#if STAGE == 1
  from.on[LAST] = place_in_key(*ADDRESS(KEYS, at)) - 1;
#else
  const long own = RANK_OF(LOAD(SRC, from));
  int before = 0;
  for (at.on[LAST] = 0; at.on[LAST] < SRC.size[LAST]; ++at.on[LAST]) {
    const long other = RANK_OF(LOAD(SRC, at));
    before += other > own || (other == own && at.on[LAST] < from.on[LAST]);
  }
  if (before >= DST.size[LAST]) return;
  at.on[LAST] = before;
#endif
  *ADDRESS(PLACES, at) = from.on[LAST];
  FINISH(at, LOAD(SRC, from));
#endif
}
