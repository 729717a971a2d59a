// Reads SRC and hands it to the epilogue: reorders, casts, broadcasts and chains of elementwise steps.
#include "walk.clh"

KERNEL copy(INPUT(SRC), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  FINISH(at, LOAD(SRC, at));
}
