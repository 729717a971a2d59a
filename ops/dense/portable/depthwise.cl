#include "depthwise.clh"
#include "walk.clh"

#define PARAMS INPUT(SRC), INPUT(FILTERS), VALUE(const Geometry, g), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(depthwise) {
  TAKE_PLACE(at);
  at.on[3] *= PIXELS;
  Vector acc[PIXELS];
  depthwise_acc(acc, at, PASS(SRC), PASS(FILTERS), g);
  const int first = at.on[3];
  bool overflows = false;
  UNROLL for (int pixel = 0; pixel < PIXELS; ++pixel) {
    at.on[3] = min(first + pixel, DST.size[3] - 1);
    overflows |=
        store_result(first + pixel < DST.size[3], apply_steps(acc[pixel], at, EPILOGUE), at, EPILOGUE);
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
