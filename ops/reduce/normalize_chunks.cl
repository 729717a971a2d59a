// Normalises long rows along LANE_AXIS in two launches. In each, a work-group takes one chunk of a row. The
// first stores the chunk's mean and the sum of its squares about that. The second joins those of the row, as
// Chan, Golub and LeVeque do. Defines: APPLIES, for the second; RMS, to take the mean for 0.
#include "group_reduce.clh"

#if APPLIES
#define MOMENT_PARAMS INPUT(MOMENTS),
#else
#define MOMENT_PARAMS
#endif
#define FOR_MY_VECTORS                                                                       \
  for (uint i = chunk * span + get_local_id(0) * LANES; i < min((chunk + 1) * span, length); \
       i += GROUP * LANES)
#define LENGTH_OF(chunk) (min(((chunk) + 1) * span, length) - min((chunk) * span, length))

#define PARAMS                                                                                            \
  INPUT(SRC), MOMENT_PARAMS VALUE(const float, epsilon), DOMAIN_PARAM, VALUE(const Partition, partition), \
      EPILOGUE_PARAMS
TASK(normalize_chunks) {
  REDUCTION_MEMORY(float);
  const Coord at = place_in(domain, GROUP_NUMBER);
  const uint length = SRC.size[LANE_AXIS], chunks = domain.size[LANE_AXIS].value,
             chunk = at.on[LANE_AXIS] / LANES;
  const uint span = (length / LANES + chunks - 1) / chunks * LANES;
#if APPLIES
  const uint other = min((uint)get_local_id(0), chunks - 1);
  global const float* moments = ADDRESS(MOMENTS, along_row(at, 2 * other));
  const float count = other == get_local_id(0) ? LENGTH_OF(other) : 0;
  float mean = moments[0] * (count / length);
  ALL_REDUCE_SUM(partition, mean);
  float variance = count > 0 ? (moments[1] + count * (moments[0] - mean) * (moments[0] - mean)) / length : 0;
  ALL_REDUCE_SUM(partition, variance);
  const float scale = rsqrt(variance + epsilon);
  FOR_MY_VECTORS FINISH(along_row(at, i), (LOAD(SRC, along_row(at, i)) - mean) * scale);
#else
  Vector sums = 0, squares = 0;
  if (!RMS) FOR_MY_VECTORS sums += LOAD(SRC, along_row(at, i));
  float mean = sum_of_lanes(sums) / max(LENGTH_OF(chunk), 1u);
  ALL_REDUCE_SUM(partition, mean);
  FOR_MY_VECTORS {
    const Vector apart = LOAD(SRC, along_row(at, i)) - mean;
    squares += apart * apart;
  }
  float total = sum_of_lanes(squares);
  ALL_REDUCE_SUM(partition, total);
  global float* moments = ADDRESS(DST, along_row(at, 2 * chunk));
  if (get_local_id(0) == 0) moments[0] = mean, moments[1] = total;
#endif
}
#include "task_entry.clh"
