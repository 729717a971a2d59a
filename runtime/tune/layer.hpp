#pragma once

#include "runtime/exec/compiled.hpp"

// Models of one layer, on which kernels are checked and timed.
namespace clarinet::runtime {

struct Layer {
  schema::OpUnion op;
  /// Of each input. All after the first are weights, unless `has_weights` says otherwise.
  std::vector<Shape> shapes;
  DType dtype = DType::F32;
  bool has_weights = true;

  std::string description() const;
};

/// Small layers of this type, which between them reach every variant, and its edges.
std::vector<Layer> probes(DType dtype);

/// Runs layers on one device. A kernel is a family, or "family/variant".
class LayerBench {
 public:
  LayerBench(std::shared_ptr<ocl::Device> device, const Settings& settings);

  /// The variants of a family for this layer. It is empty if the layer does not get the family, and has one
  /// offer without a name if that has no variants.
  std::vector<ops::Offer> offers(const Layer& layer, const std::string& family) const;
  /// How its result differs on the probes that the kernel fits, or "" if all match the reference. Throws if
  /// it does not build or run.
  std::string fault_of(const std::string& kernel, DType dtype);
  /// The least of a few runs.
  double microseconds(const Layer& layer, const std::string& kernel);

  /// All that has been spent on building programs.
  std::chrono::duration<double> build_time{};

 private:
  Settings naming(const std::string& kernel) const;
  std::shared_ptr<const Compiled> compile(const Graph& graph, const std::string& kernel);

  std::shared_ptr<ocl::Device> device_;
  Settings settings_;
};

}  // namespace clarinet::runtime
