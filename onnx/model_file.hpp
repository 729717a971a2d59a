#pragma once

#include <onnx/onnx_pb.h>

#include <map>

#include "base/files.hpp"
#include "clarinet/tensor.hpp"

// What an ONNX file holds, before any node is converted.
namespace clarinet::importer {

/// Refuses a model with too many nodes, or with graphs nested too deeply, before it is unpacked.
onnx::ModelProto parse_model(std::span<const std::byte> bytes);

/// The graph's nodes in topological order, and otherwise in the file's. A node in a cycle comes before one
/// that it reads.
std::vector<int> node_order(const onnx::GraphProto& graph);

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

/// Types that only constants and quantised tensors may have. Debian's ONNX has no names for them.
inline constexpr int float8_e4m3 = 17;
inline constexpr int uint4 = 21;
inline constexpr int int4 = 22;
inline bool is_narrow(int type) { return type == float8_e4m3 || type == uint4 || type == int4; }

/// Doubles and bfloats count as f32. Throws for a type that clarinet lacks.
DType dtype_from_onnx(std::int64_t type);

/// Reads ONNX's tensors, wherever they keep their data.
class TensorReader {
 public:
  using OnFile = std::function<void(const std::filesystem::path&)>;

  explicit TensorReader(std::filesystem::path model_path, OnFile on_file = nullptr)
      : model_path_{std::move(model_path)}, on_file_{std::move(on_file)} {}

  /// Takes the data out of `proto`, so that weights are never held twice.
  Tensor take(onnx::TensorProto& proto);
  Tensor take(onnx::SparseTensorProto& proto);

 private:
  Bytes external_data(const onnx::TensorProto& proto);

  std::filesystem::path model_path_;
  OnFile on_file_;
  std::map<std::string, Bytes> files_;
};

}  // namespace clarinet::importer
