#include "walk.clh"

#define PARAMS INPUT(IF_SO), INPUT(IF_NOT), INPUT(CONDITION), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(where) {
  TAKE_PLACE(at);
  FINISH(at, LOAD(CONDITION, at) != ZERO ? LOAD(IF_SO, at) : LOAD(IF_NOT, at));
}
#include "task_entry.clh"
