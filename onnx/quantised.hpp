#pragma once

#include "onnx/node_import.hpp"

// Quantised tensors. The runtime's levels are i8, so those of u8 are shifted by 128, with their zero points.
namespace clarinet::importer {

/// The scale and zero point that are a node's input `scale` and the one after it, if any, shaped to broadcast
/// with `x`. A vector lies along `axis`.
Quantisation quantisation_of(NodeImport& node, const Value& x, int scale, int axis = 1,
                             std::int64_t block = 0);
/// The same for a zero point alone, with the scale 1.
Quantisation zero_point_of(NodeImport& node, const Value& x, int zero, int axis);

/// ONNX's type of a zero point. Without one, it is u8.
int level_type(NodeImport& node, int zero);
Expression quantised(NodeImport& node, const Expression& x, const Quantisation& steps, int type);
/// In f32. A dense layer that reads the result can still find the levels.
Expression dequantised(NodeImport& node, const Value& levels, const Quantisation& steps);
Quantised as_signed(NodeImport& node, const Value& levels, Quantisation steps);
Expression as_unsigned(NodeImport& node, const Expression& levels);

/// The exact sums of products of two tensors less their zero points, as `dtype`, which is i32 or f32.
Expression summed(NodeImport& node, schema::ConvDef op, const Quantised& x, const Quantised& filters,
                  DType dtype);
Expression summed(NodeImport& node, bool transpose_b, const Quantised& a, const Quantised& b, DType dtype);

/// These give nothing unless input 1 is dequantised weights, and `x` is dequantised too, both from 8 bits and
/// in a way that lets the layer run on their levels.
std::optional<Expression> quantised_conv(NodeImport& node, const schema::ConvDef& op);
std::optional<Expression> quantised_product(NodeImport& node, const Value& x, bool transpose_b);

}  // namespace clarinet::importer
