#include "scan_args.clh"
#include "walk.clh"

KERNEL search(INPUT(VALUES), global const STORED(RISING) * rising, long rising_offset, const SortedList list,
              const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  const long value = LOAD(VALUES, at);
  int low = 0, high = list.size;
  while (low < high) {
    const int middle = low + (high - low) / 2;
    if (rising[rising_offset + middle * list.pitch] < value) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  FINISH(at, low);
}
