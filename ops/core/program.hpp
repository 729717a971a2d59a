#pragma once

#include "clarinet/kernel_sources.hpp"
#include "ops/core/epilogue.hpp"

namespace clarinet::ops {

/// The vectors that a kernel loads and stores: `count` neighbours along one axis.
struct Lanes {
  int axis = 0;
  int count = 1;
};

/// Collects the defines that specialise a kernel. None of them may depend on a size that changes between
/// runs.
class Program {
 public:
  Program(const ocl::KernelSource& source, int group_size) : spec_{&source}, group_size_{group_size} {}

  Program& define(const std::string& name, std::string value);
  Program& define(const std::string& name, std::int64_t value) { return define(name, std::to_string(value)); }
  /// As a list with commas.
  Program& define(const std::string& name, const Shape& values);
  Program& option(const std::string& text);
  /// For coordinates and overlaps, which must round as the reference does.
  Program& exact_division(const ocl::DeviceInfo& device);
  /// Comes before tensor() and epilogue().
  Program& lanes(Lanes lanes);
  /// For INPUT(name) and OUTPUT(name).
  Program& tensor(const std::string& name, const DeviceTensor& tensor);
  /// For a tensor that is passed flat.
  Program& type(const std::string& name, DType dtype);
  /// For EPILOGUE_PARAMS.
  Program& epilogue(const Epilogue& epilogue);
  /// The defines of epilogue.clh that list an epilogue's steps, each with a prefix.
  Program& steps(const std::string& prefix, const Epilogue& epilogue);

  /// The most that a work-item may have. A task has the chain's.
  Program& registers(int count) { return registers_ = count, *this; }
  /// Keeps it out of chains.
  Program& alone() { return is_alone_ = true, *this; }

  int group_size() const { return group_size_; }
  ProgramId add_to(Setup& setup);

 private:
  ocl::ProgramSpec spec_;
  int group_size_;
  Lanes lanes_;
  bool divides_exactly_ = false;
  int registers_ = 0;
  bool is_alone_ = false;
};

/// The largest power of two up to `wanted` that the device allows.
int group_size_for(const ocl::DeviceInfo& device, int wanted);

/// The most elements of this type that are worth one vector on the device.
int widest_lanes(const ocl::DeviceInfo& device, DType dtype);

/// For a kernel that works long on each result: fewer lanes, if a GPU would else have idle work-items.
int lanes_to_fill(const ocl::DeviceInfo& device, const Dim& results, int lanes);

/// The most lanes up to `widest` that waste little of an axis of this size.
int lanes_for(const Dim& size, int widest);

}  // namespace clarinet::ops
