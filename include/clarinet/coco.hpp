#pragma once

#include "clarinet/predictor.hpp"

// Link clarinet::io.
namespace CLARINET_API clarinet {

struct CocoOptions {
  /// COCO annotations, which give each image's id by its file_name and each category's by its name.
  std::filesystem::path annotations = {};
  /// The category id of each label, from label 0.
  std::vector<std::int64_t> category_ids = {};
};

/// A detector's results over many images, in the results format of the COCO data set.
class CocoResults {
 public:
  explicit CocoResults(Model model, CocoOptions options = {});

  /// One image's results, as text that any process with the same model and options can add().
  /// `name` is the image's path within its folder.
  std::string entry(const std::filesystem::path& name, const Prediction& prediction) const;
  /// The same from the outputs for preprocess() of the image.
  std::string entry(const std::filesystem::path& name, const Tensor& image, const TensorMap& outputs) const;
  /// Throws if the image's id is there already.
  void add(const std::string& entry);

  /// A file of that name is replaced whole or not at all.
  void save(const std::filesystem::path& path) const;
  /// How many detections were of each class that the annotations lack.
  const std::map<std::string, int>& left_out() const { return left_out_; }

 private:
  struct Ids;

  Model model_;
  std::shared_ptr<const Ids> ids_;
  std::map<std::string, std::string> names_by_id_;
  std::string rows_;
  std::map<std::string, int> left_out_;
};

}  // namespace CLARINET_API clarinet
