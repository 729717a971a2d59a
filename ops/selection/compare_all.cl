// Suppression among few long lists, first step: every pair of a list's rows, over the whole device. A
// work-item takes one row and a word of 32 others, and writes which of those beat it, and which of them also
// overlap it. `masks` is [list, those two, word, row].
#include "candidates.clh"

KERNEL compare_all(INPUT(BOXES), INPUT(SCORES), global ulong* keys, long keys_offset, global uint* masks,
                   long masks_offset, const NmsArgs rules) {
  local ulong other_keys[32];
  local float4 other_boxes[32];
  const int rows = SCORES.size[1], words = (rows + 31) / 32, blocks = (rows + GROUP - 1) / GROUP;
  const int list = GROUP_NUMBER / blocks / words, word = GROUP_NUMBER / blocks % words;
  const int image = list / SCORES.size[2], group = list % SCORES.size[2];
  const int row = min((int)(GROUP_NUMBER % blocks * GROUP + get_local_id(0)), rows - 1);
  const float4 box = GET_BOX(BOXES, image, row, group);
  const ulong key = group == rules.background ? 0 : key_at(row, KEY_ARGUMENTS);
  FOR_MY_SHARE(i, 32) {
    const int other = min(32 * word + i, rows - 1);
    other_boxes[i] = GET_BOX(BOXES, image, other, group);
    other_keys[i] = 32 * word + i < rows ? key_at(other, KEY_ARGUMENTS) : 0;
  }
  WAIT_FOR_GROUP();
  uint2 mask = 0;
  _Pragma("unroll 4") for (int i = 0; i < 32; ++i) {
    if (other_keys[i] <= key) continue;
    mask.x |= 1u << i;
    if (overlaps(other_boxes[i], box, rules.offset, rules.iou_threshold)) mask.y |= 1u << i;
  }
  if (GROUP_NUMBER % blocks * GROUP + get_local_id(0) < rows) {
    masks += masks_offset + (2 * list * words + word) * rows + row;
    masks[0] = mask.x, masks[words * rows] = mask.y;
    if (word == 0) keys[keys_offset + list * rows + row] = key;
  }
}
