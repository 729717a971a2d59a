#include "runtime/plan/plan.hpp"
#include "tests/harness/boxes.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

using enum Function;

/// Suppresses the given boxes, then runs each kind of dense layer on those that are left.
Model counted_head() {
  Builder b;
  const Value map = conv(b, b.input("map", DType::F32, {"n", 8, 9, 11}), 16);
  const std::vector<Value> found = b.add_node(
      Builder::to_union(BatchedNmsDef{.score_threshold = 0.5F, .max_detections = 40}),
      {b.input("boxes", DType::F32, {"n", 50, 1, 4}), b.input("scores", DType::F32, {"n", 50, 2})});
  const Value features =
      b.add(PyramidRoiAlignDef{.pooled_h = 3, .pooled_w = 3}, {found[0], found[3], {}, map}, "features");
  const Value wider = b.add(Relu, {conv(b, conv(b, features, 32, 3), 16)});
  const Value masks = b.add(ConvTransposeDef{.strides = {2, 2}}, {wider, b.constant(seeded({16, 2, 2, 2}))});
  const Value logits =
      b.add(MatMulDef{}, {b.add(FlattenDef{}, {wider}), b.constant(seeded({144, 5}, DType::F32, 0, 0.1))});
  b.output("masks", b.add(SelectMasksDef{}, {masks, found[2]}), {.count = found[4]});
  b.output("classes", b.add(SoftmaxDef{}, {logits}), {.count = found[4]});
  return b.build();
}

TensorMap head_inputs(std::int64_t batch, float best_score) {
  Tensor scores = seeded_scores({batch, 50, 2});
  for (float& score : scores.values<float>()) score *= best_score;
  return {
      {"map", seeded({batch, 8, 9, 11})}, {"boxes", seeded_boxes({batch, 50, 1}, 40)}, {"scores", scores}};
}

TEST_CASE("rows past a count are skipped and affect nothing") {
  Trial trial;
  SUBCASE("in f32") {}
  SUBCASE("in f16") { trial = {.settings = {{.precision = Precision::F16}}, .tolerance = 2e-2}; }
  SUBCASE("tiled, out of order") {
    trial = {.settings = {.preferred_family = "tiled"}, .out_of_order = true};
  }
  SUBCASE("direct") { trial.settings.preferred_family = "direct"; }
  const CompiledModel compiled = check_against_reference(
      counted_head(), {head_inputs(2, 1), head_inputs(2, 0.55F), head_inputs(1, 0.4F), head_inputs(0, 1)},
      trial);
  Session session{compiled};
  CHECK(session.run(head_inputs(2, 1)).at("masks").shape()[0] == 80);
  CHECK(session.run(head_inputs(2, 0.4F)).at("masks").shape()[0] == 0);
  CHECK(session.statistics().host_waits == 0);
}

TEST_CASE("rows are skipped only where nothing reads them") {
  const auto is_skipping = [](const Model& model) {
    const runtime::Prepared compiled = prepared(model);
    return std::ranges::find(compiled.graph.values(), "features", &ops::Value::name)->live_rows !=
           ops::no_value;
  };
  CHECK(is_skipping(counted_head()));
  Builder b;
  const Value features = b.add(Neg, {b.input("x", DType::F32, {4, 2})}, "features");
  b.output("rows", features, {.count = b.input("count", DType::I32, {1})});
  b.output("sum", b.add(ReduceDef{.axes = {0}}, {features}));
  CHECK_FALSE(is_skipping(b.build()));
}

TEST_CASE("a detector's thresholds can be changed when it is compiled") {
  const auto rows = [](const DetectionOptions& options) {
    return Session{compile(counted_head(), device(), {.detection = options})}
        .run(head_inputs(1, 1))
        .at("classes")
        .shape()[0];
  };
  CHECK(rows({.max_detections = 3}) == 3);
  CHECK(rows({.score_threshold = -1, .iou_threshold = 1, .max_detections = 500}) == 100);
  CHECK(rows({.score_threshold = -1, .iou_threshold = 0, .max_detections = 500}) < 70);
  check_mentions(error_of([&] { rows({.max_detections = 0}); }), {"BatchedNms", "at least 1"});
  check_mentions(
      error_of([] { compile(branching_network(), device(), {.detection = {.max_detections = 3}}); }),
      {"suppression"});
}

TEST_CASE("a pyramid's upsampling fuses with its sum, and crops and flattening cost no launch") {
  Builder b;
  const Value x = b.input("x", DType::F32, {1, 16, 8, 8}, Format::Byxf);
  const Value merged = b.add(Add, {conv(b, x, 16), b.add(UpsamplingDef{}, {conv(b, x, 16, 3, 2)})});
  const Value left = conv(b, b.add(CropDef{.size = {1, 8, 6, 6}, .offsets = {0, 0, 1, 1}}, {merged}), 16);
  const Value right = conv(b, b.add(CropDef{.lower = {0, 8, 1, 1}, .upper = {0, 0, 1, 1}}, {merged}), 16);
  const Value flat = b.add(FlattenDef{}, {b.add(Mul, {left, right}, "map")});
  b.output("y",
           b.add(MatMulDef{.transpose_b = true}, {flat, b.constant(seeded({12, 576}, DType::F32, 0, 0.1))}));
  const runtime::Prepared compiled = prepared(b.build());
  CHECK(kernel_ops(compiled) == std::vector<std::string>{"Conv", "Conv", "Conv", "Conv", "MatMul"});
  CHECK(std::ranges::find(compiled.graph.values(), "map", &ops::Value::name)->device.layout.pitches[1] == 1);
  check_against_reference(b.build(), {{{"x", seeded({1, 16, 8, 8})}}});
}

TEST_CASE("a detection node that cannot work is refused by name") {
  Builder b;
  const auto tensor = [&](const Shape& shape) { return b.constant(Tensor{DType::F32, shape}); };
  const auto refusal = [&](const auto& op, const std::vector<Value>& inputs) {
    return error_of([&] { b.add(op, inputs, "bad"); });
  };
  const Value boxes = tensor({3, 4});
  const Value map = tensor({1, 8, 4, 4});
  check_mentions(refusal(PyramidRoiAlignDef{}, {boxes, {}, {}}), {"node 'bad'", "no pyramid level"});
  check_mentions(refusal(PyramidRoiAlignDef{.scales = {1, 0.5F}}, {boxes, {}, {}, map}),
                 {"node 'bad'", "found 1 pyramid levels", "the 2"});
  check_mentions(refusal(PyramidRoiAlignDef{}, {boxes, {}, {}, tensor({8, 4, 4})}),
                 {"node 'bad'", "[8,4,4]", "rank 4"});
  check_mentions(refusal(PyramidRoiAlignDef{}, {boxes, {}, {}, map, tensor({1, 7, 2, 2})}),
                 {"node 'bad'", "[1,7,2,2]", "[1,8,4,4]"});
  check_mentions(refusal(PyramidRoiAlignDef{.preset = RoiPreset::Matterport}, {boxes, {}, {}, map, map}),
                 {"node 'bad'", "image_meta"});
  check_mentions(refusal(CropDef{.size = {1, 8, 2, 2}, .offsets = {0, 0, 3, 0}}, {map}),
                 {"node 'bad'", "at least 5 on axis 2"});
  check_mentions(refusal(CropDef{.lower = {0, 0, 0, 2}}, {map}), {"node 'bad'", "at least 5 on axis 3"});
  check_mentions(refusal(UpsamplingDef{.sample_type = SampleType::Bilinear, .num_filter = 3}, {map}),
                 {"node 'bad'", "num_filter"});
  check_mentions(refusal(DetectionOutputDef{.num_classes = 2, .keep_top_k = 1},
                         {tensor({1, 12}), tensor({1, 6}), tensor({1, 2, 16})}),
                 {"node 'bad'", "[1,12]", "the 4 priors"});
  check_mentions(refusal(ProposalDef{.ratios = {1}, .scales = {1}}, {map, map, tensor({3})}),
                 {"node 'bad'", "[1,2,4,4]"});
}

}  // namespace
}  // namespace clarinet::tests
