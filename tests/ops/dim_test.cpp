#include "tests/harness/harness.hpp"

namespace clarinet::tests {
namespace {

using ops::Dim;
using ops::Layout;

TEST_CASE("named sizes are equal only where they are in every run") {
  const Dim h = Dim::named("h");
  const Dim w = Dim::named("w");
  CHECK(floor_div(h + 2 - 3, 2) + 1 == floor_div(h - 1, 2) + 1);
  CHECK(floor_div(h - 1, 2) + 1 == ceil_div(h, 2));
  CHECK(floor_div(h, 2) != ceil_div(h, 2));
  CHECK(floor_div(h, 2) * 2 != h);
  CHECK(floor_div(h * w * 12, w * 4) == h * 3);
  CHECK(floor_div(h * 4 + 3, 4) == h);
  CHECK((h * 16 + w * 8).multiple_of(8));
  CHECK_FALSE((h * 16 + 4).multiple_of(8));
  CHECK(to_string(h * w * 2 - 1) == "2*h*w-1");
  CHECK(floor_div(Dim{-7}, 2) == -4);
}

TEST_CASE("a reshape is a view exactly where pitches can express it") {
  const Dim n = Dim::named("n");
  const Dim h = Dim::named("h");
  const Layout last = Layout::dense({n, 6, h, 5}, ops::Arrangement::of(Format::Byxf, 4));
  CHECK(last.reshaped({n, 2, 3, h * 5}).value_or(Layout{}).pitches == ops::Dims{h * 30, 3, 1, 6});
  CHECK_FALSE(last.reshaped({n, h * 30}));
  CHECK(last.picked({0, 2, 3, 1}).reshaped({n * h * 15, 2}).value_or(Layout{}).pitches == ops::Dims{2, 1});
}

}  // namespace
}  // namespace clarinet::tests
