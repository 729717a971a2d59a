// The general matrix product, for any rank and for sizes that change between runs: one result per work-item.
// A and B are their first column and first row, both seen in the output's shape.
#include "dense_args.clh"
#include "walk.clh"

#define PARAMS INPUT(A), INPUT(B), VALUE(const DotProduct, terms), DOMAIN_PARAM, EPILOGUE_PARAMS
TASK(mat_mul) {
  TAKE_PLACE(at);
  Vector sum = 0;
  for (int i = 0; i < terms.count; ++i) {
    const Vector b = LOAD_FROM(B, ADDRESS(B, at) + i * terms.b_pitch, 1);
    sum += LOAD_FROM(A, ADDRESS(A, at) + i * terms.a_pitch, 1) * b;
  }
  FINISH(at, sum);
}
#include "task_entry.clh"
