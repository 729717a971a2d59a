#include "clarinet/predictor.hpp"

#include "runtime/api/builder_state.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

Tensor photo(std::int64_t height, std::int64_t width, unsigned seed = 0) {
  Tensor pixels{DType::U8, {height, width, 3}};
  const Tensor noise = seeded(pixels.shape(), DType::F32, seed, 50);
  for (std::int64_t i = 0; i < pixels.size(); ++i) pixels.set_real(i, 128 + noise.real(i));
  return pixels;
}

std::vector<Image> photos() {
  return {photo(40, 23), photo(9, 31, 1), photo(16, 12, 2), photo(1, 1, 3), photo(70, 71, 4)};
}

/// A level may round the other way.
void check_levels(const Tensor& found, const Tensor& expected) {
  REQUIRE(found.shape() == expected.shape());
  double largest = 0;
  double sum = 0;
  for (std::int64_t i = 0; i < found.size(); ++i) {
    largest = std::max(largest, std::abs(found.real(i) - expected.real(i)));
    sum += std::abs(found.real(i) - expected.real(i));
  }
  CHECK(largest <= 1);
  CHECK(sum <= 0.01 * static_cast<double>(found.size()));
}

TEST_CASE("every fit and filter gives the host's pixels on the device, for a batch of any sizes") {
  using enum Fitting;
  for (const Preprocessing& steps : {Preprocessing{16, 12, 0.8F},
                                     {16, 12, 0.8F, {}, {}, Crop, ImageFilter::Bilinear},
                                     {16, 12, 1, {}, {}, Stretch, ImageFilter::Bicubic, false, true},
                                     {.height = 16,
                                      .width = 12,
                                      .fit = Letterbox,
                                      .filter = ImageFilter::Bilinear,
                                      .antialias = false,
                                      .fill = 7,
                                      .multiple = 4},
                                     {.height = 10, .width = 10, .fit = ShortSide, .long_side = 20},
                                     {.height = 14, .width = 14, .fit = LeastScaling, .multiple = 7}}) {
    const TensorInfo input{"x", DType::U8, {"n", steps.fit == Crop ? 1 : 3, "h", "w"}, Format::Bfyx, steps};
    Builder b;
    b.output("y", b.input(input));
    const std::vector<Prediction> found = Predictor{b.build(), device(), {}, {.batch = 3}}.predict(photos());
    for (std::size_t i = 0; i < found.size(); ++i)
      check_levels(found[i].outputs.at("y"), preprocess(std::get<Tensor>(photos()[i]), input));
  }
}

TEST_CASE("a batch of 1 is widened only if no node mixes its images") {
  const auto batch_of = [](const std::function<Value(Builder&, const Value&)>& finish) {
    Builder b;
    b.output("y", finish(b, b.add(ReshapeDef{}, {conv(b, b.input("x", DType::F32, {1, 3, 6, 6}), 4, 3),
                                                 b.integers({1, 4, 36})})));
    const Predictor wide{b.build(), device(), {}, {.batch = 4}};
    const std::vector<Prediction> found = wide.predict(photos());
    const Predictor single{b.build(), device()};
    for (std::size_t i = 0; i < found.size(); ++i)
      check_close(found[i].outputs.at("y"), single.predict(photos()[i]).outputs.at("y"), 1e-4);
    return wide.model().outputs()[0].shape[0].size;
  };
  CHECK(batch_of([](Builder& b, const Value& x) { return b.add(SoftmaxDef{}, {x}); }) == 4);
  CHECK(batch_of([](Builder& b, const Value& x) {
          return b.add(MatMulDef{}, {b.add(FlattenDef{}, {x}), b.constant(seeded({144, 5}))});
        }) == 4);
  CHECK(batch_of([](Builder& b, const Value& x) { return b.add(ReduceDef{.axes = {2}}, {x}); }) == 4);
  CHECK(batch_of([](Builder& b, const Value& x) {
          return b.add(Function::Mul, {x, b.add(SoftmaxDef{.axis = 0}, {x})});
        }) == 1);
  CHECK(batch_of([](Builder& b, const Value& x) {
          return b.add(Function::Sub, {x, b.add(ReduceDef{}, {x})});
        }) == 1);
}

TEST_CASE("maps of classes and depths come back in a frame's pixels") {
  for (const HeadKind kind : {HeadKind::ClassMap, HeadKind::DepthMap}) {
    Builder b;
    b.output("maps", conv(b, b.input("x", DType::F32, {1, 3, 8, 8}), 5, 3, 2));
    b.internal().head = HeadDef{.kind = kind, .outputs = {"maps"}};
    const Model model =
        for_frames(Model::from_json(b.build().to_json()), {.letterbox = true, .own_outputs = false});
    const TensorMap inputs{{"frame", photo(16, 8)}};
    check_against_reference(model, {inputs});
    CHECK(reference_outputs(model, inputs).begin()->second.shape() == Shape{16, 8});
  }
}

TEST_CASE("a list of files and arrays gives each one's own detections, and names one that fails") {
  const Predictor predictor{Model::load("examples/shapes/shapes.clnet"),
                            device(),
                            {.detection = {.max_detections = 4}},
                            {.batch = 2}};
  const Tensor scene = load_image("examples/shapes/scene.jpg");
  const std::vector<Detection> alone = predictor.detect(scene);
  REQUIRE(alone.size() == 4);
  const auto found = predictor.detect({Tensor{DType::U8, scene.shape()}, "examples/shapes/scene.jpg", scene});
  CHECK(found[0].empty());
  for (const std::size_t image : {1, 2}) {
    REQUIRE(found[image].size() == 4);
    for (std::size_t i = 0; i < 4; ++i) CHECK(found[image][i].box[2] == doctest::Approx(alone[i].box[2]));
  }
  check_mentions(error_of([&] { predictor.detect({scene, "missing.jpg"}); }), {"missing.jpg"});
  check_mentions(error_of([&] { predictor.detect({scene, seeded({3, 4, 4})}); }),
                 {"image 1", "u8 [height,width,3]"});
}

TEST_CASE("labels are drawn in their own letters") {
  const auto drawn = [](const std::string& name) {
    Builder b;
    b.output("y", b.input("x", DType::F32, {1}));
    b.set_class_names({name});
    return numbers_of(
        draw_detections(Tensor{DType::U8, {40, 120, 3}}, {{.box = {2, 20, 50, 38}, .score = 1}}, b.build()));
  };
  CHECK(drawn("é") != drawn("è"));
  CHECK(drawn("猫") != drawn("犬"));
  CHECK(drawn("\xFF") == drawn("\uFFFD"));
}

}  // namespace
}  // namespace clarinet::tests
