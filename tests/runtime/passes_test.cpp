#include "runtime/plan/plan.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

using enum Function;
using Names = std::vector<std::string>;

const runtime::Settings in_half{{.precision = Precision::F16}};

void as_gpu(ocl::DeviceInfo& info) { info.can.simt = true; }

/// A model of one channels-last input, "x", and the output that `make` gives.
Model model_of(const std::function<Value(Builder&, const Value&)>& make, Format input = Format::Byxf) {
  Builder builder;
  builder.output("y", make(builder, builder.input("x", DType::F32, {"n", 16, "h", "w"}, input)));
  return builder.build();
}

/// Checks which operators still launch kernels, and that the result is unchanged.
void check_becomes(const Names& expected, const Model& model) {
  CHECK(kernel_ops(prepared(model)) == expected);
  check_against_reference(model, {{{"x", seeded({2, 16, 5, 6})}}, {{"x", seeded({1, 16, 1, 1})}}});
}

std::size_t launches_of(const Model& model) {
  return plan_for(prepared(model), {{2, 16, 5, 6}}).launches.size();
}

const ops::Value& value_named(const runtime::Prepared& compiled, const std::string& name) {
  return *std::ranges::find(compiled.graph.values(), name, &ops::Value::name);
}

TEST_CASE("two transposes with a reshape between them are one copy") {
  const auto unfolded = [](const Shape& middle) {
    Builder b;
    const auto reshape = [&](const Value& x, const Shape& sizes) {
      return b.add(ReshapeDef{}, {x, b.integers(sizes)});
    };
    const Value x = b.input("x", DType::F32, {2, 6, 4, 6}, Format::Byxf);
    const Value patches = b.add(TransposeDef{.order = {0, 2, 1, 3}}, {reshape(x, {24, 2, 3, 2})});
    b.output("y", reshape(b.add(TransposeDef{.order = {0, 3, 2, 1}}, {reshape(patches, middle)}), {-1, 6}));
    const Model model = b.build();
    check_against_reference(model, {{{"x", seeded({2, 6, 4, 6})}}});
    return prepared(model).nodes.size();
  };
  CHECK(unfolded({2, 6, 6, 4}) == 1);
  // These axes have no factors in common with the first transpose's.
  CHECK(unfolded({2, 9, 4, 4}) == 3);
}

TEST_CASE("a constant that is too large to fold keeps the step that was fused into it") {
  Builder b;
  const Value padded = b.add(PadDef{}, {b.constant(seeded({1100, 1})), b.integers({0, 0, 0, 1099})});
  const Value sum = b.add(Add, {padded, b.constant(seeded({1100, 1100}))});
  b.output("y", b.add(MatMulDef{}, {b.input("x", DType::F32, {1, 1100}), sum}));
  check_against_reference(b.build(), {{{"x", seeded({1, 1100})}}});
}

TEST_CASE("a wide RepVGG block is one convolution") {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 384, 2, 2}, Format::Byxf);
  b.output("y", b.add(Add, {conv(b, x, 384), conv(b, x, 384, 3)}), Format::Byxf);
  const Model model = b.build();
  CHECK(kernel_ops(prepared(model)) == Names{"Conv"});
  check_against_reference(model, {{{"x", seeded({1, 384, 2, 2})}}});
}

TEST_CASE("dead nodes go, and constants fold") {
  check_becomes({"Elementwise"}, model_of([](Builder& b, const Value& x) {
                  conv(b, b.add(Tanh, {x}), 4);
                  const Value large = b.add(Exp, {b.constant(seeded({16, 1, 300}))});
                  return b.add(Mul, {x, b.add(ReduceDef{.axes = {2}}, {large})});
                }));
}

TEST_CASE("batch norm folds into the convolution before it, unless that has other readers") {
  const Model folded = model_of([](Builder& b, const Value& x) { return batch_norm(b, conv(b, x, 16, 3)); });
  check_becomes({"Conv"}, folded);
  CHECK(prepared(folded).nodes[0].node->epilogue.empty());
  check_becomes({"Conv"}, model_of([](Builder& b, const Value& x) {
                  return batch_norm(b, b.add(Relu, {conv(b, x, 16)}));
                }));
  check_becomes({"Conv", "Elementwise"}, model_of([](Builder& b, const Value& x) {
                  const Value shared = conv(b, x, 16);
                  return b.add(Sub, {shared, batch_norm(b, shared)});
                }));
  check_becomes({"ConvTranspose"}, model_of([](Builder& b, const Value& x) {
                  return batch_norm(b, b.add(ConvTransposeDef{}, {x, b.constant(seeded({16, 8, 2, 2}))}));
                }));
}

/// A step of a pyramid: the input, resized to a layer's larger result, less that result.
Model pyramid_step(const ResizeDef& resize, const std::function<Value(Builder&, const Value&)>& sized) {
  return model_of([&](Builder& b, const Value& x) {
    const Value lateral = conv(b, sized(b, b.add(UpsamplingDef{.scale = 4}, {x})), 16);
    return b.add(Sub, {b.add(resize, {x, b.add(ShapeOfDef{}, {lateral})}), lateral});
  });
}

TEST_CASE("a convolution reads a map in place of its doubling, and of no other enlargement") {
  const auto as_it_is = [](Builder& /*b*/, const Value& x) { return x; };
  const ResizeDef floor{.coordinates = Coordinates::Asymmetric, .rounding = Rounding::Floor};
  check_becomes({"Upsampling", "Conv"}, pyramid_step(floor, as_it_is));
  check_becomes({"Upsampling", "Conv"}, pyramid_step({}, as_it_is));
  const Names unfused{"Upsampling", "Conv", "Resize"};
  check_becomes(unfused, pyramid_step({.coordinates = Coordinates::Asymmetric}, as_it_is));
  check_becomes(unfused, pyramid_step({.mode = Interpolation::Linear}, as_it_is));
  check_becomes(unfused, pyramid_step(floor, [](Builder& b, const Value& x) {
                  return b.add(SliceDef{}, {x, b.integers({1}), b.integers({99}), b.integers({3})});
                }));
}

TEST_CASE("a size that is rounded up to a stride in floats is known to be its multiple") {
  const auto is_multiple = [](float stride) {
    const Model model = model_of([&](Builder& b, const Value& x) {
      const Value factor = b.constant(Tensor::of<float>({}, {stride}));
      const Value height =
          b.add(CastDef{.to = DType::F32}, {b.add(GatherDef{}, {b.add(ShapeOfDef{}, {x}), b.integers({2})})});
      const Value padded = b.add(Mul, {b.add(Ceil, {b.add(Div, {height, factor})}), factor});
      return b.add(ExpandDef{}, {factor, b.add(CastDef{.to = DType::I64}, {padded})});
    });
    const runtime::Prepared compiled = prepared(model);
    return compiled.graph.value(compiled.graph.outputs()[0].value).shape[0].multiple_of(2);
  };
  CHECK(is_multiple(32));
  CHECK_FALSE(is_multiple(2.5F));
}

TEST_CASE("on a GPU, the phases of a small transposed convolution are one convolution") {
  const struct {
    const char* why;
    ConvTransposeDef op;
    Shape filters;
    bool merges;
  } cases[] = {
      {"doubling", {.strides = {2, 2}, .pads = {1, 1, 1, 1}}, {6, 8, 4, 4}, true},
      {"ragged", {.strides = {3, 2}, .pads = {0, 2, 3, 0}, .output_padding = {2, 1}}, {6, 5, 4, 3}, true},
      {"past the last tap", {.strides = {2, 2}, .output_padding = {1, 1}}, {6, 8, 2, 2}, true},
      {"dilated", {.strides = {2, 2}, .dilations = {3, 1}}, {6, 8, 2, 2}, false}};
  for (const auto& [why, op, filters, merges] : cases) {
    INFO(std::string{why});
    Builder b;
    const Value x = b.input("x", DType::F32, {2, 6, 5, 7}, Format::Byxf);
    const Value y = b.add(op, {x, b.constant(seeded(filters)), b.constant(seeded({filters[1]}))});
    b.output("y", b.add(Relu, {y}), Format::Byxf);
    const Model model = b.build();
    CHECK(kernel_ops(prepared(model, {{.portable = true}}, hopper)) ==
          (merges ? Names{"Conv", "Gather"} : Names{"ConvTranspose"}));
    CHECK(kernel_ops(prepared(model)) == Names{"ConvTranspose"});
    check_against_reference(model, {{{"x", seeded({2, 6, 5, 7})}}}, {.settings = {.adjust_device = as_gpu}});
  }
}

TEST_CASE("merged phases skip the rows past a count, and so does the layer before them") {
  Builder b;
  const Value count = b.add(Abs, {b.input("count", DType::I32, {})});
  const Value before = conv(b, b.input("x", DType::F32, {5, 6, 3, 4}, Format::Byxf), 8, 1, 1, "before");
  const Value y = b.add(ConvTransposeDef{.strides = {2, 2}, .pads = {1, 1, 1, 1}},
                        {before, b.constant(seeded({8, 17, 4, 4}))});
  b.output("y", y, {.count = count});
  const Model model = b.build();
  CHECK(value_named(prepared(model, {}, hopper), "before").live_rows != ops::no_value);
  check_against_reference(model,
                          {{{"x", seeded({5, 6, 3, 4})}, {"count", Tensor::of<std::int32_t>({}, {2})}}},
                          {.settings = {.adjust_device = as_gpu}});
}

TEST_CASE("a residual and an activation fuse into the longer branch") {
  const Model model = model_of([](Builder& b, const Value& x) {
    const Value main = conv(b, conv(b, x, 16), 16, 3, 2, "main");
    return b.add(Relu, {b.add(Add, {conv(b, x, 16, 1, 2), main}, "sum")}, "relu");
  });
  check_becomes({"Conv", "Conv", "Conv"}, model);
  const runtime::Prepared compiled = prepared(model);
  CHECK(compiled.nodes[2].node->name == "main");
  CHECK(compiled.nodes[2].node->fused == Names{"sum", "relu"});
}

TEST_CASE("a step does not fuse into a producer that it broadcasts") {
  check_becomes({"Reduce", "Conv", "Elementwise"}, model_of([](Builder& b, const Value& x) {
                  return b.add(Mul, {conv(b, b.add(ReduceDef{.axes = {2, 3}}, {x}), 16), x});
                }));
}

TEST_CASE("gated activations become one function") {
  const auto gated = [](ElementwiseDef gate) {
    return model_of([&](Builder& b, const Value& x) {
      const Value y = conv(b, x, 16);
      return b.add(Mul, {y, b.add(gate, {y})});
    });
  };
  check_becomes({"Conv"}, gated({.function = Sigmoid}));
  check_becomes({"Conv"}, gated({.function = HardSigmoid, .alpha = 1.0F / 6, .beta = 0.5F}));
  check_becomes({"Conv", "Elementwise"}, gated({.function = HardSigmoid, .alpha = 0.2F, .beta = 0.5F}));
}

TEST_CASE("one reorder serves all readers, and producers write what is wanted") {
  const auto two_readers = [](Builder& b, const Value& x) {
    return b.add(Sub, {conv(b, x, 16), conv(b, x, 16, 3)});
  };
  check_becomes({"Reorder", "Conv", "Conv"}, model_of(two_readers, Format::Bfyx));
  check_becomes({"Conv", "Conv"}, model_of(two_readers));
  check_becomes(
      {"Elementwise", "Conv"},
      model_of([](Builder& b, const Value& x) { return conv(b, b.add(Abs, {x}), 16); }, Format::Fyxb));
  check_becomes({"Conv"},
                model_of([](Builder& b, const Value& x) { return b.add(FlattenDef{}, {conv(b, x, 16)}); }));
  check_becomes({"Conv"}, model_of([](Builder& b, const Value& x) {
                  const Value last = b.add(TransposeDef{.order = {0, 2, 3, 1}}, {conv(b, x, 16)});
                  return b.add(ReshapeDef{}, {last, b.integers({0, -1, 2})});
                }));
}

TEST_CASE("a function transposes into its place in a concatenation") {
  const Model model = model_of([](Builder& b, const Value& x) {
    return b.add(ConcatDef{.axis = 1}, {b.add(Sigmoid, {x}), b.add(Tanh, {x})});
  });
  CHECK(launches_of(model) == 2);
  check_against_reference(model, {{{"x", seeded({2, 16, 5, 6})}}});
}

TEST_CASE("concatenation and slicing launch nothing where they can be views") {
  const Model nested = model_of([](Builder& b, const Value& x) {
    const Value inner = b.add(ConcatDef{.axis = 1}, {conv(b, x, 16), conv(b, x, 5)});
    const Value outer = b.add(ConcatDef{.axis = 1}, {conv(b, x, 3), inner, conv(b, inner, 16)});
    return conv(b, b.add(SliceDef{}, {outer, b.integers({2}), b.integers({34}), b.integers({1})}), 16);
  });
  CHECK(launches_of(nested) == 5);
  check_against_reference(nested, {{{"x", seeded({2, 16, 5, 6})}}});
  const Model repeated = model_of([](Builder& b, const Value& x) {
    const Value y = conv(b, x, 16);
    return conv(b, b.add(ConcatDef{.axis = 1}, {y, x, y}), 16);
  });
  CHECK(launches_of(repeated) == 5);
  check_against_reference(repeated, {{{"x", seeded({2, 16, 5, 6})}}});
}

TEST_CASE("a concatenation that grows with each layer copies nothing") {
  const Model dense = model_of([](Builder& b, const Value& x) {
    std::vector<Value> maps{conv(b, x, 16), conv(b, x, 16, 3)};
    while (maps.size() < 5) maps.push_back(conv(b, b.add(ConcatDef{.axis = 1}, maps), 16, 3));
    const Value all = conv(b, b.add(ConcatDef{.axis = 1}, maps), 16);
    maps.resize(3);
    return b.add(Add, {all, conv(b, b.add(Abs, {b.add(ConcatDef{.axis = 1}, maps)}), 16, 3)});
  });
  CHECK(launches_of(dense) == 10);
  check_against_reference(dense, {{{"x", seeded({2, 16, 5, 6})}}});
}

TEST_CASE("rolls along two axes are one launch") {
  for (const std::int64_t head_end : {2, 3}) {
    Builder b;
    Value x = b.input("x", DType::F32, {2, 7, 6, 8});
    for (const int axis : {1, 2}) {
      const auto slice = [&](std::int64_t start, std::int64_t end) {
        return b.add(SliceDef{}, {x, b.integers({start}), b.integers({end}), b.integers({axis})});
      };
      x = b.add(ConcatDef{.axis = axis}, {slice(2, 99), slice(0, head_end)});
    }
    b.output("y", x);
    const Model model = b.build();
    CHECK(kernel_ops(prepared(model)) == (head_end == 2 ? Names{"Pad"} : Names{"Concat", "Concat"}));
    check_against_reference(model, {{{"x", seeded({2, 7, 6, 8})}}});
  }
}

TEST_CASE("a channel shuffle is one launch for each slice that is taken of it") {
  const auto shuffle = [](const std::vector<int>& order, std::int64_t step) {
    Builder b;
    const Value split =
        b.add(ReshapeDef{}, {b.input("x", DType::F32, {"n", 6, 3, 5}), b.integers({0, 2, 3, 3, 5})});
    const Value mixed =
        b.add(ReshapeDef{}, {b.add(TransposeDef{.order = order}, {split}), b.integers({0, 6, 3, 5})});
    for (const std::int64_t start : {0, 3}) {
      b.output(std::to_string(start), b.add(SliceDef{}, {mixed, b.integers({start}), b.integers({start + 3}),
                                                         b.integers({1}), b.integers({step})}));
    }
    check_against_reference(b.build(), {{{"x", seeded({2, 6, 3, 5})}}});
    return kernel_ops(prepared(b.build()));
  };
  CHECK(shuffle({0, 2, 1, 3, 4}, 1) == Names{"Gather", "Gather"});
  CHECK(shuffle({0, 2, 1, 3, 4}, 2) == Names{"Gather", "Reorder", "Reorder"});
  for (const std::vector<int>& near_miss : {std::vector{0, 1, 3, 2, 4}, {0, 2, 3, 1, 4}})
    CHECK(!std::ranges::contains(shuffle(near_miss, 1), "Gather"));
}

TEST_CASE("heads that are flattened channels-last write straight into their concatenation") {
  const auto heads = [](const std::vector<int>& order) {
    return model_of([&](Builder& b, const Value& x) {
      const auto head = [&](int stride) {
        const Value turned = b.add(TransposeDef{.order = order}, {conv(b, x, 12, 3, stride)});
        return b.add(ReshapeDef{}, {turned, b.integers({0, -1, 4})});
      };
      return b.add(SoftmaxDef{.axis = 2}, {b.add(ConcatDef{.axis = 1}, {head(1), head(2)})});
    });
  };
  CHECK(launches_of(heads({0, 2, 3, 1})) == 3);
  for (const std::vector<int>& order : {std::vector{0, 2, 3, 1}, {0, 3, 2, 1}, {0, 1, 2, 3}})
    check_against_reference(heads(order), {{{"x", seeded({2, 16, 5, 6})}}, {{"x", seeded({1, 16, 1, 1})}}});
}

TEST_CASE("a value of which a concatenation takes only a part keeps its own memory") {
  Builder b;
  const Value x = b.input("x", DType::F32, {2, 6, 4});
  const Value part = b.add(SliceDef{}, {b.add(Neg, {x}), b.integers({0}), b.integers({2}), b.integers({1})});
  b.output("y", b.add(ConcatDef{.axis = 1}, {b.add(Abs, {x}), part}));
  check_against_reference(b.build(), {{{"x", seeded({2, 6, 4})}}});
}

TEST_CASE("two pointwise layers that are summed become one") {
  const auto summed = [](int size) {
    return model_of([=](Builder& b, const Value& x) {
      const Value first = b.add(Relu, {conv(b, x, 16, 3)});
      return b.add(Add, {conv(b, first, 24), conv(b, b.add(Relu, {conv(b, first, 32, 3)}), 24, size)});
    });
  };
  for (const int size : {1, 3}) {
    CHECK(launches_of(summed(size)) == (size == 1 ? 3 : 4));
    check_against_reference(summed(size), {{{"x", seeded({2, 16, 5, 6})}}});
  }
}

TEST_CASE("narrow heads that read one map become one layer") {
  const auto heads = [](std::int64_t filters) {
    return model_of([=](Builder& b, const Value& x) {
      const auto best_of = [&](const Value& head) {
        return b.add_node(Builder::to_union(TopKDef{.axis = 1}), {head, b.integers({2})})[0];
      };
      return b.add(Sub, {best_of(conv(b, x, 3)), best_of(conv(b, x, filters))});
    });
  };
  for (const std::int64_t filters : {12, 80}) {
    CHECK(std::ranges::count(kernel_ops(prepared(heads(filters))), "Conv") == (filters == 12 ? 1 : 2));
    check_against_reference(heads(filters), {{{"x", seeded({2, 16, 5, 6})}}});
  }
}

std::ptrdiff_t count_of(const std::string& op, const Model& model, const runtime::Settings& settings = {}) {
  return std::ranges::count(kernel_ops(prepared(model, settings)), op);
}

TEST_CASE("queries, keys and values are one product, and a bias of zeros goes") {
  const auto attention = [](float bias) {
    Builder b;
    const Value x = b.input("x", DType::F32, {2, 7, 24});
    std::vector<Value> inputs;
    for (const unsigned seed : {1, 2, 3}) {
      const Value product = b.add(MatMulDef{}, {x, b.constant(seeded({24, 32}, DType::F32, seed, 0.2))});
      const Value sum = b.add(Add, {product, b.constant(seeded({seed == 2 ? 1 : 32}, DType::F32, seed))});
      inputs.push_back(b.add(TransposeDef{.order = {0, 2, 1, 3}},
                             {b.add(ReshapeDef{}, {sum, b.integers({2, 7, 2, 16})})}));
    }
    inputs.push_back(b.constant(Tensor::of<float>({7}, {0, 0, 0, 0, 0, 0, bias})));
    b.output("y", b.add(AttentionDef{.scale = 0.25F}, inputs));
    return b.build();
  };
  for (const float bias : {0.0F, 2.0F}) {
    const runtime::Prepared compiled = prepared(attention(bias));
    CHECK(kernel_ops(compiled) == Names{"MatMul", "Attention"});
    CHECK(compiled.nodes[1].node->inputs.size() == (bias == 0 ? 3 : 4));
    check_against_reference(attention(bias), {{{"x", seeded({2, 7, 24})}}});
  }
}

TEST_CASE("convolutions of one map are one, unless their steps, their places or their types differ") {
  const auto pair = [](Function second, bool are_joined = false) {
    return model_of([=](Builder& b, const Value& x) {
      const Value first = b.add(Relu, {conv(b, x, 32, 3, 1, "first")});
      const Value other = b.add(second, {conv(b, x, 64, 3)});
      return are_joined ? b.add(ConcatDef{.axis = 1}, {first, other})
                        : b.add(Sub, {conv(b, first, 4), conv(b, other, 4)});
    });
  };
  check_becomes({"Conv", "Conv", "Conv"}, pair(Relu));
  CHECK(count_of("Conv", pair(Tanh)) == 4);
  CHECK(count_of("Conv", pair(Relu, true)) == 2);
  CHECK(count_of("Conv", pair(Relu), in_half) == 3);
  CHECK(count_of("Conv", pair(Relu), {{.precision = Precision::F16, .f32_nodes = {"first"}}}) == 4);
}

TEST_CASE("the sum of two convolutions of one map is one, if one window lies within the other") {
  const auto sum = [](int stride, const std::vector<int>& pads) {
    return model_of([=](Builder& b, const Value& x) {
      const Value small =
          b.add(ConvDef{.strides = {stride, stride}, .pads = pads}, {x, b.constant(seeded({8, 16, 1, 2}))});
      return b.add(Relu, {b.add(Add, {batch_norm(b, small), conv(b, x, 8, 3, stride)})});
    });
  };
  for (const int stride : {1, 2}) {
    for (const std::vector<int>& pads : {std::vector{0, 1, 0, 0}, {0, 0, 0, 1}})
      check_becomes({"Conv"}, sum(stride, pads));
  }
  check_becomes({"Conv", "Conv"}, model_of([](Builder& b, const Value& x) {
                  const ConvDef dilated{.dilations = {2, 2}, .pads = {2, 2, 2, 2}};
                  return b.add(Add,
                               {b.add(dilated, {x, b.constant(seeded({8, 16, 3, 3}))}), conv(b, x, 8, 5)});
                }));
}

TEST_CASE("a mask head's last layer computes only each box's own class") {
  Builder b;
  const Value masks = conv(b, b.input("x", DType::F32, {3, 16, 5, 6}, Format::Byxf), 7);
  b.output("y", b.add(SelectMasksDef{}, {masks, b.input("labels", DType::I32, {3})}));
  const Model model = b.build();
  CHECK(kernel_ops(prepared(model)) == Names{"ProjectMasks"});
  check_against_reference(
      model, {{{"x", seeded({3, 16, 5, 6})}, {"labels", Tensor::of<std::int32_t>({3}, {6, 0, 2})}}});
}

TEST_CASE("a step fuses through the views between it and its producer") {
  check_becomes({"Conv"}, model_of([](Builder& b, const Value& x) {
                  const Value last = b.add(TransposeDef{.order = {0, 2, 3, 1}}, {conv(b, x, 16)});
                  return b.add(Relu, {b.add(Mul, {last, b.constant(seeded({16}))})});
                }));
}

TEST_CASE("heads are split from their tokens with no copy") {
  Builder b;
  const Value tokens = b.add(Abs, {b.input("x", DType::F32, {2, 5, 12})});
  const Value joined = b.add(ReshapeDef{}, {b.add(FlattenDef{.axis = 2}, {tokens}), b.integers({2, 60})});
  const Value turned = b.add(TransposeDef{.order = {1, 0}}, {joined});
  const Value heads = b.add(ReshapeDef{}, {turned, b.integers({5, 3, 4, 2})});
  b.output("y", b.add(SoftmaxDef{.axis = 2}, {heads}));
  const Model model = b.build();
  CHECK(kernel_ops(prepared(model)) == Names{"Elementwise", "Softmax"});
  check_against_reference(model, {{{"x", seeded({2, 5, 12})}}});
}

TEST_CASE("f16 mode keeps activations in half, and logits and outputs in f32") {
  const Model model = model_of([](Builder& b, const Value& x) {
    const Value odd = conv(b, x, 19, 3, 1, "odd");
    return b.add(SoftmaxDef{.axis = 1},
                 {conv(b, b.add(PoolDef{.window = {1, 1}}, {odd}, "pooled"), 10, 1, 1, "logits")});
  });
  const runtime::Prepared compiled = prepared(model, in_half, hopper);
  CHECK(kernel_ops(compiled) == Names{"Reorder", "Conv", "Pool", "Conv", "Softmax"});
  CHECK(value_named(compiled, "odd").device.dtype == DType::F16);
  CHECK(value_named(compiled, "pooled").device.layout.pitches[3] == 24);
  CHECK(value_named(compiled, "logits").device.dtype == DType::F32);
}

TEST_CASE("Hopper's kernels go only to Hopper, and never under --portable") {
  const Model model = model_of([](Builder& b, const Value& x) { return conv(b, x, 16); });
  const auto has = [&](const std::string& kernel, const CompileOptions& options) {
    return std::ranges::any_of(prepared(model, {options}, hopper).programs,
                               [&](const auto& program) { return program.spec.source->name == kernel; });
  };
  CHECK(has("hopper", {.precision = Precision::F16}));
  CHECK((has("hopper", {}) && !has("tiled", {})));
  const CompileOptions ampere{.precision = Precision::F16, .hopper = false};
  CHECK((has("mma", ampere) && !has("hopper", ampere)));
  const CompileOptions portable{.precision = Precision::F16, .portable = true};
  CHECK((has("tiled", portable) && !has("mma", portable) && !has("hopper", portable)));
}

}  // namespace
}  // namespace clarinet::tests
