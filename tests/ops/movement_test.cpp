#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

using Numbers = std::vector<double>;

TEST_CASE("the references that move data give values worked by hand") {
  const Operand row{Tensor::of<float>({1, 3}, {1, 2, 3})};
  const auto padded = [&](PadMode mode) {
    return reference_of({"", PadDef{.mode = mode}, {row, integers({0, 3, 0, 1})}});
  };
  CHECK(padded(PadMode::Constant) == Numbers{0, 0, 0, 1, 2, 3, 0});
  CHECK(padded(PadMode::Reflect) == Numbers{2, 3, 2, 1, 2, 3, 2});
  CHECK(padded(PadMode::Edge) == Numbers{1, 1, 1, 1, 2, 3, 3});
  CHECK(padded(PadMode::Wrap) == Numbers{1, 2, 3, 1, 2, 3, 1});
  const Operand matrix{Tensor::of<float>({2, 3}, {1, 2, 3, 4, 5, 6})};
  CHECK(reference_of({"", TransposeDef{}, {matrix}}) == Numbers{1, 4, 2, 5, 3, 6});
  CHECK(reference_of({"", GatherDef{.axis = 1}, {matrix, indices({2}, {-1, 0})}}) == Numbers{3, 1, 6, 4});
  CHECK(reference_of({"", ConcatDef{.axis = 0}, {row, matrix}}) == Numbers{1, 2, 3, 1, 2, 3, 4, 5, 6});
  CHECK(reference_of(
            {"", SliceDef{}, {matrix, integers({9}), integers({-9}), integers({1}), integers({-2})}}) ==
        Numbers{3, 1, 6, 4});
}

TEST_CASE("reorder in every type and layout") {
  check_kernel("copy", all_types, {{"ragged", ReorderDef{.format = Format::Byxf}, {fed({2, 67, 3, 5})}}});
}

TEST_CASE("a reorder transposes squares of vectors") {
  for (const Format format : {Format::Byxf, Format::Bfyx}) {
    check_kernel("copy", {DType::F16, DType::F32, DType::U8},
                 {{"ragged", ReorderDef{.format = format}, {fed({2, 67, 3, 75})}},
                  {"whole vectors", ReorderDef{.format = format}, {fed({2, 80, 2, 32})}, true}});
  }
}

TEST_CASE("concatenation in every type and layout") {
  check_kernel("copy", all_types,
               {{"ragged channels", ConcatDef{.axis = 1}, {fed({2, 5, 3, 4}), fed({2, 5, 3, 4}, 1)}},
                {"an empty part", ConcatDef{.axis = -1}, {fed({3, 16}), fed({3, 0}), weights({3, 7})}}});
}

TEST_CASE("gather in every type and layout") {
  check_kernel("gather", all_types,
               {{"rows", GatherDef{.axis = 2}, {fed({2, 67, 4, 5}), indices({3}, {3, -4, 1})}, true},
                {"a matrix of indices", GatherDef{}, {fed({5, 16}), indices({2, 2}, {4, 0, 0, -2})}},
                {"one index", GatherDef{.axis = -1}, {fed({3, 4, 5}), indices({}, {2})}}});
}

TEST_CASE("pad in every type and layout") {
  check_kernel(
      "pad", all_types,
      {{"a constant", PadDef{}, {fed({2, 67, 3, 4}), integers({0, 0, 1, 2, 1, 0, 2, -1}), fed({}, 1)}, true},
       {"zeros on channels", PadDef{}, {fed({1, 5, 3, 4}), integers({0, 2, 0, 0, 0, 9, 0, 0})}},
       {"reflected twice",
        PadDef{.mode = PadMode::Reflect},
        {fed({1, 16, 3, 4}), integers({1, 0, 5, 2, 0, 0, 2, 7})}},
       {"edges", PadDef{.mode = PadMode::Edge}, {fed({3, 4}), integers({1, 2, 3, 0})}},
       {"wrapped", PadDef{.mode = PadMode::Wrap}, {fed({3, 4}), integers({4, 2, 0, 5})}}});
}

TEST_CASE("views in every layout") {
  check_kernel(
      "view", float_types,
      {{"merging axes", ReshapeDef{}, {fed({2, 6, 3, 4}), integers({0, 2, -1, 4})}, true},
       {"transposing", TransposeDef{.order = {2, 0, 3, 1}}, {fed({2, 6, 3, 4})}},
       {"flattening", FlattenDef{.axis = 2}, {fed({2, 6, 3, 4})}},
       {"squeezing", SqueezeDef{.axes = {-2}}, {fed({2, 6, 1, 4})}},
       {"unsqueezing", UnsqueezeDef{.axes = {0, 3}}, {fed({6, 4})}},
       {"slicing",
        SliceDef{},
        {fed({2, 6, 5, 4}), integers({1, -4}), integers({99, -1}), integers({1, 2}), integers({2, 1})}}});
}

TEST_CASE("expanding and slicing backwards") {
  check_kernel("copy", {DType::F32, DType::I64},
               {{"expanding", ExpandDef{}, {fed({1, 5, 1, 4}), integers({2, 1, 3, 4})}},
                {"backwards",
                 SliceDef{},
                 {fed({2, 6, 5, 4}), integers({-1}), integers({-99}), integers({1}), integers({-2})}}});
}

TEST_CASE("an index out of range is an error that names the node") {
  Builder builder;
  const Value table = builder.constant(seeded({4, 3}));
  builder.output("y", builder.add(GatherDef{}, {table, builder.input("i", DType::I64, {2})}, "lookup"));
  Session session{compile(builder.build(), device())};
  for (const std::int64_t bad : {std::int64_t{4}, std::int64_t{-5}, std::int64_t{1} << 32}) {
    check_mentions(error_of([&] { session.run({{"i", Tensor::of<std::int64_t>({2}, {0, bad})}}); }),
                   {"node 'lookup'", "index"});
  }
  CHECK(session.run({{"i", Tensor::of<std::int64_t>({2}, {0, 3})}}).at("y").real(5) ==
        seeded({4, 3}).real(11));
}

}  // namespace
}  // namespace clarinet::tests
