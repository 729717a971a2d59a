// Vectors lie along x. DST is [row, 1, y, x], COEFFICIENTS [1, 1, row, k] and IMAGES [1, 1, 1, row].
#include "walk.clh"

KERNEL blend_masks(INPUT(PROTOTYPES), INPUT(COEFFICIENTS), INPUT(IMAGES), const Domain domain,
                   EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const long image = *ADDRESS(IMAGES, coord(0, 0, 0, at.on[0]));
  if (image >= PROTOTYPES.size[0]) REPORT(FAULT_BAD_INDEX);
  const int count = image >= 0 && image < PROTOTYPES.size[0] ? PROTOTYPES.size[1] : 0;
  Vector sum = 0;
#pragma unroll 8
  for (int k = 0; k < count; ++k)
    sum +=
        GET(COEFFICIENTS, coord(0, 0, at.on[0], k)) * LOAD(PROTOTYPES, coord(image, k, at.on[2], at.on[3]));
  FINISH(at, sum);
}
