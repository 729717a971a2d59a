#include <random>

#include "runtime/plan/memory_plan.hpp"
#include "tests/harness/footprints.hpp"
#include "tests/harness/models.hpp"

namespace clarinet::tests {
namespace {

using runtime::Lifetime;

TEST_CASE("a chain needs the memory of two neighbours") {
  const std::vector<Lifetime> chain{{1000, 0, 1}, {600, 1, 2}, {1000, 2, 3}, {100, 3, 4}};
  const runtime::MemoryPlan plan = plan_memory(chain, 100);
  CHECK(plan.bytes == 1600);
  CHECK(plan.reused[2] == std::vector{0});
}

TEST_CASE("blocks share bytes only if one ends before the other begins, and then the plan says so") {
  std::mt19937 random{1};
  std::vector<Lifetime> blocks(200);
  for (Lifetime& block : blocks) {
    block = {1 + random() % 5000, static_cast<int>(random() % 100)};
    block.last = block.first + static_cast<int>(random() % 10);
  }
  const runtime::MemoryPlan plan = plan_memory(blocks, 64);
  int shared = 0;
  for (int a = 0; a < std::ssize(blocks); ++a) {
    CHECK(plan.offsets[a] % 64 == 0);
    CHECK(plan.offsets[a] + blocks[a].bytes <= plan.bytes);
    for (int b = 0; b < std::ssize(blocks); ++b) {
      const bool meet = plan.offsets[a] < plan.offsets[b] + blocks[b].bytes &&
                        plan.offsets[b] < plan.offsets[a] + blocks[a].bytes;
      if (a == b || !meet || blocks[a].first > blocks[b].first) continue;
      ++shared;
      CHECK(blocks[a].last < blocks[b].first);
      CHECK(std::ranges::count(plan.reused[b], a) == 1);
    }
  }
  CHECK(shared > 100);
}

TEST_CASE("a chain costs no event, and a fork runs on two queues for two") {
  const auto events = [](const runtime::Schedule& schedule) {
    return std::ranges::count(schedule.slots, true, &runtime::Schedule::Slot::signals);
  };
  CHECK(events(runtime::schedule_in_order({{}, {0}, {0, 1}, {2}}, 3)) == 0);
  const runtime::Schedule fork = runtime::schedule_in_order({{}, {0}, {0}, {1, 2}}, 3);
  CHECK(fork.slots[1].queue != fork.slots[2].queue);
  CHECK(fork.slots[3].waits.size() == 1);
  CHECK(events(runtime::schedule_in_order({{}, {0}, {0}, {1, 2}}, 1)) == 0);
}

TEST_CASE("a fork pays only if its branch has as many launches as it costs events") {
  CHECK_FALSE(forks_pay(runtime::schedule_in_order({{}, {0}, {0}, {1, 2}}, 2)));
  CHECK(forks_pay(runtime::schedule_in_order({{}, {0}, {1}, {0}, {3}, {2, 4}}, 2)));
}

TEST_CASE("the race check passes every schedule, and notices a dropped dependency") {
  const runtime::Prepared model = prepared(branching_network());
  const runtime::Plan plan = plan_for(model, {{2, 3, 17, 12}});
  for (const int queues : {1, 2, 4}) {
    CHECK(first_race(model, plan, runtime::schedule_in_order(plan.dependencies, queues), false) == "");
  }
  CHECK(first_race(model, plan, runtime::schedule_out_of_order(plan.dependencies), true) == "");
  runtime::Dependencies broken = plan.dependencies;
  broken[3].clear();
  check_mentions(first_race(model, plan, runtime::schedule_out_of_order(broken), true), {"in no order"});
}

}  // namespace
}  // namespace clarinet::tests
