#include "clarinet/io.hpp"
#include "tests/harness/commands.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

using Bytes = std::vector<std::uint8_t>;

/// It gives back what it is given.
Model identity(const TensorInfo& input) {
  Builder b;
  b.output("y", b.input(input));
  return b.build();
}

/// The reference's result, which the device must agree with.
TensorMap run_on(const Model& model, const Frame& frame) {
  check_against_reference(model, {inputs_of(frame)});
  return reference_outputs(model, inputs_of(frame));
}

TEST_CASE("RGB and BGR frames with a stride become what a photo becomes") {
  const Tensor padded = seeded({5, 9, 3}, DType::U8);
  const Tensor photo = padded.cropped(1, 0, 7);
  const Tensor swapped =
      Tensor{DType::U8, padded.shape(), {27, 3, -1}, 2, {std::shared_ptr<void>{}, padded.data()}}.clone();
  const Preprocessing steps{.mean = {0.1F, 0.2F, 0.3F}, .deviation = {0.5F, 2, 4}};
  for (const TensorInfo& input :
       {TensorInfo{"x", DType::F32, {"n", 3, "h", "w"}, Format::Bfyx, steps},
        TensorInfo{"x", DType::F16, {3, "h", "w"}}, TensorInfo{"x", DType::U8, {1, 5, 7, 3}},
        TensorInfo{"x", DType::F32, {1, 1, "h", "w"}}}) {
    for (const Pixels pixels : {Pixels::Rgb, Pixels::Bgr}) {
      const Frame frame{pixels, 5, 7, (pixels == Pixels::Rgb ? padded : swapped).data(), 27};
      check_close(run_on(for_frames(identity(input), {pixels}), frame).at("y"), preprocess(photo, input),
                  1e-5);
    }
  }
}

TEST_CASE("NV12 frames give the standards' colours") {
  const Model levels = identity({"x", DType::U8, {1, "h", "w", 3}});
  // Red, blue, white and green in each standard's own levels: a frame of 3x3, with a stride of 6.
  const auto check = [&](FrameOptions options, const Bytes& y, const Bytes& u, const Bytes& v) {
    options.pixels = Pixels::Nv12;
    const Bytes planes{y[0], y[0], y[1], 9,    9, 9, y[0], y[0], y[1], 9,    9, 9, y[2], y[2], y[3], 9, 9, 9,
                       u[0], v[0], u[1], v[1], 9, 9, u[2], v[2], u[3], v[3], 9, 9};
    const Tensor found = run_on(for_frames(levels, options), {Pixels::Nv12, 3, 3, planes.data(), 6}).at("y");
    const std::vector<double> expected{255, 0, 0, 255, 0,   0,   0,   0,   255, 255, 0, 0,   255, 0,
                                       0,   0, 0, 255, 255, 255, 255, 255, 255, 255, 0, 255, 0};
    REQUIRE(found.size() == 27);
    for (int i = 0; i < 27; ++i) CHECK(std::abs(found.real(i) - expected[i]) <= 1);
  };
  check({}, {81, 41, 235, 145}, {90, 240, 128, 54}, {240, 110, 128, 34});
  check({.bt709 = true}, {63, 32, 235, 173}, {102, 240, 128, 42}, {240, 118, 128, 26});
  check({.full_range = true}, {76, 29, 255, 150}, {85, 255, 128, 44}, {255, 107, 128, 21});
}

TEST_CASE("a frame is letterboxed or stretched, and boxes come back in its pixels") {
  Builder b;
  const Value x = b.input("x", DType::U8, {1, 3, 4, 4});
  b.output("y", b.add(GatherDef{.axis = 1}, {x, b.integers({0})}));
  b.output("boxes", b.constant(Tensor::of<float>({2, 4}, {1, 1.5, 3, 2.5, 0, 0, 4, 4})),
           {.role = Role::Boxes});
  const Model model = b.build();
  Bytes pixels(std::size_t{4} * 8 * 3);
  for (std::size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<std::uint8_t>(i / 3 % 8 * 10);
  const Frame frame{Pixels::Rgb, 4, 8, pixels.data()};

  const TensorMap boxed = run_on(for_frames(model, {.fill = 7}), frame);
  CHECK(numbers_of(boxed.at("y")) ==
        std::vector<double>{7, 7, 7, 7, 7, 25, 45, 63, 7, 25, 45, 63, 7, 7, 7, 7});
  CHECK(numbers_of(boxed.at("boxes")) == std::vector<double>{2, 1, 6, 3, 0, 0, 8, 4});
  const TensorMap stretched = run_on(for_frames(model, {.letterbox = false}), frame);
  CHECK(numbers_of(stretched.at("y").cropped(2, 0, 1)) == std::vector<double>{7, 25, 45, 63});
  CHECK(numbers_of(stretched.at("boxes")) == std::vector<double>{2, 1.5, 6, 2.5, 0, 0, 8, 4});
  check_against_reference(for_frames(model), {inputs_of({Pixels::Rgb, 32, 1, pixels.data()}),
                                              inputs_of({Pixels::Rgb, 1, 1, pixels.data()})});

  check_mentions(error_of([&] { for_frames(model, {.height = 5, .width = 4}); }), {"4x5", "input 'x'"});
  check_mentions(error_of([&] { inputs_of({Pixels::Bgr, 4, 8, pixels.data(), 8}); }),
                 {"stride of 8", "at least 24"});
}

TEST_CASE("a detector finds the same objects in a frame, letterboxed or not, with no wait on the host") {
  const Model model = Model::load("examples/shapes/shapes.clnet");
  const Tensor photo = load_image("examples/shapes/scene.jpg");
  const auto objects = [](const Model& from, const TensorMap& inputs) {
    Session session{compile(from, device(), {.detection = {.max_detections = 4}})};
    std::vector<Detection> found = detections_of(from, session.run(inputs));
    CHECK(session.statistics().host_waits == 0);
    std::ranges::sort(found, {}, [](const Detection& each) { return each.box[0]; });
    return found;
  };
  const std::vector<Detection> expected = objects(model, {{"image", preprocess(photo, model.inputs()[0])}});
  REQUIRE(expected.size() == 4);
  for (const int side : {0, 300}) {
    const std::vector<Detection> found =
        objects(for_frames(model, {.height = side, .width = side}),
                inputs_of({Pixels::Rgb, photo.shape()[0], photo.shape()[1], photo.data()}));
    REQUIRE(found.size() == expected.size());
    for (std::size_t i = 0; i < found.size(); ++i) {
      CHECK(found[i].label == expected[i].label);
      // Between bars the model sees another picture, so its boxes move by up to a tenth of their size.
      for (int corner = 0; corner < 4; ++corner)
        CHECK(std::abs(found[i].box[corner] - expected[i].box[corner]) <= (side == 0 ? 1e-3 : 12));
    }
  }
}

TEST_CASE("the example streams frames through a detector") {
  const TemporaryFolder folder;
  const std::string command = fmt::format("stream '{0}/shapes.clnet' '{0}/scene.jpg' 3",
                                          std::filesystem::absolute("examples/shapes").string());
  // Without groups_in_depth, PoCL aborts in about half of the processes.
  for (int process = 0; process < 6; ++process) {
    const Finished run = run_in(folder, command);
    check_mentions(run.output + run.errors, {"triangle at", "frames a second"});
  }
}

}  // namespace
}  // namespace clarinet::tests
