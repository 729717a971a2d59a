#pragma once

#include <vector>

namespace clarinet::runtime {

/// For each launch, the earlier ones that must end before it starts.
using Dependencies = std::vector<std::vector<int>>;

struct Schedule {
  struct Slot {
    int queue = 0;
    /// The launches whose events this one waits for.
    std::vector<int> waits;
    bool signals = false;
  };

  std::vector<Slot> slots;
  /// What queue 0 waits for at the end, so that a run is over when that queue is.
  std::vector<int> final_waits;
};

/// Spreads independent branches over in-order queues. A dependency that the queues' order or another event
/// implies costs no event. Launches that depend on nothing go to queue 0, behind the uploads.
Schedule schedule_in_order(const Dependencies& dependencies, int queues);

/// An event costs about as much as a launch gains from running beside another, so short forks do not pay.
bool forks_pay(const Schedule& schedule);

/// For one queue that promises no order: every dependency is an event.
Schedule schedule_out_of_order(const Dependencies& dependencies);

}  // namespace clarinet::runtime
