// Operators that read or write through a table of a window's places.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

/// The node's attributes for one of its spatial axes.
struct WindowAxis {
  double stride;
  double dilation;
  double pad_start;
  double pad_end;

  WindowAxis(const NodeImport& node, std::size_t axis, std::size_t axes) {
    const auto entry = [&](const char* attribute, std::size_t index, std::size_t count, int lowest) {
      std::vector<int> values = node.small_integers(attribute);
      if (values.empty()) values.assign(count, lowest);
      require(values.size() == count && values[index] >= lowest,
              "{} has {} values, expected {} of at least {}", attribute, values.size(), count, lowest);
      return values[index];
    };
    stride = entry("strides", axis, axes, 1);
    dilation = entry("dilations", axis, axes, 1);
    pad_start = entry("pads", axis, 2 * axes, 0);
    pad_end = entry("pads", axes + axis, 2 * axes, 0);
  }

  Expression span(const Expression& taps) const { return (taps - 1) * dilation + 1; }
  Expression positions(const Expression& size, const Expression& taps) const {
    return (size + (pad_start + pad_end) - span(taps)) / stride + 1;
  }
};

/// From two tables of taps by places, each for some axes: their sums, as the table for all of those.
Expression outer_sum(NodeImport& node, const Expression& outer, const Expression& inner) {
  return node.reshape(node.unsqueeze(outer, {1, 3}) + node.unsqueeze(inner, {0, 2}),
                      {node.shape_of(outer) * node.shape_of(inner)});
}

Expression one_zero(NodeImport& node) { return node.constant({DType::I64, {1, 1}}); }

/// Each pixel sums the few windows that cover it, so no two writes meet.
Value col2im(NodeImport& node) {
  const Expression x = node.input(0);
  const Expression image = node.sizes(1);
  const Expression block = node.sizes(2);
  const std::int64_t axes = node.builder().info(image).shape[0].size;
  const Expression taps = node.reduce(ReduceKind::Product, block, {});
  const Expression beyond = taps * node.size_of(x, 2);
  Expression sources = one_zero(node);
  Expression tap_pitch = beyond;
  Expression place_pitch = node.size_of(x, 2);
  Expression places = node.vector({1});
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const WindowAxis window{node, static_cast<std::size_t>(axis), static_cast<std::size_t>(axes)};
    const Expression own_taps = node.slice(block, axis, axis + 1);
    const Expression size = node.slice(image, axis, axis + 1);
    const Expression positions = window.positions(size, own_taps);
    const Expression pixel = node.iota(size) + window.pad_start;
    const Expression position =
        pixel / window.stride - node.iota((window.span(own_taps) - 1) / window.stride + 1, 1);
    const Expression reach = pixel - position * window.stride;
    const Expression covers = (0 <= position) & (position < positions) & (reach < window.span(own_taps)) &
                              equal(reach % window.dilation, 0);
    tap_pitch = tap_pitch / own_taps;
    place_pitch = place_pitch / positions;
    places = places * positions;
    sources =
        outer_sum(node, sources,
                  node.where(covers, reach / window.dilation * tap_pitch + position * place_pitch, beyond));
  }
  const Expression leading = node.joined({node.size_of(x, 0), node.size_of(x, 1) / taps});
  const Expression with_zero =
      node.add(PadDef{}, {node.reshape(x, {leading, taps * places}), node.vector({0, 0, 0, 0, 0, 1})});
  return node.reshape(node.reduce(ReduceKind::Sum, node.gather(with_zero, min(sources, beyond), 2), {2}),
                      {leading, image});
}

/// The input is sampled at each tap's moved place, and the samples go through a pointwise convolution.
Value deform_conv(NodeImport& node) {
  const Expression x = node.input(0);
  const Expression filters = node.input(1);
  const int axes = node.rank(0) - 2;
  require(axes >= 1 && node.rank(1) == axes + 2 && node.rank(2) == axes + 2,
          "found ranks {}, {} and {}, expected one of at least 3 for the input, filters and offsets",
          node.rank(0), node.rank(1), node.rank(2));
  const Expression batch = node.size_of(x, 0);
  const Expression maps = batch * static_cast<double>(node.integer("offset_group", 1));
  const Expression channels = node.size_of(x, 1) / static_cast<double>(node.integer("offset_group", 1));
  std::vector<Expression> starts(axes, one_zero(node));
  std::vector<Value> positions;
  for (int axis = 0; axis < axes; ++axis) {
    const WindowAxis window{node, static_cast<std::size_t>(axis), static_cast<std::size_t>(axes)};
    const Expression taps = node.size_of(filters, 2 + axis);
    positions.push_back(window.positions(node.size_of(x, 2 + axis), taps));
    const Expression pixels = node.iota(taps, 1) * window.dilation +
                              (node.iota(positions.back()) * window.stride - window.pad_start);
    for (int other = 0; other < axes; ++other)
      starts[other] = outer_sum(node, starts[other], other == axis ? pixels : pixels * 0);
  }
  const Expression taps = node.size_of(starts[0], 0);
  const Expression places = node.size_of(starts[0], 1);
  const Expression offsets =
      node.reshape(node.as(DType::F32, node.input(2)), {maps, taps, node.vector({axes}), places});
  std::vector<Value> grid;
  for (int axis = axes; axis-- > 0;) {
    const Expression pixel =
        node.gather(offsets, node.number(axis, batch), 2) + node.as(DType::F32, starts[axis]);
    grid.push_back(node.unsqueeze(pixel, {3}));
  }
  const Expression points = node.reshape(
      node.joined(grid, 3), {maps, node.vector(Shape(axes - 1, 1)), taps * places, node.vector({axes})});
  const Expression samples =
      node.add(GridSampleDef{.in_pixels = true},
               {node.reshape(x, {maps, channels, node.slice(node.shape_of(x), 2)}), points});
  Expression columns = node.reshape(samples, {maps, channels, taps, places});
  if (node.has_input(4))
    columns = columns * node.reshape(node.input(4), {maps, node.vector({1}), taps, places});
  const Expression result = node.add(
      ConvDef{.groups = node.small_integer("group", 1)},
      {node.reshape(columns, {batch, node.size_of(x, 1) * taps, places}),
       node.reshape(filters, {node.size_of(filters, 0), node.vector({-1, 1})}), node.optional_input(3)});
  return node.reshape(result, {batch, node.size_of(filters, 0), node.joined(positions)});
}

/// An index is a place in the whole output, as in PyTorch and ONNX Runtime.
Value max_unpool(NodeImport& node) {
  const Expression x = node.input(0);
  const Shape taps = node.integers("kernel_shape");
  require(std::ssize(taps) + 2 == node.rank(0), "kernel_shape has {} values, expected {}", taps.size(),
          node.rank(0) - 2);
  std::vector<Value> sizes{node.slice(node.shape_of(x), 0, 2)};
  for (int axis = 0; axis < std::ssize(taps); ++axis) {
    const WindowAxis window{node, static_cast<std::size_t>(axis), taps.size()};
    sizes.push_back((node.size_of(x, 2 + axis) - 1) * window.stride + node.vector({taps[axis]}) -
                    (window.pad_start + window.pad_end));
  }
  const Expression shape = node.has_input(2) ? node.sizes(2) : node.joined(sizes);
  const Expression zeros = node.flat(node.expand(node.number(0, x), shape));
  return node.reshape(node.add(ScatterElementsDef{}, {zeros, node.flat(node.input(1)), node.flat(x)}),
                      {shape});
}

/// Sums of products, since a matrix product would round the coordinates in f16 mode.
Value affine_grid(NodeImport& node) {
  const Expression sizes = node.sizes(1);
  const auto axes = static_cast<int>(node.builder().info(sizes).shape[0].size) - 2;
  require(axes == 2 || axes == 3, "its size has {} values, expected 4 or 5", axes + 2);
  const Expression theta = node.reshape(
      node.as(DType::F32, node.input(0)),
      {node.size_of(node.input(0), 0), node.vector(Shape(axes, 1)), node.vector({axes, axes + 1})});
  const auto column = [&](int index) { return node.gather(theta, node.number(index, sizes), -1); };
  Expression grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Expression count = node.slice(sizes, 2 + axis, 3 + axis);
    const Expression size = node.as(DType::F32, count);
    const Expression doubled = node.as(DType::F32, node.iota(count, axes - axis)) * 2;
    const Expression place =
        node.flag("align_corners") ? doubled / max(size - 1, 1) - 1 : (doubled + 1) / size - 1;
    grid = grid + column(axes - 1 - axis) * place;
  }
  return node.as(node.info(0).dtype, grid);
}

}  // namespace

void add_window_converters(Converters& converters) {
  converters.insert({{"Col2Im", col2im},
                     {"DeformConv", deform_conv},
                     {"MaxUnpool", max_unpool},
                     {"AffineGrid", affine_grid}});
}

}  // namespace clarinet::importer
