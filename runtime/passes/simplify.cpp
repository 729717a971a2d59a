#include <algorithm>

#include "runtime/passes/passes.hpp"
#include "runtime/passes/rules.hpp"

namespace clarinet::runtime {
namespace {

using namespace rules;

bool suppresses(const Node& node) {
  return node.def->suppresses || std::ranges::any_of(node.bodies, [](const auto& body) {
           return std::ranges::any_of(body->nodes(), suppresses);
         });
}

}  // namespace

void set_thresholds(Graph& graph, const DetectionOptions& options) {
  if (!options.score_threshold && !options.iou_threshold && !options.max_detections) return;
  const auto last = std::find_if(graph.nodes().rbegin(), graph.nodes().rend(), suppresses);
  require(last != graph.nodes().rend(),
          "detection options are given, expected a model with a suppression step");
  require(
      last->def->set_thresholds != nullptr,
      "detection options are given, expected a last suppression step that is recognised, and not node '{}'",
      last->name);
  if (const schema::SelectDetectionsDef* op = last->op.AsSelectDetections()) {
    for (const auto& [name, value] : {std::pair{op->score_constant, options.score_threshold},
                                      std::pair{op->iou_constant, options.iou_threshold}}) {
      const ValueId id = graph.find(name);
      if (!value || name.empty()) continue;
      require(id != no_value && graph.value(id).is_constant && graph.value(id).dtype == DType::F32 &&
                  ops::product(graph.value(id).shape) == 1,
              "found the threshold '{}', expected a constant of one f32", name);
      graph.make_constant(id, Tensor::of<float>(ops::to_shape(graph.value(id).shape), {*value}));
    }
  }
  Rewriter{graph}.run({[&, target = &*last](Rewriter& out, const Use& root) mutable -> Edit {
    if (root.node() != target) return {};
    Node changed = *std::exchange(target, nullptr);
    changed.def->set_thresholds(changed.op, options);
    return {changed.outputs, out.add_all(changed)};
  }});
}

void simplify(Graph& graph, bool optimise, bool for_gpu) {
  Rewriter rewriter{graph};
  if (!optimise) return rewriter.run({expand_batch_norm});
  rewriter.run({fold_constant, expand_batch_norm, fold_into_filters, join_activation, flatten_channels_last,
                drop_expand, rejoin_slices, extend_earlier_concat, join_roll, join_shuffle,
                drop_upsampled_sizes, join_quantised_silu, requantise_after_concat, quantise_before_copy});
  rewriter.run({fold_constant, requantise_sums});
  rewriter.run({fold_constant, fold_zero_point, dequantise_for_reader, quantise_before_copy,
                requantise_before_slices, rejoin_slices});
  if (for_gpu) rewriter.run({fold_constant, merge_phases});
  rewriter.run({fold_constant, join_reshapes, join_transposes, split_before_transpose, merge_summed_layers,
                merge_summed_kernels, drop_zero_bias, project_own_class, gather_only_slice});
  rewriter.run({fold_constant, fuse_upsampled_operand, fuse_epilogue, step_before_view});
  rewriter.run({fold_constant, read_levels, tabulate_levels});
}

}  // namespace clarinet::runtime
