#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

TEST_CASE("each format has its pitches, and keeps the logical order") {
  const Tensor plain = seeded({2, 3, 4, 5});
  const std::map<Format, Shape> pitches{{Format::Bfyx, {60, 20, 5, 1}},
                                        {Format::Byxf, {60, 1, 15, 3}},
                                        {Format::Yxfb, {1, 2, 30, 6}},
                                        {Format::Fyxb, {1, 40, 10, 2}}};
  for (const auto& [format, expected] : pitches) {
    const Tensor stored = plain.in_format(format);
    CHECK(stored.pitches() == expected);
    CHECK(numbers_of(stored) == numbers_of(plain));
  }
}

TEST_CASE("a crop is a view with an offset") {
  Tensor whole = Tensor::of<std::int32_t>({2, 3}, {1, 2, 3, 4, 5, 6});
  const Tensor part = whole.cropped(1, 1, 2);
  whole.set_integer(5, 9);
  CHECK(part.offset() == 1);
  CHECK(numbers_of(part) == std::vector<double>{2, 3, 5, 9});
  check_mentions(error_of([&] { part.values<std::int32_t>(); }), {"pitches [3,1]"});
  check_mentions(error_of([&] { whole.cropped(1, 2, 2); }), {"[2,3]"});
}

TEST_CASE("a tensor refuses sizes that do not add up") {
  check_mentions(error_of([] { Tensor::of<float>({2, 2}, {1, 2, 3}); }), {"found 3 values", "expected 4"});
  check_mentions(error_of([] { return Tensor{DType::F32, {2, -1}}; }), {"negative"});
  check_mentions(error_of([] { return Tensor{DType::F32, {1L << 40, 1L << 40}}; }), {"overflows"});
  check_mentions(error_of([] { return Tensor{DType::F32, {2, 2}, Format::Byxf}; }), {"byxf", "rank 2"});
}

}  // namespace
}  // namespace clarinet::tests
