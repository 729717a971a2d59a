#include "onnx/model_file.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include "base/files.hpp"
#include "base/model_limits.hpp"
#include "base/text.hpp"

namespace clarinet::importer {
namespace {

using google::protobuf::internal::WireFormatLite;
using google::protobuf::io::CodedInputStream;

/// Calls `visit` inside each message of this field number. Damage ends the walk, and the parser reports it.
void for_each_field(CodedInputStream& stream, int number, const std::function<void()>& visit) {
  for (std::uint32_t tag = stream.ReadTag(); tag != 0; tag = stream.ReadTag()) {
    if (tag != WireFormatLite::MakeTag(number, WireFormatLite::WIRETYPE_LENGTH_DELIMITED)) {
      if (!WireFormatLite::SkipField(&stream, tag)) return;
      continue;
    }
    const CodedInputStream::Limit outer = stream.ReadLengthAndPushLimit();
    visit();
    stream.PopLimit(outer);
  }
}

void check_graph(CodedInputStream& stream, int depth, std::size_t& nodes,
                 int node_field = onnx::GraphProto::kNodeFieldNumber) {
  check_graph_depth(depth);
  for_each_field(stream, node_field, [&] {
    check_node_count(++nodes);
    for_each_field(stream, onnx::NodeProto::kAttributeFieldNumber, [&] {
      for_each_field(stream, onnx::AttributeProto::kGFieldNumber,
                     [&] { check_graph(stream, depth + 1, nodes); });
    });
  });
}

}  // namespace

onnx::ModelProto parse_model(std::span<const std::byte> bytes) {
  require(bytes.size() <= INT_MAX, "found {} bytes, expected under 2 GiB", bytes.size());
  const std::string_view file{reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  const auto open = [&] {
    return CodedInputStream{reinterpret_cast<const std::uint8_t*>(file.data()),
                            static_cast<int>(file.size())};
  };
  CodedInputStream outline = open();
  std::size_t nodes = 0;
  for_each_field(outline, onnx::ModelProto::kGraphFieldNumber, [&] { check_graph(outline, 0, nodes); });

  CodedInputStream functions = open();
  for_each_field(functions, onnx::ModelProto::kFunctionsFieldNumber,
                 [&] { check_graph(functions, 0, nodes, onnx::FunctionProto::kNodeFieldNumber); });
  CodedInputStream whole = open();
  // Each subgraph is three messages deep, and its inputs' shapes a few more.
  whole.SetRecursionLimit(128);
  onnx::ModelProto model;
  // Protobuf takes an empty file, and many others, for a message with no fields.
  if (!model.ParseFromCodedStream(&whole) || !whole.ConsumedEntireMessage() || !model.has_graph()) {
    fail(ErrorKind::Model,
         "found {} bytes that start {}, expected a whole ONNX model: if it is one, it is cut short, so "
         "copy or download it again",
         file.size(), quoted_bytes(file.substr(0, 8)));
  }
  return model;
}

}  // namespace clarinet::importer
