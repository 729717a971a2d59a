#include "tests/harness/footprints.hpp"

#include <numeric>

#include "ops/core/reference.hpp"

namespace clarinet::tests {
namespace {

using runtime::Plan;

/// One bit for each byte of the arena.
struct ByteSet {
  std::vector<std::uint64_t> words;

  explicit ByteSet(const Plan& plan) : words(plan.arena_bytes / 64 + 1) {}

  void add(const runtime::Prepared& model, const Plan& plan, const ops::DeviceTensor& tensor) {
    const runtime::Location location = plan.locate(model, tensor.memory);
    if (location.space != runtime::Location::Space::Arena) return;
    const Shape pitches = ops::to_shape(tensor.layout.pitches);
    const std::size_t element_bytes = size_of(tensor.dtype);
    ops::for_each_coordinate(ops::to_shape(tensor.shape()), [&](const Shape& at, std::int64_t /*position*/) {
      const std::int64_t element =
          std::inner_product(at.begin(), at.end(), pitches.begin(), tensor.layout.offset.value());
      const std::size_t byte = location.place + element * element_bytes;
      words.at(byte / 64) |= ((std::uint64_t{1} << element_bytes) - 1) << byte % 64;
    });
  }

  bool has(std::size_t byte) const { return (words[byte / 64] >> byte % 64 & 1) != 0; }

  bool meets(const ByteSet& other) const {
    for (std::size_t i = 0; i < words.size(); ++i) {
      if ((words[i] & other.words[i]) != 0) return true;
    }
    return false;
  }
};

void add_launch(const runtime::Prepared& model, const Plan& plan, const ops::Launch& launch,
                bool only_written, ByteSet& bytes) {
  for (const ops::Launch::Argument& argument : launch.arguments) {
    const auto* buffer = std::get_if<ops::Launch::Buffer>(&argument);
    if (buffer == nullptr || (only_written && !buffer->written)) continue;
    // A kernel may index beyond the view that it is given, so all of a value counts as read.
    const bool reads_value = !buffer->written && buffer->tensor.memory.kind == ops::MemoryId::Kind::Value;
    bytes.add(model, plan, reads_value ? plan.values.at(buffer->tensor.memory.index).device : buffer->tensor);
  }
}

/// For each launch, and then for the end of the run, which launches are sure to have ended.
std::vector<std::vector<bool>> ended_before(const runtime::Schedule& schedule, bool out_of_order) {
  std::vector<runtime::Schedule::Slot> slots = schedule.slots;
  slots.push_back({0, schedule.final_waits});
  std::vector ended(slots.size(), std::vector<bool>(slots.size()));
  for (std::size_t later = 0; later < slots.size(); ++later) {
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      const bool by_queue =
          out_of_order ? later + 1 == slots.size() : slots[earlier].queue == slots[later].queue;
      const bool by_event =
          slots[earlier].signals && std::ranges::contains(slots[later].waits, static_cast<int>(earlier));
      if (!by_queue && !by_event) continue;
      ended[later][earlier] = true;
      for (std::size_t i = 0; i < earlier; ++i) ended[later][i] = ended[later][i] || ended[earlier][i];
    }
  }
  return ended;
}

/// The same for the launches, of which a chain has many.
std::vector<std::vector<bool>> by_launch(const Plan& plan,
                                         const std::vector<std::vector<bool>>& by_dispatch) {
  std::vector<runtime::Dispatch> dispatches = plan.dispatches;
  const auto count = static_cast<int>(plan.launches.size());
  dispatches.push_back({count, count + 1});
  std::vector ended(count + 1, std::vector<bool>(count + 1));
  for (std::size_t later = 0; later < dispatches.size(); ++later) {
    const auto& [first, end, waits] = dispatches[later];
    for (int launch = first; launch < end; ++launch) {
      for (std::size_t earlier = 0; earlier < later; ++earlier) {
        std::fill(ended[launch].begin() + dispatches[earlier].first,
                  ended[launch].begin() + dispatches[earlier].end, by_dispatch[later][earlier]);
      }
      if (waits.empty()) continue;
      for (const int layer : waits[launch - first]) {
        ended[launch][first + layer] = true;
        for (int i = first; i < first + layer; ++i)
          ended[launch][i] = ended[launch][i] || ended[first + layer][i];
      }
    }
  }
  return ended;
}

}  // namespace

std::string first_race(const runtime::Prepared& model, const Plan& plan, const runtime::Schedule& schedule,
                       bool out_of_order) {
  const auto name = [&](std::size_t launch) { return model.nodes[plan.launches[launch].node].node->name; };
  std::vector written(plan.launches.size(), ByteSet{plan});
  std::vector touched(plan.launches.size(), ByteSet{plan});
  const std::vector<std::vector<bool>> ended = by_launch(plan, ended_before(schedule, out_of_order));
  for (std::size_t later = 0; later < plan.launches.size(); ++later) {
    add_launch(model, plan, plan.launches[later].launch, true, written[later]);
    add_launch(model, plan, plan.launches[later].launch, false, touched[later]);
    if (!ended.back()[later]) return fmt::format("the run can end before '{}' does", name(later));
    for (std::size_t earlier = 0; earlier < later; ++earlier) {
      if (!ended[later][earlier] &&
          (written[earlier].meets(touched[later]) || written[later].meets(touched[earlier]))) {
        return fmt::format("'{}' and '{}' share bytes in no order", name(earlier), name(later));
      }
    }
  }
  return "";
}

std::string first_stray_write(const runtime::Prepared& model, const Plan& plan,
                              std::span<const std::uint8_t> arena, std::uint8_t poison) {
  ByteSet allowed{plan};
  for (const runtime::Input& input : model.graph.inputs())
    allowed.add(model, plan, plan.values.at(input.value).device);
  for (const runtime::NodeLaunch& launch : plan.launches)
    add_launch(model, plan, launch.launch, true, allowed);
  for (std::size_t byte = 0; byte < arena.size(); ++byte) {
    if (arena[byte] != poison && !allowed.has(byte))
      return fmt::format("byte {} of the arena was overwritten", byte);
  }
  return "";
}

}  // namespace clarinet::tests
