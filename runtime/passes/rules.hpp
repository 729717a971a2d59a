#pragma once

#include "runtime/graph/rewriter.hpp"

// The rules that serve any model. Those of one model family are in vision/.
namespace clarinet::rules {

using schema::Function;
using schema::Op;

/// Where a Slice starts, if it takes neighbours on this axis and all of the others.
std::optional<Dim> slice_start(const Use& slice, int axis);

/// Nodes that compute the same thing become one. It remembers those that it has seen.
Rule merge_duplicates();
Edit join_layer_norm(Rewriter& out, const Use& root);
/// Values times transposed attention weights, as YOLO has them, become the usual product between two
/// transposes.
Edit untranspose_attention(Rewriter& out, const Use& root);
Edit join_attention(Rewriter& out, const Use& root);
Edit join_deformable_attention(Rewriter& out, const Use& root);

Edit fold_constant(Rewriter& out, const Use& root);
/// Batch norm becomes a product and a sum by channel.
Edit expand_batch_norm(Rewriter& out, const Use& root);
/// A constant product or sum by channel after a convolution moves into its filters and bias.
Edit fold_into_filters(Rewriter& out, const Use& root);
/// A spelled-out GELU, QuickGELU, SiLU or hard-swish becomes one function, which can then be fused.
Edit join_activation(Rewriter& out, const Use& root);
/// A nearest upsampling by a power of two needs no sizes, so the map that it took them from can be fused.
Edit drop_upsampled_sizes(Rewriter& out, const Use& root);
/// A matrix product of a flattened map takes the map as NHWC, with its weights reordered to match.
Edit flatten_channels_last(Rewriter& out, const Use& root);
/// Attention needs no bias of zeros, which is what the mask of an image without padding becomes.
Edit drop_zero_bias(Rewriter& out, const Use& root);
/// An elementwise node broadcasts by itself, and needs no Expand before it.
Edit drop_expand(Rewriter& out, const Use& root);
/// A concatenation that starts as an earlier one does takes that one's output, so that both can share memory.
Edit extend_earlier_concat(Rewriter& out, const Use& root);
/// Neighbouring slices that a concatenation joins again, as in YOLO's C2f, are the value that they came from.
Edit rejoin_slices(Rewriter& out, const Use& root);
/// Two slices that are joined the other way round are one wrapping Pad, which takes in a roll before it too.
Edit join_roll(Rewriter& out, const Use& root);
/// Splitting an axis, swapping its two parts and joining them again, as in a channel shuffle, is one Gather.
Edit join_shuffle(Rewriter& out, const Use& root);
/// If only slices read a Gather by constant indices, each gathers its own part, in the layout that it needs.
Edit gather_only_slice(Rewriter& out, const Use& root);
/// A reshape of a reshape is one, which may be a view where the first is not.
Edit join_reshapes(Rewriter& out, const Use& root);
/// Two transposes with a reshape between them are one of finer axes, and so need at most one copy.
Edit join_transposes(Rewriter& out, const Use& root);
/// A reshape that only splits the axes of a transposed reshape comes first, so that the two can join.
Edit split_before_transpose(Rewriter& out, const Use& root);
/// The sum of two pointwise convolutions is one over their inputs, side by side.
Edit merge_summed_layers(Rewriter& out, const Use& root);
/// The sum of two convolutions of one map, as in RepVGG, is one with the sum of their filters.
Edit merge_summed_kernels(Rewriter& out, const Use& root);
/// On a GPU, a small transposed convolution is one convolution and a gather.
Edit merge_phases(Rewriter& out, const Use& root);
/// A mask head's last layer computes only each row's own class.
Edit project_own_class(Rewriter& out, const Use& root);
/// An elementwise node moves before a reshape or a transpose, if a kernel there can take it as a step.
Edit step_before_view(Rewriter& out, const Use& root);
/// Dense layers of one tensor are one, and slices of its result. It needs the storage types, which must
/// agree.
Edit merge_siblings(Rewriter& out, const Use& root);
/// A norm's weight, bias and centring move into the half product after it, whose kernel can then do the rest.
Edit fold_norm(Rewriter& out, const Use& root);
/// Nearest upsampling, as in a feature pyramid, is fused into the epilogue that adds its result.
Edit fuse_upsampled_operand(Rewriter& out, const Use& root);
/// An elementwise node becomes a step in the epilogue of the kernel before it.
Edit fuse_epilogue(Rewriter& out, const Use& root);
/// Quantising moves before views, concatenations and max pools, and cancels the dequantising that it meets.
Edit quantise_before_copy(Rewriter& out, const Use& root);
/// Levels that several concatenations join, each at its own scale, are joined first and then requantised.
Edit requantise_after_concat(Rewriter& out, const Use& root);
/// A SiLU whose sigmoid is quantised by itself becomes one function.
Edit join_quantised_silu(Rewriter& out, const Use& root);
/// A layer's sums become levels by one sum and one product, as in ONNX Runtime's integer kernels.
Edit requantise_sums(Rewriter& out, const Use& root);
/// What an epilogue does between two quantisations is looked up by the first one's level.
Edit tabulate_levels(Rewriter& out, const Use& root);
/// Slices that are requantised alike are slices of one result, which a concatenation can then take whole.
Edit requantise_before_slices(Rewriter& out, const Use& root);
/// What the input's zero point adds to a layer's sums moves into its bias.
Edit fold_zero_point(Rewriter& out, const Use& root);
/// An elementwise node dequantises shared levels itself, so that their floats are never stored.
Edit dequantise_for_reader(Rewriter& out, const Use& root);
/// An epilogue reads its residual in 8 bits, and dequantises it.
Edit read_levels(Rewriter& out, const Use& root);
/// A kernel that can compute its input itself takes that input's node as its prologue.
Edit fuse_prologue(Rewriter& out, const Use& root);

}  // namespace clarinet::rules
