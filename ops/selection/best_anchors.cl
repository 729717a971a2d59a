// Each work-group writes the keys of its slice's best anchors. If `wanted` of the level's maxima reach a
// score, no anchor below it can be among the level's best, which leaves few to sort.
#include "slices.clh"

#define KEY_PARAMS const Slice slice, global const ulong *maxima, bool of_maxima, ulong least
#define KEY_ARGUMENTS slice, maxima, of_maxima, least

INLINE ulong key_at(int index, KEY_PARAMS) {
  const ulong key = of_maxima ? maxima[index] : anchor_key(index, slice);
  return key >= least ? key : 0;
}

#include "select.clh"

KERNEL best_anchors(MAPS(MAP_PARAM) global const ulong* restrict maxima, long maxima_offset,
                    global ulong* restrict best, long best_offset, const Slicing slicing) {
  local Selection selection;
  const Slice slice = my_slice(MAPS(MAP_ARGUMENT) slicing.slices);
  const int count = slicing.slices * slicing.maxima;
  maxima += maxima_offset + slice.list * count;
  const ulong bound = find_bound(&selection, count, ULONG_MAX, slicing.wanted, slice, maxima, true, 0);
  write_best(&selection, slice.length, best + best_offset + GROUP_NUMBER * slicing.wanted, slicing.wanted,
             slice, maxima, false, bound >> 32 << 32);
}
