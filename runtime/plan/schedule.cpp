#include "runtime/plan/schedule.hpp"

#include <algorithm>

namespace clarinet::runtime {
namespace {

constexpr int none = -1;

/// The latest launch of each queue that is known to have ended.
using Clock = std::vector<int>;

void merge(Clock& clock, const Clock& other) {
  std::ranges::transform(clock, other, clock.begin(), [](int a, int b) { return std::max(a, b); });
}

class Scheduler {
 public:
  explicit Scheduler(int queues) : tails_(queues, none) {}

  void add(std::vector<int> after) {
    const int queue = choose_queue(after);
    Clock clock = clock_of(tails_[queue]);
    schedule_.slots.push_back({queue, waits_for(std::move(after), clock)});
    clock[queue] = tails_[queue] = static_cast<int>(clocks_.size());
    clocks_.push_back(std::move(clock));
  }

  Schedule finish() {
    Clock clock = clock_of(tails_[0]);
    std::erase(tails_, none);
    schedule_.final_waits = waits_for(tails_, clock);
    return std::move(schedule_);
  }

 private:
  Clock clock_of(int launch) const { return launch == none ? Clock(tails_.size(), none) : clocks_[launch]; }

  /// A queue whose last launch must end first anyway delays nothing. Of those, the latest saves the most
  /// events. Failing that, the queue that has been left alone longest.
  int choose_queue(const std::vector<int>& after) const {
    if (after.empty()) return 0;
    Clock needed(tails_.size(), none);
    for (const int launch : after) merge(needed, clocks_[launch]);
    int best = 0;
    const auto rank = [&](int queue) {
      const bool is_free = tails_[queue] <= needed[queue];
      return std::pair{is_free, is_free ? tails_[queue] : -tails_[queue]};
    };
    for (int queue = 1; queue < std::ssize(tails_); ++queue) {
      if (rank(queue) > rank(best)) best = queue;
    }
    return best;
  }

  std::vector<int> waits_for(std::vector<int> after, Clock& clock) {
    std::ranges::sort(after, std::greater{});
    std::vector<int> waits;
    for (const int launch : after) {
      if (clock[schedule_.slots[launch].queue] >= launch) continue;
      waits.push_back(launch);
      schedule_.slots[launch].signals = true;
      merge(clock, clocks_[launch]);
    }
    return waits;
  }

  std::vector<int> tails_;
  std::vector<Clock> clocks_;
  Schedule schedule_;
};

}  // namespace

Schedule schedule_in_order(const Dependencies& dependencies, int queues) {
  Scheduler scheduler{queues};
  for (const std::vector<int>& after : dependencies) scheduler.add(after);
  return scheduler.finish();
}

bool forks_pay(const Schedule& schedule) {
  return std::ranges::count(schedule.slots, true, &Schedule::Slot::signals) <=
         std::ranges::count_if(schedule.slots, [](const Schedule::Slot& slot) { return slot.queue > 0; });
}

Schedule schedule_out_of_order(const Dependencies& dependencies) {
  Schedule schedule;
  for (const std::vector<int>& after : dependencies) {
    schedule.slots.push_back({0, after});
    for (const int launch : after) schedule.slots[launch].signals = true;
  }
  return schedule;
}

}  // namespace clarinet::runtime
