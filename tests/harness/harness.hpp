#pragma once

#include <doctest/doctest.h>

#include "clarinet/clarinet.hpp"
#include "runtime/plan/plan.hpp"

namespace clarinet::tests {

using namespace schema;
using clarinet::Axis;
using clarinet::Model;
using clarinet::Preprocessing;
using Value = Builder::Value;

/// The device named by CLARINET_TEST_DEVICE, or the best one.
const Device& device();
bool has_hopper();
/// Whether the device is an NVIDIA GPU from sm_80.
bool has_mma();
/// Marks the test case as skipped for CTest. The caller then returns.
void report_skip(const std::string& reason);

/// A number from the environment, with which a quick test becomes a long one.
unsigned setting(const char* name, unsigned otherwise);

/// Floats of deviation `scale`, or small integers. Equal arguments give equal values.
Tensor seeded(const Shape& shape, DType dtype = DType::F32, unsigned seed = 0, double scale = 1);
std::vector<double> numbers_of(const Tensor& tensor);

/// Integers must be equal, and floats within `tolerance` of the expected deviation, plus the rounding of
/// their type.
void check_close(const Tensor& actual, const Tensor& expected, double tolerance);

/// The message of the Error that `work` throws, or "" if it throws none.
std::string error_of(const std::function<void()>& work);
/// Checks that `text` holds each of the pieces.
void check_mentions(const std::string& text, std::initializer_list<std::string> pieces);

TensorMap reference_outputs(const Model& model, const TensorMap& inputs);

/// The graph after all passes, with no device. The default is a CPU.
runtime::Prepared prepared(const Model& model, const runtime::Settings& settings = {},
                           const ocl::DeviceInfo& info = {});
/// Those that fit a node on the tests' device.
std::vector<std::string> variants_for(const Model& model, const std::string& node,
                                      runtime::Settings settings);
runtime::Plan plan_for(const runtime::Prepared& prepared, const std::vector<Shape>& input_shapes);
/// The operators of the nodes that launch kernels, in order.
std::vector<std::string> kernel_ops(const runtime::Prepared& prepared);

struct Trial {
  runtime::Settings settings;
  bool out_of_order = false;
  double tolerance = 1e-4;
};

/// Runs each set of inputs on the device in poisoned memory, and checks that the outputs match the reference,
/// that no byte outside the launches' outputs changed, and that launches which share bytes are ordered.
CompiledModel check_against_reference(const Model& model, const std::vector<TensorMap>& runs,
                                      Trial trial = {});

/// A folder that is removed with all it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }
  /// Gives the new file's path.
  std::filesystem::path write(const std::string& name, std::string_view contents) const;

 private:
  std::filesystem::path path_;
};

std::string contents_of(const std::filesystem::path& file);

}  // namespace clarinet::tests
