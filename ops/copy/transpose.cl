// copy.cl for a source whose adjacent elements lie along another axis than the output's. A work-item
// transposes a square of LANES vectors, so both sides move whole vectors. A partition's squares are adjacent
// in the source. Defines: SRC_INNER_AXIS, that axis; SRC_INNER_ACCESS and SRC_INNER_RAGGED, of the source's
// vectors along it.
#include "group_reduce.clh"

#define PARAMS INPUT(SRC), DOMAIN_PARAM, VALUE(const Partition, partition), EPILOGUE_PARAMS
TASK(transpose) {
  Coord at = place_in(domain, PLACE_OF(partition));
  at.on[SRC_INNER_AXIS] = (at.on[SRC_INNER_AXIS] * partition.size + rank_in(partition)) * LANES;
  const int left = DST.size[SRC_INNER_AXIS] - at.on[SRC_INNER_AXIS],
            rows = SRC_INNER_RAGGED ? min(LANES, left) : LANES;
  if (PLACE_OF(partition) >= domain.places || left <= 0 || IS_DEAD(at)) return;
  Scalar square[LANES][LANES];
  UNROLL for (int lane = 0; lane < LANES; ++lane) {
    Coord from = at;
    from.on[LANE_AXIS] += min(lane, LANES_AT(DST, at) - 1);
    SCATTER_LANES(JOIN(load_, SRC_TYPE)(ADDRESS(SRC, from), 1, rows, SRC_INNER_ACCESS), square[lane]);
  }
  bool overflows = false;
  UNROLL for (int row = 0; row < LANES; ++row, ++at.on[SRC_INNER_AXIS]) {
    Scalar values[LANES];
    UNROLL for (int lane = 0; lane < LANES; ++lane) values[lane] = square[lane][row];
    if (row < rows && !IS_DEAD(at))
      overflows |= store_result(true, apply_steps(GATHER_LANES(values), at, EPILOGUE), at, EPILOGUE);
  }
  if (overflows) REPORT(FAULT_HALF_OVERFLOW);
}
#include "task_entry.clh"
