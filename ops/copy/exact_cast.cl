// A cast between integers and floats that reports a value which may have been rounded. Defines: FROM_FLOAT.
#include "walk.clh"

#define PARAMS INPUT(SRC), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(exact_cast) {
  TAKE_PLACE(at);
  const float value = LOAD(SRC, at);
  if (FROM_FLOAT ? fabs(value) > 0x1p24f : value >= 0x1p63f || (long)value != (long)*ADDRESS(SRC, at))
    REPORT(FAULT_INEXACT_INTEGER);
  FINISH(at, value);
}
#include "task_entry.clh"
