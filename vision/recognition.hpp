#pragma once

#include "clarinet/builder.hpp"
#include "runtime/graph/rewriter.hpp"

namespace clarinet::vision {

using namespace rules;
using Value = Builder::Value;

/// What takes a value's place. With a count it has room for the most rows that there can be, and only that
/// many are in use.
struct Replacement {
  Use value = {};
  Use count = {};
  Role role = Role::None;
  /// For boxes: each row's image index.
  Use images = {};
  /// For pasted masks: the same over their boxes.
  Use unpasted = {};
};

/// A rewriter that knows which values have a count of rows on the device.
class Recognition : public Rewriter {
 public:
  explicit Recognition(Builder& given);

  /// For clarinet::stages, which adds its nodes where this does.
  Builder& builder;
  Value value(const Use& use) { return {use ? local(use).value().name : ""}; }
  std::vector<Value> values(const std::vector<Use>& uses);
  using Rewriter::use;
  Use use(const Value& named) { return use(graph.find(named.name)); }

  /// For indices that suppression keeps: what taking those rows of each term gives.
  std::map<std::pair<const Term*, const Term*>, Replacement> kept_rows;
  /// The count of the last suppression.
  Use detections;

  /// Single elements as one vector.
  Use vector_of(const std::vector<Use>& elements);
  /// Null unless the term's rows have a count on the device.
  const Replacement* counted(const Use& use) const;
  /// The padded rows of a counted term, in the shape that the use has. Nothing if that mixes rows.
  Use padded(const Use& use);
  /// The uses' padded rows if all have the same count, and else their values and no count.
  std::pair<std::vector<Use>, Use> rows_of(const std::vector<Use>& uses);
  /// A reader that no rule knows gets the rows in use, for which the host waits.
  Edit replace(const Use& root, const Replacement& replacement);

 private:
  std::unordered_map<const Term*, Replacement> counted_;
};

/// Any node that takes counted rows one by one takes the padded rows instead.
Replacement row_by_row(Recognition& out, const Use& root);

/// The same graph with room for the most rows wherever data decides a size, and their count on the device.
/// Nothing unless that leaves the host no wait at all.
std::optional<Graph> without_readbacks(const Graph& graph);

// YOLO's decoding of boxes.
Edit mean_distances(Rewriter& out, const Use& root);
Edit boxes_from_distances(Rewriter& out, const Use& root);

// torchvision's detectors.
Replacement resized_image(Recognition& out, const Use& root);
Replacement empty_padding(Recognition& out, const Use& root);
/// Fills kept_rows, from proposal filtering or a detector's last suppression.
Replacement suppression(Recognition& out, const Use& root);
Replacement kept_rows(Recognition& out, const Use& root);
Replacement rescaled_boxes(Recognition& out, const Use& root);
Replacement roi_align(Recognition& out, const Use& root);
Replacement selected_masks(Recognition& out, const Use& root);
Replacement pasted_masks(Recognition& out, const Use& root);
Replacement keypoints(Recognition& out, const Use& root);

}  // namespace clarinet::vision
