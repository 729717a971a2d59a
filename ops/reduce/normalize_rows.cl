// A partition takes one row along LANE_AXIS, in whole vectors. The variance is summed about the mean, so a
// large mean costs no accuracy. Defines: HELD, the vectors that a member keeps, or 0 to read them for each
// pass; HOLDERS, the size of a partition that keeps them; RMS, to take the mean for 0.
#include "group_reduce.clh"

#if HELD
#define FOR_MY_VECTORS UNROLL for (int i = 0; i < HELD; ++i)
#define ELEMENT held[i]
#else
#define FOR_MY_VECTORS for (int i = 0; EXISTS; ++i)
#define ELEMENT LOAD(SRC, ELEMENT_PLACE)
#endif
#define INDEX ((rank_in(partition) + i * partition.size) * LANES)
#define EXISTS (INDEX < length)
#define ELEMENT_PLACE along_row(at, EXISTS ? INDEX : 0)

#define PARAMS \
  INPUT(SRC), VALUE(const float, epsilon), DOMAIN_PARAM, VALUE(const Partition, given), EPILOGUE_PARAMS
TASK(normalize_rows) {
  REDUCTION_MEMORY(float);
  // With a known partition there is no branch, and the operands of the steps are read early.
  Partition partition = given;
  if (HELD) partition.size = HOLDERS, partition.spacing = 1;
  const Coord at = place_in(domain, min(PLACE_OF(partition), domain.places - 1));
  const int length = PLACE_OF(partition) < domain.places ? SRC.size[LANE_AXIS] : 0;
#if HELD
  Vector held[HELD];
  FOR_MY_VECTORS held[i] = LOAD_IF(EXISTS, SRC, ELEMENT_PLACE);
#endif
  Vector sums = 0, squares = 0;
#if RMS
  const float mean = 0;
#else
  FOR_MY_VECTORS sums += ELEMENT;
  float mean = sum_of_lanes(sums) / length;
  ALL_REDUCE_SUM(partition, mean);
#endif
  FOR_MY_VECTORS {
    const Vector apart = ELEMENT - mean;
    if (EXISTS) squares += apart * apart;
  }
  float variance = sum_of_lanes(squares) / length;
  ALL_REDUCE_SUM(partition, variance);
  const float scale = rsqrt(variance + epsilon);
  bool overflows = false;
  FOR_MY_VECTORS overflows |= store_result(
      EXISTS, apply_steps((ELEMENT - mean) * scale, ELEMENT_PLACE, EPILOGUE), ELEMENT_PLACE, EPILOGUE);
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
