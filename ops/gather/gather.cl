// SRC and INDICES are both seen in the output's shape, each broadcast along the other's axes.
#include "epilogue.clh"
#include "walk.clh"

typedef struct {
  int size, pitch;
} GatheredAxis;

KERNEL gather(INPUT(SRC), INPUT(INDICES), const GatheredAxis axis, const Domain domain, TARGET_PARAMS) {
  TAKE_PLACE(at);
  const long given = *ADDRESS(INDICES, at);
  const long index = given < 0 ? given + axis.size : given;
  Vector value = 0;
  if (index >= 0 && index < axis.size) {
    value = LOAD_FROM(SRC, ADDRESS(SRC, at) + index * axis.pitch, LANES_AT(SRC, at));
  } else {
    REPORT(FAULT_BAD_INDEX);
  }
  FINISH(at, value);
}
