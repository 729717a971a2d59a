// Names the classes in a photo: classify resnet50.clnet photo.jpg
#include <clarinet/clarinet.hpp>
#include <clarinet/io.hpp>
#include <iomanip>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: classify MODEL PHOTO\n";
    return 2;
  }
  const clarinet::Model model = clarinet::Model::load(argv[1]);
  const clarinet::Device device = clarinet::Device::best();
  const auto precision = device.is_gpu() ? clarinet::Precision::F16 : clarinet::Precision::Model;
  clarinet::Session session{compile(model, device, {.precision = precision})};

  const clarinet::TensorInfo& input = model.inputs().at(0);
  const clarinet::TensorMap outputs =
      session.run({{input.name, preprocess(clarinet::load_image(argv[2]), input)}});

  for (const auto& [index, probability] : top_classes(outputs.at(model.outputs()[0].name), 5)) {
    std::cout << std::fixed << std::setprecision(1) << std::setw(5) << 100 * probability << "%  "
              << class_name(model, index) << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
