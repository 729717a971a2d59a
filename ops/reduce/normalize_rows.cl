// A team takes one row along LANE_AXIS, in whole vectors. The variance is summed about the mean, so a large
// mean costs no accuracy.
#include "epilogue.clh"
#include "team.clh"

#define FOR_MY_PART_OF_ROW                                                    \
  for (at.on[LANE_AXIS] = member_of(team) * LANES; at.on[LANE_AXIS] < length; \
       at.on[LANE_AXIS] += team.size * LANES)

INLINE float sum_of_lanes(Vector vector) {
  float lanes[LANES], sum = 0;
  SCATTER_LANES(vector, lanes);
  UNROLL for (int lane = 0; lane < LANES; ++lane) sum += lanes[lane];
  return sum;
}

#define ADD(a, b) ((a) + (b))

KERNEL normalize_rows(INPUT(SRC), const float epsilon, const Domain domain, const Team team, TARGET_PARAMS) {
  TEAM_MEMORY(float);
  Coord at = place_in(domain, place_of(team));
  const int length = place_of(team) < domain.places ? SRC.size[LANE_AXIS] : 0;
  Vector sums = 0, squares = 0;
  FOR_MY_PART_OF_ROW sums += LOAD(SRC, at);
  float mean = sum_of_lanes(sums) / length;
  COMBINE_IN_TEAM(team, mean, ADD);
  FOR_MY_PART_OF_ROW {
    const Vector apart = LOAD(SRC, at) - mean;
    squares += apart * apart;
  }
  float variance = sum_of_lanes(squares) / length;
  COMBINE_IN_TEAM(team, variance, ADD);
  const float scale = rsqrt(variance + epsilon);
  FOR_MY_PART_OF_ROW FINISH(at, (LOAD(SRC, at) - mean) * scale);
}
