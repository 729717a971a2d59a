#include "clarinet/recognise.hpp"

#include <algorithm>

#include "runtime/passes/rules.hpp"
#include "vision/recognition.hpp"

namespace clarinet {
namespace {

using namespace vision;

/// Has the outputs return padded rows with their counts, so that the host need not wait.
void return_counted_rows(Recognition& out, bool pastes_masks) {
  bool has_unpasted_masks = false;
  for (runtime::Output output : out.graph.take_outputs()) {
    const Use returned = out.use(output.value);
    if (const Use rows = out.padded(returned); rows && output.count == ops::no_value) {
      const Replacement& counted = *out.counted(returned);
      const bool unpastes = !pastes_masks && counted.unpasted;
      has_unpasted_masks |= unpastes;
      output.value = unpastes ? counted.unpasted.id : rows.id;
      output.count = counted.count.id;
      if (output.role == Role::None && output.count == out.detections.id) output.role = counted.role;
    }
    out.graph.add_output(output);
  }
  require(pastes_masks || has_unpasted_masks,
          "unpasted masks are asked for, expected a Mask R-CNN whose pasting is recognised");
}

}  // namespace

Builder recognise(Builder source, const RecognitionOptions& options) {
  Recognition out{source};
  std::vector<Rule> rules{merge_duplicates(),        join_layer_norm, untranspose_attention, join_attention,
                          join_deformable_attention, mean_distances,  boxes_from_distances};
  for (const auto find : {resized_image, empty_padding, suppression, kept_rows, rescaled_boxes, roi_align,
                          selected_masks, pasted_masks, keypoints, row_by_row}) {
    rules.emplace_back([&out, find](Rewriter& /*same*/, const Use& root) {
      return root.is_computed() ? out.replace(root, find(out, root)) : Edit{};
    });
  }
  out.run(rules, Sweep::Recognition);
  return_counted_rows(out, options.paste_masks);
  if (std::optional<Graph> padded = without_readbacks(out.graph)) out.graph = std::move(*padded);
  return source;
}

}  // namespace clarinet
