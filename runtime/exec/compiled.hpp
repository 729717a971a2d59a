#pragma once

#include <mutex>

#include "runtime/exec/weights.hpp"

namespace clarinet::runtime {

/// A prepared model on a device: its programs built, and its weights uploaded and packed.
class Compiled {
 public:
  Compiled(const Model& model, std::shared_ptr<ocl::Device> on_device, const Settings& settings);
  /// A subgraph. Its nodes' numbers in the status word start at `numbered_from`.
  Compiled(Graph graph, std::shared_ptr<ocl::Device> on_device, const Settings& settings, int numbered_from,
           bool is_body);

  const Compiled& body(const Node& node, std::size_t index) const { return *bodies_.at(&node)[index]; }
  /// Among this graph's and its subgraphs'.
  const Node& node_numbered(int number) const;

  /// The same model with one more node in f32. Null unless f16 mode has that node in half.
  std::shared_ptr<const Compiled> keeping_in_f32(const std::string& node) const;

  std::shared_ptr<ocl::Device> device;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  int first_number;
  Prepared prepared;
  std::vector<cl::Program> programs;
  Weights weights;
  int programs_built = 0;
  std::size_t device_bytes = 0;

 private:
  void build_programs(const CompileOptions& options);
  void load_weights();
  void release_host_weights();

  std::map<const Node*, std::vector<std::unique_ptr<const Compiled>>> bodies_;
  int end_number_;
  /// In f16 mode: what it takes to compile again, and those results that some session still uses.
  std::optional<std::pair<Model, Settings>> source_;
  mutable std::mutex wider_mutex_;
  mutable std::map<std::string, std::weak_ptr<const Compiled>> wider_;
};

}  // namespace clarinet::runtime
