// Fast NMS of rotated boxes: a candidate's score becomes NaN if any better one of its class overlaps it, kept
// or not. A partition takes one candidate. Tensors are [n, candidate, 1, 1 or 4].
#include "boxes.clh"
#include "group_reduce.clh"
#include "selection_args.clh"

// The variances along x and y, and the covariance, of a uniform density over the box.
INLINE float3 covariance_of(float4 box, float angle) {
  const float2 sides = box.zw - box.xy, spread = sides * sides / 12;
  const float c = cos(angle), s = sin(angle);
  return (float3)(spread.x * c * c + spread.y * s * s, spread.x * s * s + spread.y * c * c,
                  (spread.x - spread.y) * c * s);
}

INLINE float determinant_of(float3 covariance) {
  return covariance.x * covariance.y - covariance.z * covariance.z;
}

// ProbIoU: one less the Hellinger distance between the boxes' Gaussians.
INLINE float probable_overlap(float2 apart, float3 a, float3 b) {
  const float3 sum = a + b;
  const float tiny = 1e-7f, joint = determinant_of(sum);
  const float of_centres =
      (sum.x * apart.y * apart.y + sum.y * apart.x * apart.x - 2 * sum.z * apart.x * apart.y) /
      (4 * (joint + tiny));
  const float of_shapes =
      log(joint / (4 * sqrt(fmax(determinant_of(a), 0) * fmax(determinant_of(b), 0)) + tiny) + tiny) / 2;
  return 1 - sqrt(1 - exp(-clamp(of_centres + of_shapes, tiny, 100.0f)) + tiny);
}

KERNEL suppress_rotated(INPUT(SCORES), INPUT(BOXES), INPUT(CLASSES), INPUT(ANGLES),
                        const Thresholds thresholds, const Domain domain, const Partition partition,
                        EPILOGUE_PARAMS) {
  REDUCTION_MEMORY(float);
  const Coord at = place_in(domain, min(PLACE_OF(partition), domain.places - 1));
  const int image = at.on[0];
  const float score = GET(SCORES, at);
  float threats = 0;
  if (score > thresholds.score) {
    const float4 box = GET_BOX(BOXES, image, at.on[1], 0);
    const float3 own = covariance_of(box, GET(ANGLES, at));
    for (Coord other = coord(image, rank_in(partition), 0, 0); other.on[1] < SCORES.size[1];
         other.on[1] += partition.size) {
      const float rival = GET(SCORES, other);
      if (!(rival > score || (rival == score && other.on[1] < at.on[1])) ||
          *ADDRESS(CLASSES, other) != *ADDRESS(CLASSES, at))
        continue;
      const float4 theirs = GET_BOX(BOXES, image, other.on[1], 0), apart = 0.5f * (box - theirs);
      threats += probable_overlap(apart.xy + apart.zw, own, covariance_of(theirs, GET(ANGLES, other))) >=
                 thresholds.iou;
    }
  }
  ALL_REDUCE_SUM(partition, threats);
  if (PLACE_OF(partition) < domain.places && rank_in(partition) == 0) FINISH(at, threats > 0 ? NAN : score);
}
