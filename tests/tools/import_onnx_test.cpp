#include "clarinet/onnx.hpp"
#include "tests/harness/onnx_models.hpp"

namespace clarinet::tests {
namespace {

using namespace onnx_text;
using Numbers = std::vector<double>;
namespace fs = std::filesystem;

const Tensor matrix = Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6});

Model imported(int opset, const std::string& graph, const ImportOptions& options = {}) {
  const TemporaryFolder folder;
  return import_onnx(folder.write("m.onnx", model(opset, input("x", {"n", 3}) + graph)), options);
}

Numbers result_of(int opset, const std::string& graph) {
  return numbers_of(reference_outputs(imported(opset, graph), {{"x", matrix}}).at("y"));
}

TEST_CASE("attributes that later opsets made inputs mean the same") {
  const Tensor two = Tensor::of<float>({}, {2});
  const Numbers clipped{2, 2, 3, 4, 5, 6};
  CHECK(result_of(6, node("Clip", "x", "y", real("min", 2))) == clipped);
  CHECK(result_of(13, initialiser("low", two) + node("Clip", "x low -", "y")) == clipped);
  const Numbers padded{2, 1, 2, 3, 2, 4, 5, 6};
  CHECK(result_of(2, node("Pad", "x", "y", integers("pads", {0, 1, 0, 0}) + real("value", 2))) == padded);
  CHECK(result_of(18, initialiser("p", Shape{1, 0}) + initialiser("v", two) + initialiser("a", Shape{-1}) +
                          node("Pad", "x p v a", "y")) == padded);
  CHECK(result_of(9, node("Slice", "x", "y",
                          integers("starts", {1}) + integers("ends", {9}) + integers("axes", {1}))) ==
        Numbers{2, 3, 5, 6});
  CHECK(result_of(11, node("ReduceMean", "x", "y", integers("axes", {1}))) == Numbers{2, 5});
  CHECK(result_of(18, initialiser("a", Shape{1}) + node("ReduceMean", "x a", "y")) == Numbers{2, 5});
  CHECK(result_of(11, node("Split", "x", "a y", integer("axis", 1) + integers("split", {1, 2}))) ==
        Numbers{2, 3, 5, 6});
  CHECK(result_of(18, node("Split", "x", "a y", integer("axis", 1))) == Numbers{3, 6});
}

TEST_CASE("softmax takes all later axes before opset 13, and one from then on") {
  CHECK(result_of(11, node("Softmax", "x", "y", integer("axis", 0)))[5] == doctest::Approx(0.633691));
  CHECK(result_of(13, node("Softmax", "x", "y", integer("axis", 0)))[5] == doctest::Approx(0.952574));
}

TEST_CASE("Gemm transposes and scales") {
  const std::string options =
      integer("transA", 1) + integer("transB", 1) + real("alpha", 2) + real("beta", 0.5F);
  CHECK(result_of(13, initialiser("w", Tensor::of<float>({1, 2}, {1, 10})) +
                          initialiser("c", Tensor::of<float>({1}, {2})) +
                          node("Gemm", "x w c", "y", options)) == Numbers{83, 105, 127});
}

TEST_CASE("shape arithmetic follows a named batch, and listed initialisers are no inputs") {
  const Model model =
      imported(13, initialiser("zero", Shape{0}) + initialiser("rest", Shape{1, -1}) + input("rest", {2}) +
                       node("Shape", "x", "s") + node("Gather", "s zero", "n") +
                       node("Concat", "n rest", "t", integer("axis", 0)) + node("Reshape", "x t", "y"));
  CHECK(model.inputs().size() == 1);
  CHECK(to_string(model.outputs()[0].shape) == "[n,1,3]");
}

TEST_CASE("clarinet's own operators take the schema's attributes") {
  CHECK(result_of(17, node("clarinet.Crop", "x", "y",
                           integers("size", {1, 2}) + integers("offsets", {1, 1}))) == Numbers{5, 6});
  CHECK(result_of(17, node("clarinet.Elementwise", "x", "y",
                           text("function", "hard_sigmoid") + real("alpha", 0.25F) +
                               integer("beta", -1)))[5] == 0.5);
  const auto refusal = [](const std::string& attribute) {
    return error_of([&] { imported(17, node("clarinet.Upsampling", "x", "y", attribute)); });
  };
  check_mentions(refusal(text("sample_type", "cubic")), {"node 'y'", "'cubic'", "nearest, bilinear"});
  check_mentions(refusal(integer("factor", 2)), {"node 'y'", "'factor'"});
  check_mentions(refusal(real("scale", 1.5F)), {"node 'y'", "1.5"});
}

TEST_CASE("half weights halve the file and keep the model in f32") {
  const std::string graph = initialiser("w", seeded({3, 4096})) + node("MatMul", "x w", "y");
  const Model small = imported(13, graph, {.half_weights = true});
  CHECK(small.bytes().size() < imported(13, graph).bytes().size() * 6 / 10);
  check_close(reference_outputs(small, {{"x", matrix}}).at("y"),
              reference_outputs(imported(13, graph), {{"x", matrix}}).at("y"), 2e-3);
}

TEST_CASE("weights may lie beside the model, and nowhere else") {
  const TemporaryFolder folder;
  fs::create_directory(folder / "model");
  const std::string data = "padding!" + std::string{reinterpret_cast<const char*>(matrix.data()), 12};
  folder.write("model/w.data", data);
  const fs::path outside = folder.write("secret.data", data);
  fs::create_symlink(outside, folder / "model/link.data");
  const auto with_data = [&](const std::string& location, int offset = 8) {
    const std::string weights = fmt::format(
        "initializer {{ name: 'w' data_type: 1 dims: 3 data_location: EXTERNAL external_data {{ key: "
        "'location' value: '{}' }} "
        "external_data {{ key: 'offset' value: '{}' }} external_data {{ key: 'length' value: '12' }} }} ",
        location, offset);
    return import_onnx(
        folder.write("model/m.onnx", model(13, input("x", {2, 3}) + weights + node("Mul", "x w", "y"))));
  };
  CHECK(numbers_of(reference_outputs(with_data("w.data"), {{"x", matrix}}).at("y")) ==
        Numbers{1, 4, 9, 4, 10, 18});
  for (const std::string& location :
       {std::string{"../secret.data"}, outside.string(), std::string{"link.data"}}) {
    check_mentions(error_of([&] { with_data(location); }),
                   {"m.onnx", "initialiser 'w'", "inside the model's folder"});
  }
  check_mentions(error_of([&] { with_data("w.data", 12); }), {"'w.data' has 20 bytes"});
  check_mentions(error_of([&] { with_data("lost.data"); }), {"lost.data", "No such file"});
}

TEST_CASE("a bad ONNX model is refused with its file and node") {
  const auto refusal = [](const std::string& graph) { return error_of([&] { imported(13, graph); }); };
  check_mentions(refusal(node("DFT", "x", "a") + node("DFT", "a", "b") + node("custom.Thing", "b", "y")),
                 {"m.onnx", "DFT (2, such as node 'a')", "custom.Thing (1"});
  check_mentions(refusal(node("Relu", "a", "y") + node("Relu", "y", "a")),
                 {"node 'a' (Relu)", "'y'", "cycle"});
  check_mentions(refusal(node("Pad", "x", "y", text("mode", "mirror"))), {"node 'y'", "'mirror'", "reflect"});
  check_mentions(refusal(node("Softmax", "x", "y", real("axis", 1))), {"node 'y'", "axis is FLOAT", "INT"});
  check_mentions(refusal(node("MatMul", "x x", "y") + initialiser("w", matrix) + node("MatMul", "x w", "z")),
                 {"node 'z'", "3 terms"});
  const TemporaryFolder folder;
  for (const char* contents : {"", "PK\3\4 a checkpoint"}) {
    check_mentions(error_of([&] { import_onnx(folder.write("other.onnx", contents)); }),
                   {"other.onnx", "expected a whole ONNX model"});
  }
}

}  // namespace
}  // namespace clarinet::tests
