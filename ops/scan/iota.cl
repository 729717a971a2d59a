#include "walk.clh"

KERNEL iota(const Domain domain, EPILOGUE_PARAMS) {
  TAKE_PLACE(at);
  *ADDRESS(DST, at) = at.on[0];
}
