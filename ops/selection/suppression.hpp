#pragma once

#include "ops/boxes/boxes.hpp"
#include "ops/selection/selection.hpp"

// Non-maximum suppression within groups, then the best of each image: the end of BatchedNms, DetectionOutput
// and Proposal, on the host and on the device.
namespace clarinet::ops {

struct SuppressionRules {
  float score_threshold = -std::numeric_limits<float>::infinity();
  float iou_threshold = 0.5;
  float min_size = 0;
  /// While the threshold is above 0.5, each kept box multiplies it by this.
  float eta = 1;
  /// 1 where corners name whole pixels.
  float offset = 0;
  /// Negative means all.
  int top_k = -1;
  /// For each image.
  int most_kept = 1;
  int background = -1;
  bool ties_by_group = false;
  /// Whether an image's rows are ordered by group before score.
  bool rows_by_group = false;
  /// Whether most_kept is for each group, and the rows are (image, group, row) with no merging.
  bool per_group = false;
  /// Added to a group to give its label.
  int label_shift = 0;

  void check() const;
};

struct Detection {
  std::int64_t row = 0;
  std::int64_t group = 0;
  float score = 0;
  Box box{};
};

/// The reference: which of one image's candidates remain, in the order of their rows.
std::vector<Detection> suppress(std::vector<Detection> candidates, const SuppressionRules& rules);

/// Into the first four of BatchedNms's outputs.
void set_row(std::span<Tensor> outputs, std::int64_t row, const Detection& kept, std::int64_t image);

struct SuppressionTensors {
  /// [n, row, group, 4] and [n, row, group, 1], broadcast where needed.
  DeviceTensor boxes;
  DeviceTensor scores;
  /// For rows that are packed across images: each row's image [1, 1, 1, row], and the count of rows in use.
  std::optional<DeviceTensor> images;
  std::optional<DeviceTensor> row_count;
  /// [1, 1, n * most_kept, columns], of which the last four are the box.
  DeviceTensor rows;
  /// With four columns: the count, scores, labels and image indices. With three: the count.
  std::vector<DeviceTensor> other_outputs;
  /// For one group whose rows suppress only those of their own class: each row's class [n, row, 1, 1]. There
  /// is then one more output, of each detection's image and source, where a source gives `per_row` rows.
  std::optional<DeviceTensor> classes;
  Dim per_row = 1;
};

class Suppression {
 public:
  Suppression(const SuppressionTensors& example, const SuppressionRules& rules, const Selector& selector,
              Setup& setup);

  /// The rules' numbers may differ from those at set-up.
  void record(const SuppressionTensors& tensors, const SuppressionRules& rules, PlanRecorder& recorder) const;

 private:
  Selector selector_;
  /// If set, suppress_ compares all pairs, and this finishes the work.
  std::optional<ProgramId> resolve_;
  ProgramId suppress_;
  JobKernel write_;
};

}  // namespace clarinet::ops
