#pragma once

#include "runtime/exec/binding.hpp"

namespace clarinet::runtime {

/// A prepared model on a device: its programs built, and its weights uploaded and packed.
class Compiled {
 public:
  Compiled(const Model& model, std::shared_ptr<ocl::Device> on_device, const Settings& settings);

  std::shared_ptr<ocl::Device> device;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  Prepared prepared;
  std::vector<cl::Program> programs;
  std::vector<cl::Buffer> blocks;
  std::map<ValueId, cl::Buffer> constants;
  int programs_built = 0;
  std::size_t device_bytes = 0;

 private:
  void build_programs(const CompileOptions& options);
  void load_weights();
  void release_host_weights();
};

}  // namespace clarinet::runtime
