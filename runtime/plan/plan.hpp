#pragma once

#include "runtime/plan/chains.hpp"

namespace clarinet::runtime {

/// Where the memory behind a MemoryId starts.
struct Location {
  enum class Space : std::uint8_t {
    Arena,     ///< the session's, shared by its plans
    Plan,      ///< the plan's own
    Kept,      ///< the buffer of a value that outlasts its segment
    Block,     ///< one of the model's blocks
    Constant,  ///< one of the model's constants
  };
  Space space = Space::Arena;
  /// Bytes into the arena or the plan's memory, or else the index of the block or value.
  std::size_t place = 0;
};

/// Everything about a segment's run that depends on sizes, as data.
struct Plan {
  /// The segment's exports, and the values that its launches touch.
  std::unordered_map<ValueId, ops::Value> values;
  std::vector<NodeLaunch> launches;
  std::vector<Dispatch> dispatches;
  /// Of the dispatches.
  Dependencies dependencies;
  /// Launches that fill the plan's own memory.
  std::vector<NodeLaunch> once;
  /// Tables, and results of shape arithmetic that kernels read, each with its place in the plan's own memory.
  std::vector<std::pair<std::size_t, Tensor>> uploads;

  /// By root. Those that are kept, or constant, are not listed.
  std::unordered_map<ValueId, Location> value_locations;
  std::vector<std::size_t> scratch_offsets;
  std::vector<std::size_t> own_offsets;
  std::size_t arena_bytes = 0;
  /// A device may allow a buffer only a quarter of its memory, so the arena is cut into parts of this size.
  /// The bytes in use of each follow.
  std::size_t part_bytes = 0;
  std::vector<std::size_t> arena_parts{0};
  std::size_t own_bytes = 0;
  /// The node that writes the largest block, for errors.
  std::optional<int> hungriest_node;

  Location locate(const Prepared& model, ops::MemoryId memory) const;
};

/// Gives the inputs among `values` these shapes, and the layouts that follow.
void set_input_shapes(const Prepared& model, const std::vector<Shape>& shapes, Values& values);

/// `values` holds the inputs and the earlier segments' exports, and takes this one's values.
Plan make_plan(const Prepared& model, int segment, Values& values);

}  // namespace clarinet::runtime
