#pragma once

#include "clarinet/compile.hpp"
#include "runtime/passes/rewrite.hpp"

// The passes, in the order that they run. None needs a device.
namespace clarinet::runtime {

void drop_dead_nodes(Graph& graph);

std::optional<Edit> fold_constant(const Graph& graph, const Node& node);
/// Batch norm becomes a product and a sum by channel.
std::optional<Edit> spell_out_batch_norm(const Graph& graph, const Node& node);
/// A constant product or sum by channel after a convolution moves into its filters and bias.
std::optional<Edit> fold_into_filters(const Graph& graph, const Node& node);
/// x * sigmoid(x) and its like become one function, which can then be fused.
std::optional<Edit> join_gated_activation(const Graph& graph, const Node& node);
/// An enlargement that always doubles a map needs no sizes, so the map that it took them from can be fused.
std::optional<Edit> drop_doubled_sizes(const Graph& graph, const Node& node);
/// A matrix product of a flattened map takes the map channels-last, with its weights reordered to match.
std::optional<Edit> flatten_channels_last(const Graph& graph, const Node& node);
/// An elementwise node broadcasts by itself, and needs no Expand before it.
std::optional<Edit> drop_expand(const Graph& graph, const Node& node);
/// A concatenation that starts as an earlier one does takes that one's output, so that both can share memory.
std::optional<Edit> extend_earlier_concat(const Graph& graph, const Node& node);
/// Two slices that are joined the other way round are one wrapping Pad, which takes in a roll before it too.
std::optional<Edit> join_roll(const Graph& graph, const Node& node);
/// Splitting an axis, swapping its two parts and joining them again, as in a channel shuffle, is one Gather.
std::optional<Edit> join_shuffle(const Graph& graph, const Node& node);
/// If only slices read a Gather by constant indices, each gathers its own part, in the layout that it needs.
std::optional<Edit> gather_only_slice(const Graph& graph, const Node& node);
/// A reshape of a reshape is one, which may be a view where the first is not.
std::optional<Edit> join_reshapes(const Graph& graph, const Node& node);
/// A reshape that only splits the axes of a transposed reshape comes first, so that the two can join.
std::optional<Edit> split_before_transpose(const Graph& graph, const Node& node);
/// The sum of two pointwise convolutions is one over their inputs, side by side.
std::optional<Edit> merge_summed_layers(const Graph& graph, const Node& node);
/// On a GPU, a small transposed convolution is one convolution and a gather.
std::optional<Edit> merge_phases(const Graph& graph, const Node& node);
/// A mask head's last layer computes only each row's own class.
std::optional<Edit> project_own_class(const Graph& graph, const Node& node);
/// An elementwise node moves before a reshape or a transpose, if a kernel there can take it as a step.
std::optional<Edit> step_before_view(const Graph& graph, const Node& node);
/// Two narrow pointwise convolutions of one map are one, and two slices of its result.
std::optional<Edit> merge_narrow_siblings(const Graph& graph, const Node& node);
/// A convolution's step reads a small map directly, where its operand only repeats that map's pixels.
std::optional<Edit> fuse_enlarged_operand(const Graph& graph, const Node& node);
/// An elementwise node becomes a step in the epilogue of the kernel before it.
std::optional<Edit> fuse_step(const Graph& graph, const Node& node);

/// All of the above. Without `optimise`, only what is needed for every node to have a kernel.
void simplify(Graph& graph, bool optimise, bool for_gpu);

/// Decides the type that each value is stored in.
void assign_storage_types(Graph& graph, const CompileOptions& options);

/// Makes each node a view or gives it its best candidate, unless only its output's shape is read.
/// `forced` names a candidate to take wherever it fits.
void choose_kernels(Graph& graph, const ocl::DeviceInfo& device, const std::string& forced);

/// Gives each value a layout, and adds a reorder only where no layout serves all who read it.
void assign_layouts(Graph& graph);

/// Puts each node in the earliest segment that can run it, and sorts the nodes by segment, so that the host
/// waits as seldom as it can.
void assign_segments(Graph& graph);

/// Lets the producers of a concatenation's inputs write straight into its output.
void concatenate_in_place(Graph& graph);

/// Finds the values of which only the first rows are ever read, so that kernels can skip the rest.
void mark_live_rows(Graph& graph);

/// Lets a kernel do the work of the node before it, where it can. That node then launches nothing.
void inline_producers(Graph& graph);

/// Works out the layouts of a node's outputs from the decisions above, for the shapes in `values`.
void resolve_layouts(const Graph& graph, const Node& node, Values& values);

/// The value whose memory this one lies in.
ValueId root_of(const Graph& graph, ValueId id);

}  // namespace clarinet::runtime
