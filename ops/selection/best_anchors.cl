// Each work-group takes one slice of one level of one image, and writes the keys of its best anchors.
// Anchors are numbered by y, then x, then channel. Defines: MAPS(EACH), the levels' scores; LEVELS.
#include "keys.clh"
#include "tensor.clh"

#define MAP_PARAM(T, number) INPUT(T),
#define MAP_ARGUMENT(T, number) PASS(T),
#define KEY_PARAMS MAPS(MAP_PARAM) int image, int level, int first
#define KEY_ARGUMENTS MAPS(MAP_ARGUMENT) image, level, first

#define READ_SCORE(T, number)                                                               \
  if (level == number) {                                                                    \
    const uint place = anchor / T.size[1];                                                  \
    score = GET(T, coord(image, anchor % T.size[1], place / T.size[3], place % T.size[3])); \
  }
#define COUNT_ANCHORS(T, number) \
  if (level == number) anchors = T.size[1] * T.size[2] * T.size[3];

INLINE ulong key_at(int index, KEY_PARAMS) {
  const uint anchor = first + index;
  float score = 0;
  MAPS(READ_SCORE)
  return key_of(score, anchor);
}

#include "select.clh"

typedef struct {
  int slices, length, wanted;
} Slicing;

KERNEL best_anchors(MAPS(MAP_PARAM) global ulong* restrict best, long best_offset, const Slicing slicing) {
  local Selection selection;
  const int list = get_group_id(0) / slicing.slices,
            first = get_group_id(0) % slicing.slices * slicing.length;
  const int image = list / LEVELS, level = list % LEVELS;
  int anchors = 0;
  MAPS(COUNT_ANCHORS)
  write_best(&selection, min(slicing.length, anchors - first),
             best + best_offset + get_group_id(0) * slicing.wanted, slicing.wanted, KEY_ARGUMENTS);
}
