#include "clarinet/io.hpp"
#include "runtime/exec/compiled.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

/// Runs the model with the portable kernels of a GPU that allows little.
void check_within_small_limits(const Model& model, const TensorMap& inputs) {
  const ocl::DeviceInfo small{.is_gpu = true, .compute_units = 4, .max_group_size = 64, .local_bytes = 16384};
  const CompiledModel result = check_against_reference(
      model, {inputs},
      {.settings = {.adjust_device = [&](ocl::DeviceInfo& info) { info = small; }}, .tolerance = 1e-3});
  const runtime::Compiled& compiled = *result.internal();
  for (std::size_t i = 0; i < compiled.programs.size(); ++i) {
    const ocl::ProgramSpec& spec = compiled.prepared.programs[i].spec;
    const std::string name{spec.source->name};
    INFO(name);
    const cl::Kernel kernel{compiled.programs[i], name.c_str()};
    const cl::Device on = compiled.programs[i].getInfo<CL_PROGRAM_DEVICES>().at(0);
    CHECK(std::stoi(spec.defines.at("GROUP")) <= small.max_group_size);
    CHECK(kernel.getWorkGroupInfo<CL_KERNEL_LOCAL_MEM_SIZE>(on) <= small.local_bytes);
  }
}

TEST_CASE("a classifier's kernels respect a GPU's small limits") {
  check_within_small_limits(branching_network(), {{"x", seeded({2, 3, 21, 18})}});
}

TEST_CASE("a detector's kernels respect a GPU's small limits") {
  const std::filesystem::path example = "examples/shapes";
  const Model model = Model::load(example / "shapes.clnet");
  check_within_small_limits(model, {{"image", load_input(example / "scene.jpg", model.inputs()[0])}});
}

}  // namespace
}  // namespace clarinet::tests
