// Runs a detector on a stream of 8-bit frames: stream maskrcnn.clnet photo.jpg [FRAMES]
// The photo stands for a camera. It prints the last frame's objects, and the rate beside the device's own.
#include <chrono>
#include <clarinet/clarinet.hpp>
#include <clarinet/io.hpp>
#include <iostream>

namespace {

using namespace clarinet;

/// While one session computes, the other's frame is on its way in and its results on their way out.
void stream(std::array<Session, 2>& sessions, const Frame& frame, int count,
            const std::function<void(TensorMap)>& use) {
  const auto depth = static_cast<int>(sessions.size());
  for (int i = 0; i < count + depth; ++i) {
    Session& session = sessions[i % depth];
    if (i >= depth) use(session.download());
    if (i < count) session.start(inputs_of(frame));
  }
}

double per_second(int count, const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return count / std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

}  // namespace

int main(int argc, char** argv) try {
  const int count = argc == 4 ? std::stoi(argv[3]) : 200;
  if (argc < 3 || argc > 4 || count < 1) {
    std::cerr << "usage: stream MODEL PHOTO [FRAMES]\n";
    return 2;
  }
  const Tensor photo = load_image(argv[2]);
  const Frame frame{
      .pixels = Pixels::Rgb, .height = photo.shape()[0], .width = photo.shape()[1], .data = photo.data()};

  const Model model = for_frames(Model::load(argv[1]), {.pixels = frame.pixels});
  const CompiledModel compiled = compile(model, Device::best(), {.precision = Precision::F16});
  std::array sessions{Session{compiled}, Session{compiled}};

  std::vector<Detection> objects;
  const auto use = [&](const TensorMap& outputs) { objects = detections_of(model, outputs); };
  // The first frames make the plans and size the pinned memory.
  stream(sessions, frame, 4, use);
  const double streamed = per_second(count, [&] { stream(sessions, frame, count, use); });
  const double on_device = per_second(count, [&] {
    for (int i = 0; i < count; ++i) sessions[0].enqueue();
    sessions[0].wait();
  });

  for (const Detection& found : objects)
    std::cout << class_name(model, found.label) << " at " << found.box[0] << ", " << found.box[1] << "\n";
  std::cout << streamed << " frames a second from host to host, " << on_device << " with no transfers\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
