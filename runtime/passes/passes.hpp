#pragma once

#include "clarinet/compile.hpp"
#include "runtime/graph/graph.hpp"

// The passes, in the order that they run. None needs a device.
namespace clarinet::runtime {

/// Gives a detector's last suppression step the user's thresholds.
void set_thresholds(Graph& graph, const DetectionOptions& options);

/// Applies the rules of rules.hpp. Without `optimise`, only what is needed for every node to have a kernel.
void simplify(Graph& graph, bool optimise, bool for_gpu);

/// Decides the type that each value is stored in.
void assign_storage_types(Graph& graph, const CompileOptions& options);

/// Makes each node a view or gives it the best kernel family that `admits` accepts, unless only its output's
/// shape is read. `preferred` names one to take wherever it fits.
using Admits = std::function<bool(const ops::KernelFamily&)>;
void choose_kernels(Graph& graph, const ocl::DeviceInfo& device, const std::string& preferred,
                    const Admits& admits);

/// Gives each value a layout, and adds a reorder only where no layout serves all who read it.
void assign_layouts(Graph& graph);

/// Puts each node in the earliest segment that can run it, and sorts the nodes by segment, so that the host
/// waits as seldom as it can.
void assign_segments(Graph& graph);

/// Lets the producers of a concatenation's inputs write straight into its output.
void concatenate_in_place(Graph& graph);

/// Finds the values of which only the first rows are ever read, so that kernels can skip the rest.
void mark_live_rows(Graph& graph);

/// Works out the layouts of a node's outputs from the decisions above, for the shapes in `values`.
void resolve_layouts(const Graph& graph, const Node& node, Values& values);

/// The value whose memory this one lies in.
ValueId root_of(const Graph& graph, ValueId id);

}  // namespace clarinet::runtime
