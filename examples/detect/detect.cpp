// Lists the objects in a photo: detect maskrcnn.clnet photo.jpg
#include <clarinet/clarinet.hpp>
#include <clarinet/io.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: detect MODEL PHOTO\n";
    return 2;
  }
  const clarinet::Model model = clarinet::Model::load(argv[1]);
  clarinet::Session session{compile(model, clarinet::Device::best())};

  const clarinet::TensorInfo& input = model.inputs().at(0);
  const clarinet::TensorMap outputs = session.run({{input.name, load_input(argv[2], input)}});

  for (const clarinet::Detection& found : detections_of(model, outputs)) {
    std::cout << class_name(model, found.label) << " at " << found.box[0] << ", " << found.box[1] << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
