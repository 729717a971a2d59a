#include "epilogue.clh"
#include "walk.clh"

KERNEL search(INPUT(VALUES), global const STORED(RISING) * rising, long rising_offset,
              const int2 size_and_pitch, const Domain domain, TARGET_PARAMS) {
  TAKE_PLACE(at);
  const long value = LOAD(VALUES, at);
  int low = 0, high = size_and_pitch.x;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (rising[rising_offset + middle * size_and_pitch.y] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  FINISH(at, low);
}
