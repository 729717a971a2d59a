// Runs ONNX's node tests on the device, with every input fed at run time.
// Usage: onnx_node_tests FOLDER [PART PARTS], where the last two share the cases among processes.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "clarinet/clarinet.hpp"
#include "clarinet/onnx.hpp"

namespace {

namespace fs = std::filesystem;
using namespace clarinet;

/// Where ONNX's reference differs from both PyTorch and ONNX Runtime, as docs/onnx.md says.
const std::set<std::string> known_to_differ{"test_resize_downsample_scales_linear_align_corners",
                                            "test_resize_downsample_scales_cubic_align_corners"};

/// With the tolerances of ONNX's own runner. Gives "" if the tensors agree.
std::string difference(const Tensor& actual, const Tensor& expected) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return fmt::format("found {} {}, expected {} {}", to_string(actual.dtype()), to_string(actual.shape()),
                       to_string(expected.dtype()), to_string(expected.shape()));
  }
  for (std::int64_t i = 0; i < expected.size(); ++i) {
    const double got = actual.real(i);
    const double wanted = expected.real(i);
    const bool is_near = got == wanted || (std::isnan(got) && std::isnan(wanted)) ||
                         std::abs(got - wanted) <= 1e-7 + 1e-3 * std::abs(wanted);
    if (is_float(expected.dtype()) ? !is_near : actual.integer(i) != expected.integer(i)) {
      return fmt::format("element {} is {}, expected {}", i, got, wanted);
    }
  }
  return "";
}

std::string failure_of(const fs::path& folder, const Device& device) try {
  const Model model = import_onnx(folder / "model.onnx");
  const auto stored = [&](const char* kind, std::size_t index) {
    return load_onnx_tensor(folder / "test_data_set_0" / fmt::format("{}_{}.pb", kind, index));
  };
  TensorMap inputs;
  for (std::size_t i = 0; i < model.inputs().size(); ++i) inputs[model.inputs()[i].name] = stored("input", i);
  Session session{compile(model, device)};
  const TensorMap outputs = session.run(inputs);
  bool has_values = false;
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    const Tensor& output = outputs.at(model.outputs()[i].name);
    if (const std::string found = difference(output, stored("output", i)); !found.empty())
      return model.outputs()[i].name + ": " + found;
    has_values = has_values || output.size() > 0;
  }
  return has_values && session.statistics().launches == 0 ? "it launched no kernel" : "";
} catch (const Error& error) {
  return error.what();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 4) throw std::runtime_error{"usage: onnx_node_tests FOLDER [PART PARTS]"};
  const int part = argc == 4 ? std::stoi(argv[2]) : 0;
  const int parts = argc == 4 ? std::stoi(argv[3]) : 1;
  std::set<fs::path> cases;
  for (const fs::directory_entry& entry : fs::directory_iterator{argv[1]}) {
    if (exists(entry.path() / "model.onnx")) cases.insert(entry.path());
  }
  const Device device = Device::best();
  int passed = 0;
  int failed = 0;
  int differing = 0;
  for (std::int64_t index = 0; const fs::path& folder : cases) {
    if (index++ * parts / std::ssize(cases) != part) continue;
    const std::string failure = failure_of(folder, device);
    const bool is_meant =
        known_to_differ.contains(folder.filename().string()) && failure.contains(": element ");
    if (!failure.empty())
      fmt::print("{}{}: {}\n", folder.filename().string(), is_meant ? " differs on purpose" : "", failure);
    ++(failure.empty() ? passed : is_meant ? differing : failed);
  }
  fmt::print("{} passed, {} differ on purpose, {} failed\n", passed, differing, failed);
  return failed == 0 && passed > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
