#include "walk.clh"

KERNEL where(INPUT(IF_SO), INPUT(IF_NOT), INPUT(CONDITION), const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  FINISH(at, LOAD(CONDITION, at) != ZERO ? LOAD(IF_SO, at) : LOAD(IF_NOT, at));
}
