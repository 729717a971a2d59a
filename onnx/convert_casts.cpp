// Casts. Doubles and bfloats are held as f32.
#include "onnx/node_import.hpp"

namespace clarinet::importer {
namespace {

using onnx::TensorProto;

/// `stated` is ONNX's own type, where that may be no DType.
Value cast(NodeImport& node, DType to, std::int64_t stated) {
  const Expression x = node.input(0);
  const StatedType from = node.scope().stated_type(node.proto().input(0));
  const bool has_source = from.type == TensorProto::DOUBLE && !from.integers.name.empty();
  const Value integers = has_source ? from.integers : is_float(node.info(0).dtype) ? Value{} : Value{x};
  if (node.output_count() > 0)
    node.scope().state_type(node.proto().output(0), static_cast<int>(stated), integers);
  if (stated == TensorProto::DOUBLE) return node.exactly_as(to, x);
  const Expression result = has_source                         ? node.as(to, integers)
                            : from.type == TensorProto::DOUBLE ? node.exactly_as(to, x)
                                                               : node.as(to, x);
  return stated == TensorProto::BFLOAT16 ? result(schema::Function::RoundToBfloat) : result;
}

}  // namespace

void add_cast_converters(Converters& converters) {
  converters["Cast"] = [](NodeImport& node) {
    return cast(node, dtype_from_onnx(node.integer("to", 0)), node.integer("to", 0));
  };
  converters["CastLike"] = [](NodeImport& node) {
    const DType to = node.info(1).dtype;
    return cast(node, to, node.scope().stated_type(node.proto().input(1)).type);
  };
}

}  // namespace clarinet::importer
