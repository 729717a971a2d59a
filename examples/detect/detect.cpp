// Lists the objects in a photo: detect maskrcnn.clnet photo.jpg
#include <clarinet/clarinet.hpp>
#include <clarinet/predictor.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: detect MODEL PHOTO\n";
    return 2;
  }
  const clarinet::Model model = clarinet::Model::load(argv[1]);
  for (const clarinet::Detection& found : clarinet::Predictor{model}.detect(argv[2])) {
    std::cout << class_name(model, found.label) << " at " << found.box[0] << ", " << found.box[1] << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
