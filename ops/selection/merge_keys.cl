// Merges a few sorted runs of keys, and keeps the best. A work-item takes one key, and finds its rank by a
// search of every run at once. Defines: MOST_RUNS.
#include "base.clh"

typedef struct {
  int lists, runs, length, wanted;
} Runs;

KERNEL merge_keys(global const ulong* restrict keys, long keys_offset, global ulong* restrict best,
                  long best_offset, const Runs given) {
  const int list = get_global_id(0) / (given.runs * given.length), place = get_global_id(0) % (given.runs * given.length);
  if (list >= given.lists) return;
  keys += keys_offset + (long)list * given.runs * given.length;
  const ulong key = keys[place];
  int before[MOST_RUNS] = {0}, rank = 0;
  for (int step = 1 << (31 - clz(given.length)); step > 0 && rank < given.wanted; step /= 2) {
    UNROLL for (int run = 0; run < MOST_RUNS; ++run) {
      const bool exists = run < given.runs && before[run] + step <= given.length;
      const int at = exists ? run * given.length + before[run] + step - 1 : place;
      // Only zeros are equal, and their places order them.
      const ulong other = keys[at];
      if (other > key || (other == key && at < place)) before[run] += step, rank += step;
    }
  }
  if (rank < given.wanted) best[best_offset + (long)list * given.wanted + rank] = key;
}
