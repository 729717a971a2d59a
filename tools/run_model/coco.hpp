#pragma once

#include "clarinet/io.hpp"
#include "tools/run_model/arguments.hpp"
#include "tools/run_model/json.hpp"

namespace clarinet::tools {

/// Detections in the results format of the COCO data set.
class CocoResults {
 public:
  CocoResults(const Arguments& arguments, const Model& model);

  /// `name` is the image's path within its folder.
  void add(const std::filesystem::path& name, const Tensor& image, const std::vector<Detection>& detections);

  std::string text() const { return "[" + rows_ + "\n]\n"; }
  /// How many were of each class that the annotations lack.
  const std::map<std::string, int>& left_out() const { return left_out_; }

 private:
  void read_annotations();
  Json image_id(const std::filesystem::path& name) const;
  /// Null for a class that the annotations lack.
  Json category_id(std::int64_t label) const;

  const Arguments& arguments_;
  const Model& model_;
  std::map<std::string, Json> image_ids_;
  std::map<std::string, Json> category_ids_;
  std::map<Json, std::filesystem::path> names_by_id_;
  std::string rows_;
  std::map<std::string, int> left_out_;
};

}  // namespace clarinet::tools
