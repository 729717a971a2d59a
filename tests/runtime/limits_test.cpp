#include <future>
#include "clarinet/io.hpp"
#include "runtime/exec/compiled.hpp"

#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

/// Runs the model with the portable kernels of a GPU that allows little.
void check_within_small_limits(const Model& model, const TensorMap& inputs) {
  const ocl::DeviceInfo small{.can = {.simt = true},
                              .compute_units = 4,
                              .max_group_size = 64,
                              .local_bytes = 16384,
                              .groups_in_depth = device().internal()->info().groups_in_depth};
  const CompiledModel result = check_against_reference(
      model, {inputs},
      {.settings = {.adjust_device = [&](ocl::DeviceInfo& info) { info = small; }}, .tolerance = 1e-3});
  const runtime::Compiled& compiled = *result.internal();
  for (std::size_t i = 0; i < compiled.prepared.programs.size(); ++i) {
    const ocl::ProgramSpec& spec = compiled.prepared.programs[i].spec;
    const std::string name{spec.source->name};
    INFO(name);
    const cl::Kernel kernel{compiled.programs->get(i), name.c_str()};
    const cl::Device on = compiled.programs->get(i).getInfo<CL_PROGRAM_DEVICES>().at(0);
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

TEST_CASE("constants that would take long to fold are left to the device") {
  Builder b;
  const Value square = b.constant(seeded({1000, 1000}));
  Value chain = b.add(ExpandDef{}, {b.scalar(1), b.integers({1000, 1000})});
  for (int i = 0; i < 100; ++i) chain = b.add(Function::Neg, {chain});
  b.output("product", b.add(MatMulDef{}, {square, square}));
  b.output("chain", chain);
  const std::vector<std::string> kernels = kernel_ops(prepared(b.build()));
  CHECK(std::ranges::count(kernels, "MatMul") == 1);
  CHECK(std::ranges::contains(kernels, "Elementwise"));
}

TEST_CASE("where sizes are free, the first run builds what it needs, and a thread the rest") {
  Builder b;
  const Value x = conv(b, b.input("x", DType::F32, {1, 4, "h", "w"}), 32);
  b.output("y", b.add(ElementwiseDef{.function = Function::LeakyRelu, .alpha = 0.123F}, {x}));
  const Model model = b.build();
  const auto as_nvidia = [](ocl::DeviceInfo& info) {
    info.is_known = info.can.simt = info.can.build_in_parallel = true;
  };
  const runtime::Settings settings{.options = {.cache_dir = {}}, .adjust_device = as_nvidia};
  const CompiledModel compiled{
      std::make_shared<const runtime::Compiled>(model, device().internal(), settings)};
  const auto missing = [&] {
    return std::ranges::count_if(compiled.internal()->prepared.programs, [](const auto& program) {
      return !device().internal()->programs().holds(program.spec, {});
    });
  };
  REQUIRE(missing() > 2);

  const TensorMap inputs{{"x", seeded({1, 4, 5, 6})}};
  check_close(Session{compiled}.run(inputs).at("y"), reference_outputs(model, inputs).at("y"), 1e-3);
  for (int waits = 0; waits < 1200 && missing() > 0; ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds{100});
  CHECK(missing() == 0);
  compiled.finish_builds();
  const runtime::Compiled again{model, device().internal(), settings};
  CHECK(again.programs->urgent().size() == again.prepared.programs.size());
}

TEST_CASE("two sessions run one kernel on few and on very many work-groups at once") {
  Builder b;
  b.output("y", b.add(Function::Neg, {b.input("x", DType::I8, {"n", 1})}));
  const CompiledModel model = compile(b.build(), device());
  const auto run = [&](std::int64_t size, int times) {
    Tensor x{DType::I8, {size, 1}};
    for (std::int64_t i = 0; i < size; i += 1009) x.set_integer(i, 1 + i % 100);
    Session session{model};
    Tensor y;
    while (times-- > 0) y = session.run({{"x", x}}).at("y");
    return std::ranges::equal(x.values<std::int8_t>(), y.values<std::int8_t>(), {}, std::negate{});
  };
  auto narrow = std::async(std::launch::async, run, 1 << 20, 200);
  CHECK(run(70000L * 512, 3));
  CHECK(narrow.get());
}

}  // namespace
}  // namespace clarinet::tests
