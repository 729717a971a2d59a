// Which nodes clarinet takes. The importer is the judge: a node that it refuses is left, and the rest is
// tried again.
#include <algorithm>
#include <map>

#include "integrations/onnxruntime/provider.hpp"

namespace clarinet::integrations {
namespace {

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const Ort::ConstValueInfo& value) { return value == nullptr; });
  return values;
}

/// Its subgraphs' too.
std::vector<Ort::ConstValueInfo> reads_of(const Ort::ConstNode& node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  values.append_range(node.GetImplicitInputs());
  return present(std::move(values));
}

/// Whether it holds for the node, or for any in its subgraphs.
bool any_within(const Ort::ConstNode& node, const std::function<bool(const Ort::ConstNode&)>& holds) {
  return holds(node) || std::ranges::any_of(node.GetSubgraphs(), [&](const Ort::AttrNameSubgraph& body) {
           return std::ranges::any_of(body.sub_graph.GetNodes(),
                                      [&](const Ort::ConstNode& inner) { return any_within(inner, holds); });
         });
}

bool can_cross(const Ort::ConstValueInfo& value, bool is_input) {
  const Ort::ConstTypeInfo type = value.TypeInfo();
  if (type == nullptr || type.GetONNXType() != ONNX_TYPE_TENSOR) return false;
  const auto tensor = type.GetTensorTypeAndShapeInfo();
  return dtype_of(tensor.GetElementType()) && (!is_input || tensor.HasShape());
}

class Partitioner {
 public:
  Partitioner(const Ort::ConstGraph& graph, const std::function<void(const std::string&)>& on_left)
      : graph_{graph}, nodes_{graph.GetNodes()}, on_left_{on_left} {
    const std::vector<std::string> known = onnx_operators();
    for (const Ort::ConstNode& node : nodes_) {
      const bool is_unknown = any_within(node, [&](const Ort::ConstNode& each) {
        const std::string domain = each.GetDomain();
        return !std::ranges::binary_search(known,
                                           (domain.empty() ? "" : domain + ".") + each.GetOperatorType());
      });
      if (is_unknown) leave(node, "clarinet lacks its operator");
    }
  }

  std::vector<Partition> run() {
    for (;;) {
      const std::size_t left_before = left_.size();
      std::vector<Partition> partitions = grouped();
      for (Partition& partition : partitions) {
        find_border(partition);
        if (host_release < 27) leave_lone_captures(partition);
      }
      for (auto each = partitions.begin(); each != partitions.end() && left_.size() == left_before; ++each)
        import(*each);
      if (left_.size() == left_before) return partitions;
    }
  }

 private:
  void leave(const Ort::ConstNode& node, const std::string& reason) {
    if (left_.insert(node.GetId()).second)
      on_left_("node '" + name_of(node) + "' (" + node.GetOperatorType() +
               ") is left to ONNX Runtime: " + reason);
  }

  /// A node joins the earliest partition that comes after all it reads, so no path leaves one and returns to
  /// it.
  std::vector<Partition> grouped() const {
    std::vector<Partition> partitions;
    // For each value, the earliest partition that may read it.
    std::map<std::string, std::size_t> earliest;
    std::set<std::string> taken;
    for (const Ort::ConstNode& node : nodes_) {
      const bool is_left = left_.contains(node.GetId());
      std::size_t number = 0;
      for (const Ort::ConstValueInfo& value : reads_of(node))
        number = std::max(number,
                          earliest[value.GetName()] + (is_left && taken.contains(value.GetName()) ? 1 : 0));
      for (const Ort::ConstValueInfo& value : present(node.GetOutputs())) {
        earliest[value.GetName()] = number;
        if (!is_left) taken.insert(value.GetName());
      }
      if (is_left) continue;
      partitions.resize(std::max(partitions.size(), number + 1));
      partitions[number].nodes.push_back(node);
    }
    return partitions;
  }

  void find_border(Partition& partition) {
    std::set<std::size_t> members;
    for (const Ort::ConstNode& node : partition.nodes) members.insert(node.GetId());
    std::set<std::string> read_outside;
    for (const Ort::ConstValueInfo& output : graph_.GetOutputs()) read_outside.insert(output.GetName());
    for (const Ort::ConstNode& node : nodes_) {
      for (const Ort::ConstValueInfo& value :
           members.contains(node.GetId()) ? std::vector<Ort::ConstValueInfo>{} : reads_of(node))
        read_outside.insert(value.GetName());
    }
    std::set<std::string> inside;
    for (const Ort::ConstNode& node : partition.nodes) {
      for (const Ort::ConstValueInfo& value : reads_of(node)) {
        if (inside.contains(value.GetName())) continue;
        if (!value.IsConstantInitializer() && !can_cross(value, true)) {
          leave(node,
                "'" + value.GetName() + "' is no tensor of a known rank and of a type that clarinet has");
          continue;
        }
        inside.insert(value.GetName());
        (value.IsConstantInitializer() ? partition.constants : partition.inputs).push_back(value);
      }
      // What follows a node that is left is judged in the same pass.
      for (const Ort::ConstValueInfo& value :
           left_.contains(node.GetId()) ? std::vector<Ort::ConstValueInfo>{} : present(node.GetOutputs())) {
        inside.insert(value.GetName());
        if (!read_outside.contains(value.GetName())) continue;
        partition.outputs.push_back(value);
        if (!can_cross(value, false))
          leave(node, "'" + value.GetName() + "' is no tensor of a type that clarinet has");
      }
    }
  }

  /// Before 1.27, a partition is not given a value that only its subgraphs read.
  void leave_lone_captures(const Partition& partition) {
    std::set<std::string> missing;
    for (const Ort::ConstValueInfo& value : partition.inputs) missing.insert(value.GetName());
    for (const Ort::ConstNode& node : partition.nodes) {
      for (const Ort::ConstValueInfo& value : present(node.GetInputs())) missing.erase(value.GetName());
    }
    for (const Ort::ConstNode& node : partition.nodes) {
      for (const Ort::ConstValueInfo& value : node.GetImplicitInputs()) {
        if (missing.contains(value.GetName()))
          leave(node, "only subgraphs read '" + value.GetName() + "', which needs ONNX Runtime 1.27");
      }
    }
  }

  void import(Partition& partition) {
    const std::string key = name_of(partition.nodes[0]) + " " + name_of(partition.nodes.back()) + " " +
                            std::to_string(partition.nodes.size());
    try {
      if (!imported_.contains(key))
        imported_.emplace(
            key, import_onnx_bytes(std::as_bytes(std::span<const char>{to_onnx(partition, graph_)})));
      partition.model = imported_.at(key);
    } catch (const Error& error) {
      const auto is_blamed = [&](const Ort::ConstNode& node) {
        return any_within(node, [&](const Ort::ConstNode& each) { return name_of(each) == error.node(); });
      };
      const bool names_one = std::ranges::any_of(partition.nodes, is_blamed);
      for (const Ort::ConstNode& node : partition.nodes) {
        if (!names_one || is_blamed(node)) leave(node, error.what());
      }
    }
  }

  Ort::ConstGraph graph_;
  std::vector<Ort::ConstNode> nodes_;
  const std::function<void(const std::string&)>& on_left_;
  std::set<std::size_t> left_;
  /// Partitions before the latest node that was left stay as they are.
  std::map<std::string, Model> imported_;
};

}  // namespace

std::vector<Partition> partitions_of(const Ort::ConstGraph& graph,
                                     const std::function<void(const std::string&)>& on_left) {
  return Partitioner{graph, on_left}.run();
}

std::optional<DType> dtype_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT: return DType::F32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16: return DType::F16;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64: return DType::I64;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32: return DType::I32;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8: return DType::I8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8: return DType::U8;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_BOOL: return DType::Bool;
    default: return std::nullopt;
  }
}

}  // namespace clarinet::integrations
