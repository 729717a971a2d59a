// A team takes one row along AXIS. Defines: AXIS; LOGARITHM.
#include "epilogue.clh"
#include "team.clh"

#define FOR_MY_PART_OF_ROW for (at.on[AXIS] = member_of(team); at.on[AXIS] < length; at.on[AXIS] += team.size)

KERNEL softmax(INPUT(SRC), const Domain domain, const Team team, TARGET_PARAMS) {
  TEAM_MEMORY(Vector);
  Coord at = place_in(domain, place_of(team));
  const int length = place_of(team) < domain.places && !IS_DEAD(at) ? SRC.size[AXIS] : 0;
  Vector largest = -INFINITY, sum = 0;
  FOR_MY_PART_OF_ROW largest = apply_max(largest, LOAD(SRC, at));
  COMBINE_IN_TEAM(team, largest, apply_max);
  FOR_MY_PART_OF_ROW sum += exp(LOAD(SRC, at) - largest);
  COMBINE_IN_TEAM(team, sum, apply_add);
  FOR_MY_PART_OF_ROW {
    const Vector shifted = LOAD(SRC, at) - largest;
    FINISH(at, LOGARITHM ? shifted - log(sum) : exp(shifted) / sum);
  }
}
