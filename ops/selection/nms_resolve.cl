// The second step, after compare_all.cl. A row is kept unless a kept row suppresses it. Applying that rule to
// all rows at once, until nothing changes, gives the greedy result in as many rounds as the longest chain has
// links. Each work-group takes one list. Defines: ROWS.
#include "keys.clh"
#include "selection_args.clh"

#define WORDS ((ROWS + 31) / 32)
#define FOR_EACH_WORD UNROLL for (int word = 0; word < HIDDEN_FROM_MESA(WORDS); ++word)

KERNEL nms_resolve(global const ulong* restrict keys, long keys_offset, global const uint* restrict masks,
                   long masks_offset, global ulong* restrict kept_keys, long kept_offset,
                   const NmsLimits limits) {
  local uint candidates[WORDS], kept[WORDS], next[WORDS], changes;
  // For each row, the words that hold a row which overlaps it.
  local uint threats[ROWS];
  keys += keys_offset + GROUP_NUMBER * ROWS;
  global const uint *beating = masks + masks_offset + GROUP_NUMBER * 2 * WORDS * ROWS,
                    *overlapping = beating + WORDS * ROWS;
  kept_keys += kept_offset + GROUP_NUMBER * limits.most_kept;
  FOR_MY_SHARE(word, WORDS) candidates[word] = 0;
  WAIT_FOR_GROUP();
  FOR_MY_SHARE(row, ROWS) {
    uint rank = 0, words = 0;
    FOR_EACH_WORD words |= (uint)(overlapping[word * ROWS + row] != 0) << word;
    for (int word = 0; limits.top_k < ROWS && word < WORDS; ++word)
      rank += popcount(beating[word * ROWS + row]);
    threats[row] = words;
    if (keys[row] != 0 && rank < limits.top_k) atomic_or(candidates + row / 32, 1u << row % 32);
  }
  WAIT_FOR_GROUP();
  FOR_MY_SHARE(word, WORDS) kept[word] = next[word] = candidates[word];
  for (uint has_changed = 1; has_changed; has_changed = changes) {
    WAIT_FOR_GROUP();
    if (get_local_id(0) == 0) changes = 0;
    FOR_MY_SHARE(row, ROWS) {
      uint suppressors = 0;
      for (uint words = threats[row]; words != 0 && suppressors == 0; words ^= 1u << (31 - clz(words)))
        suppressors = overlapping[(31 - clz(words)) * ROWS + row] & kept[31 - clz(words)];
      if (suppressors != 0) atomic_and(next + row / 32, ~(1u << row % 32));
    }
    WAIT_FOR_GROUP();
    FOR_MY_SHARE(word, WORDS) {
      if (next[word] != kept[word]) atomic_or(&changes, 1);
      kept[word] = next[word], next[word] = candidates[word];
    }
    WAIT_FOR_GROUP();
  }
  int count = 0;
  for (int word = 0; word < WORDS; ++word) count += popcount(kept[word]);
  FOR_MY_SHARE(row, ROWS) {
    int rank = 0;
    FOR_EACH_WORD rank += popcount(beating[word * ROWS + row] & kept[word]);
    if ((kept[row / 32] >> row % 32 & 1) && rank < limits.most_kept) kept_keys[rank] = keys[row];
  }
  FOR_MY_SHARE(i, limits.most_kept - count) kept_keys[count + i] = 0;
}
