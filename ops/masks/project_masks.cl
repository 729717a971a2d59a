// A team takes one pixel, and sums its channels with the weights of the row's own class.
// FILTERS is [class, channel, 1, 1], and BIAS [class, 1, 1, 1].
#include "epilogue.clh"
#include "team.clh"

KERNEL project_masks(INPUT(MAPS), INPUT(LABELS), INPUT(FILTERS), INPUT(BIAS), const Domain domain,
                     const Team team, TARGET_PARAMS) {
  TEAM_MEMORY(float);
  const Coord at = place_in(domain, place_of(team));
  const bool is_live = place_of(team) < domain.places && !IS_DEAD(at);
  const long label = is_live ? *ADDRESS(LABELS, coord(0, 0, 0, at.on[0])) : 0;
  const bool exists = label >= 0 && label < FILTERS.size[0];
  const int channels = is_live && exists ? MAPS.size[1] : 0;
  Vector sums = 0;
  _Pragma("unroll 4") for (int channel = member_of(team) * LANES; channel < channels;
                           channel += team.size * LANES) {
    sums = fma(LOAD(MAPS, coord(at.on[0], channel, at.on[2], at.on[3])),
               LOAD(FILTERS, coord(label, channel, 0, 0)), sums);
  }
  float sum = sum_of_lanes(sums);
  SUM_IN_TEAM(team, sum);
  if (!exists) REPORT(FAULT_BAD_INDEX);
  if (is_live && member_of(team) == 0)
    FINISH(at, (Vector)(exists ? sum + GET(BIAS, coord(label, 0, 0, 0)) : 0));
}
