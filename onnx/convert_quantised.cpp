// The operators of quantised files. Each QLinear one is its float operator between dequantising and
// quantising, which is the form that dense layers look for.
#include <cmath>

#include "onnx/quantised.hpp"

namespace clarinet::importer {
namespace {

using namespace schema;

Quantisation own_steps(NodeImport& node) {
  return quantisation_of(node, node.input(0), 1, node.small_integer("axis", 1),
                         node.integer("block_size", 0));
}

Value quantize_linear(NodeImport& node) {
  const int stated = node.small_integer("output_dtype", 0);
  const int type = stated != 0 ? stated : level_type(node, 2);
  require(type != float8_e4m3 || node.flag("saturate", true), "saturate is 0, expected 1");
  return quantised(node, node.input(0), own_steps(node), type);
}

Value dequantize_linear(NodeImport& node) {
  const std::int64_t stated = node.integer("output_dtype", 0);
  const Expression result = dequantised(node, node.input(0), own_steps(node));
  Expression typed = node.as(stated != 0 ? dtype_from_onnx(stated) : node.info(1).dtype, result);
  auto& known = node.scope().dequantised;
  if (known.contains(result.name)) known[typed.name] = Quantised{known[result.name]};
  return typed;
}

/// The one quantisation that a node's first `count` inputs have had, if any.
std::optional<Quantised> common_steps(NodeImport& node, int count) {
  std::optional<Quantised> first;
  for (int i = 0; i < count; ++i) {
    const auto found = node.scope().dequantised.find(node.input(i).name);
    if (found == node.scope().dequantised.end() || node.info(i).dtype != DType::F32) return std::nullopt;
    const Quantised& steps = found->second;
    if (!steps.is_fixed() || node.builder().info(steps.levels).dtype != DType::I8) return std::nullopt;
    if (!first) first = steps;
    const auto scale = static_cast<float>(steps.scales->real(0));
    if (!std::isnormal(scale) || scale != first->scales->real(0) || steps.fixed_zero != first->fixed_zero)
      return std::nullopt;
  }
  return first;
}

/// NNCF quantises before the operators that only pick values, and not again after them. Doing so changes no
/// value, and lets the next layer find its levels.
Converter keeping_levels(const std::string& type, const Converter& convert) {
  return [type, convert](NodeImport& node) {
    std::vector<Value> results = convert(node);
    const bool picks =
        type != "Resize" || (node.text("mode", "nearest") == "nearest" &&
                             node.text("coordinate_transformation_mode", "") != "tf_crop_and_resize");
    const std::optional<Quantised> steps =
        picks ? common_steps(node, type == "Concat" ? node.input_count() : 1) : std::nullopt;
    for (Value& result : results) {
      if (!steps || result.name.empty() || node.builder().info(result).dtype != DType::F32) continue;
      result = dequantised(node, quantised(node, node.with(result), *steps, onnx::TensorProto::INT8), *steps);
    }
    return results;
  };
}

std::pair<Value, Quantisation> quantised_by_range(NodeImport& node) {
  const Expression x = node.input(0);
  const Expression lowest = min(node.reduce(ReduceKind::Min, x, {}, false), 0);
  const Expression range = max(node.reduce(ReduceKind::Max, x, {}, false), 0) - lowest;
  const Expression scale = node.where(equal(range, 0), node.number(1, x), range / 255);
  const Quantisation steps{scale, ((0 - lowest) / scale)(Function::Clip, 0, 255)(Function::Round)};
  return {quantised(node, x, steps, onnx::TensorProto::UINT8), steps};
}

std::vector<Value> dynamic_quantize_linear(NodeImport& node) {
  const auto [levels, steps] = quantised_by_range(node);
  return {levels, steps.scale, node.as(DType::U8, steps.zero)};
}

/// An input whose scale and zero point follow it.
Expression real_input(NodeImport& node, int input, int axis = 1) {
  return dequantised(node, node.input(input), quantisation_of(node, node.input(input), input + 1, axis));
}

/// Without a zero point, the result has the type of the levels `like`.
Value requantised(NodeImport& node, const Expression& x, int scale, int like = 0) {
  return quantised(node, x, quantisation_of(node, x, scale, -2),
                   level_type(node, node.has_input(scale + 1) ? scale + 1 : like));
}

/// What the float operator makes of these inputs, with this node's attributes.
Expression as_operator(NodeImport& node, const std::string& type, const std::vector<Value>& inputs) {
  GraphImport& scope = node.scope();
  GraphImport inner{.model = scope.model, .builder = scope.builder, .opset = node.integer("opset", 13)};
  onnx::NodeProto proto = node.proto();
  proto.clear_input();
  for (const Value& input : inputs) {
    proto.add_input(input.name);
    inner.values[input.name] = input;
    if (const auto found = scope.dequantised.find(input.name); found != scope.dequantised.end())
      inner.dequantised.insert(*found);
  }
  NodeImport plain{inner, proto};
  return node.with(scope.model.converters.at(type)(plain)[0]);
}

/// An i32 bias has the product of the two scales.
Value real_bias(NodeImport& node, int input, const Expression& factor) {
  return node.has_input(input) ? Value{node.as(DType::F32, node.input(input)) *
                                       (node.flat(node.input(4)) * node.flat(node.input(1)) * factor)}
                               : Value{};
}

Value qlinear_conv(NodeImport& node) {
  require(!node.flag("channels_last"), "channels_last is 1, expected 0");
  const Value bias = real_bias(node, 8, node.number(1, node.input(1)));
  return requantised(node, as_operator(node, "Conv", {real_input(node, 0), real_input(node, 3, 0), bias}), 6);
}

Value qlinear_mat_mul(NodeImport& node) {
  return requantised(node, as_operator(node, "MatMul", {real_input(node, 0, -2), real_input(node, 3, -1)}),
                     6);
}

Value qgemm(NodeImport& node) {
  const Value bias = real_bias(node, 6, node.number(node.real("alpha", 1), node.input(1)));
  const Expression result = as_operator(
      node, "Gemm", {real_input(node, 0), real_input(node, 3, node.flag("transB") ? 0 : 1), bias});
  return node.has_input(7) ? requantised(node, result, 7) : Value{result};
}

/// For an operator whose inputs come in threes, with the result's scale after them.
Converter qlinear(const std::string& type, int operands) {
  return [type, operands](NodeImport& node) {
    std::vector<Value> inputs(operands);
    for (int i = 0; i < operands; ++i) inputs[i] = real_input(node, 3 * i);
    const bool is_last = node.flag("channels_last");
    if (is_last) inputs[0] = node.move_axis(inputs[0], -1, 1);
    const Expression result = as_operator(node, type, inputs);
    return requantised(node, is_last ? node.move_axis(result, 1, -1) : result, 3 * operands);
  };
}

Value qlinear_concat(NodeImport& node) {
  std::vector<Value> parts;
  for (int input = 2; input < node.input_count(); input += 3) parts.push_back(real_input(node, input));
  return requantised(node, as_operator(node, "Concat", parts), 0, 2);
}

Value qlinear_where(NodeImport& node) {
  return requantised(node, node.where(node.input(0), real_input(node, 1), real_input(node, 4)), 7, 1);
}

Quantised levels_of(NodeImport& node, int input, int zero, int axis) {
  return as_signed(node, node.input(input), zero_point_of(node, node.input(input), zero, axis));
}

Value conv_integer(NodeImport& node) {
  return summed(node, conv_attributes(node), levels_of(node, 0, 2, 1), levels_of(node, 1, 3, 0), DType::I32);
}

Value mat_mul_integer(NodeImport& node) {
  return summed(node, false, levels_of(node, 0, 2, -2), levels_of(node, 1, 3, -1), DType::I32);
}

Value plus_bias(NodeImport& node, const Expression& x, int input) {
  return node.has_input(input) ? x + node.input(input) : x;
}

Value mat_mul_integer_to_float(NodeImport& node) {
  const Expression sums =
      summed(node, false, levels_of(node, 0, 4, -2), levels_of(node, 1, 5, -1), DType::F32);
  return node.as(node.info(2).dtype, plus_bias(node, sums * node.input(2) * node.input(3), 6));
}

Value dynamic_quantize_mat_mul(NodeImport& node) {
  const auto [levels, steps] = quantised_by_range(node);
  const Expression sums =
      summed(node, false, as_signed(node, levels, steps), levels_of(node, 1, 3, -1), DType::F32);
  return plus_bias(node, sums * (node.input(2) * node.with(steps.scale)), 4);
}

/// Rows of numbers of `bits` bits, of which each byte holds the lowest first, as u8 [rows, count].
Expression unpacked(NodeImport& node, int input, int bits, std::int64_t rows, std::int64_t count) {
  const std::optional<Tensor> bytes = node.contents(input);
  const std::int64_t row_bytes = (checked_mul(count, bits) + 7) / 8;
  require(bytes && bytes->dtype() == DType::U8 && bytes->size() == checked_mul(rows, row_bytes),
          "'{}' is {}, expected {} constant bytes", node.proto().input(input),
          to_string(node.info(input).shape), rows * row_bytes);
  const std::span<const std::uint8_t> packed = bytes->values<std::uint8_t>();
  const Tensor numbers{DType::U8, {rows, count}};
  std::uint8_t* next = numbers.values<std::uint8_t>().data();
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t bit = 0; bit < count * bits; bit += bits)
      *next++ = packed[row * row_bytes + bit / 8] >> bit % 8 & ((1 << bits) - 1);
  }
  return node.constant(numbers);
}

Value mat_mul_n_bits(NodeImport& node) {
  const int bits = node.small_integer("bits", 4);
  const std::int64_t terms = node.small_integer("K", 0);
  const std::int64_t columns = node.small_integer("N", 0);
  const std::int64_t block = node.small_integer("block_size", 0);
  require(
      (bits == 2 || bits == 4 || bits == 8) && std::min({terms, columns, block}) > 0 && !node.has_input(4),
      "found {} bits in blocks of {}, expected 2, 4 or 8 bits, positive sizes and no g_idx", bits, block);
  const std::int64_t blocks = (terms + block - 1) / block;
  const auto in_blocks = [&](const Value& values) {
    return node.reshape(node.as(node.info(0).dtype, values), {node.vector({columns, blocks, -1})});
  };
  const Expression levels = in_blocks(unpacked(node, 1, bits, columns, blocks * block));
  const Expression centred = !node.has_input(3) ? levels - (1 << (bits - 1))
                             : is_float(node.info(3).dtype)
                                 ? levels - in_blocks(node.input(3))
                                 : levels - in_blocks(unpacked(node, 3, bits, columns, blocks));
  const Expression weights = node.reshape(centred * in_blocks(node.input(2)), {node.vector({columns, -1})});
  return plus_bias(node, node.mat_mul(node.input(0), node.part(weights, 1, 0, terms), true), 5);
}

}  // namespace

void add_quantised_converters(Converters& converters) {
  for (const std::string domain : {"", "com.microsoft."}) {
    converters.insert({{domain + "QuantizeLinear", quantize_linear},
                       {domain + "DequantizeLinear", dequantize_linear},
                       {domain + "QLinearConv", qlinear_conv}});
  }
  converters.insert({{"DynamicQuantizeLinear", dynamic_quantize_linear},
                     {"QLinearMatMul", qlinear_mat_mul},
                     {"ConvInteger", conv_integer},
                     {"MatMulInteger", mat_mul_integer},
                     {"com.microsoft.QGemm", qgemm},
                     {"com.microsoft.QLinearConcat", qlinear_concat},
                     {"com.microsoft.QLinearWhere", qlinear_where},
                     {"com.microsoft.MatMulIntegerToFloat", mat_mul_integer_to_float},
                     {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_mat_mul},
                     {"com.microsoft.MatMulNBits", mat_mul_n_bits}});
  for (const std::string type :
       {"Add", "Mul", "AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid", "Softmax"})
    converters["com.microsoft.QLinear" + type] = qlinear(type, type == "Add" || type == "Mul" ? 2 : 1);
  for (const char* type : {"Concat", "Split", "Slice", "MaxPool", "Resize", "Reshape", "Flatten", "Squeeze",
                           "Unsqueeze", "Transpose"})
    converters.at(type) = keeping_levels(type, converters.at(type));
}

}  // namespace clarinet::importer
