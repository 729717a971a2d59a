#include "ops/core/op.hpp"

namespace clarinet::ops {

// Each operator of the schema's union, with the object that defines it.
#define CLARINET_OPERATORS(EACH)              \
  EACH(Conv, conv_op)                         \
  EACH(ConvTranspose, conv_transpose_op)      \
  EACH(MatMul, mat_mul_op)                    \
  EACH(Pool, pool_op)                         \
  EACH(Elementwise, elementwise_op)           \
  EACH(BatchNorm, batch_norm_op)              \
  EACH(Reduce, reduce_op)                     \
  EACH(Softmax, softmax_op)                   \
  EACH(Concat, concat_op)                     \
  EACH(Reshape, reshape_op)                   \
  EACH(Flatten, flatten_op)                   \
  EACH(Squeeze, squeeze_op)                   \
  EACH(Unsqueeze, unsqueeze_op)               \
  EACH(Transpose, transpose_op)               \
  EACH(Slice, slice_op)                       \
  EACH(Expand, expand_op)                     \
  EACH(Gather, gather_op)                     \
  EACH(Pad, pad_op)                           \
  EACH(Cast, cast_op)                         \
  EACH(Reorder, reorder_op)                   \
  EACH(ShapeOf, shape_of_op)                  \
  EACH(Crop, crop_op)                         \
  EACH(Resize, resize_op)                     \
  EACH(Upsampling, upsampling_op)             \
  EACH(PyramidRoiAlign, pyramid_roi_align_op) \
  EACH(DetectionOutput, detection_output_op)  \
  EACH(PriorBox, prior_box_op)                \
  EACH(Proposal, proposal_op)                 \
  EACH(ScaledSize, scaled_size_op)            \
  EACH(TopKPerLevel, top_k_per_level_op)      \
  EACH(Anchors, anchors_op)                   \
  EACH(DecodeBoxes, decode_boxes_op)          \
  EACH(BatchedNms, batched_nms_op)            \
  EACH(SelectMasks, select_masks_op)          \
  EACH(PasteMasks, paste_masks_op)            \
  EACH(Where, where_op)                       \
  EACH(GatherElements, gather_elements_op)    \
  EACH(GatherNd, gather_nd_op)                \
  EACH(ScatterElements, scatter_elements_op)  \
  EACH(ScatterNd, scatter_nd_op)              \
  EACH(TopK, top_k_op)                        \
  EACH(CumSum, cum_sum_op)                    \
  EACH(Iota, iota_op)                         \
  EACH(Search, search_op)                     \
  EACH(GridSample, grid_sample_op)            \
  EACH(Normalize, normalize_op)               \
  EACH(ClassNms, class_nms_op)                \
  EACH(Readback, readback_op)                 \
  EACH(If, if_op)                             \
  EACH(Loop, loop_op)                         \
  EACH(Attention, attention_op)               \
  EACH(Keypoints, keypoints_op)               \
  EACH(ProjectMasks, project_masks_op)        \
  EACH(RoiPool, roi_pool_op)

#define CLARINET_DECLARE(type, definition) const OpDef& definition();
CLARINET_OPERATORS(CLARINET_DECLARE)

const OpDef& definition_of(schema::Op type) {
#define CLARINET_CASE(type, definition) \
  case schema::Op::type: return definition();
  switch (type) {
    CLARINET_OPERATORS(CLARINET_CASE)
    case schema::Op::NONE: break;
  }
  fail(ErrorKind::Model, "found operator number {}, expected 1 to {}", static_cast<int>(type),
       static_cast<int>(schema::Op::MAX));
}

}  // namespace clarinet::ops
