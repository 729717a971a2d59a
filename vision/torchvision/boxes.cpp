#include "vision/torchvision/boxes.hpp"

#include <algorithm>
#include <limits>

namespace clarinet::vision {
namespace {

using namespace schema;

std::optional<Decoding> as_center_size(const Use& decoded) {
  Decoding found;
  std::array<Slot, 4> weights;
  Slot limit;
  // An optimiser may have dropped a division by 1.
  const auto delta = [&](int index) {
    return one_of({column(found.deltas, index) / number(weights[index]), column(found.deltas, index)});
  };
  const auto centre = [&](int axis) {
    return delta(axis) * side(found.boxes, axis) +
           (column(found.boxes, axis) + 0.5 * side(found.boxes, axis));
  };
  const auto reach = [&](int axis) {
    const Pattern capped =
        term(Function::Clip, {delta(axis + 2), -std::numeric_limits<double>::infinity(), number(limit)});
    return 0.5 * (term(Function::Exp, {capped}) * side(found.boxes, axis));
  };
  if (!columns({centre(0) - reach(0), centre(1) - reach(1), centre(0) + reach(0), centre(1) + reach(1)})
           .matches(decoded))
    return std::nullopt;
  for (const Slot& weight : weights) found.coding.weights.push_back(weight ? weight.real() : 1);
  found.coding.max_log_size = limit.real();
  return found;
}

std::optional<Decoding> as_distances(const Use& decoded) {
  Decoding found{.coding = {.distances = true}};
  const Pattern sides =
      columns({side(found.boxes, 0), side(found.boxes, 1), side(found.boxes, 0), side(found.boxes, 1)});
  const auto reach = [&](int index) { return column(found.deltas * sides, index); };
  const auto centre = [&](int axis) {
    return 0.5 * (column(found.boxes, axis) + column(found.boxes, axis + 2));
  };
  const Pattern corners =
      columns({centre(0) - reach(0), centre(1) - reach(1), centre(0) + reach(2), centre(1) + reach(3)});
  return corners.matches(decoded) ? std::optional{found} : std::nullopt;
}

struct Grid {
  Slot cells;
  /// Along y, then x.
  std::array<Slot, 2> strides;
};

/// The same few anchors, moved to each place of a map.
std::optional<Grid> as_grid(const Use& anchors, const Dims& map) {
  Grid grid;
  const auto spread = [&](int axis) {
    const Pattern steps = range(map[2 + axis]) * single(grid.strides[axis]);
    // Along a side of 1 there is nothing to repeat.
    if (map[3 - axis] == 1) return one_of({steps, term(Form::Fill, {steps, anything()})});
    if (map[2 + axis] == 1) return term(Form::Fill, {steps, anything()});
    return term(axis == 0 ? Form::Stretch : Form::Tile, {steps});
  };
  const Patterns corners{spread(1), spread(0), spread(1), spread(0)};
  const Pattern shifts =
      term(Form::ToFloat, {one_of({columns(corners), term(Form::Join, corners)})})
          .such_that([&](const Use& use) { return use.shape() == Dims{map[2] * map[3], 1, 4}; });
  const Pattern cells = anything().such_that(
      [&](const Use& use) { return use.value().data && use.shape() == Dims{1, floor_div(map[1], 4), 4}; });
  return broadcast(Function::Add, shifts, cells.into(grid.cells)).matches(anchors) ? std::optional{grid}
                                                                                   : std::nullopt;
}

/// The tensor before a map whose sizes, over each level's, give that level's strides.
Use strided_image(Recognition& out, const std::vector<Grid>& grids, const std::vector<Use>& maps) {
  const auto sizes_of = [&](const Use& tensor) {
    return out.add(GatherDef{}, {out.add(ShapeOfDef{}, {tensor}), out.integers({2, 3})});
  };
  const auto gives_strides = [&](const Use& image, std::size_t level) {
    const Dims strides = out.add(Function::Div, {sizes_of(image), sizes_of(maps[level])}).value().sizes();
    return size(strides[0]).matches(grids[level].strides[0]) &&
           size(strides[1]).matches(grids[level].strides[1]);
  };
  for (Use image = maps[0]; image.node() != nullptr;) {
    image = image.input(0);
    std::size_t level = 0;
    while (image.value().rank() == 4 && level < maps.size() && gives_strides(image, level)) ++level;
    if (level == maps.size()) return image;
  }
  return {};
}

}  // namespace

std::optional<Decoding> as_decoding(const Use& decoded) {
  const std::optional<Decoding> usual = as_center_size(decoded);
  return usual ? usual : as_distances(decoded);
}

Pattern Clipping::pattern() {
  const auto within = [&](int axis, Slot& limit) {
    return term(Function::Min, {term(Function::Max, {column(boxes, axis, 2), 0}), single(limit)});
  };
  return columns({within(0, width), within(1, height)});
}

std::optional<Use> as_map(const Use& listed) {
  const Use map = (listed.is(Form::Swap) ? listed->arguments[0] : listed)->made;
  const Dims shape = map.shape();
  if (shape.size() != 4 || shape[0] != 1 || !shape[1].fixed()) return std::nullopt;
  const bool is_in_order =
      listed.is(Form::Swap) ? shape[1] == listed->numbers[0] : shape[1] == 1 || shape[2] * shape[3] == 1;
  return is_in_order ? std::optional{map} : std::nullopt;
}

std::optional<Pyramid> as_pyramid(Recognition& out, const std::vector<Use>& anchors,
                                  const std::vector<Use>& deltas) {
  constexpr std::size_t most_levels = 8;
  if (anchors.size() != deltas.size() || anchors.size() > most_levels) return std::nullopt;
  Pyramid pyramid;
  std::vector<Grid> grids;
  for (std::size_t level = 0; level < anchors.size(); ++level) {
    const std::optional<Use> map = as_map(deltas[level]);
    const std::optional<Grid> grid = map ? as_grid(anchors[level], map->shape()) : std::nullopt;
    if (!map || !grid || (level > 0 && grid->cells.count() != grids[0].cells.count())) return std::nullopt;
    const Tensor cells = grid->cells.value().data.value_or(Tensor{}).cast(DType::F32);
    std::ranges::copy(cells.values<float>(), std::back_inserter(pyramid.anchors.cells));
    pyramid.deltas.push_back(out.local(*map));
    grids.push_back(*grid);
  }
  pyramid.image = strided_image(out, grids, pyramid.deltas);
  return pyramid.image ? std::optional{pyramid} : std::nullopt;
}

Replacement rescaled_boxes(Recognition& out, const Use& root) {
  if (!root.is(Form::Interleave)) return {};
  Slot boxes;
  std::array<Slot, 2> ratios;
  const auto scaled = [&](int index) { return column(boxes, index) * single(ratios[index % 2]); };
  if (!columns({scaled(0), scaled(1), scaled(2), scaled(3)}).matches(root) || out.counted(boxes) == nullptr ||
      root.shape() != boxes.shape())
    return {};
  Replacement rescaled = *out.counted(boxes);
  rescaled.value = out.add(Function::Mul,
                           {out.padded(boxes), out.vector_of({ratios[0], ratios[1], ratios[0], ratios[1]})});
  return rescaled;
}

}  // namespace clarinet::vision
