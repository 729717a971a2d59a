// Greedy suppression. Each work-group takes one group of one image, and writes the keys that it keeps.
// Candidates come in sorted batches. CHUNK of them at a time are compared with all kept boxes and with each
// other at once, which leaves only a few bit operations to do in order. Defines: CHUNK, which is 1 if the
// threshold adapts; HAS_CLASSES, if only rows of one class suppress each other.
#include "candidates.clh"
#include "fault.clh"
#include "select.clh"

#if HAS_CLASSES
#define CLASS_PARAMS INPUT(CLASSES),
#define CLASS_ARGUMENTS PASS(CLASSES),
#define CLASS_OF(key) (*ADDRESS(CLASSES, coord(image, place_in_key(key), 0, 0)))
#else
#define CLASS_PARAMS
#define CLASS_ARGUMENTS
#define CLASS_OF(key) 0
#endif
#define IS_CLASS(i, other) (!HAS_CLASSES || chunk->classes[i] == (other))

typedef struct {
  float4 boxes[CHUNK];
  int classes[CHUNK];
  uint suppresses[CHUNK];  // for each box, a mask of the later ones that it overlaps too much
  uint suppressed;         // by the boxes kept before this chunk
  uint kept;
} Chunk;

INLINE void compare(local Chunk* chunk, int size, global const float4* kept_boxes, int kept, float threshold,
                    float offset, global const ulong* kept_keys, CLASS_PARAMS int image) {
  uint suppressed = 0;
  FOR_MY_SHARE(pair, kept * CHUNK) {
    const int i = pair % CHUNK;
    if (IS_CLASS(i, CLASS_OF(kept_keys[pair / CHUNK])) &&
        overlaps(kept_boxes[pair / CHUNK], chunk->boxes[i], offset, threshold))
      suppressed |= 1u << i;
  }
  if (suppressed) atomic_or(&chunk->suppressed, suppressed);
  FOR_MY_SHARE(pair, size * CHUNK) {
    const int earlier = pair / CHUNK, i = pair % CHUNK;
    if (earlier < i && IS_CLASS(i, chunk->classes[earlier]) &&
        overlaps(chunk->boxes[earlier], chunk->boxes[i], offset, threshold)) {
      atomic_or(&chunk->suppresses[earlier], 1u << i);
    }
  }
}

KERNEL suppress(INPUT(BOXES), INPUT(SCORES),
                CLASS_PARAMS
#if PACKED
                    INPUT(IMAGES),
                global const int* row_count, long row_count_offset,
#endif
                global ulong* kept_keys, long keys_offset, global float4* kept_boxes, long boxes_offset,
                const NmsArgs rules, STATUS_PARAMS) {
  local Selection selection;
  local Chunk chunk;
  const int image = GROUP_NUMBER / SCORES.size[2], group = GROUP_NUMBER % SCORES.size[2];
  kept_keys += keys_offset + GROUP_NUMBER * rules.most_kept;
  kept_boxes += boxes_offset / 4 + GROUP_NUMBER * rules.most_kept;
#if PACKED
  const int rows = min(SCORES.size[1], row_count[row_count_offset]);
  FOR_MY_SHARE(row, GROUP_NUMBER == 0 ? rows : 0) {
    if (*ADDRESS(IMAGES, coord(0, 0, 0, row)) >= SCORES.size[0]) REPORT(FAULT_BAD_INDEX);
  }
#else
  const int rows = SCORES.size[1];
#endif

  float threshold = rules.iou_threshold;
  int kept = 0, unvisited = group == rules.background ? 0 : rules.top_k;
  for (ulong ceiling = ULONG_MAX; unvisited > 0 && kept < rules.most_kept;
       ceiling = selection.keys[BATCH - 1]) {
    const int count = select_batch(&selection, rows, ceiling, min(BATCH, unvisited), KEY_ARGUMENTS);
    unvisited = count < BATCH ? 0 : unvisited - count;
    for (int first = 0; first < count && kept < rules.most_kept; first += CHUNK) {
      const int size = min(CHUNK, count - first);
      FOR_MY_SHARE(i, CHUNK) {
        const ulong key = selection.keys[first + min(i, size - 1)];
        chunk.boxes[i] = GET_BOX(BOXES, image, row_in_key(key, SCORES), group);
        if (HAS_CLASSES) chunk.classes[i] = CLASS_OF(key);
        chunk.suppresses[i] = 0;
        if (i == 0) chunk.suppressed = 0;
      }
      WAIT_FOR_GROUP();
      compare(&chunk, size, kept_boxes, kept, threshold, rules.offset, kept_keys, CLASS_ARGUMENTS image);
      WAIT_FOR_GROUP();
      if (get_local_id(0) < size) {
        uint alive = ~chunk.suppressed & (0xffffffffu >> (32 - size));
        UNROLL for (int i = 0; i < CHUNK; ++i) alive &= alive >> i & 1 ? ~chunk.suppresses[i] : ~0u;
        FOR_MY_SHARE(i, size) {
          const int slot = kept + popcount(alive & ((1u << i) - 1));
          if ((alive >> i & 1) && slot < rules.most_kept)
            kept_keys[slot] = selection.keys[first + i], kept_boxes[slot] = chunk.boxes[i];
          if (i == 0) chunk.kept = popcount(alive);
        }
      }
      barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
      kept = min(kept + (int)chunk.kept, rules.most_kept);
      if (CHUNK == 1 && chunk.kept && threshold > 0.5f) threshold *= rules.eta;
    }
  }
  FOR_MY_SHARE(i, rules.most_kept - kept) kept_keys[kept + i] = 0;
}
