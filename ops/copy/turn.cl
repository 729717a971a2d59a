// copy.cl for a source whose adjacent elements lie along another axis than the target's. A work-item turns a
// square of LANES vectors, so both sides move whole vectors. A team's squares are adjacent in the source.
// Defines: TURN_AXIS, that axis; TURN_ACCESS and TURN_RAGGED, of the source's vectors along it.
#include "epilogue.clh"
#include "team.clh"

KERNEL turn(INPUT(SRC), const Domain domain, const Team team, TARGET_PARAMS) {
  Coord at = place_in(domain, place_of(team));
  at.on[TURN_AXIS] = (at.on[TURN_AXIS] * team.size + member_of(team)) * LANES;
  const int left = DST.size[TURN_AXIS] - at.on[TURN_AXIS], rows = TURN_RAGGED ? min(LANES, left) : LANES;
  if (place_of(team) >= domain.places || left <= 0 || IS_DEAD(at)) return;
  Scalar square[LANES][LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    Coord from = at;
    from.on[LANE_AXIS] += min(lane, LANES_AT(DST, at) - 1);
    SCATTER_LANES(JOIN(load_, SRC_TYPE)(ADDRESS(SRC, from), 1, rows, TURN_ACCESS), square[lane]);
  }
  bool overflows = false;
  UNROLL for (int row = 0; row < LANES; ++row, ++at.on[TURN_AXIS]) {
    Scalar values[LANES];
    UNROLL for (int lane = 0; lane < LANES; ++lane) values[lane] = square[lane][row];
    if (row < rows && !IS_DEAD(at))
      overflows |= store_result(true, apply_steps(GATHER_LANES(values), at, TARGET), at, TARGET);
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
