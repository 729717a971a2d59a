#pragma once

#include <chrono>
#include <mutex>

#include "runtime/exec/programs.hpp"
#include "runtime/exec/weights.hpp"

namespace clarinet::runtime {

class Tuner;

/// A prepared model on a device: its programs built, and its weights uploaded and packed.
class Compiled {
 public:
  Compiled(const Model& model, const std::shared_ptr<ocl::Device>& on_device, const Settings& settings);
  /// A graph that can be made more than once, since a kernel that fails gives way to another. Without a
  /// tuner, it does not, and that is an error. Its nodes' numbers in the status word start at
  /// `numbered_from`.
  Compiled(const std::function<Graph()>& make_graph, std::shared_ptr<ocl::Device> on_device,
           Settings settings, const std::shared_ptr<Tuner>& tuner = nullptr, int numbered_from = 0,
           bool is_body = false);

  const Compiled& body(const Node& node, std::size_t index) const { return *bodies_.at(&node)[index]; }
  /// Among this graph's and its subgraphs'.
  const Node& node_numbered(int number) const;
  int programs_built() const;
  void finish_builds() const;

  /// The same model with one more node in f32. Null unless f16 mode has that node in half.
  std::shared_ptr<const Compiled> keeping_in_f32(const std::string& node) const;

  std::shared_ptr<ocl::Device> device;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  int first_number;
  Prepared prepared;
  std::unique_ptr<Programs> programs;
  Weights weights;
  std::chrono::duration<double> build_time{};
  std::size_t device_bytes = 0;

 private:
  /// Says whether all are fit to run. If not, the settings now avoid those that are not.
  bool build_programs(Settings& settings, bool may_give_way);
  void load_weights();
  void release_host_weights();

  std::map<const Node*, std::vector<std::unique_ptr<const Compiled>>> bodies_;
  int end_number_ = 0;
  /// In f16 mode: what it takes to compile again, and those results that some session still uses.
  std::optional<std::pair<Model, Settings>> source_;
  mutable std::mutex wider_mutex_;
  mutable std::map<std::string, std::weak_ptr<const Compiled>> wider_;
};

}  // namespace clarinet::runtime
