// Reads SRC and hands it to the epilogue: reorders, casts, broadcasts and chains of elementwise steps.
#include "walk.clh"

#define PARAMS INPUT(SRC), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(copy) {
  TAKE_PLACE(at);
  FINISH(at, LOAD(SRC, at));
}
#include "task_entry.clh"
