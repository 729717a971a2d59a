#pragma once

#include <onnx/onnx_pb.h>

#include <map>

namespace clarinet::importer {

bool is_standard(const std::string& domain);

/// The version of ONNX's own operators among these imports, or `otherwise` if they have none.
std::int64_t standard_opset(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports,
                            std::int64_t otherwise);

/// A model's own functions.
class Functions {
 public:
  explicit Functions(const onnx::ModelProto& model);

  /// Null unless the node calls one.
  const onnx::FunctionProto* called_by(const onnx::NodeProto& node) const;

  /// The function's nodes with the call's attributes, and without the inputs that it leaves out.
  static onnx::GraphProto body_of(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                                  const std::string& name);

 private:
  /// By domain, name and overload.
  std::map<std::array<std::string, 3>, const onnx::FunctionProto*> functions_;
};

}  // namespace clarinet::importer
