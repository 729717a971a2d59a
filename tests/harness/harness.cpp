#include "tests/harness/harness.hpp"

#include <cmath>
#include <cstdlib>
#include <random>

#include "runtime/exec/executor.hpp"
#include "runtime/format/contents.hpp"
#include "runtime/graph/host_run.hpp"
#include "tests/harness/footprints.hpp"

namespace clarinet::tests {
namespace {

void check_one_run(runtime::Executor& executor, const runtime::Compiled& compiled, const Model& model,
                   const TensorMap& inputs, const Trial& trial) {
  constexpr std::uint8_t poison = 0xFF;
  runtime::GraphRunner& runner = executor.runner();
  const cl::CommandQueue& queue = executor.main_queue();
  // With several segments, the plans are known only once the graph has run.
  const bool is_one_plan = compiled.prepared.segments[0].boundary.empty();
  executor.upload(inputs);
  executor.wait();
  std::vector<std::uint8_t> arena(std::max<std::size_t>(runner.plan().arena_bytes, 1), poison);
  queue.enqueueWriteBuffer(runner.arena(), CL_TRUE, 0, arena.size(), arena.data());
  executor.upload(inputs);
  executor.enqueue();
  const TensorMap outputs = executor.download();
  for (const auto& [name, expected] : reference_outputs(model, inputs)) {
    INFO("output ", name);
    check_close(outputs.at(name), expected, trial.tolerance);
  }
  CHECK(first_race(compiled.prepared, runner.plan(), runner.schedule(), trial.out_of_order) == "");
  if (!is_one_plan) return;
  queue.enqueueReadBuffer(runner.arena(), CL_TRUE, 0, arena.size(), arena.data());
  CHECK(first_stray_write(compiled.prepared, runner.plan(), arena, poison) == "");
}

}  // namespace

const Device& device() {
  const char* wanted = std::getenv("CLARINET_TEST_DEVICE");
  // Never destroyed, since Oclgrind cannot be called once the program is exiting.
  static const auto* chosen = new Device{wanted == nullptr ? Device::best() : Device::find(wanted)};
  return *chosen;
}

bool has_hopper() { return device().internal()->info().can.wgmma; }
bool has_mma() { return device().internal()->info().can.mma_sync; }

void report_skip(const std::string& reason) { fmt::print("SKIPPED: {}\n", reason); }

unsigned setting(const char* name, unsigned otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoul(text);
}

Tensor seeded(const Shape& shape, DType dtype, unsigned seed, double scale) {
  Tensor tensor{dtype, shape};
  std::mt19937 random{seed * 7919 + static_cast<unsigned>(tensor.size())};
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double uniform = std::ldexp(static_cast<double>(random()), -31) - 1;
    if (is_float(dtype)) {
      tensor.set_real(i, uniform * std::sqrt(3.0) * scale);
    } else {
      // i64 gets values that neither f32 nor i32 holds.
      const auto small = static_cast<std::int64_t>(uniform * 100);
      tensor.set_integer(i, dtype == DType::Bool  ? small % 2
                            : dtype == DType::I64 ? small * 10000000019
                                                  : small);
    }
  }
  return tensor;
}

std::vector<double> numbers_of(const Tensor& tensor) {
  std::vector<double> numbers(tensor.size());
  for (std::int64_t i = 0; i < tensor.size(); ++i) numbers[i] = tensor.real(i);
  return numbers;
}

void check_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  REQUIRE(to_string(actual.dtype()) == to_string(expected.dtype()));
  REQUIRE(to_string(actual.shape()) == to_string(expected.shape()));
  const std::vector<double> wanted = numbers_of(expected);
  const double deviation = runtime::deviation_of(expected);
  if (expected.size() > 8 && is_float(expected.dtype()))
    CHECK_MESSAGE(deviation > 0, "a constant output proves nothing");
  const double rounding = expected.dtype() == DType::F16 ? 2e-3 : 1e-6;
  double worst = 0;
  std::string mismatch;
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.real(i);
    if (is_float(expected.dtype()) ? got == wanted[i] || (std::isnan(got) && std::isnan(wanted[i]))
                                   : actual.integer(i) == expected.integer(i)) {
      continue;
    }
    const double error = std::abs(got - wanted[i]);
    const bool is_near = is_float(expected.dtype()) && std::isfinite(error) &&
                         error <= tolerance * deviation + rounding * std::abs(wanted[i]);
    if (is_near || (!mismatch.empty() && !(error > worst))) continue;
    worst = error;
    mismatch =
        fmt::format("element {} of {} is {}, expected {}", i, to_string(expected.shape()), got, wanted[i]);
  }
  CHECK(mismatch == "");
}

std::string error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void check_mentions(const std::string& text, std::initializer_list<std::string> pieces) {
  for (const std::string& piece : pieces) {
    CHECK_MESSAGE(text.contains(piece), "expected \"", piece, "\" in \"", text, "\"");
  }
}

TensorMap reference_outputs(const Model& model, const TensorMap& inputs) {
  const runtime::Graph& graph = model.internal().graph;
  TensorMap outputs;
  for (const Tensor& result : run_in_order(graph, ordered_inputs(graph, inputs)))
    outputs.emplace(graph.outputs()[outputs.size()].name, result);
  return outputs;
}

runtime::Prepared prepared(const Model& model, const runtime::Settings& settings,
                           const ocl::DeviceInfo& info) {
  return runtime::prepare(model.internal().graph, info, settings);
}

std::vector<std::string> variants_for(const Model& model, const std::string& node,
                                      runtime::Settings settings) {
  settings.keeps_offers = true;
  std::vector<std::string> names;
  for (const auto all = prepared(model, settings, device().internal()->info());
       const auto& running : all.nodes) {
    for (const ops::Offer& offer : offers_of(running)) {
      if (running.node->name == node) names.push_back(offer.variant);
    }
  }
  return names;
}

runtime::Plan plan_for(const runtime::Prepared& prepared, const std::vector<Shape>& input_shapes) {
  runtime::Values values = prepared.graph.values();
  set_input_shapes(prepared, input_shapes, values);
  return make_plan(prepared, 0, values);
}

std::vector<std::string> kernel_ops(const runtime::Prepared& prepared) {
  std::vector<std::string> names;
  names.reserve(prepared.nodes.size());
  for (const auto& running : prepared.nodes) names.emplace_back(EnumNameOp(running.node->op.type));
  return names;
}

CompiledModel check_against_reference(const Model& model, const std::vector<TensorMap>& runs, Trial trial) {
  trial.settings.guard_bytes = 512;
  const auto compiled = std::make_shared<const runtime::Compiled>(model, device().internal(), trial.settings);
  // On a queue that promises no order, a missing dependency can show.
  const cl::CommandQueue unordered =
      trial.out_of_order ? compiled->device->make_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
                         : cl::CommandQueue{};
  runtime::Executor executor{compiled, {.queues = 3, .queue = unordered()}};
  for (const TensorMap& inputs : runs) check_one_run(executor, *compiled, model, inputs, trial);
  return CompiledModel{compiled};
}

TemporaryFolder::TemporaryFolder() {
  std::string name = (std::filesystem::temp_directory_path() / "clarinet-test-XXXXXX").string();
  REQUIRE(mkdtemp(name.data()) != nullptr);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::string& name, std::string_view contents) const {
  write_file(path_ / name, {contents});
  return path_ / name;
}

std::string contents_of(const std::filesystem::path& file) { return std::string{read_file(file).text()}; }

}  // namespace clarinet::tests
