// The distribution of each side's distance (DFL), and the boxes that those distances span about their
// anchors.
#include "runtime/passes/rules.hpp"
#include "vision/recognition.hpp"

namespace clarinet::vision {

using namespace schema;

Edit mean_distances(Rewriter& out, const Use& root) {
  Slot shares;
  Slot bins;
  if (!made_by({Op::Conv}, {shares, constant(bins), nothing()}).matches(root) || shares.value().rank() != 4)
    return {};
  const Dims shape = shares.shape();
  const ConvDef& conv = root.attributes<ConvDef>();
  if (bins.shape() != Dims{1, shape[1], 1, 1} || root.shape() != Dims{shape[0], 1, 4, shape[3]} ||
      shape[2] != 4 || std::ranges::any_of(conv.pads, std::identity{}))
    return {};
  // Before opset 13 the bins are moved to the last axis for the softmax.
  const bool is_moved = made_by({Op::Transpose}).matches(shares);
  const std::vector<int> order = is_moved ? shares.attributes<TransposeDef>().order : std::vector{0, 1, 2, 3};
  const Use softmax = is_moved ? shares.input(0) : Use{shares};
  if (order.size() != 4 || !made_by({Op::Softmax}).matches(softmax) || softmax.attributes<SoftmaxDef>().log ||
      ops::checked_axis(softmax.attributes<SoftmaxDef>().axis, 4) != order[1])
    return {};
  const Use logits =
      out.add(TransposeDef{.order = {order[0], order[2], order[1], order[3]}}, {softmax.input(0)});
  return out.add(UnsqueezeDef{.axes = {1}},
                 {out.add(DecodeDistancesDef{}, {logits, out.reshape(bins, {-1})})});
}

Edit boxes_from_distances(Rewriter& out, const Use& root) {
  if (!made_by({Op::Concat}).matches(root) || root.node()->inputs.size() != 2 || root.value().rank() != 3 ||
      root.shape()[1] != 4)
    return {};
  Slot low;
  Slot high;
  const bool centred =
      made_by({Op::Concat}, {broadcast(Function::Add, low, high) / 2, broadcast(Function::Sub, high, low)})
          .matches(root) ||
      made_by({Op::Concat}, {broadcast(Function::Add, high, low) / 2, broadcast(Function::Sub, high, low)})
          .matches(root);
  Slot anchors;
  Slot distances;
  // Exporters store the anchors once for each reader.
  const Pattern anchors_again = anything().such_that([&](const Use& other) {
    const std::optional<Tensor>& first = anchors.value().data;
    const std::optional<Tensor>& second = other.value().data;
    return other.term == anchors.term ||
           (first && second && first->dtype() == second->dtype() && first->shape() == second->shape() &&
            std::equal(first->data(), first->data() + first->byte_size(), second->data()));
  });
  const auto sides = [&](int first) {
    return made_by({Op::Slice}, {distances}).such_that([first](const Use& part) {
      return part.value().rank() == 3 && part.shape()[1] == 2 && slice_start(part, 1) == Dim{first};
    });
  };
  if (!broadcast(Function::Sub, anchors, sides(0)).matches(centred ? Use{low} : root.input(0)) ||
      !broadcast(Function::Add, anchors_again, sides(2)).matches(centred ? Use{high} : root.input(1)) ||
      distances.shape()[1] != 4 || root.input(0).shape()[1] != 2 || distances.shape()[0] != root.shape()[0] ||
      (!distances.shape()[2].fixed() ? root.shape()[2].fixed() : distances.shape() != root.shape()))
    return {};
  Use mean = distances;
  while (made_by({Op::Reshape, Op::Unsqueeze}).matches(mean)) mean = mean.input(0);
  const bool has_bins = made_by({Op::DecodeDistances}, {anything(), anything(), nothing()}).matches(mean) &&
                        mean.shape()[0] == distances.shape()[0];
  return out.add(DecodeDistancesDef{.centred = centred},
                 {has_bins ? mean.input(0) : out.add(UnsqueezeDef{.axes = {2}}, {distances}),
                  has_bins ? mean.input(1) : Use{}, anchors});
}

}  // namespace clarinet::vision
