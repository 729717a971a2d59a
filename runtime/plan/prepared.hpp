#pragma once

#include <set>

#include "clarinet/compile.hpp"
#include "runtime/graph/graph.hpp"

namespace clarinet::runtime {

/// The public options, and those for tests and tuning.
struct Settings {
  CompileOptions options;
  bool optimise = true;
  /// Taken wherever it fits.
  std::string preferred_family;
  /// By node. One that does not fit is an error.
  std::map<std::string, std::string> forced_variants;
  bool keeps_offers = false;
  /// Unused bytes after every block of a plan, in which an overrun shows.
  std::size_t guard_bytes = 0;
  /// Changes what kernels are told about the device.
  std::function<void(ocl::DeviceInfo&)> adjust_device;
  /// Gives each result a buffer of its own, so that it can be read after the run.
  bool keeps_all_values = false;
  /// Chains every node that can be a task, whether or not that saves time.
  bool chains_all = false;
  /// If not 0, a chain gets no more work-groups, as on a GPU that admits no more.
  std::size_t most_chain_groups = 0;
  /// Kernel families, variants as "family/variant", and "chain", if they have failed on the device.
  std::set<std::string> barred;
  /// For the operators whose kernels allow a smaller work-group than the device does.
  std::map<schema::Op, int> group_limits;
  /// If set, it must accept a family or a variant before its first use on this kind of device.
  std::function<bool(const std::string& kernel, const ops::Numerics&)> passes_trial;

  /// What kernels are told about a device.
  ocl::DeviceInfo told(ocl::DeviceInfo device) const;
  bool admits(const std::string& kernel, const ops::Numerics& numerics, bool needs_trial) const {
    return !barred.contains(kernel) && (!needs_trial || !passes_trial || passes_trial(kernel, numerics));
  }
};

/// Thrown when the device admits no variant of a node's kernel family.
struct BarredFamily {
  std::string name;
};

struct NodeLaunch {
  ops::Launch launch;
  /// An index into Prepared::nodes.
  int node = 0;
};

/// A graph with its kernels chosen, and all that a device needs to run it, as data.
struct Prepared {
  struct RunningNode {
    const Node* node = nullptr;
    ops::Kernel kernel;
    std::vector<ops::Offer> offers;
    /// Those that were built.
    std::vector<std::string> variants;
    /// Of the programs that it asked for.
    int kernels = 0;
    int possible_tasks = 0;
  };
  struct Program {
    ocl::ProgramSpec spec;
    /// The first node that needs it, and the variant if it has any.
    int node = 0;
    std::string variant;
    /// If it is a chain: the kernels that are linked into it.
    std::vector<ocl::ProgramSpec> tasks = {};
  };
  /// Memory of MemoryId::Kind::Model.
  struct Block {
    std::size_t bytes = 0;
    std::optional<Tensor> contents;
    int node = 0;
  };

  /// Nodes that are planned and enqueued together. A graph whose sizes and branches depend on no data is one.
  struct Segment {
    std::vector<const Node*> nodes;
    /// A range of Prepared::nodes.
    int first_running = 0;
    int end_running = 0;
    /// What the host runs after them.
    std::vector<const Node*> boundary;
    /// The values made here that the boundary, later segments or the caller read.
    std::vector<ValueId> exports;
  };

  Graph graph;
  std::vector<Segment> segments;
  std::vector<RunningNode> nodes;
  std::vector<Program> programs;
  bool has_chains = false;
  std::size_t most_chain_groups = 0;
  /// Its place among the programs, if launches are to get addresses in place of buffers.
  std::optional<int> find_address;
  std::vector<Block> blocks;
  std::vector<NodeLaunch> at_load;
  /// The constants that runs read, each with a node that does.
  std::map<ValueId, int> resident_constants;
  /// For each value, the one whose memory it lies in.
  std::vector<ValueId> roots;
  /// For each root, whether it has a buffer of its own, since it outlasts its segment or its run.
  std::vector<bool> is_kept;
  std::size_t guard_bytes = 0;
  std::size_t most_buffer_bytes = 0;
};

/// Runs the passes, and then set_up().
Prepared prepare(Graph graph, const ocl::DeviceInfo& device, const Settings& settings, bool is_body = false);
/// Lets each node's kernel set itself up. The graph of one result may go through it again. The nodes whose
/// first outputs are `chained` become tasks.
Prepared set_up(Graph graph, const ocl::DeviceInfo& device, const Settings& settings, bool is_body,
                const std::set<ValueId>& chained = {});

/// The variants that fit all of a node's problems, each with its worst fit and the sum of its costs.
std::vector<ops::Offer> offers_of(const Prepared::RunningNode& running);

/// The bytes that a tensor needs, padding included.
std::size_t bytes_for(const ops::DeviceTensor& tensor);

}  // namespace clarinet::runtime
