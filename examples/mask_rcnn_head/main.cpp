// Builds Mask R-CNN's head with the C++ API, saves it, loads it and runs it.
//
// Usage: mask_rcnn_head FOLDER. The folder holds .npy files: the weights of torchvision's roi_heads under
// their names there, the pyramid p2 to p5, proposals [R,4] with their images [R], and the image_size.
// export.py writes such a folder. The model goes there as head.clnet, and the results as boxes, labels,
// scores and masks.
#include <clarinet/clarinet.hpp>
#include <clarinet/io.hpp>
#include <fstream>
#include <iostream>

namespace {

namespace op = clarinet::schema;
using clarinet::DType;
using clarinet::Role;
using std::filesystem::path;
using Value = clarinet::Builder::Value;

clarinet::Model build_head(const path& folder) {
  clarinet::Builder b;
  const auto weights = [&](const std::string& name) {
    return b.constant(clarinet::load_npy(folder / (name + ".npy")));
  };
  const auto relu = [&](const Value& x) { return b.add(op::Function::Relu, {x}); };
  const auto linear = [&](const std::string& name, const Value& x) {
    const Value product = b.add(op::MatMulDef{.transpose_b = true}, {x, weights(name + ".weight")}, name);
    return b.add(op::Function::Add, {product, weights(name + ".bias")});
  };
  const auto layer = [&](const auto& attributes, const std::string& name, const Value& x) {
    return b.add(attributes, {x, weights(name + ".weight"), weights(name + ".bias")}, name);
  };

  // A size with a name may change from run to run.
  const std::int64_t channels = clarinet::load_npy(folder / "p5.npy").shape().at(1);
  std::vector<Value> pyramid;
  for (const std::string level : {"p2", "p3", "p4", "p5"}) {
    pyramid.push_back(b.input(level, DType::F32, {"batch", channels, level + "_height", level + "_width"}));
  }
  const Value proposals = b.input("proposals", DType::F32, {"rows", 4});
  const Value images = b.input("images", DType::I32, {"rows"});
  const Value image_size = b.input("image_size", DType::I32, {2});
  const auto align = [&](int size, const Value& boxes, const Value& of_images) {
    return b.add(op::PyramidRoiAlignDef{.pooled_h = size, .pooled_w = size},
                 {boxes, of_images, {}, pyramid[0], pyramid[1], pyramid[2], pyramid[3]});
  };

  // The box head scores each proposal for each class, and a stage decodes the boxes and suppresses overlaps.
  Value x = b.add(op::FlattenDef{}, {align(7, proposals, images)});
  x = relu(linear("box_head.fc7", relu(linear("box_head.fc6", x))));
  const Value logits = linear("box_predictor.cls_score", x);
  const Value deltas = linear("box_predictor.bbox_pred", x);
  const clarinet::stages::Detections found = clarinet::stages::add_refined_boxes(
      b, logits, deltas, {.boxes = proposals, .images = images}, pyramid[0], image_size, {});

  // How many boxes there are stays on the device, in found.count. The mask head skips the rows past it.
  x = align(14, found.boxes, found.images);
  for (int i = 0; exists(folder / ("mask_head." + std::to_string(i) + ".0.weight.npy")); ++i) {
    x = relu(layer(op::ConvDef{.pads = {1, 1, 1, 1}}, "mask_head." + std::to_string(i) + ".0", x));
  }
  x = relu(layer(op::ConvTransposeDef{.strides = {2, 2}}, "mask_predictor.conv5_mask", x));
  x = layer(op::ConvDef{}, "mask_predictor.mask_fcn_logits", x);
  const Value masks = b.add(op::Function::Sigmoid, {b.add(op::SelectMasksDef{}, {x, found.labels})});

  b.output("boxes", found.boxes, {.count = found.count, .role = Role::Boxes});
  b.output("labels", found.labels, {.count = found.count, .role = Role::Labels});
  b.output("scores", found.scores, {.count = found.count, .role = Role::Scores});
  b.output("masks", masks, {.count = found.count, .role = Role::Masks});
  return b.build();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: mask_rcnn_head FOLDER\n";
    return 2;
  }
  const path folder = argv[1];
  build_head(folder).save(folder / "head.clnet");

  const clarinet::Model model = clarinet::Model::load(folder / "head.clnet");
  clarinet::Session session{compile(model, clarinet::Device::best())};
  clarinet::TensorMap inputs;
  for (const clarinet::TensorInfo& input : model.inputs())
    inputs[input.name] = load_input(folder / (input.name + ".npy"), input);
  const clarinet::TensorMap outputs = session.run(inputs);

  for (const auto& [name, tensor] : outputs)
    std::ofstream{folder / (name + ".npy"), std::ios::binary} << to_npy(tensor);
  for (const clarinet::Detection& each : detections_of(model, outputs)) {
    std::cout << "class " << each.label << ", score " << each.score << ", from " << each.box[0] << ","
              << each.box[1] << "\n";
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
