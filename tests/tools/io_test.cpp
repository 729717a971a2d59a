#include <stb_image_write.h>

#include <random>

#include "clarinet/io.hpp"
#include "clarinet/onnx.hpp"
#include "tests/harness/onnx_models.hpp"
#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using namespace std::string_literals;
using Numbers = std::vector<double>;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + static_cast<char>(header.size()) +
         std::string(version == 1 ? 1 : 3, '\0') + header + data;
}

/// 16 by 32, red in its top left quarter and black elsewhere.
std::string jpeg_with_orientation(char orientation) {
  Tensor pixels{DType::U8, {16, 32, 3}};
  Tensor red = pixels.cropped(0, 0, 8).cropped(1, 0, 16).cropped(2, 0, 1);
  for (std::int64_t i = 0; i < red.size(); ++i) red.set_integer(i, 255);
  std::string file;
  const auto append = [](void* text, void* data, int size) {
    static_cast<std::string*>(text)->append(static_cast<char*>(data), size);
  };
  stbi_write_jpg_to_func(append, &file, 32, 16, 3, pixels.data(), 95);
  return file.insert(2, "\xFF\xE1\0\x22"s + "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s +
                            orientation + std::string(7, '\0'));
}

TEST_CASE("a .npy file keeps every type, in logical order") {
  const TemporaryFolder folder;
  for (const DType dtype : all_types) {
    for (const Shape& shape : {Shape{}, {5}, {0, 3}, {2, 3, 4, 5}}) {
      const Tensor tensor = seeded(shape, dtype).in_format(shape.size() == 4 ? Format::Fyxb : Format::Bfyx);
      check_close(load_npy(folder.write("a.npy", to_npy(tensor))), tensor, 0);
    }
  }
}

TEST_CASE("a .npy file may be big-endian, in Fortran order or of a later version") {
  const TemporaryFolder folder;
  const std::string header = "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }\n";
  const Tensor tensor = load_npy(folder.write("a.npy", npy(header, "\0\1\0\4\0\2\0\5\0\3\1\0"s, 3)));
  CHECK(tensor.shape() == Shape{2, 3});
  CHECK(numbers_of(tensor) == Numbers{1, 2, 3, 4, 5, 256});
}

TEST_CASE("a bad input file is refused by name") {
  const TemporaryFolder folder;
  const TensorInfo input{"x", DType::I8, {2}};
  const auto refusal = [&](const std::string& name, const std::string& contents) {
    return error_of([&] { load_input(folder.write(name, contents), input); });
  };
  const std::string whole = to_npy(Tensor::of<std::int64_t>({2}, {1, 300}));
  check_mentions(refusal("cut.npy", whole.substr(0, whole.size() - 1)),
                 {"cut.npy", "found 15 bytes", "expected 16"});
  check_mentions(refusal("wide.npy", whole), {"wide.npy", "300", "i8"});
  check_mentions(refusal("real.npy", to_npy(seeded({2}))), {"real.npy", "holds f32", "expected i8"});
  check_mentions(refusal("text.npy", "1, 2, 3, 4, 5, 6"), {"text.npy", "expected a .npy file"});
  check_mentions(refusal("words.npy", npy("{'descr': '<U3', 'fortran_order': False, 'shape': (), }", "abc")),
                 {"words.npy", "U3"});
  check_mentions(refusal("a.jpg", "not a photo"), {"a.jpg", "expected a JPEG"});
  check_mentions(refusal("b.jpg", jpeg_with_orientation(1)), {"b.jpg", "found an image", "i8 [2]"});
  check_mentions(error_of([&] { load_input(folder / "absent.npy", input); }), {"absent.npy", "No such file"});
}

TEST_CASE("bytes that are not UTF-8 are quoted one by one") {
  const TemporaryFolder folder;
  for (const char* name : {"a.npz", "a.png"})
    check_mentions(error_of([&] { load_input(folder.write(name, "a\xFF\xF5"), {}); }), {R"("a\xff\xf5")"});
  check_mentions(error_of([&] { import_onnx(folder.write("a.onnx", "\xFF\xF5")); }), {R"("\xff\xf5")"});
  check_mentions(error_of([&] { Model::load(folder.write("a.clnet", "1234567\xF0")); }), {R"("567\xf0")"});
  check_mentions(
      error_of([&] {
        load_npy(folder.write("a.npy", npy("{'descr': '<f4', 'fortran_order': False, 'shape': (\xE8", "")));
      }),
      {R"("\xe8")"});
}

TEST_CASE("a damaged tensor or ONNX model gives an error or a result, and never a crash") {
  const TemporaryFolder folder;
  const auto refusals = [&](const std::string& whole,
                            const std::function<void(const std::filesystem::path&)>& read) {
    std::mt19937 random{5};
    int refused = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      std::string bytes = whole;
      bytes[random() % bytes.size()] = static_cast<char>(random());
      if (trial % 10 == 0) bytes.resize(random() % bytes.size());
      refused += error_of([&] { read(folder.write("file", bytes)); }).empty() ? 0 : 1;
    }
    return refused;
  };
  CHECK(refusals(to_npy(seeded({2, 3})), load_npy) > 200);
  using namespace onnx_text;
  const std::string graph = input("x", {"n", 1, 4, 4}) + initialiser("w", seeded({2, 1, 2, 2})) +
                            initialiser("sizes", Shape{0, -1}) +
                            node("Conv", "x w", "map", integers("strides", {2, 2})) +
                            node("Reshape", "map sizes", "y");
  CHECK(refusals(model(17, graph), [](const std::filesystem::path& file) { import_onnx(file); }) > 200);
}

TEST_CASE("a photo is turned as its EXIF data says") {
  const TemporaryFolder folder;
  // Where each orientation shows the stored top left corner: whether at the bottom, and whether on the right.
  const std::array<std::pair<int, int>, 8> corners{
      {{0, 0}, {0, 1}, {1, 1}, {1, 0}, {0, 0}, {0, 1}, {1, 1}, {1, 0}}};
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const Tensor image = load_image(folder.write("a.JPG", jpeg_with_orientation(orientation)));
    REQUIRE(image.shape() == (orientation < 5 ? Shape{16, 32, 3} : Shape{32, 16, 3}));
    const auto [bottom, right] = corners[orientation - 1];
    CHECK(image.cropped(0, bottom * (image.shape()[0] - 1), 1)
              .cropped(1, right * (image.shape()[1] - 1), 1)
              .real(0) > 200);
  }
}

TEST_CASE("preprocessing crops the middle and normalises each channel") {
  Tensor image{DType::U8, {20, 60, 3}};
  Tensor middle = image.cropped(1, 10, 40);
  for (std::int64_t i = 0; i < middle.size(); ++i) middle.set_integer(i, i % 3 * 51);
  const Preprocessing steps{
      .height = 2, .width = 2, .crop_fraction = 0.5F, .mean = {0.1F}, .deviation = {1, 0.5F, 0.1F}};
  const Tensor planar = preprocess(image, {"x", DType::F32, {"n", 3, "h", "w"}, Format::Bfyx, steps});
  check_close(
      planar,
      Tensor::of<float>({1, 3, 2, 2}, {-0.1F, -0.1F, -0.1F, -0.1F, 0.2F, 0.2F, 0.2F, 0.2F, 3, 3, 3, 3}),
      1e-5);
  CHECK(numbers_of(preprocess(image, {"x", DType::U8, {1, "h", "w", 3}})) == numbers_of(image));
}

TEST_CASE("an input with a fixed side of 0 takes no image") {
  check_mentions(error_of([] { preprocess({DType::U8, {2, 2, 3}}, {"x", DType::F32, {1, 3, 0, 4}}); }),
                 {"input 'x'", "4x0"});
}

TEST_CASE("top classes come from logits or from probabilities") {
  CHECK(top_classes(Tensor::of<float>({3}, {0.2F, 0.7F, 0.1F}), 2)[0].probability == doctest::Approx(0.7));
  const std::vector<ClassScore> classes = top_classes(Tensor::of<float>({1, 2}, {-1, 1}), 5);
  REQUIRE(classes.size() == 2);
  CHECK(classes[0].index == 1);
  CHECK(classes[0].probability == doctest::Approx(0.880797));
}

}  // namespace
}  // namespace clarinet::tests
