#pragma once

#include "runtime/tune/layer.hpp"

namespace clarinet::runtime {

/// Lets the device decide which kernels a model gets. Each passes a trial before its first use on a new kind
/// of device, and where no cost model was fitted the likeliest are timed on the model's own layers. It serves
/// one compile, subgraphs included, and keeps its answers in the cache.
class Tuner {
 public:
  Tuner(const std::shared_ptr<ocl::Device>& device, const Settings& settings);

  Prepared prepare(Graph graph, Settings settings, bool is_body);

 private:
  /// The nodes that are the same layer.
  struct Question {
    Layer layer;
    std::string family;
    std::vector<const Prepared::RunningNode*> nodes;
    double work = 0;
  };

  bool passes_trial(const std::string& kernel, DType dtype);
  /// By node.
  std::map<std::string, std::string> choose_variants(const Prepared& prepared, const Settings& settings);
  std::string fastest(const Question& question, const Settings& settings, bool may_time);

  std::shared_ptr<ocl::Device> device_;
  CompileOptions options_;
  LayerBench bench_;
  std::map<std::pair<std::string, DType>, bool> passed_;
  std::chrono::duration<double> spent_{};
  /// For each kernel that has been timed: the sum of its times, and of its costs.
  std::map<std::string, std::pair<double, double>> measured_;
};

void log_giving_way(const std::string& kernel, const std::string& fault);

}  // namespace clarinet::runtime
