// Builds the copy engine's descriptor of a half tensor [n, channel, y, x], with no CUDA call. Run by one
// work-item.
#include "hopper.clh"

// From the fastest axis: channel, x, y, n. Pitches count elements, and the first is 1.
typedef struct {
  int size[4], pitch[4], box[4], step[4];
} Boxes;

#define SET(field, value) \
  asm volatile("tensormap.replace.tile." field ".global.b1024.b32 [%0]," #value ";" ::"l"(map) : "memory")
#define SET_OF_AXIS(field, axis, value)                                                                      \
  asm volatile("tensormap.replace.tile." field ".global.b1024.b32 [%0]," #axis ",%1;" ::"l"(map), "r"(value) \
               : "memory")
#define SET_AXIS(axis)                               \
  SET_OF_AXIS("global_dim", axis, boxes.size[axis]); \
  SET_OF_AXIS("box_dim", axis, boxes.box[axis]);     \
  SET_OF_AXIS("element_stride", axis, boxes.step[axis])
#define SET_PITCH_AFTER(axis)                                                                         \
  asm volatile("tensormap.replace.tile.global_stride.global.b1024.b64 [%0]," #axis ",%1;" ::"l"(map), \
               "l"(2L * boxes.pitch[axis + 1])                                                        \
               : "memory")

KERNEL hopper_describe(global uint* map, long map_offset, global const ushort* data, long data_offset,
                       const Boxes boxes) {
  USE_HOPPER();
  map += map_offset;
  for (int i = 0; i < 32; ++i) map[i] = 0;
  asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0],%1;" ::"l"(map),
               "l"(data + data_offset)
               : "memory");
  SET("elemtype", 6);  // f16
  SET("rank", 3);      // one less than the axes
  // A row of the box is swizzled as a whole.
  if (boxes.box[0] == 32) SET("swizzle_mode", 2);
  if (boxes.box[0] == 64) SET("swizzle_mode", 3);
  SET_AXIS(0);
  SET_AXIS(1);
  SET_AXIS(2);
  SET_AXIS(3);
  SET_PITCH_AFTER(0);
  SET_PITCH_AFTER(1);
  SET_PITCH_AFTER(2);
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}
