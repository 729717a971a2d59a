// Each work-group takes one slice of one level of one image, and writes the keys of its best anchors.
// Anchors are numbered by y, then x, then channel.
// Defines: MAPS(EACH), the levels' scores; LEVELS; HALF_LEVELS, a mask of those stored in half.
#include "divisor.clh"
#include "keys.clh"
#include "tensor.clh"

typedef struct {
  global const void* scores;
  bool is_half;
  View view;
  Divisor channels, width;
  int first;
} Slice;

#define KEY_PARAMS const Slice slice
#define KEY_ARGUMENTS slice
#define MOSTLY_KEYS true

INLINE ulong key_at(int index, KEY_PARAMS) {
  uint y = slice.first + index;
  const uint channel = take_digit(&y, slice.channels), x = take_digit(&y, slice.width);
  const int at = channel * slice.view.pitch[1] + y * slice.view.pitch[2] + x * slice.view.pitch[3];
  const float score = HALF_LEVELS != 0 && slice.is_half ? vload_half(at, (global const half*)slice.scores)
                                                        : ((global const float*)slice.scores)[at];
  return key_of(score, slice.first + index);
}

#include "select.clh"

#define MAP_PARAM(T, number) INPUT(T),
#define TAKE_LEVEL(T, number) \
  if (level == number) slice.scores = ADDRESS(T, coord(list / LEVELS, 0, 0, 0)), slice.view = T;

typedef struct {
  int slices, length, wanted;
} Slicing;

KERNEL best_anchors(MAPS(MAP_PARAM) global ulong* restrict best, long best_offset, const Slicing slicing) {
  local Selection selection;
  const int list = GROUP_NUMBER / slicing.slices, level = list % LEVELS;
  Slice slice = {.is_half = HALF_LEVELS >> level & 1,
                 .first = GROUP_NUMBER % slicing.slices * slicing.length};
  MAPS(TAKE_LEVEL)
  slice.channels = divisor_of(slice.view.size[1]), slice.width = divisor_of(slice.view.size[3]);
  const int anchors = slice.view.size[1] * slice.view.size[2] * slice.view.size[3];
  write_best(&selection, min(slicing.length, anchors - slice.first),
             best + best_offset + GROUP_NUMBER * slicing.wanted, slicing.wanted, KEY_ARGUMENTS);
}
