#include <cmath>
#include <limits>

#include "tests/harness/operator_cases.hpp"

namespace clarinet::tests {
namespace {

/// Hides every key from query 0, and the first 70 from the others.
Operand mask(std::int64_t queries, std::int64_t keys) {
  Tensor bias = seeded({queries, keys}, DType::F32, 4);
  for (std::int64_t i = 0; i < bias.size(); ++i) {
    if (i < keys || i % keys < 70) bias.set_real(i, -std::numeric_limits<double>::infinity());
  }
  return {bias, false, false};
}

std::vector<Case> cases() {
  const AttentionDef scaled{.scale = 0.2F};
  return {
      {"heads", scaled, {fed({2, 3, 70, 32}), fed({2, 3, 131, 32}, 1), fed({2, 3, 131, 32}, 2)}},
      {"a bias, and depths that fill no step",
       scaled,
       {fed({2, 2, 3, 5, 24}), fed({2, 2, 3, 49, 24}, 1), fed({2, 2, 3, 49, 40}, 2), fed({2, 1, 5, 49}, 3)},
       true},
      {"depths of half a vector",
       scaled,
       {fed({2, 70, 36}), fed({2, 300, 36}, 1), fed({2, 300, 60}, 2)},
       true},
      {"depths of single words", scaled, {fed({18, 22}), fed({70, 22}, 1), fed({70, 10}, 2)}},
      {"the same, and deep", scaled, {fed({18, 74}), fed({70, 74}, 1), fed({70, 66}, 2)}},
      {"keys shared by the heads", scaled, {fed({4, 17, 128}), fed({1, 65, 128}, 1), fed({65, 64}, 2)}},
      {"several stages of keys", scaled, {fed({33, 16}), fed({530, 16}, 1), fed({530, 8}, 2)}},
      {"several stages, and two depths",
       scaled,
       {fed({2, 150, 32}), fed({2, 600, 32}, 1), fed({2, 600, 64}, 2)}},
      {"a grid whose rows are whole stages",
       AttentionDef{.scale = 0.2F, .key_columns = 64},
       {fed({70, 64}), fed({320, 64}, 1), fed({320, 32}, 2), fed({70, 5}, 3), fed({70, 64}, 4)}},
      {"masked keys",
       AttentionDef{.scale = 0.2F, .zero_for_nan = true},
       {fed({9, 64}), fed({90, 64}, 1), fed({90, 64}, 2), mask(9, 90)}},
      {"a bias by the keys' rows and columns",
       AttentionDef{.scale = 0.2F, .key_columns = 16},
       {fed({2, 40, 16}), fed({2, 144, 16}, 1), fed({2, 144, 8}, 2), fed({2, 40, 9}, 3),
        fed({2, 40, 16}, 4)}},
      {"the same with an odd number of columns",
       AttentionDef{.scale = 0.2F, .key_columns = 7},
       {fed({20, 8}), fed({77, 8}, 1), fed({77, 8}, 2), fed({20, 11}, 3), fed({1, 7}, 4)}},
      {"no key", scaled, {fed({19, 8}), fed({0, 8}), fed({0, 8})}, true}};
}

TEST_CASE("attention weighs the values by the softmax of the scores") {
  const Operand query{Tensor::of<float>({1, 1}, {2})};
  const Operand keys{Tensor::of<float>({2, 1}, {0, std::log(3.0F)})};
  const Operand values{Tensor::of<float>({2, 1}, {4, 8})};
  CHECK(reference_of({"", AttentionDef{.scale = 0.5F}, {query, keys, values}}).at(0) == doctest::Approx(7));
  check_kernel("general", float_types, cases());
}

TEST_CASE("attention: flash") { check_kernel("flash", float_types, cases()); }

TEST_CASE("attention at odd depths") {
  check_kernel("general", float_types,
               {{"odd depths", AttentionDef{}, {fed({3, 5}), fed({11, 5}, 1), fed({11, 3}, 2)}},
                {"with a bias",
                 AttentionDef{},
                 {fed({2, 1, 3, 5}), fed({2, 1, 7, 5}, 1), fed({2, 1, 7, 3}, 2), fed({3, 7}, 3)},
                 true}});
}

TEST_CASE("attention on tensor cores matches the reference") {
  if (!has_mma()) return report_skip("the device is no NVIDIA GPU from sm_80");
  check_kernel("tensor_cores", {DType::F16}, cases());
}

}  // namespace
}  // namespace clarinet::tests
