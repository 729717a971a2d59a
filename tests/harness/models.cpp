#include "tests/harness/models.hpp"

#include <cmath>

namespace clarinet::tests {

Value conv(Builder& builder, const Value& x, std::int64_t filters, int size, int stride,
           const std::string& name) {
  const std::int64_t channels = builder.info(x).shape[1].size;
  const auto seed = static_cast<unsigned>(x.name.size());
  const Tensor weights =
      seeded({filters, channels, size, size}, DType::F32, seed, 1.3 / (size * std::sqrt(channels)));
  return builder.add(
      ConvDef{.strides = {stride, stride}, .pads = std::vector(4, size / 2)},
      {x, builder.constant(weights), builder.constant(seeded({filters}, DType::F32, seed, 0.2))}, name);
}

Value batch_norm(Builder& builder, const Value& x) {
  const auto parameter = [&](unsigned seed) {
    return builder.constant(seeded({builder.info(x).shape[1].size}, DType::F32, seed, 0.3));
  };
  return builder.add(BatchNormDef{}, {x, builder.add(Function::Exp, {parameter(1)}), parameter(2),
                                      parameter(3), builder.add(Function::Exp, {parameter(4)})});
}

Model branching_network() {
  using enum Function;
  Builder b;
  const Value x = b.input("x", DType::F32, {"batch", 3, "height", "width"});
  const Value stem = b.add(Relu, {batch_norm(b, conv(b, x, 16, 3, 2))});
  const Value main = conv(b, b.add(Relu, {conv(b, stem, 16, 3, 2)}), 32);
  const Value block = b.add(Relu, {b.add(Add, {main, conv(b, stem, 32, 1, 2)})});
  const Value pooled = b.add(PoolDef{.window = {3, 3}, .pads = {1, 1, 1, 1}}, {block});
  const Value joined =
      b.add(ConcatDef{.axis = 1}, {conv(b, block, 16), conv(b, conv(b, block, 16), 16, 3), pooled});
  const Value gate = b.add(Sigmoid, {conv(b, b.add(ReduceDef{.axes = {2, 3}}, {joined}), 64)});
  const Value map = conv(b, b.add(Mul, {joined, gate}), 16);
  const Value batch = b.add(GatherDef{}, {b.add(ShapeOfDef{}, {map}), b.integers({0})});
  const Value rows = b.add(
      ReshapeDef{}, {b.add(ReduceDef{.axes = {2, 3}}, {map}), b.add(ConcatDef{}, {batch, b.integers({-1})})});
  b.output("classes", b.add(SoftmaxDef{},
                            {b.add(MatMulDef{}, {rows, b.constant(seeded({16, 10}, DType::F32, 0, 0.5))})}));
  b.output("map", map);
  return b.build();
}

}  // namespace clarinet::tests
