// Builds TMA's descriptor of an NHWC tensor, with no CUDA call. Run by one work-item.
#include "hopper.clh"
#include "nvidia_args.clh"

#define TMA_TYPE_i8 0
#define TMA_TYPE_f8 0
#define TMA_TYPE_f16 6
#define TMA_TYPE_f32 7
#define SET_TO(field, value) SET(field, value)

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
               "l"((long)OPERAND_BYTES * boxes.pitch[axis + 1])                                       \
               : "memory")

KERNEL hopper_describe(global uint* map, long map_offset, global const uchar* data, long data_offset,
                       const TensorMapArgs boxes) {
  USE_HOPPER();
  map += map_offset;
  for (int i = 0; i < 32; ++i) map[i] = 0;
  asm volatile("tensormap.replace.tile.global_address.global.b1024.b64 [%0],%1;" ::"l"(map),
               "l"(data + data_offset * OPERAND_BYTES)
               : "memory");
  SET_TO("elemtype", JOIN(TMA_TYPE_, OPERAND_TYPE));
  SET("rank", 3);  // one less than the axes
  // A row of the box is swizzled as a whole.
  if (boxes.box[0] * OPERAND_BYTES == 64) SET("swizzle_mode", 2);
  if (boxes.box[0] * OPERAND_BYTES == 128) SET("swizzle_mode", 3);
  SET_AXIS(0);
  SET_AXIS(1);
  SET_AXIS(2);
  SET_AXIS(3);
  SET_PITCH_AFTER(0);
  SET_PITCH_AFTER(1);
  SET_PITCH_AFTER(2);
  asm volatile("fence.proxy.tensormap::generic.release.gpu;" ::: "memory");
}
