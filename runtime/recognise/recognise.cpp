#include "clarinet/recognise.hpp"

#include "base/log.hpp"

#include <algorithm>
#include <ranges>

#include "runtime/model/graph_copy.hpp"
#include "runtime/recognise/rebuild.hpp"

namespace clarinet {
namespace recognition {
namespace {

constexpr std::array rules{resized_image, empty_padding, layer_norm,     gelu,      attention,
                           suppression,   kept_rows,     rescaled_boxes, roi_align, selected_masks,
                           pasted_masks,  keypoints,     row_by_row};

/// Unlike a stored model, this keeps the nodes that constants decide, since patterns look into them.
std::vector<bool> used_values(const Graph& graph) {
  std::vector<bool> is_used(graph.values().size());
  for (ValueId id = 0; id < std::ssize(is_used); ++id) is_used[id] = graph.is_returned(id);
  for (const runtime::Node& node : std::views::reverse(graph.nodes())) {
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return is_used[id]; })) continue;
    is_used[node.outputs[0]] = true;
    for (const ValueId id : node.reads()) is_used[id] = true;
  }
  return is_used;
}

class Recognition {
 public:
  Recognition(const Builder& source, const RecognitionOptions& options)
      : source_{source.internal().graph}, options_{options}, copies_{source_, out_.builder} {
    out_.builder.set_class_names(source.internal().class_names);
  }

  Builder run() && {
    for (const runtime::Input& input : source_.inputs())
      copies_.set(input.value, out_.builder.input(input.info));
    const std::vector<bool> is_used = used_values(source_);
    for (const runtime::Node& node : source_.nodes()) {
      if (is_used[node.outputs[0]]) copy(node);
    }
    for (const runtime::Output& output : source_.outputs()) add_output(output);
    require(options_.paste_masks || has_unpasted_masks_,
            "unpasted masks are asked for, expected a Mask R-CNN whose pasting is recognised");
    if (!out_.detections.name.empty()) {
      for (const runtime::Input& input : source_.inputs()) refuse_second_normalising(input);
    }
    return std::move(out_.builder);
  }

 private:
  void copy(const runtime::Node& node) {
    const std::vector<Value> outputs =
        out_.add_like(node, copies_.inputs_of(node), copies_.output_names_of(node));
    out_.name = node.name;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto [entry, is_new] = best_.try_emplace(outputs[i].name, outputs[i]);
      if (is_new) entry->second = improved(outputs[i]);
      copies_.set(node.outputs[i], entry->second);
    }
  }

  Value improved(const Value& value) {
    const Use root = out_.use(value);
    if (root->made.id != root.id || out_.graph().origin(root.id) != runtime::Origin::Device) return value;
    for (const Rule rule : rules) {
      try {
        const std::optional<Replacement> found = rule(out_, root);
        if (found && !found->value.name.empty()) return out_.replace(root, *found);
      } catch (const Error& error) {
        // The nodes themselves are valid, so this is a near miss that the operator does not take.
        log_debug(fmt::format("'{}' runs node by node: {}", out_.name, error.what()));
      }
    }
    return value;
  }

  void add_output(const runtime::Output& output) {
    Value value = copies_.of(output.value);
    Builder::OutputOptions options{output.format, copies_.of(output.count), output.role};
    const Use returned = out_.use(value);
    if (const Value rows = out_.padded(returned); !rows.name.empty() && output.count == ops::no_value) {
      const Replacement& counted = *out_.counted(returned);
      const bool unpastes = !options_.paste_masks && !counted.unpasted.name.empty();
      has_unpasted_masks_ |= unpastes;
      value = unpastes ? counted.unpasted : rows;
      options.count = counted.count;
      if (output.role == Role::None && counted.count.name == out_.detections.name)
        options.role = counted.role;
    }
    out_.builder.output(output.name, value, options);
  }

  bool is_normalised(ValueId id) const {
    return std::ranges::any_of(source_.readers(id), [&](const runtime::Node* reader) {
      if (reader->def->view != nullptr) return is_normalised(reader->outputs[0]);
      const schema::ElementwiseDef* op = reader->op.AsElementwise();
      return op != nullptr && op->function == schema::Function::Sub &&
             source_.value(reader->inputs[1]).is_constant;
    });
  }

  void refuse_second_normalising(const runtime::Input& input) const {
    const Preprocessing steps = input.info.preprocessing.value_or(Preprocessing{});
    require((steps.mean.empty() && steps.deviation.empty()) || !is_normalised(input.value),
            "a mean or deviation is given for '{}', expected neither, as this detector normalises its image "
            "itself",
            input.info.name);
  }

  const Graph& source_;
  RecognitionOptions options_;
  Rebuild out_;
  runtime::GraphCopy copies_;
  /// What stands for each value that was copied: its replacement, or itself.
  std::unordered_map<std::string, Value> best_;
  bool has_unpasted_masks_ = false;
};

}  // namespace
}  // namespace recognition

Builder recognise(const Builder& source, const RecognitionOptions& options) {
  return recognition::Recognition{source, options}.run();
}

}  // namespace clarinet
