// The general operators that ONNX's indexing, sorting and sampling are lowered onto.
#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

TEST_CASE("the indexing references give values worked by hand") {
  const Operand x{Tensor::of<float>({2, 2}, {1, 4, 3, 2})};
  CHECK(reference_of({"", GatherElementsDef{.axis = 1}, {x, indices({2, 1}, {1, -2})}}) == Numbers{4, 3});
  CHECK(reference_of({"", GatherNdDef{}, {x, indices({1, 2}, {1, 0})}}) == Numbers{3});
  CHECK(reference_of({"", ScatterNdDef{.update = Update::Add}, {x, indices({2, 1}, {0, 0}), x}}) ==
        Numbers{5, 10, 3, 2});
  CHECK(reference_of({"", CumSumDef{.reverse = true}, {x, integers({1})}}) == Numbers{5, 4, 5, 2});
  CHECK(reference_of({"", TopKDef{}, {x, integers({1})}}) == Numbers{4, 3});
  CHECK(reference_of({"", SearchDef{}, {indices({3}, {1, 1, 4}), indices({3}, {1, 2, 5})}}) ==
        Numbers{0, 2, 3});
}

TEST_CASE("where in every type and layout") {
  const Operand condition{seeded({2, 1, 3, 5}, DType::Bool), false, false};
  check_kernel("where", all_types,
               {{"all three broadcast", WhereDef{}, {condition, fed({2, 19, 3, 5}), fed({19, 1, 1}, 1)}}});
}

TEST_CASE("gathering by elements and by coordinates") {
  check_kernel("gather", {DType::F16, DType::I64},
               {{"elements",
                 GatherElementsDef{.axis = 1},
                 {fed({2, 19, 3, 2}), indices({2, 1, 2, 1}, {18, -19, 3, 0})}},
                {"coordinates in a batch",
                 GatherNdDef{.batch_axes = 1},
                 {fed({2, 5, 3, 7}), indices({2, 1, 2}, {4, 0, -1, 2})}}});
}

TEST_CASE("scatter in every type and layout") {
  check_kernel(
      "scatter", number_types,
      {{"slices", ScatterNdDef{}, {fed({2, 19, 3, 5}), indices({2, 2}, {1, 18, 0, -2}), fed({2, 3, 5}, 1)}},
       {"one place twice",
        ScatterElementsDef{.axis = 1, .update = Update::Max},
        {fed({2, 7}), indices({2, 2}, {3, 3, 0, -1}), fed({2, 2}, 1)}}});
}

TEST_CASE("running sums in every type and layout") {
  check_kernel(
      "cum_sum", {DType::F32, DType::F16, DType::I64, DType::I32},
      {{"channels", CumSumDef{}, {fed({2, 19, 3, 5}), integers({1})}},
       {"long, backwards", CumSumDef{.exclusive = true, .reverse = true}, {fed({2, 5003}), integers({-1})}}});
}

TEST_CASE("searching a rising vector") {
  check_kernel(
      "search", {DType::I64},
      {{"repeats and both ends", SearchDef{}, {indices({5}, {1, 1, 4, 4, 9}), indices({4}, {0, 4, 5, 10})}}});
}

std::vector<Case> long_rankings() {
  return {{"largest", TopKDef{.axis = 1}, {fed({2, 301, 1, 3}), integers({17})}},
          {"smallest", TopKDef{.largest = false}, {fed({2, 5003}), integers({1200})}}};
}

TEST_CASE("top k: cooperative") {
  check_kernel("cooperative", {DType::F32, DType::F16, DType::I32}, long_rankings());
}
TEST_CASE("top k: serial") { check_kernel("serial", {DType::F32, DType::F16, DType::I32}, long_rankings()); }
TEST_CASE("top k: counting") {
  check_kernel("counting", number_types,
               {{"short rows", TopKDef{.axis = 1}, {fed({2, 19, 3, 5}), integers({7})}}});
}

TEST_CASE("grid sampling in every type and layout") {
  const Operand grid{seeded({2, 3, 7, 2}, DType::F32, 1), false, false};
  check_kernel("grid_sample", float_types,
               {{"linear", GridSampleDef{}, {fed({2, 19, 4, 5}), grid}},
                {"cubic",
                 GridSampleDef{.mode = Interpolation::Cubic, .border = SampleBorder::Reflect},
                 {fed({2, 3, 4, 5}), grid}}});
}

std::vector<Case> norms() {
  return {{"channels", NormalizeDef{.axis = 1}, {fed({2, 67, 3, 5})}, true},
          {"long rows", NormalizeDef{}, {fed({3, 1040})}},
          {"rows in chunks", NormalizeDef{}, {fed({2, 9001})}, true},
          {"squares in chunks", NormalizeDef{.rms = true}, {fed({2, 16392})}}};
}

TEST_CASE("normalize: cooperative") { check_kernel("cooperative", float_types, norms()); }
TEST_CASE("normalize: serial") { check_kernel("serial", float_types, norms()); }

}  // namespace
}  // namespace clarinet::tests
