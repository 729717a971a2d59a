// A libFuzzer target for one of the readers of users' files, which CLARINET_READER names. Any outcome but a
// result or a clarinet::Error is a finding.
#include <unistd.h>

#include <fstream>

#include "clarinet/error.hpp"
#include "clarinet/io.hpp"
#include "clarinet/onnx.hpp"

namespace {

using namespace clarinet;
namespace fs = std::filesystem;

void read_model(const fs::path& file, std::string_view bytes) {
  const Model model = bytes.starts_with('{') ? Model::from_json(std::string{bytes}) : Model::load(file);
  model.to_json();
}

void read_tensor(const fs::path& file, std::string_view bytes) {
  const Tensor tensor = bytes.starts_with("PK")     ? load_npz(file, "x")
                        : bytes.starts_with('\x93') ? load_npy(file)
                                                    : load_onnx_tensor(file);
  to_npy(as_input(tensor, {"x", DType::F16, {"n", "length"}}));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer gives the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const std::string reader =
      std::getenv("CLARINET_READER") != nullptr ? std::getenv("CLARINET_READER") : "model";
  static const fs::path file = fs::temp_directory_path() / ("clarinet-fuzz-" + std::to_string(getpid()));
  std::ofstream{file, std::ios::binary}.write(data, static_cast<std::streamsize>(size));
  try {
    if (reader == "model") read_model(file, {data, size});
    if (reader == "onnx") import_onnx(file);
    if (reader == "tensor") read_tensor(file, {data, size});
  } catch (const Error& error) {
    if (std::string_view{error.what()}.empty()) throw;
  }
  fs::remove(file);
  return 0;
}
